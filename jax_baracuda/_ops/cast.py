"""`cast`: exact conversion between dtypes."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.typing import ArrayLike, DTypeLike

from jax_baracuda._arguments.arrays import check_array, describe
from jax_baracuda._arguments.static import Implementation, check_flag, check_implementation
from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.convert import convert
from jax_baracuda._numerics.machine import Machine
from jax_baracuda._primitive.fusing import FusingOperation
from jax_baracuda._primitive.fusion.walk import Axis
from jax_baracuda._primitive.operation import zero_tangent
from jax_baracuda._primitive.rules import with_primitive


def cast(
    x: ArrayLike,
    dtype: DTypeLike | None,
    *,
    saturate: bool = False,
    implementation: Implementation = None,
) -> Array:
    """Converts an array to another dtype, with the same bits on every platform.

    A float result is rounded once, to nearest with ties to even, and keeps subnormals and the
    sign of zero. Overflow gives infinity, or NaN in `float8_e4m3fn`. A float becomes an integer
    by truncation, clamped to the range, with NaN giving 0. Integers wrap. `bool` is `x != 0`.

    These rules hold between `bool`, the 8- to 64-bit integers, `float16`, `bfloat16`, `float32`,
    `float64`, `float8_e4m3fn` and `float8_e5m2`. Other dtypes follow `astype`.

    Args:
        x: The array to convert.
        dtype: The result's dtype, read as `astype` reads it.
        saturate: Clamps to the finite range of `dtype` where the result would overflow or wrap.
            The derivative ignores it. Complex numbers cannot be saturated.
        implementation: `"native"`, `"xla"` or `None`, as in `flip`.

    Returns:
        An array with the shape of `x`.

    Examples:
        >>> jb.cast(jnp.array([464.0, 465.0, -600.0]), jnp.float8_e4m3fn, saturate=True)
        Array([448, 448, -448], dtype=float8_e4m3fn)
    """
    try:
        hash(dtype)
    except TypeError:
        raise _not_a_dtype(dtype) from None
    return _cast(
        check_array("cast", "x", x),
        dtype,
        check_flag("cast", "saturate", saturate),
        check_implementation("cast", implementation),
    )


def converted(x: Array, dtype: np.dtype) -> Array:
    """A cast within another operation or its derivative. It always fuses."""
    return x if x.dtype == dtype else Cast("xla", dtype, saturate=False)(x)[0]


def _not_a_dtype(dtype: object) -> TypeError:
    return TypeError(
        "cast: `dtype` must be a numeric or boolean dtype such as jnp.bfloat16, got "
        f"{describe(dtype)}."
    )


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=True)
def _cast(x: Array, dtype: Any, saturate: bool, implementation: Implementation) -> Array:
    if dtypes.is_prng_key(x.dtype):
        raise TypeError("cast: `x` holds PRNG keys. Get their bits with jax.random.key_data.")
    try:
        # This also gives astype's warnings: of a truncated dtype, or a dropped imaginary part.
        result = jax.eval_shape(lambda: jnp.zeros((), x.dtype).astype(dtype)).dtype
    except (TypeError, ValueError) as error:
        raise _not_a_dtype(dtype) from error
    if dtypes.is_prng_key(result):
        raise _not_a_dtype(dtype)
    if saturate and (dtypes.is_complex(x.dtype) or dtypes.is_complex(result)):
        raise ValueError(
            f"cast: `saturate` is True, but complex numbers have no range to clamp to ({x.dtype} "
            f"to {result}). Cast the real and imaginary parts one by one."
        )
    return Cast(implementation, result, saturate)(x)[0]


@with_primitive
@dataclasses.dataclass(frozen=True)
class Cast(FusingOperation):
    """Converts each element, so that every axis is a batch axis."""

    name = "cast"
    target = "jax_baracuda_cast_v1"
    move = None
    carries = ("reduced", "unreduced")

    dtype: np.dtype
    saturate: bool

    def form(self, x: Array, machine: Machine) -> Array:
        return convert(x, self.dtype, self.saturate, machine)

    def along(self, axes: Sequence[Axis]) -> tuple[Self, list[int]]:
        return self, [axis.length for axis in axes]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
        results = self(*primals)
        if not dtypes.is_inexact(self.dtype):
            return results, [zero_tangent(results[0])]
        return results, Cast(self.implementation, self.dtype, saturate=False)(*tangents)

    def transpose(self, cotangent: Array, *operands: Any) -> list[Array]:
        return Cast(self.implementation, operands[0].aval.dtype, saturate=False)(cotangent)

    def row_ndims(self) -> tuple[int, ...]:
        return (0,)

    def result_rows(self, *rows: ShapedArray) -> list[ShapedArray]:
        return [ShapedArray((), self.dtype)]

    def unsupported_dtype(self, dtype: np.dtype) -> np.dtype | None:
        return next((each for each in (dtype, self.dtype) if each not in dtypes.NUMBERS), None)

    def changes_nothing(self, dtype: np.dtype) -> bool:
        return dtype == self.dtype and not self.saturate

    def attributes(self) -> dict[str, Any]:
        return {"saturate": self.saturate}
