"""`unique_consecutive`: the run-length encoder."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jax_baracuda._arguments.static import Implementation
from jax_baracuda._numerics.ordinals import to_ordinals
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.encoder import Encoder, find_runs
from jax_baracuda._ops.runs import Runs
from jax_baracuda._primitive.rules import with_primitive


def unique_consecutive(
    x: ArrayLike,
    *,
    axis: int = -1,
    size: int | None = None,
    where: ArrayLike | None = None,
    fill_value: ArrayLike = 0,
    equal_nan: bool = False,
    return_index: bool = False,
    return_inverse: bool = False,
    implementation: Implementation = None,
) -> Runs:
    """Run-length encodes each row. Unlike PyTorch's, it does not flatten its input.

    Runs come in input order, with their true lengths. Floats compare as IEEE 754 says: `-0.0`
    equals `0.0`, and a subnormal is not zero. `values` has the derivative of gathering each run's
    first element.

    Args:
        x: An array `[*B, N, *K]`, where `N` is at most `2**31 - 1`.
        axis: The axis of the `N` keys. Those before it are independent rows, and those after it
            make up one key, whose parts must all be equal. So on a matrix `axis=0` compares whole
            rows, and the default, `axis=1`, encodes each row by itself.
        size: The static number of slots for each row, by default the row's length. A row with
            more runs keeps the first `size`; compare `num_runs` with `size` to find out.
        where: A boolean mask that broadcasts to `[*B, N]`. A masked element belongs to no run,
            and ends the run before it.
        fill_value: The scalar in the unused slots of `values`. It may be traced, and has the
            derivative of those slots.
        equal_nan: Lets neighbouring NaNs form one run. Otherwise each is a run of its own.
        return_index: Also finds where each run starts.
        return_inverse: Also finds each element's slot.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX. The kernel takes keys of up to 16
            bytes.

    Returns:
        The `Runs` of each row.

    Examples:
        >>> ids = jnp.array([3, 3, 0, 3, 5, 5, 5, 0])
        >>> values, counts, num_runs = jb.unique_consecutive(ids, where=ids != 0, size=4)
        >>> values.tolist(), counts.tolist(), int(num_runs)
        ([3, 3, 5, 0], [2, 1, 3, 0], 3)
    """
    options = axis, size, equal_nan, return_index, return_inverse, implementation
    return find_runs(UniqueConsecutive, x, where, fill_value, options)


@with_primitive
class UniqueConsecutive(Encoder):
    name = "unique_consecutive"
    targets = "jax_baracuda_unique_consecutive_v1", "jax_baracuda_unique_consecutive_parts_v1"

    def xla(self, *operands: Array) -> list[Array]:
        x, fill, *where = operands
        mask = where[0] if where else jnp.ones(x.shape[: x.ndim - self.has_parts], bool)
        counts, num_runs, index, inverse = rowwise.map_rows(self._find_runs, mask.ndim - 1)(x, mask)
        values = rowwise.take_bits_or_fill(x, index, fill)
        return [values, counts, num_runs] + [index] * self.index + [inverse] * self.inverse

    def _find_runs(self, x: Array, mask: Array) -> tuple[Array, Array, Array, Array]:
        ordinals, is_nan = to_ordinals(x)
        position = rowwise.positions(mask.size)
        continues, parts = mask & rowwise.shift(mask, 1), tuple(range(1, x.ndim))
        for ordinal in ordinals:
            continues &= (ordinal == rowwise.shift(ordinal, 1)).all(parts)
        if is_nan is not None and not self.equal_nan:
            continues &= ~is_nan.any(parts)
        starts, ends = mask & ~continues, mask & ~rowwise.shift(continues, -1)
        slot = jnp.where(mask, jnp.minimum(starts.cumsum(dtype=np.int32) - 1, self.size), self.size)

        def collect(chosen: Array, value: Array) -> Array:
            slots = jnp.full(self.size, mask.size, np.int32)
            return slots.at[jnp.where(chosen, slot, self.size)].set(value, mode="drop")

        index = collect(starts, position)
        return collect(ends, position + 1) - index, starts.sum(dtype=np.int32), index, slot
