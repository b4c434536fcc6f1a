"""Random inputs, made on the device by hashing positions, which compiles faster than a PRNG."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Shape = tuple[int, ...]


def _mix(words: Array, stream: int) -> Array:
    """Scrambles 32-bit words, differently for each stream."""
    words = words + np.uint32(0x9E3779B9 * (stream + 1) % 2**32)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        words = (words ^ (words >> 15)) * np.uint32(multiplier)
    return words ^ (words >> 16)


def _positions(shape: Shape) -> Array:
    return lax.iota(np.uint32, math.prod(shape)).reshape(shape)


def _values_of(ids: Array, dtype: np.dtype) -> Array:
    bits = _mix(ids, 0)
    if dtype == np.bool_:
        return bits >> 31 == 1
    if dtype.itemsize == 8:
        bits = bits.astype(np.uint64) << 32 | _mix(ids, 1).astype(np.uint64)
    if jnp.issubdtype(dtype, jnp.integer):
        return bits.astype(dtype)
    width = bits.dtype.itemsize
    return (bits.astype(f"i{width}").astype(f"f{width}") * 2.0 ** (9 - 8 * width)).astype(dtype)


def values(shape: Shape, dtype: np.dtype) -> Array:
    """Any integers, or floats between -256 and 256, which every float dtype holds."""
    return _values_of(_positions(shape), dtype)


def magnitudes(shape: Shape, dtype: np.dtype) -> Array:
    """Like `values`, with integers of every size, so that not all of them overflow in a cast."""
    x = values(shape, dtype)
    if not jnp.issubdtype(dtype, jnp.integer):
        return x
    return x >> (_mix(_positions(shape), 2) % (8 * dtype.itemsize)).astype(dtype)


def summands(shape: Shape, dtype: np.dtype) -> Array:
    """Sixteenths around zero. Their float32 sums are exact in any order, so checks can be too."""
    return (((_mix(_positions(shape), 0) % 255).astype(np.float32) - 127) / 16).astype(dtype)


def factors(shape: Shape, dtype: np.dtype) -> Array:
    """1 and -1, whose products stay in range however many there are."""
    return (1 - 2 * (_mix(_positions(shape), 0) >> 31).astype(np.int32)).astype(dtype)


def choices(shape: Shape, dtype: np.dtype, distinct: int) -> Array:
    """Draws each element from `distinct` values."""
    return _values_of(_mix(_positions(shape), 2) % distinct, dtype)


def below(shape: Shape, dtype: np.dtype, bound: int) -> Array:
    """Uniform integers from 0 to `bound - 1`."""
    return (_mix(_positions(shape), 2) % bound).astype(dtype)


def mask(shape: Shape, kept: float, skewed: bool = False) -> Array:
    """True with the probability `kept` and, if `skewed`, on one stretch of 90% of each row."""
    chosen = _mix(_positions(shape), 3) <= np.uint32((2**32 - 1) * kept)
    if not skewed:
        return chosen
    rows, length = shape
    start = below((rows, 1), np.dtype(np.int32), length // 10 + 1)
    distance = lax.broadcasted_iota(np.int32, shape, 1) - start
    return chosen | (distance >= 0) & (distance < length - length // 10)


def runs(shape: Shape, dtype: np.dtype, mean_run: float) -> tuple[Array, Array]:
    """Runs of geometric lengths, and a mask that drops one run in eight, as CTC drops blanks."""
    heads = _mix(_positions(shape), 2) <= np.uint32((2**32 - 1) / mean_run)
    run = heads.ravel().cumsum(dtype=np.uint32).reshape(shape)
    bits = lax.bitcast_convert_type(_values_of(run, dtype), f"u{dtype.itemsize}")
    # Neighbouring runs differ in their last bit, whatever the others are.
    bits = bits >> 1 << 1 | (run & 1).astype(bits.dtype)
    return lax.bitcast_convert_type(bits, dtype), _mix(run, 3) % 8 != 0
