"""`segment_scan`: a running reduction that starts afresh in each segment."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters import ad
from jax.typing import ArrayLike

from jax_baracuda._arguments.segments import check_op, check_segments, check_terms
from jax_baracuda._arguments.static import Implementation, check_flag, check_implementation
from jax_baracuda._numerics import dtypes, ordinals
from jax_baracuda._numerics.convert import convert
from jax_baracuda._ops import folds, rowwise
from jax_baracuda._ops.cast import converted
from jax_baracuda._ops.layout import Layout
from jax_baracuda._ops.segments import OnCutRows, on_common_batch
from jax_baracuda._ops.spread import preceding, shifted
from jax_baracuda._primitive.rules import with_primitive

_NAME = "segment_scan"
# The kernels know each by its place here.
OPS = ("sum", "prod", "min", "max")


def segment_scan(
    x: ArrayLike,
    op: Literal["sum", "prod", "min", "max"] = "sum",
    *,
    counts: ArrayLike | Sequence[Any],
    starts: ArrayLike | Sequence[Any] | None = None,
    axis: int = 0,
    reverse: bool = False,
    implementation: Implementation = None,
) -> Array:
    """The inclusive running reduction of each of the consecutive segments of an axis.

    Each result is what `segment_reduce` gives for its segment so far, and has that derivative.

    Args:
        x: An array `[*B, N, *F]`. The axes after `axis` are independent features.
        op: `"sum"`, `"prod"`, `"min"` or `"max"`.
        counts: The segments' lengths, as in `segment_reduce`.
        starts: Where each segment begins, as in `segment_reduce`. After a masked
            `unique_consecutive`, pass `counts=runs.counts, starts=runs.index`.
        axis: The axis that is cut.
        reverse: Runs from each segment's end to its start.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX.

    Returns:
        An array like `x`, with 0 in the slices that belong to no segment. The sum and the product
        of booleans are int32.

    Examples:
        >>> jb.segment_scan(jnp.array([1, 2, 3, 4, 5, 6]), counts=[3, 2])
        Array([1, 3, 6, 4, 9, 0], dtype=int32)
    """
    x, axis, counts, starts, _ = check_segments(_NAME, x, axis, counts, starts)
    return _segment_scan(
        x,
        counts,
        starts,
        check_op(_NAME, op, OPS),
        axis,
        check_flag(_NAME, "reverse", reverse),
        check_implementation(_NAME, implementation),
    )


@functools.partial(jax.jit, static_argnums=range(3, 7), inline=True)
def _segment_scan(
    x: Array,
    counts: Array,
    starts: Array | None,
    op: str,
    axis: int,
    reverse: bool,
    implementation: Implementation,
) -> Array:
    check_terms(_NAME, x.dtype, op)
    if x.dtype == np.bool_ and op in ("sum", "prod"):
        x = x.astype(np.int32)
    scan = SegmentScan(implementation, x.ndim - 1 - axis, starts is not None, reverse, op)
    cuts = [counts] if starts is None else [counts, starts]
    return on_common_batch(_NAME, lambda *operands: scan(*operands)[0], x, axis, *cuts)


@dataclasses.dataclass(frozen=True)
class _Directed(OnCutRows):
    reverse: bool

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"reverse": self.reverse}


@with_primitive
@dataclasses.dataclass(frozen=True)
class SegmentScan(_Directed):
    """Takes `x, counts[, starts]` to the running reduction."""

    name = _NAME
    target = "jax_baracuda_segment_scan_v1"
    shared = (1, 2)

    op: str

    def xla(self, *operands: Array) -> list[Array]:
        def of_row(x: Array, *cuts: Array) -> Array:
            layout = Layout(x.shape[0], *cuts)
            if self.op in ("sum", "prod"):
                combine = jnp.add if self.op == "sum" else jnp.multiply
                running = folds.scan(
                    combine, x.astype(dtypes.summand(x.dtype)), layout, self.reverse
                )
                return convert(layout.masked(running), x.dtype, saturate=False)
            strengths = ordinals.to_strengths(x, self.op == "min")
            running = folds.scan(jnp.maximum, strengths, layout, self.reverse)
            extremes = ordinals.from_strengths(running, x.dtype, self.op == "min")
            return dtypes.move_bits(layout.masked, extremes)

        return [rowwise.map_operands(self, of_row, *operands)]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        (x, *cuts), results = primals, self(*primals)
        if self.op == "sum":
            return results, self(tangents[0], *cuts)
        wide = dtypes.accumulator(x.dtype)
        x_dot, recur = converted(tangents[0], wide), self.sibling(Recurrence, self.reverse)
        if self.op == "prod":
            factors = converted(x, wide)
            products = results[0] if wide == x.dtype else self(factors, *cuts)[0]
            before = preceding(self, products, cuts, self.reverse, 1)
            (y_dot,) = recur(before * x_dot, factors, *cuts)
        else:
            # The terms that equal the extreme share its derivative, for as long as it stays.
            extreme = ordinals.to_ordinals(results[0])[0][0]
            is_extreme = ordinals.to_ordinals(x)[0][0] == extreme
            stays = (shifted(self, extreme, self.reverse) == extreme).astype(wide)
            (ties,) = recur(is_extreme.astype(wide), stays, *cuts)
            y_dot = recur(jnp.where(is_extreme, x_dot, 0), stays, *cuts)[0] / jnp.maximum(ties, 1)
        return results, [converted(y_dot, x.dtype)]

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        if self.op != "sum":
            return super().transpose(cotangent, *operands)
        backward = dataclasses.replace(self, reverse=not self.reverse)
        return [*backward(cotangent, *operands[1:]), *[None] * (len(operands) - 1)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        has_kernel = dtype in dtypes.FOLDED or (self.op == "sum" and dtypes.is_complex(dtype))
        return None if has_kernel else dtype

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"op": np.int64(OPS.index(self.op))}


@with_primitive
class Recurrence(_Directed):
    """Takes `b, a, counts[, starts]` to `h[i] = a[i] * h[i - 1] + b[i]`, afresh in each segment.

    It is the derivative of a running product or extreme, and is linear in `b`. A zero times
    anything is zero here, so a segment's first `a` does not matter.
    """

    name = "segment_scan_grad"
    target = "jax_baracuda_segment_scan_grad_v1"
    shared = (2, 3)
    terms = 2

    def xla(self, *operands: Array) -> list[Array]:
        def times(a: Array, b: Array) -> Array:
            return jnp.where((a == 0) | (b == 0), 0, a * b)

        def combine(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple:
            return times(earlier[0], later[1]) + later[0], times(earlier[1], later[1])

        def of_row(b: Array, a: Array, *cuts: Array) -> Array:
            layout = Layout(b.shape[0], *cuts)
            return layout.masked(folds.scan(combine, (b, a), layout, self.reverse)[0])

        return [rowwise.map_operands(self, of_row, *operands)]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        (_, a, *cuts), results = primals, self(*primals)
        b_dot = ad.instantiate_zeros(tangents[0])
        if not isinstance(tangents[1], ad.Zero):
            # A segment's first `a` may be another segment's, and so may have any tangent.
            has_before = preceding(self, jnp.ones_like(a), cuts, self.reverse, 0) != 0
            before = preceding(self, results[0], cuts, self.reverse, 0)
            b_dot = b_dot + before * jnp.where(has_before, tangents[1], 0)
        return results, self(b_dot, a, *cuts)

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        _, a, *cuts = operands
        backward = dataclasses.replace(self, reverse=not self.reverse)
        return [
            *backward(cotangent, shifted(self, a, backward.reverse), *cuts),
            None,
            *[None] * len(cuts),
        ]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in (np.float32, np.float64) else dtype
