"""Ordinals: integers that compare and sort as the keys that they stand for do.

XLA's own comparisons will not do, because on the CPU they take a subnormal for zero.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.convert import infinity_bits, magnitude_bits


def to_ordinals(x: Array) -> tuple[list[Array], Array | None]:
    """Returns the ordinals of `x`, most significant first, and where it is NaN, if it can be.

    Both zeros have one ordinal. All NaNs have one ordinal too, the largest.
    """
    if not dtypes.is_inexact(x.dtype):
        return [x if x.dtype in dtypes.INTEGERS else x.astype(np.int8)], None
    if dtypes.is_complex(x.dtype):
        parts = [x.real, x.imag]
    else:
        parts = [x if x.dtype in dtypes.FLOATS else x.astype(np.float32)]
    dtype = parts[0].dtype
    signed = np.dtype(f"i{dtype.itemsize}")
    magnitudes = [magnitude_bits(part).astype(signed) for part in parts]
    # A real number has one part, which is both the first and the last.
    is_nan = jnp.maximum(magnitudes[0], magnitudes[-1]) > signed.type(infinity_bits(dtype))
    ordinals = []
    for part, magnitude in zip(parts, magnitudes, strict=True):
        ordinal = jnp.where(lax.bitcast_convert_type(part, signed) < 0, -magnitude, magnitude)
        ordinals.append(jnp.where(is_nan, last_ordinal(signed), ordinal))
    return ordinals, is_nan


def from_ordinal(ordinal: Array, dtype: np.dtype) -> Array:
    """A float of `dtype` that has `ordinal`: +0.0 for zero, and some NaN for NaN."""
    sign = ordinal & ordinal.dtype.type(np.iinfo(ordinal.dtype).min)
    return lax.bitcast_convert_type(jnp.abs(ordinal) | sign, dtype)


def last_ordinal(dtype: np.dtype) -> np.integer:
    return dtype.type(np.iinfo(dtype).max)


def to_strengths(x: Array, for_minimum: bool, equal_zeros: bool = False) -> Array:
    """Integers of which the largest stands for the maximum of `x`, or its minimum. NaN wins."""
    x = x.astype(np.float32) if dtypes.is_float(x.dtype) and x.dtype not in dtypes.FLOATS else x
    (ordinal,), is_nan = to_ordinals(x)
    if is_nan is not None and not equal_zeros:
        ordinal -= ((lax.bitcast_convert_type(x, ordinal.dtype) < 0) & ~is_nan).astype(
            ordinal.dtype
        )
    if not for_minimum:
        return ordinal
    return ~ordinal if is_nan is None else jnp.where(is_nan, ordinal, ~ordinal)


def from_strengths(strengths: Array, dtype: np.dtype, for_minimum: bool) -> Array:
    """Undoes `to_strengths` of unequal zeros, but for the payload of a NaN."""
    ordinal = ~strengths if for_minimum else strengths
    if not dtypes.is_float(dtype):
        return ordinal.astype(dtype)
    bits = jnp.where(ordinal < 0, ordinal ^ last_ordinal(ordinal.dtype), ordinal)
    return lax.bitcast_convert_type(bits, dtype if dtype in dtypes.FLOATS else np.float32).astype(
        dtype
    )
