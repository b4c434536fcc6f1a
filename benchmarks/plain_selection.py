"""`compress` and its gradient in plain JAX, for one row. `plain_jax` finds the true places."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array


def _slots(mask: Array, size: int) -> tuple[Array, Array]:
    """Where each slice goes, or `size` if it is dropped, and the number that are kept."""
    seen = mask.cumsum(dtype=np.int32)
    return jnp.where(mask, seen - 1, size), seen[-1]


def compress_by_gather(
    find_places: Callable, size: int, x: Array, mask: Array
) -> tuple[Array, Array]:
    places, count = find_places(mask, size)
    return x.at[places].get(mode="fill", fill_value=0), count


def compress_by_scatter(size: int, x: Array, mask: Array) -> tuple[Array, Array]:
    slots, count = _slots(mask, size)
    padding = jnp.zeros((size, *x.shape[1:]), x.dtype)
    return padding.at[slots].set(x, mode="drop", unique_indices=True), count


def with_gradient(compress: Callable, x: Array, mask: Array, cotangent: Array) -> tuple[Array, ...]:
    """The gradient is written as a gather. The automatic one fills with zeros, then scatters."""
    slots, _ = _slots(mask, len(cotangent))
    return *compress(x, mask), cotangent.at[slots].get(mode="fill", fill_value=0)
