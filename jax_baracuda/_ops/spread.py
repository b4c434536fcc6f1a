"""What the derivatives of the operations on segments are made of, beside those operations."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from jax_baracuda._ops import rowwise
from jax_baracuda._ops.group_by import GroupBy
from jax_baracuda._ops.layout import Layout
from jax_baracuda._ops.repeat_interleave import RepeatInterleave
from jax_baracuda._ops.segment_index import SegmentIndex
from jax_baracuda._ops.segments import Cuts, OnCutRows, same_rank
from jax_baracuda._ops.take import Take
from jax_baracuda._primitive.operation import OnIntegers
from jax_baracuda._primitive.rules import with_primitive


def lengths_of(op: OnCutRows, cuts: Cuts, size: int) -> Array:
    """The slots that each segment really has."""
    return _Lengths("xla", len(cuts), size, False, caller=op.function)(*cuts)[0]


def counts_with_gaps(op: OnCutRows, cuts: Cuts, size: int) -> Array:
    """Counts that need no starts. If there were any, the gap before each segment is one too."""
    if not op.has_starts:
        return cuts[0]
    return _Lengths("xla", len(cuts), size, True, caller=op.function)(*cuts)[0]


def spread(op: OnCutRows, values: Array, cuts: Cuts, size: int) -> Array:
    """Gives each slot its segment's slice of `values`, or zero if it is in none."""
    if op.has_starts:
        values = _pad_slices(op, values, 0, (1, 0, 1))
    repeat = RepeatInterleave(op.implementation, op.features, size, caller=op.function)
    return repeat(values, counts_with_gaps(op, cuts, size), jnp.zeros((), values.dtype))[0]


def shifted(op: OnCutRows, x: Array, reverse: bool) -> Array:
    """Each slot's predecessor, or in `reverse` its successor, whatever segment that is in."""
    return _pad_slices(op, x, 0, (-1, 1, 0) if reverse else (1, -1, 0))


def preceding(op: OnCutRows, x: Array, cuts: Cuts, reverse: bool, first: int) -> Array:
    """`shifted` within each segment, with `first` for the slot that has no such neighbour."""
    follows = op.per_slice(_index(op, cuts, op.slots(x))[1] > 0, x)
    follows = shifted(op, follows, reverse) if reverse else follows
    return jnp.where(follows, shifted(op, x, reverse), first)


def regroup(op: OnCutRows, order: Array, cuts: Cuts, length: int) -> list[Array]:
    """The counts and the order that sum, for each of `length` places, the segments that name it."""
    slots, uses = GroupBy(op.implementation, length, caller=op.function)(order)
    ids, _ = _index(op, cuts, order.shape[-1])
    if op.has_starts:  # The even ids are gaps. -1 lies outside the axis, and so is left out.
        ids = jnp.where((ids & 1) == 1, ids >> 1, -1)
    return [uses, *Take("xla", 0, caller=op.function)(*same_rank(ids, slots))]


def _index(op: OnCutRows, cuts: Cuts, size: int) -> list[Array]:
    """Each slot's id among the `counts_with_gaps`, and its position there."""
    index = SegmentIndex(op.implementation, size, caller=op.function)
    return index(counts_with_gaps(op, cuts, size))


def _pad_slices(op: OnCutRows, x: Array, value: int, padding: tuple[int, int, int]) -> Array:
    if op.slots(x) == 0:
        return x
    axes = [padding if axis == x.ndim - 1 - op.features else (0, 0, 0) for axis in range(x.ndim)]
    return lax.pad(x, np.array(value, x.dtype), axes)


@with_primitive
@dataclasses.dataclass(frozen=True)
class _Lengths(OnIntegers):
    name = "segment_lengths"

    size: int
    with_gaps: bool

    def xla(self, *operands: Array) -> list[Array]:
        def of_row(*cuts: Array) -> Array:
            layout = Layout(self.size, *cuts)
            if not self.with_gaps:
                return layout.lengths
            gaps = layout.begins - rowwise.shift(layout.ends, 1)
            return jnp.stack([gaps, layout.lengths], axis=1).ravel()

        return [rowwise.map_operands(self, of_row, *operands)]

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [ShapedArray((rows[0].size * (1 + self.with_gaps),), np.int32)]
