"""`unique`: a sort, then the run-length encoder."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.typing import ArrayLike

from jax_baracuda._arguments.static import Implementation
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.ordinals import from_ordinal, last_ordinal, to_ordinals
from jax_baracuda._ops import rowwise, sorting
from jax_baracuda._ops.encoder import Encoder, find_runs
from jax_baracuda._ops.runs import Runs
from jax_baracuda._ops.unique_consecutive import UniqueConsecutive
from jax_baracuda._primitive.rules import with_primitive


def unique(
    x: ArrayLike,
    *,
    axis: int = -1,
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
        x: An array `[*B, N, *K]`, where `N` is at most `2**31 - 1`.
        axis: The axis of the `N` keys. Those before it are independent rows, and those after it
            make up one key, and are ordered lexicographically. So on a matrix `axis=0` finds the
            distinct rows, as in NumPy. The default, `axis=1`, takes each row by itself, where
            NumPy would find the distinct columns.
        size: The static number of slots for each row, by default the row's length. A row with
            more distinct values keeps the smallest `size`. On a GPU, short rows with many repeats
            are faster if it is at most half their length.
        where: A boolean mask that broadcasts to `[*B, N]`. Masked elements are left out.
        fill_value: The scalar in the unused slots of `values`. It may be traced, and has the
            derivative of those slots.
        equal_nan: Counts all NaNs as one value. Otherwise each is a value of its own.
        return_index: Also finds each value's first occurrence.
        return_inverse: Also finds each element's slot.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX. The kernel takes keys of up to 16
            bytes.

    Returns:
        The `Runs` of each sorted row.

    Examples:
        >>> runs = jb.unique(jnp.array([4, 9, 4, 1]), return_inverse=True)
        >>> runs.values.tolist(), runs.counts.tolist(), runs.inverse.tolist()
        ([1, 4, 9, 0], [1, 2, 1, 0], [1, 2, 1, 0])
        >>> points = jnp.array([[2, 0], [1, 5], [2, 0]])
        >>> jb.unique(points, axis=0, size=2).values.tolist()
        [[1, 5], [2, 0]]
    """
    options = axis, size, equal_nan, return_index, return_inverse, implementation
    return find_runs(Unique, x, where, fill_value, options)


@with_primitive
class Unique(Encoder):
    name = "unique"
    targets = "jax_baracuda_unique_v1", "jax_baracuda_unique_parts_v1"

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        x = rows[0]
        length, key_bytes = x.shape[0], math.prod(x.shape[1:]) * x.dtype.itemsize
        if sorting.is_short(length):
            return 0 if self.has_parts else super().workspace_bytes(*rows)
        # A radix sort's two copies of a word of each key, with its place if that is needed, and
        # the tiles' counts of each digit.
        has_places = self.index or self.inverse or self.has_parts
        word_bytes = 8 if key_bytes == 8 else max(x.dtype.itemsize, 4)
        copies = 2 * (word_bytes + 4 * has_places)
        return length * min(copies + key_bytes // 2 + 1, 3 * (key_bytes + 4))

    def xla(self, *operands: Array) -> list[Array]:
        x, fill, *masks = operands
        where = masks[0] if masks else None
        if x.size == 0:
            return UniqueConsecutive(**vars(self)).xla(*operands)
        # Sorting the ordinals alone is much the faster, so positions are carried only on demand.
        nans_are_distinct = x.dtype in dtypes.FLOATS and not self.equal_nan
        needs_places = self.index or self.inverse or self.has_parts or nans_are_distinct
        if needs_places or x.dtype not in dtypes.NUMBERS:
            return self._with_positions(x, fill, where)
        return self._without_positions(x, fill, where)

    def _encode(self, ordered: Array, fill: Array, where: Array | None, index: bool) -> list[Array]:
        """Encodes a row that is sorted with its masked elements last."""
        op = dataclasses.replace(UniqueConsecutive(**vars(self)), index=index)
        if where is None:
            return op.xla(ordered, fill)
        kept = where.sum(-1, np.int32, keepdims=True)
        return op.xla(ordered, fill, rowwise.positions_like(where) < kept)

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
            first = jnp.where(found, rowwise.positions_like(x), x.shape[-1])
            first = first.min(-1, keepdims=True)
            pattern = jnp.take_along_axis(dtypes.bits(x), first, -1, mode="clip")
            values = jnp.where(ordinals == special, pattern, values)
        values = jnp.where(counts > 0, values, rowwise.expand(dtypes.bits(fill), x.ndim))
        return [lax.bitcast_convert_type(values, x.dtype), counts, num_runs]

    def _with_positions(self, x: Array, fill: Array, where: Array | None) -> list[Array]:
        ordered, order = (_sort_parts if self.has_parts else _sort)(x, where)
        unused = jnp.zeros((), ordered.dtype)
        _, counts, num_runs, starts, *slots = self._encode(ordered, unused, where, index=True)

        index = rowwise.take_or_fill(order, starts, jnp.asarray(order.shape[-1], np.int32))
        values = rowwise.take_bits_or_fill(x, index, fill)
        inverse = [sorting.unsort(each, order) for each in slots]
        return [values, counts, num_runs, *[index] * self.index, *inverse]


def _sort(x: Array, where: Array | None) -> tuple[Array, Array]:
    """Keys that compare as the sorted ones do, with the masked ones last, and their places."""
    ordinals = to_ordinals(x)[0] if where is None else [~where, *to_ordinals(x)[0]]
    ordinals, order = sorting.sort_with_order(ordinals)
    if x.dtype in dtypes.FLOATS:
        return from_ordinal(ordinals[-1], x.dtype), order
    return _taken(x, order) if dtypes.is_inexact(x.dtype) else ordinals[-1], order


def _sort_parts(x: Array, where: Array | None) -> tuple[Array, Array]:
    """The same for keys `[*B, N, K]`."""
    ordinals = jnp.stack(to_ordinals(x)[0], -1).reshape(*x.shape[:-1], -1)
    if where is not None:
        ordinals = jnp.concatenate([(~where)[..., None].astype(ordinals.dtype), ordinals], -1)
    order = sorting.lexicographic_order(ordinals)
    return _taken(x, order), order


def _taken(x: Array, order: Array) -> Array:
    return rowwise.take_bits_or_fill(x, order, jnp.zeros((), x.dtype))
