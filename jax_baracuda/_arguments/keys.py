"""Checks the array whose elements are compared, and its mask."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_baracuda._arguments.static import check_row_length
from jax_baracuda._numerics import dtypes


def check_keys(function: str, x: Array, where: Array | None) -> Array | None:
    """The checks that depend on types alone. Returns the mask in the shape of `x`."""
    if dtypes.is_prng_key(x.dtype):
        raise TypeError(f"{function}: `x` holds PRNG keys. Compare their jax.random.key_data.")
    if x.ndim == 0:
        raise ValueError(f"{function}: `x` is a scalar, and needs an axis to work on. Use x[None].")
    check_row_length(function, x, -1)
    if where is None:
        return None
    if where.dtype != np.bool_:
        raise TypeError(
            f"{function}: `where` must be boolean, got {where.dtype}. Use `where != 0`."
        )
    lengths = zip(reversed(where.shape), reversed(x.shape), strict=False)
    if where.ndim > x.ndim or any(own not in (1, wanted) for own, wanted in lengths):
        raise ValueError(
            f"{function}: `where` has shape {where.shape}, which does not broadcast to the shape "
            f"of `x`, {x.shape}. Give each of its axes that length or 1."
        )
    return jnp.broadcast_to(where, x.shape)
