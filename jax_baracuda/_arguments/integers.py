"""Checks an argument that holds integers, such as counts, and may come as a list."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_baracuda._arguments.arrays import check_array, describe
from jax_baracuda._numerics import dtypes


def check_integers(function: str, name: str, value: Any) -> Any:
    """Returns a JAX or NumPy array."""
    if isinstance(value, (list, tuple, range)):
        value = _from_sequence(function, name, value)
    value = check_array(function, name, value)
    value = value if isinstance(value, Array) else np.asarray(value)
    check_integer_dtype(function, name, value)
    return value


def check_integer_dtype(function: str, name: str, value: Any) -> None:
    if value.dtype not in dtypes.INTEGERS and not jnp.issubdtype(value.dtype, jnp.integer):
        raise TypeError(
            f"{function}: `{name}` must hold integers, got {value.dtype}. Convert it with "
            "astype(jnp.int32)."
        )


def _from_sequence(function: str, name: str, value: Any) -> Any:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        return jnp.asarray(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(
            f"{function}: `{name}` must have rows of one length, got {describe(value)}. Pad them "
            "with zeros."
        ) from error
    return array if array.size else array.astype(np.int32)


def broadcast_rows(integers: Array, shape: tuple[int, ...]) -> Array:
    """Gives integers the shape `[*B, R]`, or `[R]` where all rows share them."""
    if integers.dtype not in dtypes.INTEGERS:
        integers = integers.astype(np.int8)
    if all(length == 1 for length in integers.shape[:-1]) and integers.shape != shape:
        return jnp.broadcast_to(integers.reshape(integers.shape[-1:]), shape[-1:])
    return jnp.broadcast_to(integers, shape)
