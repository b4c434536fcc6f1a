"""The rules of `cast` in plain JAX.

`astype` will not do where a float is rounded or may be subnormal: on the CPU, XLA rounds twice and
flushes subnormals, and on the GPU it may drop a narrowing that is widened again. Those conversions
are done here in integer arithmetic, which it leaves alone.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_baracuda import _dtypes
from jax_baracuda._dtypes import FLOATS, NUMBERS


def convert(x: Array, dtype: np.dtype, saturate: bool) -> Array:
    source = x.dtype
    if source not in NUMBERS or dtype not in NUMBERS:
        return _astype(_clamp(x, dtype) if saturate else x, dtype)
    if source == dtype and not saturate:
        return x
    if dtype == np.bool_:
        return (magnitude_bits(x) if source in FLOATS else x.astype(_integer(source))) != 0
    if dtype not in FLOATS:
        if source in FLOATS:  # XLA truncates, clamps and maps NaN to 0.
            return x.astype(_dtypes.accumulator(source)).astype(dtype)
        return (_clamp(x, dtype) if saturate else x).astype(dtype)
    if source == np.bool_ or (source not in FLOATS and dtype.itemsize >= 4):
        return x.astype(dtype)
    return _round_to_float(x, dtype, saturate)


def magnitude_bits(x: Array) -> Array:
    """A float's bits without the sign, which order as the magnitudes do."""
    return _dtypes.bits(x) & _dtypes.unsigned(x.dtype).type(2 ** (8 * x.dtype.itemsize - 1) - 1)


def infinity_bits(dtype: np.dtype) -> int:
    """The largest `magnitude_bits` that is not a NaN."""
    return _bits_of(jnp.finfo(dtype).max if dtype == jnp.float8_e4m3fn else np.inf, dtype)


def _bits_of(value: float | np.floating, dtype: np.dtype) -> int:
    return int(np.array(value, dtype).view(_dtypes.unsigned(dtype)))


def _integer(dtype: np.dtype) -> np.dtype:
    """The smallest native integer dtype that holds an integer or boolean `dtype`."""
    if dtype in _dtypes.INTEGERS:
        return dtype
    return np.dtype(np.int8)


def _astype(x: Array, dtype: np.dtype) -> Array:
    if _dtypes.is_complex(x.dtype) and not _dtypes.is_complex(dtype) and dtype != np.bool_:
        x = x.real
    return x.astype(dtype)


def _clamp(x: Array, dtype: np.dtype) -> Array:
    """Limits `x` to the finite range of `dtype`, in a dtype that holds it exactly."""
    if dtype == np.bool_:
        return x
    limits = jnp.finfo(dtype) if _dtypes.is_float(dtype) else jnp.iinfo(dtype)
    least, most = float(limits.min), float(limits.max)
    if _dtypes.is_float(x.dtype) or _dtypes.is_float(dtype):
        x = x.astype(np.float64 if 8 in (x.dtype.itemsize, dtype.itemsize) else np.float32)
        # Selects leave NaN and the sign of zero alone.
        return jnp.where(x < least, least, jnp.where(x > most, most, x))
    x = x.astype(_integer(x.dtype))
    info = np.iinfo(x.dtype)
    scalar = x.dtype.type
    return lax.clamp(scalar(max(limits.min, info.min)), x, scalar(min(limits.max, info.max)))


def _round_to_float(x: Array, dtype: np.dtype, saturate: bool) -> Array:
    word = np.dtype(np.uint64 if 8 in (x.dtype.itemsize, dtype.itemsize) else np.uint32)
    width, one = 8 * word.itemsize, word.type(1)
    target = jnp.finfo(dtype)

    # The magnitude is significand * 2**exponent.
    if x.dtype in FLOATS:
        source = jnp.finfo(x.dtype)
        magnitude = magnitude_bits(x).astype(word)
        negative = _dtypes.bits(x).astype(word) != magnitude
        steps = jnp.maximum(magnitude >> source.nmant, one) - one
        significand = magnitude - (steps << source.nmant)
        exponent = steps.astype(np.int32) + (source.minexp - source.nmant)
    else:
        negative = x < 0
        significand = jnp.where(negative, -x.astype(word), x.astype(word))
        exponent = jnp.zeros_like(x, np.int32)

    # Keep the leading bit and `nmant` more, or fewer where the result is subnormal.
    leading = exponent + (width - 1) - lax.clz(significand).astype(np.int32)
    scale = lax.clamp(np.int32(target.minexp), leading, np.int32(target.maxexp))
    drop = scale - target.nmant - exponent
    right = lax.clamp(np.int32(0), drop, np.int32(width - 1)).astype(word)
    kept = significand >> right
    twice_rest = (significand - (kept << right)) << one
    rounded = kept + (twice_rest + (kept & one) > one << right).astype(word)
    rounded = rounded << jnp.maximum(-drop, 0).astype(word)
    # The leading bit, and a carry out of the rounding, land in the exponent field.
    result = ((scale - target.minexp).astype(word) << target.nmant) + rounded
    result = jnp.where(significand == 0, word.type(0), result)

    largest = word.type(_bits_of(target.max, dtype))
    overflow = (leading >= target.maxexp) | (result > largest)
    if x.dtype in FLOATS:
        overflow |= magnitude > word.type(_bits_of(source.max, x.dtype))
    # Next above the largest finite value comes infinity, or NaN where there is none.
    result = jnp.where(overflow, largest if saturate else largest + one, result)
    if x.dtype in FLOATS:
        is_nan = magnitude > word.type(infinity_bits(x.dtype))
        result = jnp.where(is_nan, word.type(_bits_of(np.nan, dtype)), result)
    result |= negative.astype(word) << (8 * dtype.itemsize - 1)
    return lax.bitcast_convert_type(result.astype(_dtypes.unsigned(dtype)), dtype)
