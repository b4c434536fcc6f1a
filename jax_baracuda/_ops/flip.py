"""`flip`: reverses axes."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.typing import ArrayLike

from jax_baracuda._arguments.arrays import check_array
from jax_baracuda._arguments.static import (
    Implementation,
    axis_from_end,
    check_flag,
    check_implementation,
    check_integer,
    is_sequence,
)
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.machine import Machine
from jax_baracuda._primitive.custom_vjp import CustomVjp
from jax_baracuda._primitive.fusion.walk import Axis
from jax_baracuda._primitive.rules import with_primitive


def flip(
    x: ArrayLike,
    axis: int | Sequence[int] | None = None,
    *,
    inplace: bool = False,
    implementation: Implementation = None,
) -> Array:
    """Reverses the order of the elements along some axes, as `jnp.flip` does, bit for bit.

    Args:
        x: An array of any dtype. Those of a whole number of bytes have native kernels.
        axis: The axis or axes to reverse, each named once. `None` reverses all of them.
        inplace: Lets the result take the buffer of `x`, which saves the second buffer where `x`
            is donated or is an intermediate that is not used again. An `x` that is still in use
            is copied first and stays intact.
        implementation: `None` fuses with the neighbouring operations where XLA can, and runs the
            kernel where XLA leaves the call alone or `inplace` is set. `"native"` is always the
            kernel, and `"xla"` is always plain JAX.

    Returns:
        An array with the shape and dtype of `x`.

    Examples:
        >>> jb.flip(jnp.arange(6).reshape(2, 3), axis=1)
        Array([[2, 1, 0],
               [5, 4, 3]], dtype=int32)
    """
    return _flip(
        check_array("flip", "x", x),
        _check_axes(axis),
        check_flag("flip", "inplace", inplace),
        check_implementation("flip", implementation),
    )


def _check_axes(axis: Any) -> tuple[int, ...] | None:
    if axis is None:
        return None
    if type(axis) is int:
        return (axis,)
    expected = "None, an integer or a sequence of integers"
    axes = axis if is_sequence("flip", "axis", axis) else [axis]
    return tuple([check_integer("flip", "axis", each, expected) for each in axes])


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=True)
def _flip(
    x: Array, axes: tuple[int, ...] | None, inplace: bool, implementation: Implementation
) -> Array:
    named = range(x.ndim) if axes is None else axes
    from_end = sorted(axis_from_end("flip", axis, x.ndim) for axis in named)
    if len(set(from_end)) < len(from_end):
        raise ValueError(
            f"flip: `axis` {axes} names an axis of an array of rank {x.ndim} twice. "
            "Name each axis once."
        )

    def flip_data(data: Array, hidden: int) -> Array:
        return Flip(implementation, tuple(axis - hidden for axis in from_end), inplace)(data)[0]

    return dtypes.through_prng_key_data(flip_data, x)


@with_primitive
@dataclasses.dataclass(frozen=True)
class Flip(CustomVjp):
    """Reverses `axes`, which are negative and ascending."""

    name = "flip"
    target = "jax_baracuda_flip_v1"
    move = "reversed"

    axes: tuple[int, ...]
    inplace: bool

    def form(self, x: Array, machine: Machine) -> Array:
        reverse = functools.partial(lax.rev, dimensions=[x.ndim + axis for axis in self.axes])
        return machine.move(reverse, x)

    def along(self, axes: Sequence[Axis]) -> tuple[Self, list[int]]:
        moved = tuple(i for i in range(-len(axes), 0) if axes[i].move)
        return dataclasses.replace(self, axes=moved), [axis.length for axis in axes]

    def backward(self, cotangent: Array) -> Array:
        return self(cotangent)[0]

    def row_ndims(self) -> tuple[int, ...]:
        return (-min(self.axes, default=0),)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return list(rows)

    def carried_axes(self) -> Sequence[int]:
        return range(min(self.axes, default=0), 0)

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return None if dtypes.has_whole_bytes(dtype) else dtype

    def attributes(self) -> dict[str, Any]:
        return {"axes": np.array(self.axes, np.int64)}

    def aliases(self) -> dict[int, int]:
        return {0: 0} if self.inplace else {}
