"""`segment_sum`: `group_by` and the sum of each group, or else a table of a few sums."""

import dataclasses
import functools
import math
from collections.abc import Sequence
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
from jax_baracuda._primitive.operation import Linear
from jax_baracuda._primitive.rules import with_primitive

_NAME = "segment_sum"
# Gathering narrow slices wastes most of what memory delivers. Long rows of them are added into a
# table instead, where that fits in fast memory.
_MIN_BINNED_SLICES, _MAX_BINNED_FEATURES, _MAX_TABLE_BYTES = 2**17, 8, 8 * 1024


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
    their ids in one `jit` group them once. Many narrow slices that go into few segments need no
    grouping at all. The gradient is a gather by the ids.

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
    op = SegmentSum(implementation, max(data.ndim - 1, 0), caller=_NAME)
    if data.shape[:1] == ids.shape:
        return op.apply(data, ids, num_segments)
    # In the gradient, the copies of the one slice are then added before the one rounding.
    wide = converted(data, dtypes.accumulator(data.dtype))
    sums = op.apply(jnp.broadcast_to(wide, ids.shape + data.shape[1:]), ids, num_segments)
    return converted(sums, result_dtype("sum", data.dtype))


@with_primitive
class SegmentSum(OnSegments, Linear):
    """Takes `data, counts, order, ids` to the sums. Only the transpose reads the ids."""

    name = "sum_of_groups"
    target = SegmentReduce.target
    shared = (1, 2, 3)

    def apply(self, data: Array, ids: Array, num_segments: int) -> Array:
        if not self._suits_bins(data, num_segments):
            return self.apply_to_groups(data, ids, num_segments)
        dtype = result_dtype("sum", data.dtype)
        op = SumIntoBins(self.implementation, self.features, num_segments)
        ids = ids if ids.dtype == np.int32 else places_in(ids, num_segments)
        return converted(op(converted(data, dtypes.accumulator(dtype)), ids)[0], dtype)

    def _suits_bins(self, data: Array, num_segments: int) -> bool:
        length, *features = data.shape[data.ndim - 1 - self.features :]
        if not all(isinstance(each, int) for each in (length, num_segments, *features)):
            return False
        return (
            self.implementation != "xla"
            and data.dtype in dtypes.NUMBERS
            # A cast of narrow integers would have no transpose.
            and (data.dtype.itemsize >= 4 or data.dtype not in dtypes.INTEGERS)
            and length >= _MIN_BINNED_SLICES
            and math.prod(features) <= _MAX_BINNED_FEATURES
            and num_segments * math.prod(features) * max(data.dtype.itemsize, 4) <= _MAX_TABLE_BYTES
        )

    def apply_to_groups(self, data: Array, ids: Array, num_segments: int) -> Array:
        order, counts = GroupBy(self.implementation, num_segments, caller=_NAME)(ids)
        return self(data, counts, order, ids)[0]

    @property
    def _reduce(self) -> SegmentReduce:
        return SegmentReduce(self.implementation, self.features, False, "sum", has_order=True)

    def target_operands(self, *operands: Array) -> Sequence[Array]:
        data, counts, order, _ = operands
        return data, counts, order, jnp.zeros((), result_dtype("sum", data.dtype))

    def xla(self, *operands: Array) -> list[Array]:
        return self._reduce.xla(*self.target_operands(*operands))

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        op = SegmentSumGrad("xla", self.features, self, caller=_NAME)
        return [*op(cotangent, operands[-1]), None, None, None]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1, 1, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return self._reduce.result_rows(*rows)

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return self._reduce.unsupported_dtype(dtype)

    def attributes(self) -> dict[str, Any]:
        return self._reduce.attributes()

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        return self._reduce.workspace_bytes(*rows)


@with_primitive
@dataclasses.dataclass(frozen=True)
class SumIntoBins(OnSegments, Linear):
    """Takes `data` of four or eight bytes and int32 `ids` to the sums."""

    name = _NAME
    target = "jax_baracuda_segment_sum_v1"
    shared = (1,)

    num_segments: int

    def xla(self, *operands: Array) -> list[Array]:
        data, ids = operands
        return [SegmentSum("xla", self.features).apply_to_groups(data, ids, self.num_segments)]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        forward = SegmentSum(self.implementation, self.features, caller=_NAME)
        return forward.transpose(cotangent, *operands)[:2]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [ShapedArray((self.num_segments, *rows[0].shape[1:]), rows[0].dtype)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # A table for each chunk of the row.
        (sums,) = self.result_rows(*rows)
        return sums.size * sums.dtype.itemsize * (rows[1].size // 4096 + 1)


@with_primitive
@dataclasses.dataclass(frozen=True)
class SegmentSumGrad(OnSegments, Linear):
    """The transpose of `forward`: takes `sums, ids` to each id's slice, or to zeros.

    It is XLA's gather, which fuses with whatever reads the gradient.
    """

    name = "segment_sum_grad"
    shared = (1,)

    forward: SegmentSum

    def xla(self, *operands: Array) -> list[Array]:
        sums, ids = operands
        places = places_in(ids, self.slots(sums))
        places = jnp.broadcast_to(places, sums.shape[: -1 - self.features] + ids.shape[-1:])
        return [rowwise.take_bits_or_fill(sums, places, jnp.zeros((), sums.dtype))]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        sums, ids = operands
        return [self.forward.apply(cotangent, ids, self.slots(sums.aval)), None]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        sums, ids = rows
        return [ShapedArray((ids.size, *sums.shape[1:]), sums.dtype, sums.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return dtype
