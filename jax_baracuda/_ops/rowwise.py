"""Row-wise building blocks of the operations' plain JAX code."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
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


def positions_like(x: Array) -> Array:
    return lax.broadcasted_iota(np.int32, x.shape, x.ndim - 1)


def shift(row: Array, places: int) -> Array:
    """Moves the slices toward the end, and brings in zeros."""
    return lax.pad(row, row.dtype.type(0), [(places, -places, 0)] + [(0, 0, 0)] * (row.ndim - 1))


def expand(x: Array, ndim: int) -> Array:
    """Appends unit axes, so that a value for each row broadcasts along the row."""
    return lax.expand_dims(x, range(x.ndim, ndim))


def take(x: Array, index: Array, mode: str) -> Array:
    """The slices of `x` `[*B, N, *F]` at `index` `[*B, M]`. `mode` is `jnp.take`'s."""
    return map_rows(functools.partial(jnp.take, axis=0, mode=mode), index.ndim - 1)(x, index)


def take_or_fill(x: Array, index: Array, fill: Array, mode: str = "fill") -> Array:
    """`take`, with `fill` where the index is `N`.

    `fill` is a scalar or has one element for each row. The mode `"clip"` is faster, but its
    transpose would add all of the padding to one element.
    """
    axis, padding = index.ndim - 1, expand(fill, x.ndim)
    if x.size == 0:
        return jnp.broadcast_to(padding, index.shape + x.shape[index.ndim :])
    taken = take(x, index, mode)
    return jnp.where(expand(index < x.shape[axis], x.ndim), taken, padding)


def take_bits_or_fill(x: Array, index: Array, fill: Array) -> Array:
    """`take_or_fill` with every bit kept, and so without a derivative."""
    return dtypes.move_bits(lambda x, fill: take_or_fill(x, index, fill, "clip"), x, fill)
