"""The rules of `cast` in plain JAX, at about the cost of `astype`.

`astype` itself will not do where a float is rounded or may be subnormal. On the CPU, XLA rounds
twice and flushes subnormals. Everywhere, it may drop a narrowing that is widened again. So a
rounding is the machine's own instruction with a guard where that is exact, and else done on bits.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_baracuda._numerics import dtypes
from jax_baracuda._numerics.dtypes import FLOATS, NUMBERS, bits
from jax_baracuda._numerics.machine import Machine

_astype = lax.convert_element_type
_F32, _F64 = np.dtype(np.float32), np.dtype(np.float64)


def convert(x: Array, dtype: np.dtype, saturate: bool, machine: Machine = Machine.ANY) -> Array:
    source = x.dtype
    if source not in NUMBERS or dtype not in NUMBERS:
        return _follow_astype(_clamp(x, dtype) if saturate else x, dtype)
    if dtype == np.bool_:
        number = magnitude_bits(x) if source in FLOATS else x
        return x if source == np.bool_ else lax.ne(number, number.dtype.type(0))
    if dtype not in FLOATS:
        if source in FLOATS:  # XLA truncates, clamps and maps NaN to 0.
            return _astype(_astype(x, dtypes.accumulator(source)), dtype)
        return _astype(_clamp(x, dtype) if saturate else x, dtype)
    if source not in FLOATS:
        if dtypes.holds(dtype, source):
            return _astype(x, dtype)
        if dtype.itemsize >= 4:
            return _guard(_astype(x, dtype))
        # What float32 cannot hold is beyond the range of the other narrow floats.
        if dtype == jnp.bfloat16 and not dtypes.holds(_F32, source):
            x = _shorten(x)

    if dtypes.holds(dtype, source):
        flushes = dtypes.widening_flushes(source, dtype) and not machine.is_gpu
        result = _widen_with_subnormals(_astype(x, _F32)) if flushes else _astype(x, dtype)
    elif machine.is_gpu and dtype.itemsize == (4 if source == _F64 else 2):
        guard = _vanishing_guard if dtype == jnp.bfloat16 and source != _F64 else _guard
        result = _astype(x, dtype) if saturate else guard(_astype(x, dtype))
    elif source == _F64:
        return _round_bits(x, dtype, saturate)
    elif machine == Machine.CPU and dtype == jnp.bfloat16:
        # XLA computes the operand of this `astype` once, where it would repeat it for bit work.
        result = _astype(lax.reduce_precision(_astype(x, _F32), 8, 7), dtype)
    elif machine == Machine.CPU and dtype == np.float16:
        result = _with_one_nan(_astype(x, dtype))
    elif machine == Machine.HOPPER and source in FLOATS:
        return _to_float8(_astype(x, _F32), dtype, saturate)
    else:
        return _round_bits(_astype(x, _F32), dtype, saturate)
    return _without_infinity(result) if saturate and dtype != jnp.float8_e4m3fn else result


def magnitude_bits(x: Array) -> Array:
    """A float's bits without the sign, which order as the magnitudes do."""
    word = dtypes.unsigned(x.dtype)
    return lax.bitwise_and(bits(x), word.type(np.iinfo(word).max >> 1))


def infinity_bits(dtype: np.dtype) -> int:
    """The largest `magnitude_bits` that is not a NaN."""
    return _bits_of(jnp.finfo(dtype).max if dtype == jnp.float8_e4m3fn else np.inf, dtype)


def _bits_of(value: float | np.floating, dtype: np.dtype) -> int:
    return int(np.array(value, dtype).view(dtypes.unsigned(dtype)))


def _follow_astype(x: Array, dtype: np.dtype) -> Array:
    if dtypes.is_complex(x.dtype) and not dtypes.is_complex(dtype) and dtype != np.bool_:
        x = x.real
    return x.astype(dtype)


def _clamp(x: Array, dtype: np.dtype) -> Array:
    """Limits `x` to the finite range of `dtype`, in a dtype that holds it exactly."""
    if np.bool_ in (x.dtype, dtype) and dtype in NUMBERS:
        return x
    limits = jnp.finfo(dtype) if dtypes.is_float(dtype) else jnp.iinfo(dtype)
    least, most = float(limits.min), float(limits.max)
    if dtypes.is_float(x.dtype) or dtypes.is_float(dtype):
        x = x.astype(np.float64 if 8 in (x.dtype.itemsize, dtype.itemsize) else np.float32)
        # Selects leave NaN and the sign of zero alone.
        return jnp.where(x < least, least, jnp.where(x > most, most, x))
    x = _astype(x, x.dtype if x.dtype in dtypes.INTEGERS else np.dtype(np.int8))
    own = np.iinfo(x.dtype)
    low, high = max(limits.min, own.min), min(limits.max, own.max)
    if (low, high) == (own.min, own.max):
        return x
    return lax.clamp(x.dtype.type(low), x, x.dtype.type(high))


def _guard(narrowed: Array) -> Array:
    """The identity, in two operations that XLA keeps and LLVM removes."""
    return lax.sub(np.array(-0.0, narrowed.dtype), lax.neg(narrowed))


def _vanishing_guard(narrowed: Array) -> Array:
    """The identity, which XLA's GPU compiler removes after the last pass that drops narrowings.

    What is fused and compiled is then `astype`. A guard that stayed would be drawn into matrix
    products, and make each of them another kernel to compile. It suits bfloat16 alone: where XLA
    folds a constant, it would flush the subnormals of float16.
    """
    return lax.reduce_precision(narrowed, 8, 7)


def _with_one_nan(narrowed: Array) -> Array:
    """A guard for the CPU, where arithmetic on narrow floats is slow."""
    dtype, word = narrowed.dtype, dtypes.unsigned(narrowed.dtype).type
    is_nan = lax.gt(magnitude_bits(narrowed), word(infinity_bits(dtype)))
    nan = lax.broadcast(word(_bits_of(np.nan, dtype)), narrowed.shape)
    return lax.bitcast_convert_type(lax.select(is_nan, nan, bits(narrowed)), dtype)


def _without_infinity(x: Array) -> Array:
    """The largest finite value is one below infinity in its bits."""
    word = dtypes.unsigned(x.dtype)
    is_infinite = lax.eq(magnitude_bits(x), word.type(infinity_bits(x.dtype)))
    return lax.bitcast_convert_type(lax.sub(bits(x), _astype(is_infinite, word)), x.dtype)


def _widen_with_subnormals(x: Array) -> Array:
    """Takes float32 to float64."""
    info, magnitude = jnp.finfo(_F32), magnitude_bits(x)
    small = lax.mul(_astype(magnitude, _F64), np.float64(info.smallest_subnormal))
    small = lax.select(lax.eq(magnitude, bits(x)), small, lax.neg(small))
    return lax.select(lax.lt(magnitude, np.uint32(2**info.nmant)), small, _astype(x, _F64))


def _shorten(x: Array) -> Array:
    """Keeps an integer's 16 leading bits, and sets the last of them if anything is lost.

    It then rounds to the same bfloat16, and float32 holds it on the way.
    """
    scalar = x.dtype.type
    size = lax.max(x, lax.bitwise_not(x)) if x.dtype.kind == "i" else x
    lost = lax.shift_right_logical(~scalar(0), lax.add(lax.clz(size), scalar(16)))
    sticky = lax.add(lax.bitwise_and(x, lost), lost)
    return lax.bitwise_and(lax.bitwise_or(x, sticky), lax.bitwise_not(lost))


def _to_float8(x: Array, dtype: np.dtype, saturate: bool) -> Array:
    """Hopper's instruction rounds, but whether it overflows depends on which emitter XLA uses."""
    info = jnp.finfo(dtype)
    largest = np.float32(info.max)
    tie = largest + np.float32(2.0 ** (info.maxexp - info.nmant - 2))
    if saturate:
        x = lax.clamp(-largest, x, largest)
    rounded = bits(_astype(x, dtype))
    if saturate or dtype == jnp.float8_e4m3fn:
        nan = lax.broadcast(np.uint8(_bits_of(np.nan, dtype)), x.shape)
        result = lax.select(lax.le(lax.abs(x), tie), rounded, nan)
    else:
        sign = lax.bitwise_and(rounded, np.uint8(0x80))
        infinity = lax.bitwise_or(sign, np.uint8(infinity_bits(dtype)))
        result = lax.select(lax.ge(lax.abs(x), tie), infinity, rounded)
    return lax.bitcast_convert_type(result, dtype)


def _round_bits(x: Array, dtype: np.dtype, saturate: bool) -> Array:
    """Rounds a float32 or float64 to a narrower float, to nearest with ties to even."""
    wide, narrow = jnp.finfo(x.dtype), jnp.finfo(dtype)
    word = dtypes.unsigned(x.dtype).type
    magnitude = magnitude_bits(x)
    drop = wide.nmant - narrow.nmant

    def shift_and_round(number: Array, minus: int) -> Array:
        odd = lax.bitwise_and(lax.shift_right_logical(number, word(drop)), word(1))
        almost_half = word((2 ** (drop - 1) - 1 - minus) % 2**wide.bits)
        return lax.shift_right_logical(lax.add(lax.add(number, almost_half), odd), word(drop))

    if narrow.minexp == wide.minexp:
        result = shift_and_round(magnitude, 0)
    else:
        # The result counts steps: those up to the smallest normal value, and those past it. The
        # first are equal in size, and adding a number whose last bit is one step rounds to them.
        normal = _bits_of(2.0**narrow.minexp, x.dtype)
        step_in_last_bit = x.dtype.type(2.0 ** (narrow.minexp + drop))
        below = lax.bitcast_convert_type(lax.min(magnitude, word(normal)), x.dtype)
        steps = bits(lax.add(below, step_in_last_bit))
        steps = lax.bitwise_and(steps, word(2 ** (narrow.nmant + 1) - 1))
        result = lax.add(steps, shift_and_round(lax.max(magnitude, word(normal)), normal))

    # Next above the largest finite value comes infinity, or NaN where there is none.
    result = lax.min(result, word(_bits_of(narrow.max, dtype) + (not saturate)))
    is_nan = lax.gt(magnitude, word(infinity_bits(x.dtype)))
    result = lax.select(is_nan, lax.broadcast(word(_bits_of(np.nan, dtype)), x.shape), result)
    top = lax.shift_right_logical(bits(x), word(wide.bits - narrow.bits))
    result = lax.bitwise_or(result, lax.bitwise_and(top, word(2 ** (narrow.bits - 1))))
    return lax.bitcast_convert_type(_astype(result, dtypes.unsigned(dtype)), dtype)
