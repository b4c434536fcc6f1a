"""Integer keys that compare and sort as the values do.

XLA's own comparisons will not do, because on the CPU they take a subnormal for zero.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.convert import infinity_bits, magnitude_bits


def to_keys(x: Array) -> tuple[list[Array], Array | None]:
    """Returns the keys of `x`, most significant first, and where it is NaN, if it can be.

    Both zeros have one key. All NaNs have one key too, the largest.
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
    keys = []
    for part, magnitude in zip(parts, magnitudes, strict=True):
        key = jnp.where(lax.bitcast_convert_type(part, signed) < 0, -magnitude, magnitude)
        keys.append(jnp.where(is_nan, largest_key(signed), key))
    return keys, is_nan


def from_key(key: Array, dtype: np.dtype) -> Array:
    """A float of `dtype` that has `key`: +0.0 for zero, and some NaN for NaN."""
    sign = key & key.dtype.type(np.iinfo(key.dtype).min)
    return lax.bitcast_convert_type(jnp.abs(key) | sign, dtype)


def largest_key(dtype: np.dtype) -> np.integer:
    return dtype.type(np.iinfo(dtype).max)
