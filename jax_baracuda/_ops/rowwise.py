"""Row-wise building blocks of the operations' plain JAX code."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_baracuda._numerics import dtypes
from jax_baracuda._primitive.operation import Operation


def map_rows(function: Callable[..., Any], batch_ndim: int) -> Callable[..., Any]:
    """Maps `function` over leading axes one by one: merging them would lose their sharding."""
    for _ in range(batch_ndim):
        function = jax.vmap(function)
    return function


def map_operands(op: Operation, function: Callable[..., Any], *operands: Array) -> Any:
    """Maps `function` over the rows of an operation's operands, the shared ones included."""
    batch, rows = op.split([jax.typeof(each) for each in operands])
    whole = (jnp.broadcast_to(x, batch + row.shape) for x, row in zip(operands, rows, strict=True))
    return map_rows(function, len(batch))(*whole)


def positions(length: int) -> Array:
    return lax.iota(jnp.int32, length)


def shift(row: Array, places: int) -> Array:
    """Moves the elements toward the end, and brings in zeros."""
    return lax.pad(row, row.dtype.type(0), [(places, -places, 0)])


def expand(x: Array, ndim: int) -> Array:
    """Appends unit axes, so that a value for each row broadcasts along the row."""
    return lax.expand_dims(x, range(x.ndim, ndim))


def take_or_fill(x: Array, index: Array, fill: Array) -> Array:
    """`x[..., index]` for each row, with `fill` where the index is the row's length.

    `fill` is a scalar or has one element for each row.
    """
    padding = expand(fill, index.ndim)
    # Clipping the index would make the transpose add all of the padding to one element.
    taken = jnp.take_along_axis(x, index, -1, mode="fill") if x.size else padding
    return jnp.where(index < x.shape[-1], taken, padding)


def take_bits_or_fill(x: Array, index: Array, fill: Array) -> Array:
    """`take_or_fill` with every bit kept, and so without a derivative."""
    return dtypes.move_bits(lambda x, fill: take_or_fill(x, index, fill), x, fill)
