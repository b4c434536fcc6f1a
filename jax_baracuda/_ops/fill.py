"""Turns a checked `fill_value` into an operand, and finds its cotangent."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_baracuda._arguments.fill_value import Constant, Fill
from jax_baracuda._numerics import dtypes
from jax_baracuda._ops.cast import converted
from jax_baracuda._primitive import sharding


def fill_operand(fill: Fill, dtype: np.dtype) -> Array:
    """Converts a checked fill value to `dtype`, by the rules of `cast`."""
    if fill is None:
        return jnp.zeros((), dtype)
    return converted(jnp.asarray(fill.value() if isinstance(fill, Constant) else fill), dtype)


def fill_cotangent(cotangent: Array, is_fill: Array, batch_ndim: int) -> Array:
    """Adds up what the fill value reached, in each of the batch's rows if it has one for each."""
    wide = sharding.summed(cotangent.astype(dtypes.accumulator(cotangent.dtype)))
    total = jnp.where(is_fill, wide, 0).sum(tuple(range(batch_ndim, wide.ndim)), dtype=wide.dtype)
    return converted(total, cotangent.dtype)
