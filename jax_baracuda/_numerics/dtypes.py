"""Which dtypes the kernels take, and how to look at a value's bits."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

INTEGERS = frozenset(np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8))
FLOATS = frozenset(
    map(
        np.dtype,
        (jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64),
    )
)
# What the kernels can convert and compare.
NUMBERS = INTEGERS | FLOATS | {np.dtype(bool)}
# What the kernels can add.
SUMMANDS = INTEGERS | FLOATS | {np.dtype(np.complex64), np.dtype(np.complex128)}
WIDER_FLOATS = frozenset(dtype for dtype in FLOATS if dtype.itemsize > 1)
# What they can combine over a segment in other ways too.
FOLDED = INTEGERS | WIDER_FLOATS | {np.dtype(bool)}


def is_float(dtype: np.dtype) -> bool:
    return jnp.issubdtype(dtype, jnp.floating)


def is_complex(dtype: np.dtype) -> bool:
    return jnp.issubdtype(dtype, jnp.complexfloating)


def is_inexact(dtype: np.dtype) -> bool:
    return jnp.issubdtype(dtype, jnp.inexact)


def is_prng_key(dtype: np.dtype) -> bool:
    return jnp.issubdtype(dtype, jax.dtypes.prng_key)


def has_whole_bytes(dtype: np.dtype) -> bool:
    """False for int4 and its like, which XLA packs several to a byte."""
    if is_float(dtype):
        return jnp.finfo(dtype).bits >= 8
    return dtype in INTEGERS or not jnp.issubdtype(dtype, jnp.integer)


def holds(dtype: np.dtype, source: np.dtype) -> bool:
    """Whether `dtype` has every value of `source`."""
    if source not in NUMBERS or dtype not in NUMBERS:
        return False
    if source == np.bool_:
        return True
    if dtype not in FLOATS:
        return source not in FLOATS and np.can_cast(source, dtype)
    wide = jnp.finfo(dtype)
    if source not in FLOATS:
        return np.iinfo(source).max.bit_length() <= wide.nmant + 1
    narrow = jnp.finfo(source)
    return narrow.nmant <= wide.nmant and narrow.nexp <= wide.nexp


def widening_flushes(source: np.dtype, dtype: np.dtype) -> bool:
    """Whether `astype` passes through the subnormals of float32, which the CPU takes for zero."""
    return source in (jnp.bfloat16, np.float32) and dtype == np.float64


def accumulator(dtype: np.dtype) -> np.dtype:
    """The dtype in which gradients of `dtype` are added."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize < 4 else dtype


def summand(dtype: np.dtype) -> np.dtype:
    """The same for any dtype that XLA has to add or multiply. It has no arithmetic on int4."""
    return accumulator(dtype) if is_inexact(dtype) or dtype in INTEGERS else np.dtype(np.int8)


def unsigned(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"u{dtype.itemsize}")


def bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, unsigned(x.dtype))


def move_bits(move: Callable[..., Array], *arrays: Array) -> Array:
    """Applies `move`, which only rearranges elements, so that every bit survives.

    XLA may widen a narrow float to move it, which flushes subnormals and rewrites NaNs.
    """
    dtype = arrays[0].dtype
    if is_float(dtype) and has_whole_bytes(dtype) and dtype.itemsize < 4:
        return lax.bitcast_convert_type(move(*map(bits, arrays)), dtype)
    return move(*arrays)


def to_prng_key_data(x: Array) -> Array:
    """The data of PRNG keys, with their hidden axes. Any other array is its own data."""
    return jax.random.key_data(x) if is_prng_key(x.dtype) else x


def from_prng_key_data(data: Array, like: Array) -> Array:
    """Undoes `to_prng_key_data` of an array with the dtype of `like`."""
    if not is_prng_key(like.dtype):
        return data
    return jax.random.wrap_key_data(data, impl=jax.random.key_impl(like))


def through_prng_key_data(operation: Callable[[Array, int], Array], x: Array) -> Array:
    """Returns `operation(x, 0)`; for PRNG keys, applies it to their data and its hidden axes."""
    data = to_prng_key_data(x)
    return from_prng_key_data(operation(data, data.ndim - x.ndim), like=x)
