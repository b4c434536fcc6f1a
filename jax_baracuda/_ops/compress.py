"""`compress`: keeps the slices that a mask selects."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad
from jax.typing import ArrayLike

from jax_baracuda._arguments.arrays import check_array
from jax_baracuda._arguments.fill_value import Fill, check_fill
from jax_baracuda._arguments.masks import broadcast_to_slices
from jax_baracuda._arguments.static import (
    Implementation,
    check_axis,
    check_implementation,
    check_integer,
    check_size,
)
from jax_baracuda._numerics import dtypes
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.fill import fill_cotangent, fill_operand
from jax_baracuda._ops.segments import OnSegments
from jax_baracuda._ops.true_indices import TrueIndices, selection_bytes, slots_of
from jax_baracuda._primitive import sharding
from jax_baracuda._primitive.operation import Linear, zero_tangent
from jax_baracuda._primitive.rules import with_primitive

_NAME = "compress"


def compress(
    x: ArrayLike,
    *,
    where: ArrayLike,
    axis: int = 0,
    size: int | None = None,
    fill_value: ArrayLike = 0,
    implementation: Implementation = None,
) -> tuple[Array, Array]:
    """Keeps the slices along an axis at which a mask is true: `x[where]`, with a static shape.

    The slices keep their order and their bits, and have the derivative of that gather. A slice
    that is dropped reaches no result, and its gradient is zero.

    Args:
        x: An array `[*B, N, *F]` of any dtype. Those of a whole number of bytes have native
            kernels.
        where: A boolean mask `[N]`, or `[*B, N]` to give each row its own. Its batch axes of
            length one broadcast.
        axis: The axis to select along.
        size: The result's static length along `axis`, by default `N`. A row that selects more
            keeps the first `size`, and one that selects fewer is padded.
        fill_value: The scalar that pads a row. It may be traced, and has the derivative of the
            padding.
        implementation: `None` is the kernel where there is one, and otherwise plain JAX. `"native"`
            is always the kernel, and `"xla"` is always plain JAX.

    Returns:
        `(values, count)`. `values` is `[*B, size, *F]`. `count`, int32 `[*B]`, is the number of
        true elements, also where it exceeds `size`.

    Examples:
        >>> ids = jnp.array([[5, 0, 6, 7], [0, 0, 8, 0]])
        >>> values, count = jb.compress(ids, where=ids != 0, axis=1, size=2, fill_value=-1)
        >>> values.tolist(), count.tolist()
        ([[5, 6], [8, -1]], [3, 1])
    """
    x = check_array(_NAME, "x", x)
    return _compress(
        x,
        check_array(_NAME, "where", where),
        check_fill(_NAME, fill_value, x),
        check_integer(_NAME, "axis", axis),
        check_size(_NAME, size),
        check_implementation(_NAME, implementation),
    )


@functools.partial(jax.jit, static_argnums=(3, 4, 5), inline=True)
def _compress(
    x: Array, where: Array, fill: Fill, axis: int, size: int | None, implementation: Implementation
) -> tuple[Array, Array]:
    sharding.check_reductions(_NAME, [x, where], ())
    axis = check_axis(_NAME, "x", x, axis)
    where = broadcast_to_slices(_NAME, where, x, axis)
    data = dtypes.to_prng_key_data(x)
    op = Compress(implementation, data.ndim - 1 - axis, x.shape[axis] if size is None else size)
    values, count = op(data, where, fill_operand(fill, data.dtype))
    return dtypes.from_prng_key_data(values, like=x), count


@dataclasses.dataclass(frozen=True)
class _Masked(OnSegments):
    """Moves the slices of its first operand as its second, a row of booleans, says."""

    shared = (1, 2)

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtypes.has_whole_bytes(dtype) else dtype

    def workspace_bytes(self, *rows: ShapedArray) -> int:
        return selection_bytes(rows[1], self.result_rows(*rows)[0])


@with_primitive
@dataclasses.dataclass(frozen=True)
class Compress(_Masked):
    """Takes `x, where, fill` to `values, count`. `values` is linear in `x` and `fill` together."""

    name = _NAME
    target = "jax_baracuda_compress_v1"

    size: int

    def xla(self, *operands: Array) -> list[Array]:
        x, where, fill = operands
        batch = x.shape[: -1 - self.features]
        index, count = TrueIndices("xla", self.size).xla(where)
        index = jnp.broadcast_to(index, (*batch, self.size))
        return [rowwise.take_bits_or_fill(x, index, fill), jnp.broadcast_to(count, batch)]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        values, count = self(*primals)
        x_dot, fill_dot = map(ad.instantiate_zeros, tangents[::2])
        return [values, count], [self(x_dot, primals[1], fill_dot)[0], zero_tangent(count)]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        x, where, fill = operands
        x_bar = fill_bar = None
        if ad.is_undefined_primal(x):
            op = CompressGrad(self.implementation, self.features, caller=_NAME)
            (x_bar,) = op(cotangent, where)
        if ad.is_undefined_primal(fill):
            count = where.sum(-1, np.int32, keepdims=True)
            padding = jnp.expand_dims(rowwise.positions(self.size), range(count.ndim - 1)) >= count
            fill_bar = fill_cotangent(cotangent, self.per_slice(padding, cotangent), fill.aval.ndim)
        return [x_bar, None, fill_bar]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1, 0)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        x = rows[0]
        values = ShapedArray((self.size, *x.shape[1:]), x.dtype, x.weak_type)
        return [values, ShapedArray((), np.int32)]


@with_primitive
class CompressGrad(_Masked, Linear):
    """The transpose of `Compress` in `x`: puts each slice back, among zeros."""

    name = "compress_grad"
    target = "jax_baracuda_compress_grad_v1"

    def xla(self, *operands: Array) -> list[Array]:
        values, where = operands
        slots = slots_of(where, self.slots(values))
        slots = jnp.broadcast_to(slots, values.shape[: -1 - self.features] + slots.shape[-1:])
        return [rowwise.take_bits_or_fill(values, slots, jnp.zeros((), values.dtype))]

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array | None]:
        values, where = operands
        op = Compress(self.implementation, self.features, self.slots(values.aval))
        return [op(cotangent, where, jnp.zeros((), cotangent.dtype))[0], None]

    def row_ndims(self) -> tuple[int, ...]:
        return (1 + self.features, 1)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        values, where = rows
        return [ShapedArray((where.size, *values.shape[1:]), values.dtype, values.weak_type)]
