"""`segment_softmax`: normalises each segment."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters import ad
from jax.typing import ArrayLike

from jax_baracuda._arguments.segments import check_segments, check_terms
from jax_baracuda._arguments.static import Implementation, check_implementation
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.convert import convert
from jax_baracuda._ops import folds, rowwise
from jax_baracuda._ops.cast import converted
from jax_baracuda._ops.layout import Layout
from jax_baracuda._ops.repeat_interleave import RepeatInterleave, RepeatInterleaveGrad
from jax_baracuda._ops.segments import Cuts, OnCutRows, on_common_batch
from jax_baracuda._ops.spread import counts_with_gaps
from jax_baracuda._primitive.rules import with_primitive

_NAME = "segment_softmax"


def segment_softmax(
    x: ArrayLike,
    *,
    counts: ArrayLike | Sequence[Any],
    starts: ArrayLike | Sequence[Any] | None = None,
    axis: int = 0,
    implementation: Implementation = None,
) -> Array:
    """The softmax of each of the consecutive segments of an axis.

    It never overflows. It and its derivative are computed in float32 or wider, in a fixed order,
    and rounded once. A segment of only `-inf` gives zeros and a zero gradient.

    Args:
        x: Floats `[*B, N, *F]`. The axes after `axis` are independent features.
        counts: The segments' lengths, as in `segment_reduce`.
        starts: Where each segment begins, as in `segment_reduce`. After a masked
            `unique_consecutive`, pass `counts=runs.counts, starts=runs.index`.
        axis: The axis that is cut.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX.

    Returns:
        An array like `x`, with 0 in the slices that belong to no segment.

    Examples:
        >>> jb.segment_softmax(jnp.array([1.0, 1.0, 7.0, 9.0]), counts=[2, 1])
        Array([0.5, 0.5, 1. , 0. ], dtype=float32)
    """
    x, axis, counts, starts, _ = check_segments(_NAME, x, axis, counts, starts)
    return _segment_softmax(x, counts, starts, axis, check_implementation(_NAME, implementation))


@functools.partial(jax.jit, static_argnums=(3, 4), inline=True)
def _segment_softmax(
    x: Array, counts: Array, starts: Array | None, axis: int, implementation: Implementation
) -> Array:
    check_terms(_NAME, x.dtype)
    op = SegmentSoftmax(implementation, x.ndim - 1 - axis, starts is not None)
    cuts = [counts] if starts is None else [counts, starts]
    return on_common_batch(_NAME, lambda *operands: op(*operands)[0], x, axis, *cuts)


def exponentials(x: Array, layout: Layout) -> tuple[Array, Array]:
    """Each segment's maximum, which is never `-inf`, and `exp(x - maximum)`."""
    lowest = jnp.finfo(x.dtype).min
    maximum = folds.scatter("max", lowest, x, layout.ids, layout.num_segments)
    return maximum, jnp.exp(x - layout.spread(maximum))


def _softmax(x: Array, layout: Layout) -> Array:
    _, powers = exponentials(x.astype(dtypes.accumulator(x.dtype)), layout)
    total = folds.add(powers, layout)
    return powers / layout.spread(jnp.where(total == 0, 1, total))


class _Normalising(OnCutRows):
    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in dtypes.WIDER_FLOATS else dtype


@with_primitive
class SegmentSoftmax(_Normalising):
    """Takes `x, counts[, starts]` to the softmax."""

    name = _NAME
    target = "jax_baracuda_segment_softmax_v1"
    shared = (1, 2)

    def xla(self, *operands: Array) -> list[Array]:
        def of_row(x: Array, *cuts: Array) -> Array:
            layout = Layout(x.shape[0], *cuts)
            return convert(layout.masked(_softmax(x, layout)), x.dtype, saturate=False)

        return [rowwise.map_operands(self, of_row, *operands)]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        return self(*primals), self.sibling(SegmentSoftmaxGrad)(tangents[0], *primals)


@with_primitive
class SegmentSoftmaxGrad(_Normalising):
    """Takes `g, x, counts[, starts]` to `y * (g - sum(y * g))`, where `y` is the softmax of `x`.

    The Jacobian is symmetric, so this serves tangents and cotangents alike. Finding `y` again costs
    a kernel nothing, and keeps the digits that rounding it would lose.
    """

    name = "segment_softmax_grad"
    target = "jax_baracuda_segment_softmax_grad_v1"
    shared = (2, 3)
    terms = 2

    def xla(self, *operands: Array) -> list[Array]:
        def of_row(g: Array, x: Array, *cuts: Array) -> Array:
            layout = Layout(x.shape[0], *cuts)
            y = _softmax(x, layout)
            wide = g.astype(y.dtype)
            result = y * (wide - layout.spread(folds.add(y * wide, layout)))
            return convert(layout.masked(result), g.dtype, saturate=False)

        return [rowwise.map_operands(self, of_row, *operands)]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        return [*self(cotangent, *operands[1:]), *[None] * (len(operands) - 1)]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        g, x, *cuts = primals
        if isinstance(tangents[1], ad.Zero):
            return self(*primals), self(tangents[0], x, *cuts)
        # With c(v) = v - sum(y * v), the tangent is this operation on g_dot + c(g) * c(x_dot).
        wide = dtypes.accumulator(g.dtype)
        g, x = converted(g, wide), converted(x, wide)
        g_dot, x_dot = (converted(ad.instantiate_zeros(each), wide) for each in tangents[:2])
        (y,) = self.sibling(SegmentSoftmax)(x, *cuts)
        both = self._centred(g, y, cuts) * self._centred(x_dot, y, cuts)
        return self(*primals), [converted(self(g_dot + both, x, *cuts)[0], primals[0].dtype)]

    def _centred(self, v: Array, y: Array, cuts: Cuts) -> Array:
        """`v - sum(y * v)`, and zero where `y` is, so that nothing comes in from a gap."""
        counts = counts_with_gaps(self, cuts, self.slots(y))
        v = jnp.where(y == 0, 0, v)
        (sums,) = RepeatInterleaveGrad(self.implementation, self.features)(y * v, counts)
        repeat = RepeatInterleave(self.implementation, self.features, self.slots(y))
        return v - repeat(sums, counts, jnp.zeros((), y.dtype))[0]
