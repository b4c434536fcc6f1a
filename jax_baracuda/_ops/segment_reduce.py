"""`segment_reduce`: one value for each segment."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad
from jax.typing import ArrayLike

from jax_baracuda._arguments.fill_value import Fill, check_fill_as
from jax_baracuda._arguments.segments import check_op, check_segments, check_terms
from jax_baracuda._arguments.static import Implementation, check_implementation
from jax_baracuda._numerics import dtypes, ordinals
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.cast import converted
from jax_baracuda._ops.fill import fill_cotangent, fill_operand
from jax_baracuda._ops.layout import places_in
from jax_baracuda._ops.reductions import OPS, empty_result, reduce_row, result_dtype
from jax_baracuda._ops.segment_scan import SegmentScan
from jax_baracuda._ops.segment_softmax import SegmentSoftmax
from jax_baracuda._ops.segments import (
    Cuts,
    OnCutRows,
    on_common_batch,
    same_rank,
    shared_states_bytes,
)
from jax_baracuda._ops.spread import lengths_of, preceding, regroup, spread
from jax_baracuda._primitive.operation import zero_tangent
from jax_baracuda._primitive.rules import with_primitive

_NAME = "segment_reduce"


def segment_reduce(
    x: ArrayLike,
    op: Literal["sum", "prod", "mean", "min", "max", "argmin", "argmax", "logsumexp"],
    *,
    counts: ArrayLike | Sequence[Any],
    starts: ArrayLike | Sequence[Any] | None = None,
    order: ArrayLike | Sequence[Any] | None = None,
    axis: int = 0,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> Array:
    """Reduces each of the consecutive segments of an axis to one slice.

    Floats are combined in float32 or wider, in a fixed order, and rounded once. A slice that
    belongs to no segment reaches no result and no gradient, whatever it holds.

    | `op` | result's dtype | if empty | notes |
    | --- | --- | --- | --- |
    | `"sum"`, `"prod"` | `x`'s; int32 for `bool` | 0, 1 | Integers wrap. |
    | `"mean"` | `x`'s; a float for integers | 0 | Integers do not wrap. |
    | `"min"`, `"max"` | `x`'s | the highest, lowest | NaN wins. Ties share the gradient. |
    | `"argmin"`, `"argmax"` | int32 | the axis's length | The first extreme or NaN. |
    | `"logsumexp"` | as for `"mean"` | `-inf` | It never overflows. |

    `-0.0` is less than `0.0` for `"min"` and `"max"`, and equal for `"argmin"` and `"argmax"`.
    Those two give places along the axis, not within the segment.

    Concrete counts and starts that are negative, descend, overlap or run past the axis are an
    error. Traced ones are made safe: a negative count is zero, a start is clipped to the axis and
    raised to the one before, and a segment stops at the next start or the axis's end.

    Args:
        x: An array `[*B, N, *F]`. The axes after `axis` are independent features.
        op: The reduction.
        counts: Integers `[R]` or `[*B, R]`: the segments' lengths, which may be zero. Batch axes of
            length one broadcast, here and in `x`.
        starts: Where each segment begins, shaped like `counts`, if there are gaps between them.
            After a masked `unique_consecutive`, pass `counts=runs.counts, starts=runs.index`.
        order: Integers `[M]` or `[*B, M]`. `x` is then taken at these places, without storing that
            gather, and `counts` and `starts` cut `order`. A place outside the axis is left out.
        axis: The axis that is cut.
        fill_value: The result of an empty segment, converted to the result's dtype. It may be
            traced, and has the derivative of those results.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX.

    Returns:
        An array `[*B, R, *F]`.

    Examples:
        >>> x = jnp.array([3.0, 1.0, 4.0, 1.0, 5.0])
        >>> jb.segment_reduce(x, "max", counts=[2, 0, 3], fill_value=0)
        Array([3., 0., 5.], dtype=float32)
        >>> ids = jnp.array([7, 7, 0, 8, 8])
        >>> runs = jb.unique_consecutive(ids, where=ids != 0, size=2, return_index=True)
        >>> jb.segment_reduce(x, "mean", counts=runs.counts, starts=runs.index)
        Array([2., 3.], dtype=float32)
    """
    x, axis, counts, starts, order = check_segments(_NAME, x, axis, counts, starts, order)
    check_op(_NAME, op, OPS)
    fills: tuple[Fill, ...] = ()
    if fill_value is not None:
        dtype = x.dtype if isinstance(x, Array) else jnp.result_type(x)
        check_terms(_NAME, dtype, op)
        fills = (check_fill_as(_NAME, fill_value, result_dtype(op, dtype), "the result"),)
    implementation = check_implementation(_NAME, implementation)
    return _segment_reduce(x, counts, starts, order, fills, op, axis, implementation)


@functools.partial(jax.jit, static_argnums=(5, 6, 7), inline=True)
def _segment_reduce(
    x: Array,
    counts: Array,
    starts: Array | None,
    order: Array | None,
    fills: tuple[Fill, ...],
    op: str,
    axis: int,
    implementation: Implementation,
) -> Array:
    check_terms(_NAME, x.dtype, op)
    dtype, length = result_dtype(op, x.dtype), x.shape[axis]
    fill = fill_operand(fills[0], dtype) if fills else empty_result(op, dtype, length)
    if op == "logsumexp":
        x = converted(x, dtype)
    plain = SegmentReduce(implementation, x.ndim - 1 - axis, starts is not None, op)

    def reduce(x: Array, counts: Array, starts: Array | None, order: Array | None) -> Array:
        cuts, lengths = [counts] if starts is None else [counts, starts], None
        if order is not None and order.dtype != np.int32:
            order = places_in(order, length)
        if order is not None and (op in ("mean", "argmin", "argmax") or fills):
            is_inside, *rows = same_rank(places_in(order, length) < length, *cuts)
            lengths = dataclasses.replace(plain, features=0).apply("sum", is_inside, rows)
        return plain.apply(op, x, cuts, order, lengths, converted(fill, result_dtype(op, x.dtype)))

    return on_common_batch(_NAME, reduce, x, axis, counts, starts, order)


class _Operands(NamedTuple):
    x: Any
    cuts: Cuts
    order: Any
    # How many terms each result is taken to have, where that is not its segment's length.
    lengths: Any
    fill: Any


@with_primitive
@dataclasses.dataclass(frozen=True)
class SegmentReduce(OnCutRows):
    """Takes `x, counts[, starts][, order][, lengths], fill` to the reductions."""

    name = _NAME
    target = "jax_baracuda_segment_reduce_v1"
    shared = (1, 2, 3, 4, 5)

    op: str
    has_order: bool = False
    has_lengths: bool = False

    def apply(
        self,
        op: str,
        x: Array,
        cuts: Cuts,
        order: Array | None = None,
        lengths: Array | None = None,
        fill: Array | None = None,
    ) -> Array:
        """Calls the variant of this operation that takes these operands."""
        options = [each for each in (order, lengths) if each is not None]
        fill = jnp.zeros((), result_dtype(op, x.dtype)) if fill is None else fill
        variant = dataclasses.replace(
            self,
            op=op,
            has_starts=len(cuts) == 2,
            has_order=order is not None,
            has_lengths=lengths is not None,
        )
        return variant(x, *cuts, *options, fill)[0]

    def __call__(self, *operands: Array) -> list[Array]:
        x, *others, lengths, fill = operands
        if self.has_lengths:  # The kernels take these for each row.
            batch = x.shape[: x.ndim - 1 - self.features]
            lengths = jnp.broadcast_to(lengths, batch + lengths.shape[-1:])
        return super().__call__(x, *others, lengths, fill)

    def named(self, operands: Sequence[Any]) -> _Operands:
        order = operands[2 + self.has_starts] if self.has_order else None
        lengths = operands[-2] if self.has_lengths else None
        return _Operands(operands[0], self.cuts(operands), order, lengths, operands[-1])

    def xla(self, *operands: Array) -> list[Array]:
        def of_row(*rows: Array) -> Array:
            return reduce_row(self.op, *self.named(rows))

        return [rowwise.map_operands(self, of_row, *operands)]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        (x, cuts, order, lengths, _), (y,) = self.named(primals), self(*primals)
        if not dtypes.is_inexact(y.dtype):
            return [y], [zero_tangent(y)]
        fill_dot = ad.instantiate_zeros(tangents[-1])
        is_constant = not dtypes.is_inexact(x.dtype)
        x_dot = jnp.zeros_like(x, y.dtype) if is_constant else ad.instantiate_zeros(tangents[0])
        if self.op in ("sum", "mean"):
            return [y], [self.apply(self.op, x_dot, cuts, order, lengths, fill_dot)]

        wide = dtypes.accumulator(x.dtype)
        if order is not None or self.op in ("prod", "logsumexp"):
            x_dot, fill_dot = converted(x_dot, wide), converted(fill_dot, wide)
        is_term = None
        if order is not None:
            # A sum of single slices is a gather, whose transpose adds in a fixed order.
            ones = [jnp.ones_like(order, np.int8)]
            is_term = self.per_slice(places_in(order, self.slots(x)) < self.slots(x), x)
            x, x_dot = (self.apply("sum", each, ones, order) for each in (x, x_dot))
        if self.op in ("min", "max"):
            y_dot = self._mean_of_ties(x, x_dot, y, is_term, cuts, fill_dot)
        else:
            weights = self._weights(converted(x, wide), is_term, cuts)
            y_dot = self.apply("sum", weights * x_dot, cuts, None, lengths, fill_dot)
        return [y], [converted(y_dot, y.dtype)]

    def _weights(self, x: Array, is_term: Array | None, cuts: Cuts) -> Array:
        """The derivative of a product or a log-sum-exp by each of its terms."""
        if is_term is not None:
            x = jnp.where(is_term, x, 1 if self.op == "prod" else -np.inf)
        if self.op == "logsumexp":
            return self.sibling(SegmentSoftmax)(x, *cuts)[0]
        # The product of the others needs no division, and so is right at a zero.
        before, after = (
            preceding(
                self, self.sibling(SegmentScan, reverse, "prod")(x, *cuts)[0], cuts, reverse, 1
            )
            for reverse in (False, True)
        )
        return before * after

    def _mean_of_ties(
        self, x: Array, x_dot: Array, y: Array, is_term: Array | None, cuts: Cuts, fill_dot: Array
    ) -> Array:
        extreme = spread(self, ordinals.to_ordinals(y)[0][0], cuts, self.slots(x))
        is_tie = ordinals.to_ordinals(x)[0][0] == extreme
        is_tie = is_tie if is_term is None else is_tie & is_term
        ties = self.apply("sum", is_tie, cuts)
        wide = dtypes.accumulator(x_dot.dtype)
        total = self.apply("sum", jnp.where(is_tie, converted(x_dot, wide), 0), cuts)
        mean = total / jnp.maximum(ties, 1).astype(wide)
        return jnp.where(ties > 0, mean, rowwise.expand(converted(fill_dot, wide), mean.ndim))

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        if self.op not in ("sum", "mean"):
            return super().transpose(cotangent, *operands)
        x, cuts, order, lengths, fill = self.named(operands)
        length = self.slots(x.aval if ad.is_undefined_primal(x) else x)
        size = length if order is None else order.shape[-1]
        x_bar = fill_bar = None
        if self.op == "mean" or ad.is_undefined_primal(fill):
            lengths = lengths_of(self, cuts, size) if lengths is None else lengths
            lengths = self.per_slice(lengths, cotangent)
        if ad.is_undefined_primal(fill):
            fill_bar = fill_cotangent(cotangent, lengths == 0, fill.aval.ndim)
        if ad.is_undefined_primal(x):
            share = cotangent
            if self.op == "mean":
                share = converted(share, dtypes.accumulator(share.dtype))
                share = share / jnp.maximum(lengths, 1).astype(share.dtype)
            if order is None:
                x_bar = spread(self, converted(share, cotangent.dtype), cuts, size)
            else:
                uses, users = regroup(self, order, cuts, length)
                x_bar = converted(self.apply("sum", share, [uses], users), cotangent.dtype)
        return [x_bar, *[None] * (len(operands) - 2), fill_bar]

    def row_ndims(self) -> tuple[int, ...]:
        return (*super().row_ndims(), *[1] * (self.has_order + self.has_lengths), 0)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x, dtype = rows[0], result_dtype(self.op, rows[0].dtype)
        return [ShapedArray((rows[1].size, *x.shape[1:]), dtype, x.weak_type and dtype == x.dtype)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        adds = (
            dtype in dtypes.SUMMANDS
            if self.op == "sum"
            else self.op == "mean" and dtypes.is_complex(dtype)
        )
        return None if adds or dtype in dtypes.FOLDED else dtype

    def attributes(self) -> dict[str, Any]:
        options = {"order": self.has_order, "lengths": self.has_lengths}
        return super().attributes() | options | {"op": np.int64(OPS.index(self.op))}

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        # A word for each count, and states by the size of the terms.
        x, _, order, _, _ = self.named(rows)
        terms = x.size if order is None else order.size * math.prod(x.shape[1:])
        return 4 * rows[1].size + shared_states_bytes(terms * x.dtype.itemsize)
