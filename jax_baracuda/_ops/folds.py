"""Combines the terms of one row's segments in plain JAX, in the same order every time."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_baracuda._numerics import dtypes
from jax_baracuda._ops import rowwise
from jax_baracuda._ops.layout import Layout

# The most terms that a scatter adds one after another.
_LEAF = 4096


def scan(combine: Callable[[Any, Any], Any], terms: Any, layout: Layout, reverse: bool) -> Any:
    """The running combination of a pytree of terms. Step `i` reaches `2**i` slots back."""
    slots, reach = rowwise.positions(layout.size), layout.positions(reverse)

    def step(i: Array, states: Any) -> Any:
        distance = np.int32(1) << i
        source = slots + distance if reverse else slots - distance
        earlier = jax.tree.map(lambda x: jnp.take(x, source, axis=0, mode="clip"), states)
        return jax.tree.map(
            lambda new, old: jnp.where(rowwise.expand(reach >= distance, old.ndim), new, old),
            combine(earlier, states),
            states,
        )

    steps = math.ceil(math.log2(layout.size)) if isinstance(layout.size, int) else 31
    return lax.fori_loop(np.int32(0), np.int32(steps), step, terms)


def scatter(kind: str, identity: Any, terms: Array, ids: Array, count: int) -> Array:
    """Combines the terms of each of `count` ids by a method of `Array.at`, and drops the rest."""
    states = jnp.full((count, *terms.shape[1:]), identity, terms.dtype)
    return getattr(states.at[ids], kind)(terms, mode="drop")


def add(terms: Array, layout: Layout) -> Array:
    return _fold("add", 0, terms, layout)


def multiply(terms: Array, layout: Layout) -> Array:
    return _fold("multiply", 1, terms, layout)


def _fold(kind: str, identity: int, terms: Array, layout: Layout) -> Array:
    count = layout.num_segments
    if not dtypes.is_inexact(terms.dtype) or terms.size == 0 or count == 0:
        return scatter(kind, identity, terms, layout.ids, count)

    # A GPU scatters with atomics, whose order changes from run to run.
    by_scan = functools.partial(fold_by_scan, kind, identity, terms, layout)
    by_scatter = functools.partial(_scatter_in_leaves, kind, identity, terms, layout.ids, count)
    return lax.platform_dependent(default=by_scatter, cuda=by_scan, rocm=by_scan)


def fold_by_scan(kind: str, identity: int, terms: Array, layout: Layout) -> Array:
    running = scan(getattr(jnp, kind), terms, layout, reverse=False)
    last = jnp.take(running, layout.ends - 1, axis=0, mode="clip")
    return jnp.where(rowwise.expand(layout.lengths > 0, terms.ndim), last, identity)


def _scatter_in_leaves(kind: str, identity: int, terms: Array, ids: Array, count: int) -> Array:
    """First combines a segment's terms within each leaf of slots, so that a sum cannot stall."""
    longest = terms.shape[0] if isinstance(terms.shape[0], int) else 2**31
    while longest > _LEAF:
        size = terms.shape[0]
        count_of_cells = count + size // _LEAF + 1
        leaves = lax.iota(np.uint32, size) // np.uint32(_LEAF)
        cells = jnp.where(ids < count, ids.astype(np.uint32) + leaves, np.uint32(2**32 - 1))
        terms = scatter(kind, identity, terms, cells, count_of_cells)
        ids = scatter("min", count, ids, cells, count_of_cells)
        longest //= _LEAF
    return scatter(kind, identity, terms, ids, count)
