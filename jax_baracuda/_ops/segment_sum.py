"""`segment_sum`: `group_by` and the sum of each group, or else a table of the sums."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.typing import ArrayLike

from jax_baracuda._arguments.arrays import check_array
from jax_baracuda._arguments.keys import check_num_groups, check_segment_ids, count_segments
from jax_baracuda._arguments.static import Implementation, check_flag, check_implementation
from jax_baracuda._numerics import dtypes
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.cast import converted
from jax_baracuda._ops.group_by import GroupBy
from jax_baracuda._ops.layout import places_in
from jax_baracuda._ops.reductions import result_dtype
from jax_baracuda._ops.segment_reduce import SegmentReduce
from jax_baracuda._ops.segments import OnSegments
from jax_baracuda._primitive import sharding
from jax_baracuda._primitive.operation import Composite, Linear
from jax_baracuda._primitive.rules import with_primitive

_NAME = "segment_sum"
# On a GPU a table lies in shared memory. Slices of up to four elements can be sorted into buckets
# that each have one, and then go into this many segments at most.
_GPU_TABLE_BYTES = 32 * 1024
_MAX_IN_BUCKETS = {1: 2**23, 2: 2**22, 3: 2**22, 4: 2**21}


def segment_sum(
    data: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    *,
    implementation: Implementation = None,
) -> Array:
    """Adds up the slices that have the same id: `jax.ops.segment_sum`, with repeatable bits.

    Floats are added in float32 or wider, in a fixed order, and rounded once. Integers wrap, and
    booleans are counted in int32. It is `group_by` and then `segment_reduce`, and calls that share
    their ids in one `jit` group them once. Narrow slices go into tables instead, on a GPU only
    if they are many. The gradient is a gather by the ids.

    Args:
        data: An array `[N, *F]`. A scalar or a single slice stands for `N` of them.
        segment_ids: Integers `[N]`, in any order. A slice whose id is negative or at least
            `num_segments` reaches no result, whatever it holds, and its gradient is zero.
        num_segments: The result's static length. It defaults to one more than the largest id, so
            traced ids require it.
        indices_are_sorted: Accepted for `jax.ops.segment_sum`'s sake. It never changes the result.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX.

    Returns:
        An array `[num_segments, *F]`, with zeros for the ids that do not occur.

    Examples:
        >>> jb.segment_sum(jnp.array([1.0, 2.0, 4.0, 8.0]), jnp.array([2, 0, 2, -1]), 3)
        Array([2., 0., 5.], dtype=float32)
    """
    data, ids = check_array(_NAME, "data", data), check_array(_NAME, "segment_ids", segment_ids)
    if num_segments is None:
        num_segments = count_segments(_NAME, ids)
    num_segments = check_num_groups(_NAME, "num_segments", num_segments)
    check_flag(_NAME, "indices_are_sorted", indices_are_sorted)
    return _segment_sum(data, ids, num_segments, check_implementation(_NAME, implementation))


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _segment_sum(
    data: Array, ids: Array, num_segments: int, implementation: Implementation
) -> Array:
    sharding.check_reductions(_NAME, [data, ids], ())
    ids = check_segment_ids(_NAME, data, ids)
    if jax.typeof(data).weak_type:  # The result of `jax.ops.segment_sum` never is.
        data = lax.convert_element_type(data, data.dtype)
    op = SegmentSum(implementation, max(data.ndim - 1, 0), num_segments, caller=_NAME)
    if data.shape[:1] == ids.shape:
        return op(data, ids)[0]
    # In the gradient, the copies of the one slice are then added before the one rounding.
    wide = converted(data, dtypes.accumulator(data.dtype))
    (sums,) = op(jnp.broadcast_to(wide, ids.shape + data.shape[1:]), ids)
    return converted(sums, result_dtype("sum", data.dtype))


@dataclasses.dataclass(frozen=True)
class _ByIds(OnSegments, Linear):
    """Takes `data, ids` to the sums."""

    shared = (1,)

    num_segments: int

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        op = SegmentSumGrad("xla", self.features, self, caller=_NAME)
        return [*op(cotangent, operands[1]), None]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        shape, dtype = (self.num_segments, *rows[0].shape[1:]), result_dtype("sum", rows[0].dtype)
        return [ShapedArray(shape, dtype, rows[0].weak_type and dtype == rows[0].dtype)]

    def sum_of_groups(self, implementation: Implementation, data: Array, ids: Array) -> Array:
        """`implementation` is the sum's. The grouping has a kernel whatever the data is."""
        order, counts = GroupBy(self.implementation, self.num_segments, caller=_NAME)(ids)
        return self.reduction(implementation).apply("sum", data, [counts], order)

    def reduction(self, implementation: Implementation) -> SegmentReduce:
        return SegmentReduce(implementation, self.features, False, "sum", caller=_NAME)

    def xla(self, *operands: Array) -> list[Array]:
        return [self.sum_of_groups("xla", *operands)]


@with_primitive
class SegmentSum(_ByIds, Composite):
    name = "sum_by_ids"

    def steps(self, platform: str, *operands: Array) -> list[Array]:
        data, ids = operands
        if not self._suits_bins(platform, data):
            return [self.sum_of_groups(self.implementation, data, ids)]
        in_buckets = platform == "cuda" and not self._fits_table(data)
        op = SumIntoBins(self.implementation, self.features, self.num_segments, in_buckets)
        ids = ids if ids.dtype == np.int32 else places_in(ids, self.num_segments)
        dtype = result_dtype("sum", data.dtype)
        wide = np.dtype(np.float32 if dtypes.is_float(dtype) else np.int32)
        (sums,) = op(converted(data, wide if dtype.itemsize < 4 else dtype), ids)
        return [converted(sums, dtype)]

    def _suits_bins(self, platform: str, data: Array) -> bool:
        """Gathering narrow slices wastes most of what memory delivers, and a table does not."""
        length, *shape = data.shape[data.ndim - 1 - self.features :]
        is_static = all(isinstance(each, int) for each in (length, self.num_segments, *shape))
        if not is_static or data.dtype not in dtypes.NUMBERS:
            return False
        features, width = math.prod(shape), data.dtype.itemsize
        bins = self.num_segments * features
        if platform == "cuda":
            if length < max(2048, bins // 2):  # Each row of a batch has to pay for its tables.
                return False
            if self._fits_table(data):
                # A block takes long over wider slices, so there have to be enough for all blocks.
                return features <= (16 if data.dtype == np.float32 and length >= 2**19 else 8)
            return width <= 4 and self.num_segments <= _MAX_IN_BUCKETS.get(features, 0)
        # Grouping costs about as much as three bins for each segment, and one for two slices.
        # Terms that have to be widened first cost a pass more.
        is_cheaper = bins <= 3 * self.num_segments + length // 2
        return is_cheaper and features <= (64 if width >= 4 else 16) and bins < 2**31

    def _fits_table(self, data: Array) -> bool:
        bins = self.num_segments * math.prod(data.shape[data.ndim - self.features :])
        return bins * max(data.dtype.itemsize, 4) <= _GPU_TABLE_BYTES

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return self.reduction(self.implementation).unsupported_dtype(dtype)


@with_primitive
@dataclasses.dataclass(frozen=True)
class SumIntoBins(_ByIds):
    """Its `data` has four or eight bytes, and its `ids` are int32."""

    name = _NAME
    target = "jax_baracuda_segment_sum_v1"

    in_buckets: bool = False

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # A table for each chunk of the row. The CPU's tables are twice as wide, and fewer.
        (sums,) = self.result_rows(*rows)
        length, sums_bytes = rows[1].size, sums.size * sums.dtype.itemsize
        if not self.in_buckets:
            return 2 * sums_bytes * (length // max(sums.size, 8192) + 1)
        # For each slice: its record, and its share of the tiles' tallies and the chunks' tables.
        slice_bytes = {1: 11, 2: 13}.get(rows[0].size // length, 21)
        # A table for each bucket, and up to two more.
        return slice_bytes * length + sums_bytes + sums_bytes // 64 + _GPU_TABLE_BYTES


@with_primitive
@dataclasses.dataclass(frozen=True)
class SegmentSumGrad(OnSegments, Linear):
    """The transpose of `forward`: takes `sums, ids` to each id's slice, or to zeros.

    It is XLA's gather, which fuses with whatever reads the gradient.
    """

    name = "segment_sum_grad"
    shared = (1,)

    forward: _ByIds

    def xla(self, *operands: Array) -> list[Array]:
        sums, ids = operands
        places = places_in(ids, self.slots(sums))
        places = jnp.broadcast_to(places, sums.shape[: -1 - self.features] + ids.shape[-1:])
        if self._pays_to_pad(sums, ids):
            return [dtypes.move_bits(functools.partial(self._take_padded, places), sums)]
        return [rowwise.take_bits_or_fill(sums, places, jnp.zeros((), sums.dtype))]

    def _pays_to_pad(self, sums: Array, ids: Array) -> bool:
        """XLA masks three or more features with a kernel of its own, unless they are few."""
        length, shape = ids.shape[-1], sums.shape[-1 - self.features :]
        if not all(isinstance(each, int) for each in (length, *shape)):
            return False
        is_small = math.prod(shape) * sums.dtype.itemsize <= 2 * length
        return is_small and length >= 2**20 and math.prod(shape[1:]) >= 3

    def _take_padded(self, places: Array, sums: Array) -> Array:
        """Appends a slice of zeros for the dropped ids, so that nothing has to be masked."""
        axis = places.ndim - 1
        widths = [(0, int(each == axis), 0) for each in range(sums.ndim)]
        # A quarter of all slices of 12 bytes lie in two sectors of memory, and none of 16.
        if sums.shape[axis + 1 :] == (3,) and sums.dtype.itemsize == 4:
            widths[-1] = (0, 1, 0)
        padded = lax.optimization_barrier(lax.pad(sums, jnp.zeros((), sums.dtype), widths))
        return rowwise.take(padded, places, "clip")[..., : sums.shape[-1]]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        return [*self.forward(cotangent, operands[1]), None]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        sums, ids = rows
        return [ShapedArray((ids.size, *sums.shape[1:]), sums.dtype, sums.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return dtype
