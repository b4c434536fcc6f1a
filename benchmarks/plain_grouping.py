"""Grouping and deduplicating one row in plain JAX, several ways each. Keys are in range."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks import plain_jax


def _places(keys: Array) -> Array:
    return lax.iota(np.int32, len(keys))


def _group_counts(ascending: Array, num_groups: int) -> Array:
    ends = plain_jax.count_at_most(ascending, lax.iota(ascending.dtype, num_groups))
    return jnp.diff(ends, prepend=np.int32(0))


def group_by_pairs(num_groups: int, keys: Array) -> tuple[Array, Array]:
    ascending, order = lax.sort((keys, _places(keys)), num_keys=1)
    return order, _group_counts(ascending, num_groups)


def group_by_narrow_pairs(num_groups: int, keys: Array) -> tuple[Array, Array]:
    """On a GPU, XLA sorts by radix, which takes a pass for each byte of the keys."""
    return group_by_pairs(num_groups, keys.astype(np.min_scalar_type(num_groups - 1)))


def group_by_words(num_groups: int, keys: Array) -> tuple[Array, Array]:
    """Sorts words that hold a key above its place."""
    place_bits = (len(keys) - 1).bit_length()
    word = np.uint32 if num_groups << place_bits <= 2**32 else np.uint64
    words = plain_jax.sort(keys.astype(word) << place_bits | _places(keys).astype(word))
    order = (words & word(2**place_bits - 1)).astype(np.int32)
    return order, _group_counts(words >> place_bits, num_groups)


def _encode(find_starts: Callable, size: int, ascending: Array, heads: Array) -> tuple[Array, ...]:
    starts, num_runs = find_starts(heads, size + 1)
    return ascending.at[starts[:-1]].get(mode="fill", fill_value=0), jnp.diff(starts), num_runs


def _heads(ascending: Array) -> Array:
    differs = (ascending[1:] != ascending[:-1]).any(range(1, ascending.ndim))
    return jnp.concatenate([jnp.ones(1, bool), differs])


def unique_with_scattered_inverse(find_starts: Callable, size: int, x: Array) -> tuple[Array, ...]:
    ascending, order = lax.sort((x, _places(x)), num_keys=1, is_stable=False)
    heads = _heads(ascending)
    slots = heads.cumsum(dtype=np.int32) - 1
    inverse = jnp.empty_like(order).at[order].set(slots, unique_indices=True)
    return *_encode(find_starts, size, ascending, heads), inverse


def unique_with_searched_inverse(find_starts: Callable, size: int, x: Array) -> tuple[Array, ...]:
    """Sorts the keys alone, and then looks each one up among the distinct values."""
    ascending = plain_jax.sort(x)
    values, counts, num_runs = _encode(find_starts, size, ascending, _heads(ascending))
    table = jnp.where(counts > 0, values, jnp.iinfo(x.dtype).max)
    return values, counts, num_runs, jnp.minimum(plain_jax.count_at_most(table, x), num_runs) - 1


def unique_rows(find_starts: Callable, size: int, x: Array) -> tuple[Array, ...]:
    parts = lax.sort(tuple(x.T), num_keys=x.shape[1], is_stable=False)
    ascending = jnp.stack(parts, 1)
    return _encode(find_starts, size, ascending, _heads(ascending))


def unique_pairs_as_words(find_starts: Callable, size: int, x: Array) -> tuple[Array, ...]:
    """Two int32 parts make one int64 key, which a GPU sorts by radix."""
    high, low = x.astype(np.int64).T
    words = plain_jax.sort((high << 32) + low + 2**31)
    ascending = jnp.stack([words >> 32, words - 2**31], 1).astype(np.int32)
    return _encode(find_starts, size, ascending, _heads(words))


def sum_by_scatter(num_segments: int, data: Array, ids: Array) -> Array:
    return jax.ops.segment_sum(data.astype(np.float32), ids, num_segments).astype(data.dtype)


def sum_in_order(num_segments: int, data: Array, ids: Array) -> Array:
    ascending, order = lax.sort((ids, _places(ids)), num_keys=1)
    terms = data.at[order].get(mode="promise_in_bounds", unique_indices=True).astype(np.float32)
    sums = jax.ops.segment_sum(terms, ascending, num_segments, indices_are_sorted=True)
    return sums.astype(data.dtype)


def sum_in_copies(copies: int, num_segments: int, data: Array, ids: Array) -> Array:
    """Spreads the terms over several copies of the result, so that fewer atomics collide."""
    spread = ids + _places(ids) % copies * num_segments
    sums = jax.ops.segment_sum(data.astype(np.float32), spread, copies * num_segments)
    return sums.reshape(copies, num_segments, *data.shape[1:]).sum(0).astype(data.dtype)


def sum_with_gradient(add: Callable, data: Array, ids: Array, cotangent: Array) -> tuple:
    return add(data, ids), cotangent.at[ids].get(mode="promise_in_bounds")
