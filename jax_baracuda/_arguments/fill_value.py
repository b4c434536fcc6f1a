"""Checks the `fill_value` of an operation that pads its result."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_baracuda._arguments.arrays import check_array, check_intact, describe
from jax_baracuda._numerics import dtypes


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, slots=True)
class Constant:
    """A host scalar as a static argument, which saves an eager call the transfer to the device.

    It is held as bytes, so that -0.0 differs from 0.0 and a NaN equals itself.
    """

    dtype: np.dtype
    data: bytes

    @classmethod
    def of(cls, value: np.ndarray) -> "Constant":
        return cls(value.dtype, value.tobytes())

    def value(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype).reshape(())


# None is the default, zero, which costs an eager call nothing.
Fill = Constant | Array | None


def check_fill(function: str, fill_value: Any, x: Any) -> Fill:
    """Checks `fill_value` for the array `x`, and returns it as an argument for `jax.jit`."""
    if type(fill_value) is int and fill_value == 0:
        return None
    dtype = x.dtype if isinstance(x, Array) else jnp.result_type(x)
    return check_fill_as(function, fill_value, dtype, "`x`")


def check_fill_as(function: str, fill_value: Any, dtype: np.dtype, owner: str) -> Fill:
    """The same for the `dtype` of what messages call `owner`."""
    if type(fill_value) in (int, float):
        key = repr(fill_value), jax.enable_x64.value
        return _python_number(function, fill_value, dtype, owner, key)
    check_intact(function, "fill_value", fill_value)
    if jax.export.is_symbolic_dim(fill_value):
        return jnp.asarray(fill_value)
    if not isinstance(fill_value, Array | np.ndarray | np.generic | int | float | complex) or (
        np.ndim(fill_value) != 0
    ):
        raise TypeError(
            f"{function}: `fill_value` must be a scalar such as 0, got {describe(fill_value)}."
        )
    if isinstance(fill_value, Array):
        if dtypes.is_prng_key(fill_value.dtype):
            raise TypeError(f"{function}: `fill_value` must be a number such as 0, got a PRNG key.")
        if isinstance(fill_value, jax.core.Tracer) or dtypes.is_inexact(dtype):
            _check_real(function, fill_value, dtype, owner)
            return fill_value
    value = np.asarray(fill_value)
    if value.dtype.kind not in "iu":
        check_array(function, "fill_value", value)
    _check_real(function, value, dtype, owner)
    return _constant(function, value, dtype, owner)


def _check_real(function: str, value: Any, dtype: np.dtype, owner: str) -> None:
    if dtypes.is_complex(value.dtype) and not dtypes.is_complex(dtype):
        raise TypeError(
            f"{function}: `fill_value` is {value.dtype} and {owner} is {dtype}. Pass a real number."
        )


@functools.lru_cache(maxsize=256)
def _python_number(
    function: str, number: float, dtype: np.dtype, owner: str, _key: object
) -> Constant:
    """The result also depends on the sign of a zero, and on whether 64-bit types are on."""
    if isinstance(number, int) and not -(2**63) <= number < 2**64:
        raise ValueError(
            f"{function}: `fill_value` {number} does not fit in 64 bits. Use a smaller integer, or "
            "a float."
        )
    return _constant(function, np.array(number), dtype, owner)


def _constant(function: str, value: np.ndarray, dtype: np.dtype, owner: str) -> Constant:
    number = value.item()
    if dtypes.is_inexact(dtype):
        with np.errstate(all="ignore"):
            converted = np.array(number).astype(dtype)
        # NumPy may round twice, so a number that needs rounding is left to `cast`.
        is_exact = converted.item() == number
        return Constant.of(converted if is_exact else check_array(function, "fill_value", value))
    if dtypes.is_prng_key(dtype):
        dtype = np.dtype(np.uint32)
    least, most = (0, 1) if dtype == np.bool_ else (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
    if not (least <= number <= most and number % 1 == 0):
        raise ValueError(
            f"{function}: `fill_value` {number} is not a value of {dtype}, the dtype of {owner}. "
            f"Use a whole number from {least} to {most}."
        )
    return Constant.of(np.array(int(number), dtype))
