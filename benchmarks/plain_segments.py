"""The operations on segments in plain JAX, for one row. `ids` has each slot's segment."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def _wide(x: Array) -> Array:
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def _column(values: Array, like: Array) -> Array:
    return lax.expand_dims(values, range(1, like.ndim))


def _scatter(op: str, is_sorted: bool, x: Array, ids: Array, counts: Array) -> Array:
    return getattr(jax.ops, f"segment_{op}")(x, ids, counts.size, indices_are_sorted=is_sorted)


def _exponentials(is_sorted: bool, x: Array, ids: Array, counts: Array) -> tuple[Array, ...]:
    """Each segment's maximum, the powers below that, and their sums."""
    maximum = _scatter("max", is_sorted, lax.stop_gradient(x), ids, counts)
    powers = jnp.exp(x - maximum[ids])
    return maximum, powers, _scatter("sum", is_sorted, powers, ids, counts)


def reduce(op: str, is_sorted: bool, x: Array, counts: Array, ids: Array) -> Array:
    wide = _wide(x)
    if op in ("argmin", "argmax"):
        extreme = _scatter(op[3:], is_sorted, wide, ids, counts)
        places = jnp.where(wide == extreme[ids], _column(lax.iota(np.int32, len(x)), x), len(x))
        return jnp.minimum(_scatter("min", is_sorted, places, ids, counts), len(x))
    if op == "logsumexp":
        maximum, _, total = _exponentials(is_sorted, wide, ids, counts)
        result = maximum + jnp.log(total)
    elif op == "mean":
        lengths = _column(jnp.maximum(counts, 1), x).astype(wide.dtype)
        result = _scatter("sum", is_sorted, wide, ids, counts) / lengths
    else:
        result = _scatter(op, is_sorted, wide, ids, counts)
    return result.astype(x.dtype)


def softmax(is_sorted: bool, x: Array, counts: Array, ids: Array) -> Array:
    """Its gradient is written out: on a GPU, the automatic one takes minutes on a long segment."""

    def forward(x: Array, ids: Array) -> tuple[Array, tuple[Array, Array]]:
        _, powers, total = _exponentials(is_sorted, x, ids, counts)
        y = powers / total[ids]
        return y, (y, ids)

    def backward(kept: tuple[Array, Array], g: Array) -> tuple[Array, None]:
        y, ids = kept
        return y * (g - _scatter("sum", is_sorted, y * g, ids, counts)[ids]), None

    solve = jax.custom_vjp(lambda x, ids: forward(x, ids)[0])
    solve.defvjp(forward, backward)
    return solve(_wide(x), ids).astype(x.dtype)


def scan_with_flags(op: str, x: Array, _counts: Array, ids: Array) -> Array:
    combine = {"sum": jnp.add, "prod": jnp.multiply, "min": jnp.minimum, "max": jnp.maximum}[op]

    def step(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
        return earlier[0] | later[0], jnp.where(later[0], later[1], combine(earlier[1], later[1]))

    is_first = _column(jnp.diff(ids, prepend=np.int32(-1)) != 0, x)
    return lax.associative_scan(step, (is_first, _wide(x)))[1].astype(x.dtype)


def sum_by_differences(x: Array, counts: Array, ids: Array) -> Array:
    """One running sum, less its value before each segment. That cancels digits in a long row."""
    wide = _wide(x)
    running = wide.cumsum(0, dtype=wide.dtype)
    before = (running - wide).at[counts.cumsum(dtype=np.int32) - counts].get(mode="clip")
    return (running - before[ids]).astype(x.dtype)


def index(size: int, counts: Array) -> tuple[Array, Array]:
    ends = counts.cumsum(dtype=np.int32)
    ended = jnp.zeros(size, np.int32).at[ends].add(1, mode="drop", indices_are_sorted=True)
    ids = ended.cumsum(dtype=np.int32)
    return ids, lax.iota(np.int32, size) - (ends - counts)[ids]
