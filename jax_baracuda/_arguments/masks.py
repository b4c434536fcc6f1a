"""Checks the boolean arrays that select elements."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def check_boolean(function: str, name: str, mask: Array) -> None:
    if mask.dtype != np.bool_:
        raise TypeError(
            f"{function}: `{name}` must be boolean, got {mask.dtype}. Use `{name} != 0`."
        )


def broadcast_to_keys(function: str, where: Array, x: Array, axis: int) -> Array:
    """Gives `where` an element for each key of `x`. `axis` is counted from the front."""
    check_boolean(function, "where", where)
    shape = x.shape[: axis + 1]
    lengths = zip(reversed(where.shape), reversed(shape), strict=False)
    if where.ndim > len(shape) or any(own not in (1, wanted) for own, wanted in lengths):
        owner = "`x`" if shape == x.shape else f"`x` up to axis {axis}"
        raise ValueError(
            f"{function}: `where` has shape {where.shape}, which does not broadcast to the shape "
            f"of {owner}, {shape}. Give each of its axes that length or 1."
        )
    return jnp.broadcast_to(where, shape)


def broadcast_to_slices(function: str, where: Array, x: Array, axis: int) -> Array:
    """Gives `where` the shape `[*B, N]`, or `[N]` where all rows of `x` share it."""
    check_boolean(function, "where", where)
    shape = x.shape[: axis + 1]
    rows_fit = all(own in (1, n) for own, n in zip(where.shape[:-1], shape, strict=False))
    if where.ndim not in (1, len(shape)) or where.shape[-1] != shape[-1] or not rows_fit:
        shapes = " or ".join(map(str, dict.fromkeys([shape[-1:], shape])))
        fitting = [
            f"axis={i}" for i, n in enumerate(x.shape) if where.shape in ((n,), x.shape[: i + 1])
        ]
        raise ValueError(
            f"{function}: `where` has shape {where.shape}. For `x` of shape {x.shape} and "
            f"axis={axis} it must have shape {shapes}, where a batch axis may be 1."
            + (f" To select by it as it is, pass {' or '.join(fitting)}." if fitting else "")
        )
    if where.shape != shape and all(length == 1 for length in where.shape[:-1]):
        return where.reshape(shape[-1:])
    return jnp.broadcast_to(where, shape)
