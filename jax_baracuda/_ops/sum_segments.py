"""The sum of each segment, which is the gradient of `repeat_interleave`."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.convert import convert
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.segments import OnSegments, segment_ends, segment_of_each_slot


class SumSegments(OnSegments):
    """Takes `expanded, counts` to the sum of each segment. The padding is ignored."""

    shared = (1,)
    carries = ("reduced", "unreduced")

    def xla(self, *operands: Array) -> list[Array]:
        x, counts = operands
        wide = x.astype(dtypes.accumulator(x.dtype))
        # A GPU scatters with atomics, whose order changes from run to run.
        sums = lax.platform_dependent(
            wide,
            counts,
            default=functools.partial(self.map_rows, sum_by_scatter),
            cuda=functools.partial(self.map_rows, sum_by_doubling),
            rocm=functools.partial(self.map_rows, sum_by_doubling),
        )
        return [convert(sums, x.dtype, saturate=False)]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x, counts = rows
        return [ShapedArray((counts.size, *x.shape[1:]), x.dtype, x.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in dtypes.SUMMANDS else dtype

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # And partial sums, under 2% of the operand, of the segments that several blocks share.
        return super().workspace_bytes(*rows) + 16 * (rows[0].size * rows[0].dtype.itemsize // 832)


def sum_by_scatter(x: Array, counts: Array) -> Array:
    sums = jnp.zeros((counts.size, *x.shape[1:]), x.dtype)
    return sums.at[segment_of_each_slot(counts, x.shape[0])].add(
        x, mode="drop", indices_are_sorted=True
    )


def sum_by_doubling(x: Array, counts: Array) -> Array:
    """A segmented prefix sum, in which step `i` adds the partial sum from `2**i` places back."""
    size = x.shape[0]
    if x.size == 0 or counts.size == 0:
        return jnp.zeros((counts.size, *x.shape[1:]), x.dtype)
    owner, position = segment_of_each_slot(counts, size), rowwise.positions(size)

    def step(i: Array, sums: Array) -> Array:
        earlier = position - (np.int32(1) << i)
        same = (earlier >= 0) & (jnp.take(owner, earlier, mode="clip") == owner)
        addend = jnp.take(sums, earlier, axis=0, mode="clip")
        return sums + jnp.where(rowwise.expand(same, x.ndim), addend, 0)

    steps = math.ceil(math.log2(size)) if isinstance(size, int) else 31
    sums = lax.fori_loop(np.int32(0), np.int32(steps), step, x)
    ends = segment_ends(counts, size)
    last = jnp.take(sums, ends - 1, axis=0, mode="clip")
    return jnp.where(rowwise.expand(jnp.diff(ends, prepend=np.int32(0)) > 0, x.ndim), last, 0)
