"""`repeat_interleave`: repeats each slice by its own count."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.interpreters import ad
from jax.typing import ArrayLike

from jax_baracuda._arguments.arrays import check_array
from jax_baracuda._arguments.counts import check_counts
from jax_baracuda._arguments.fill_value import Fill, check_fill
from jax_baracuda._arguments.integers import broadcast_rows
from jax_baracuda._arguments.static import (
    Implementation,
    axis_from_end,
    check_implementation,
    check_integer,
    check_row_length,
)
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.convert import convert
from jax_baracuda._ops import folds, rowwise
from jax_baracuda._ops.cast import cast
from jax_baracuda._ops.fill import fill_cotangent, fill_operand
from jax_baracuda._ops.layout import Layout
from jax_baracuda._ops.repeat import Repeat
from jax_baracuda._ops.segments import OnSegments, shared_states_bytes
from jax_baracuda._primitive import sharding
from jax_baracuda._primitive.operation import Linear
from jax_baracuda._primitive.rules import with_primitive

_NAME = "repeat_interleave"


def repeat_interleave(
    x: ArrayLike,
    counts: ArrayLike | Sequence[Any],
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: ArrayLike = 0,
    implementation: Implementation = None,
) -> Array:
    """Repeats each slice along an axis by its own count: `jnp.repeat`, batched.

    It undoes an unmasked `unique_consecutive` that kept every run. The gradient adds each slice's
    copies in a fixed order, in float32 or wider, and rounds once.

    Args:
        x: An array of any dtype. Those of a whole number of bytes have native kernels.
        counts: Integers: a scalar, `[R]` or `[*B, R]`, where `R` is `x.shape[axis]` and `B` is
            all the axes before it. Axes of length one broadcast, here and among the `B` of `x`. A
            negative count is an error when it is concrete, and counts as zero when it is traced.
        axis: The axis to repeat along. `None` flattens `x` first.
        size: The result's static length along `axis`. A longer row is cut and a shorter one is
            padded. It defaults to the largest total, so traced `counts` require it.
        fill_value: The scalar that pads a short row, where `jnp.repeat` repeats the last element.
            It may be traced, and has the derivative of the padding.
        implementation: `"native"`, `"xla"` or `None`, as in `flip`.

    Returns:
        An array with the shape of `x`, but for length `size` along `axis`.

    Examples:
        >>> x = jnp.array([[1, 2], [3, 4]])
        >>> jb.repeat_interleave(x, [[2, 1], [0, 2]], axis=1)
        Array([[1, 1, 2],
               [4, 4, 0]], dtype=int32)
    """
    x = check_array(_NAME, "x", x)
    if axis is not None:
        axis = check_integer(_NAME, "axis", axis, "an integer or None")
    checked, constant, size = check_counts(counts, getattr(x, "shape", ()), axis, size)
    return _repeat_interleave(
        x,
        checked,
        check_fill(_NAME, fill_value, x),
        constant,
        axis,
        size,
        check_implementation(_NAME, implementation),
    )


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6), inline=True)
def _repeat_interleave(
    x: Array,
    counts: Array | None,
    fill: Fill,
    constant: int | None,
    axis: int | None,
    size: int,
    implementation: Implementation,
) -> Array:
    if axis is None:
        sharding.check_rows(_NAME, [jax.typeof(x)], [max(x.ndim - 1, 0)])
        x = x.reshape(x.size)
    axis = axis_from_end(_NAME, axis or 0, x.ndim)

    def repeat_data(data: Array, hidden: int) -> Array:
        features = hidden - axis - 1
        along = data.ndim - features - 1
        if counts is None:
            assert constant is not None
            repeat = Repeat(implementation, (constant,) + (1,) * features, caller=_NAME)
            (copies,) = repeat(lax.expand_dims(data, [along + 1]))
            return copies.reshape(*data.shape[:along], size, *data.shape[along + 1 :])
        check_row_length(_NAME, data, along)
        sharding.check_reductions(_NAME, [data, counts], RepeatInterleave.carries)
        rows = jnp.broadcast_shapes(data.shape[:along], counts.shape[:-1])
        operands = (
            broadcast_rows(counts, (*rows, data.shape[along])),
            fill_operand(fill, data.dtype),
        )
        op = RepeatInterleave(implementation, features, size)
        if rows != data.shape[:along]:
            return _repeat_shared(op, data, *operands)
        return op(data, *operands)[0]

    return dtypes.through_prng_key_data(repeat_data, x)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _repeat_shared(op: "RepeatInterleave", x: Array, counts: Array, fill: Array) -> Array:
    """For an `x` that has one row for several rows of `counts`."""
    return op(jnp.broadcast_to(x, counts.shape + x.shape[counts.ndim :]), counts, fill)[0]


@_repeat_shared.defjvp
def _shared_jvp(op: "RepeatInterleave", primals: tuple, tangents: tuple) -> tuple[Array, Any]:
    result = _repeat_shared(op, *primals)
    if not dtypes.is_inexact(result.dtype):
        return result, np.zeros(result.shape, jax.dtypes.float0)
    # In the transpose, the rows are then added before the one rounding.
    x_dot, fill_dot = (cast(tangents[i], dtypes.accumulator(result.dtype)) for i in (0, 2))
    return result, cast(_repeat_shared.fun(op, x_dot, primals[1], fill_dot), result.dtype)


def _table_bytes(counts: ShapedArray) -> int:
    """For where each chunk of the counts starts in the expanded row."""
    return 16 * (counts.size // 64)


@with_primitive
@dataclasses.dataclass(frozen=True)
class RepeatInterleave(OnSegments, Linear):
    """Takes `x, counts, fill` to the expanded rows. It is linear in `x` and `fill` together."""

    name = _NAME
    target = "jax_baracuda_repeat_interleave_v1"
    shared = (1, 2)
    # Each device would add its own padding to an unreduced result.
    carries = ("reduced",)

    size: int

    def xla(self, *operands: Array) -> list[Array]:
        x, counts, fill = operands

        def repeat_row(x: Array, counts: Array, fill: Array) -> Array:
            if x.size == 0:
                return jnp.broadcast_to(fill, (self.size, *x.shape[1:]))
            layout = Layout(self.size, counts)
            return jnp.where(
                rowwise.expand(layout.ids < counts.size, x.ndim), layout.spread(x), fill
            )

        def repeat(x: Array, fill: Array) -> Array:
            return rowwise.map_operands(self, repeat_row, x, counts, fill)

        return [dtypes.move_bits(repeat, x, fill)]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        x, counts, fill = operands
        x_bar = fill_bar = None
        if ad.is_undefined_primal(x):
            (x_bar,) = RepeatInterleaveGrad(self.implementation, self.features)(cotangent, counts)
        if ad.is_undefined_primal(fill):
            # Repeating zeros with a fill of one marks the padding, with the right sharding.
            marker = RepeatInterleave("xla", 0, self.size)
            (padding,) = marker(jnp.zeros_like(counts, bool), counts, jnp.ones((), bool))
            fill_bar = fill_cotangent(cotangent, self.per_slice(padding, cotangent), fill.aval.ndim)
        return [x_bar, None, fill_bar]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1, 0)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x = rows[0]
        return [ShapedArray((self.size, *x.shape[1:]), x.dtype, x.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtypes.has_whole_bytes(dtype) else dtype

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        return _table_bytes(rows[1])


@with_primitive
class RepeatInterleaveGrad(OnSegments, Linear):
    """The transpose of `RepeatInterleave` in `x`: the sum of each segment of `expanded`."""

    name = "repeat_interleave_grad"
    target = "jax_baracuda_repeat_interleave_grad_v1"
    shared = (1,)
    carries = ("reduced", "unreduced")

    def xla(self, *operands: Array) -> list[Array]:
        def sum_row(x: Array, counts: Array) -> Array:
            sums = folds.add(x.astype(dtypes.accumulator(x.dtype)), Layout(x.shape[0], counts))
            return convert(sums, x.dtype, saturate=False)

        return [rowwise.map_operands(self, sum_row, *operands)]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        x, counts = operands
        op = RepeatInterleave(self.implementation, self.features, self.slots(x.aval))
        return [op(cotangent, counts, jnp.zeros((), cotangent.dtype))[0], None]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x, counts = rows
        return [ShapedArray((counts.size, *x.shape[1:]), x.dtype, x.weak_type)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtype in dtypes.SUMMANDS else dtype

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        return _table_bytes(rows[1]) + shared_states_bytes(rows[0].size * rows[0].dtype.itemsize)
