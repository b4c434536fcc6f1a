"""What `unique` and `group_by` share: the limit of a short row, and sorts in plain JAX."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_baracuda._ops import rowwise

# The parts of a key that one of XLA's sorts compares. Its time to compile grows with them.
_PARTS_IN_A_PASS = 8


def is_short(length: int) -> bool:
    """Whether a row is known to be one that the kernels sort without a second copy."""
    return isinstance(length, int) and length <= 4096


def sort_with_order(columns: Sequence[Array]) -> tuple[list[Array], Array]:
    """Sorts rows stably by their `columns`, the most significant first, and gives the order."""
    *ordered, order = lax.sort(
        (*columns, rowwise.positions_like(columns[0])), num_keys=len(columns), is_stable=True
    )
    return ordered, order


def lexicographic_order(keys: Array) -> Array:
    """The stable order of integer keys `[*B, N, K]`, in passes that begin with their last parts."""
    parts = keys.shape[-1]
    width = min(parts, _PARTS_IN_A_PASS) if isinstance(parts, int) else 1

    def sort_by(done: Array, order: Array) -> Array:
        # The last pass may overlap the one before, which changes nothing.
        start = jnp.maximum(parts - width * (done + 1), 0)
        some = lax.dynamic_slice_in_dim(keys, start, width, -1)
        some = jnp.take_along_axis(some, order[..., None], -2, mode="promise_in_bounds")
        return lax.sort((*jnp.unstack(some, axis=-1), order), num_keys=width, is_stable=True)[-1]

    passes = jnp.asarray((parts + width - 1) // width, np.int32)
    return lax.fori_loop(np.int32(0), passes, sort_by, rowwise.positions_like(keys[..., 0]))


def unsort(x: Array, order: Array) -> Array:
    """Puts each element of a row at the place that `order`, a permutation, has for it."""

    def of_row(row: Array, order: Array) -> Array:
        return jnp.zeros_like(row).at[order].set(row, unique_indices=True, mode="promise_in_bounds")

    return rowwise.map_rows(of_row, x.ndim - 1)(x, order)
