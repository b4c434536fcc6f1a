"""`unique`: a sort, then the run-length encoder."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.typing import ArrayLike

from jax_baracuda._arguments.static import Implementation
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.ordinals import from_ordinal, last_ordinal, to_ordinals
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.encoder import Encoder, find_runs
from jax_baracuda._ops.runs import Runs
from jax_baracuda._ops.unique_consecutive import UniqueConsecutive
from jax_baracuda._primitive.rules import with_primitive

# What the kernel takes in a row. It widens narrow keys to four bytes.
_MAX_SORTED_BYTES = 16 * 1024
_MAX_SLOTS = 16 * 1024


def unique(
    x: ArrayLike,
    *,
    size: int | None = None,
    where: ArrayLike | None = None,
    fill_value: ArrayLike = 0,
    equal_nan: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    implementation: Implementation = None,
) -> Runs:
    """Finds each row's distinct values. Unlike `jnp.unique` and PyTorch's, it does not flatten.

    The values come in ascending order with NaN last, complex numbers by real and then imaginary
    part. `values` holds each one's first occurrence, bit for bit, and has its derivative. `index`
    and `inverse` refer to the row's original order. `counts` has an entry for each value that
    occurs, so unlike the result of `jnp.bincount` it is not indexed by value.

    Args:
        x: An array of at least one axis. The last is the row.
        size: The static number of slots for each row, by default the row's length. A row with
            more distinct values keeps the smallest `size`.
        where: A boolean mask that broadcasts to `x`. Masked elements are left out.
        fill_value: The scalar in the unused slots of `values`. It may be traced, and has the
            derivative of those slots.
        equal_nan: Counts all NaNs as one value. Otherwise each is a value of its own.
        return_index: Also finds each value's first occurrence.
        return_inverse: Also finds each element's slot.
        implementation: `"native"`, `"xla"` or `None`, as in `flip`. The kernel sorts rows of up
            to 4,096 elements (2,048 of eight bytes) without `where` or indices. XLA sorts the
            rest, and this then chooses the encoder that follows.

    Returns:
        The `Runs` of each sorted row.

    Examples:
        >>> runs = jb.unique(jnp.array([4, 9, 4, 1]), return_inverse=True)
        >>> runs.values.tolist(), runs.counts.tolist(), runs.inverse.tolist()
        ([1, 4, 9, 0], [1, 2, 1, 0], [1, 2, 1, 0])
    """
    options = size, equal_nan, return_index, return_inverse, implementation
    return find_runs(Unique, x, where, fill_value, options)


@with_primitive
class Unique(Encoder):
    """Its target sorts and encodes short rows. Others get XLA's sort, and then the encoder."""

    name = "unique"
    target = "jax_baracuda_unique_v1"

    def target_takes(self, *rows: ShapedArray) -> bool:
        x = rows[0]
        if self.masked or self.index or self.inverse:
            return False
        if not (isinstance(x.size, int) and isinstance(self.size, int)):
            return False
        return x.size * max(x.dtype.itemsize, 4) <= _MAX_SORTED_BYTES and self.size <= _MAX_SLOTS

    def xla(self, *operands: Array) -> list[Array]:
        x, fill, *masks = operands
        where = masks[0] if masks else None
        if x.size == 0:
            return UniqueConsecutive(**vars(self)).xla(*operands)
        # Sorting the ordinals alone is much the faster, so positions are carried only on demand.
        nans_are_distinct = x.dtype in dtypes.FLOATS and not self.equal_nan
        if self.index or self.inverse or nans_are_distinct or x.dtype not in dtypes.NUMBERS:
            return self._with_positions(x, fill, where)
        return self._without_positions(x, fill, where)

    def _encode(self, ordered: Array, fill: Array, where: Array | None, index: bool) -> list[Array]:
        """Encodes a row that is sorted with its masked elements last."""
        op = dataclasses.replace(UniqueConsecutive(**vars(self)), index=index, caller=self.name)
        if where is None:
            return op(ordered, fill)
        kept = where.sum(-1, np.int32, keepdims=True)
        return op(ordered, fill, _positions_like(ordered) < kept)

    def _without_positions(self, x: Array, fill: Array, where: Array | None) -> list[Array]:
        (ordinal,), is_nan = to_ordinals(x)
        last = last_ordinal(ordinal.dtype)
        # A masked element that ties with the largest value can stand in for one.
        ordered = lax.sort(
            ordinal if where is None else jnp.where(where, ordinal, last), is_stable=False
        )
        if is_nan is None:
            ordinals, *rest = self._encode(ordered, fill.astype(ordinal.dtype), where, index=False)
            return [ordinals.astype(x.dtype), *rest]

        ordinals, counts, num_runs = self._encode(
            ordered, jnp.zeros((), ordinal.dtype), where, index=False
        )
        values = dtypes.bits(from_ordinal(ordinals, x.dtype))
        # The ordinals of zero and of NaN stand for several bit patterns: find the first that came.
        for special in (ordinal.dtype.type(0), last):
            found = ordinal == special if where is None else (ordinal == special) & where
            first = jnp.where(found, _positions_like(x), x.shape[-1]).min(-1, keepdims=True)
            pattern = jnp.take_along_axis(dtypes.bits(x), first, -1, mode="clip")
            values = jnp.where(ordinals == special, pattern, values)
        values = jnp.where(counts > 0, values, rowwise.expand(dtypes.bits(fill), x.ndim))
        return [lax.bitcast_convert_type(values, x.dtype), counts, num_runs]

    def _with_positions(self, x: Array, fill: Array, where: Array | None) -> list[Array]:
        ordinals = to_ordinals(x)[0] if where is None else [~where, *to_ordinals(x)[0]]
        *ordinals, order = lax.sort(
            (*ordinals, _positions_like(x)), num_keys=len(ordinals), is_stable=True
        )
        if x.dtype in dtypes.FLOATS:
            ordered = from_ordinal(ordinals[-1], x.dtype)
        elif dtypes.is_inexact(x.dtype):
            ordered = rowwise.take_bits_or_fill(x, order, fill)
        else:
            ordered = ordinals[-1]
        unused = jnp.zeros((), ordered.dtype)
        _, counts, num_runs, starts, *slots = self._encode(ordered, unused, where, index=True)

        index = rowwise.take_or_fill(order, starts, jnp.asarray(x.shape[-1], np.int32))
        results = [rowwise.take_bits_or_fill(x, index, fill), counts, num_runs] + [
            index
        ] * self.index
        if self.inverse:
            results.append(rowwise.map_rows(_unsort, x.ndim - 1)(slots[0], order))
        return results


def _positions_like(x: Array) -> Array:
    return lax.broadcasted_iota(np.int32, x.shape, x.ndim - 1)


def _unsort(row: Array, order: Array) -> Array:
    return jnp.zeros_like(row).at[order].set(row, unique_indices=True, mode="promise_in_bounds")
