"""Turns a checked `fill_value` into an operand."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_baracuda._arguments.fill_value import Constant, Fill
from jax_baracuda._ops.cast import Cast


def fill_operand(fill: Fill, dtype: np.dtype) -> Array:
    """Converts a checked fill value to `dtype`, by the rules of `cast`."""
    if fill is None:
        return jnp.zeros((), dtype)
    value = jnp.asarray(fill.value() if isinstance(fill, Constant) else fill)
    if value.dtype == dtype:
        return value
    return Cast("xla", dtype, saturate=False)(value)[0]
