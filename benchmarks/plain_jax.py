"""The run-length operations in plain JAX, several ways each. The fastest on a case is its peer."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def _iota(length: int) -> Array:
    return lax.iota(np.int32, length)


def count_at_most(ascending: Array, queries: Array) -> Array:
    """`searchsorted`, unrolled so that it fuses, and with one bound to carry in place of two."""
    # Every probe after the first is in range, and the first is no gather.
    half = 1 << (ascending.size.bit_length() - 1)
    count = jnp.where(ascending[half - 1] <= queries, np.int32(ascending.size - half + 1), 0)
    while half := half // 2:
        probe = ascending.at[count + (half - 1)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        count = jnp.where(probe <= queries, count + half, count)
    return count


def starts_by_scatter(heads: Array, slots: int) -> tuple[Array, Array]:
    """Where the first `slots` runs start, or the row's length, and the number of runs."""
    seen = heads.cumsum(dtype=np.int32)
    starts = jnp.full(slots, heads.size, np.int32)
    return starts.at[jnp.where(heads, seen - 1, slots)].set(_iota(heads.size), mode="drop"), seen[
        -1
    ]


def starts_by_search(heads: Array, slots: int) -> tuple[Array, Array]:
    seen = heads.cumsum(dtype=np.int32)
    return count_at_most(seen, _iota(slots)), seen[-1]


def starts_by_packed_search(heads: Array, slots: int) -> tuple[Array, Array]:
    flags = jnp.pad(heads, (0, -heads.size % 32)).reshape(-1, 32).astype(np.uint32)
    words = (flags << lax.broadcasted_iota(np.uint32, flags.shape, 1)).sum(1, dtype=np.uint32)
    seen = lax.population_count(words).astype(np.int32).cumsum(dtype=np.int32)
    run = _iota(slots)
    home = count_at_most(seen, run)
    word = words.at[home].get(mode="clip")
    # The run starts at the highest bit that has this many heads at or above it.
    wanted = (seen.at[home].get(mode="clip") - run).astype(np.uint32)
    bit = jnp.zeros(slots, np.uint32)
    for step in (16, 8, 4, 2, 1):
        bit = jnp.where(lax.population_count(word >> (bit + step)) >= wanted, bit + step, bit)
    return jnp.where(run < seen[-1], 32 * home + bit.astype(np.int32), heads.size), seen[-1]


RUN_FINDERS = {
    "scatter": starts_by_scatter,
    "search": starts_by_search,
    "packed search": starts_by_packed_search,
}


def encode(find_starts: Callable, size: int, x: Array) -> tuple[Array, Array, Array]:
    def encode_row(row: Array) -> tuple[Array, Array, Array]:
        heads = jnp.concatenate([jnp.ones(1, bool), row[1:] != row[:-1]])
        starts, num_runs = find_starts(heads, size + 1)
        return row.at[starts[:-1]].get(mode="fill", fill_value=0), jnp.diff(starts), num_runs

    return jax.vmap(encode_row)(x)


def unique(find_starts: Callable, size: int, x: Array) -> tuple[Array, Array, Array]:
    return encode(find_starts, size, sort(x))


def sort(x: Array) -> Array:
    return lax.sort(x, is_stable=False)


def owners_by_scatter(counts: Array, size: int, is_sorted: bool = True) -> Array:
    """The slice that each position copies, or the number of slices where it is padding."""
    ends = jnp.zeros(size, np.int32).at[counts.cumsum(dtype=np.int32)]
    return ends.add(1, mode="drop", indices_are_sorted=is_sorted).cumsum(dtype=np.int32)


def owners_by_search(counts: Array, size: int) -> Array:
    return count_at_most(counts.cumsum(dtype=np.int32), _iota(size))


# A promise of sorted indices selects another scatter, which is not always the faster.
OWNER_FINDERS: dict[str, Callable] = {
    "scatter": owners_by_scatter,
    "unsorted": partial(owners_by_scatter, is_sorted=False),
    "search": owners_by_search,
}


def decode(find_owners: Callable, size: int, x: Array, counts: Array) -> Array:
    def decode_row(row: Array, counts: Array) -> Array:
        return row.at[find_owners(counts, size)].get(mode="fill", fill_value=0)

    return jax.vmap(decode_row)(x, counts)


def decode_by_differences(size: int, x: Array, counts: Array) -> Array:
    """Needs no gather: it adds up the steps between neighbours' bit patterns, which wrap."""

    def decode_row(row: Array, counts: Array) -> Array:
        bits = lax.bitcast_convert_type(row, f"u{row.dtype.itemsize}")
        starts = jnp.pad(counts.cumsum(dtype=np.int32), (1, 0))
        places = jnp.zeros(size, bits.dtype).at[starts]
        steps = places.add(jnp.diff(jnp.pad(bits, 1)), mode="drop", indices_are_sorted=True)
        return lax.bitcast_convert_type(steps.cumsum(dtype=bits.dtype), row.dtype)

    return jax.vmap(decode_row)(x, counts)


def sum_segments(find_owners: Callable, is_sorted: bool, expanded: Array, counts: Array) -> Array:
    def sum_row(row: Array, counts: Array) -> Array:
        wide = row if row.dtype == np.float64 else row.astype(np.float32)
        owners = find_owners(counts, len(row))
        sums = jax.ops.segment_sum(wide, owners, counts.size, indices_are_sorted=is_sorted)
        return sums.astype(row.dtype)

    return jax.vmap(sum_row)(expanded, counts)
