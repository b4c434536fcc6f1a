"""Terms for the operations on segments, of which a reference knows the very result if it can."""

import numpy as np
import segment_reference
from samples import (
    BOOL,
    COMPLEX,
    assert_same,
    edge_values,
    is_inexact,
    is_nan,
    random_bits,
    small_integers,
)


def terms_for(op, shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype == BOOL:
        return rng.random(shape) < rng.choice([0.02, 0.5, 0.98])
    if op in ("softmax", "logsumexp"):
        x = rng.normal(rng.choice([0, 100, -100]) if is_inexact(dtype) else 0, 3, shape)
        if is_inexact(dtype) and dtype.itemsize > 1:
            x[rng.random(shape) < 0.1] = -np.inf
        return (x if is_inexact(dtype) else abs(x)).astype(dtype)
    if op in ("sum", "mean") and is_inexact(dtype):
        return small_integers(shape, dtype, seed)
    if op == "prod" and is_inexact(dtype):
        x = rng.choice([1, -1, 1j] if dtype in COMPLEX else [1.0, -1.0], shape)
        if x.size:
            x.flat[rng.integers(x.size, size=12)] = [2] * 5 + [0.5] * 5 + [0, 3]
        return x.astype(dtype)
    x = random_bits(shape, dtype, seed)
    if op == "prod":  # Even factors would soon leave zero.
        return x | dtype.type(1) if dtype.kind in "iu" else x
    if op in ("sum", "mean"):
        return x
    # Ties and edge values, with few enough NaNs that most segments have none.
    pool = edge_values(dtype)
    x = np.where(is_nan(x), pool[0], x)
    pool = pool[rng.random(len(pool)) < np.where(is_nan(pool), 0.1, 0.6)]
    chosen = rng.random(shape) < rng.choice([0.001, 0.1, 1])
    return np.where(chosen, pool[rng.integers(len(pool), size=shape)], x) if len(pool) else x


def assert_right(op, actual, expected, x, label=""):
    """Requires the very bits, but for the operations that round on the way."""
    if op == "logsumexp":
        segment_reference.assert_close(actual, expected, label, scale=1)
    elif op == "softmax":
        segment_reference.assert_close(actual, expected, label)
    elif op == "mean":
        scale = 0 if is_inexact(x.dtype) or x.dtype == BOOL else 2.0 ** (8 * x.dtype.itemsize)
        segment_reference.assert_close(actual, expected, label, scale)
    elif op == "prod" and expected.dtype in COMPLEX:  # The sign of a zero part follows the order.
        assert_same(np.asarray(actual) + 0j, expected + 0j, label)
    else:
        assert_same(actual, expected, label, any_nan=True)
