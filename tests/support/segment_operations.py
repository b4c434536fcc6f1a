"""Examples of the operations on segments, for the tests that treat them all alike.

An example cuts the last axis but one of a float32 `x`, with any batch axes in front.
"""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import pytest
import segment_reference as reference
from samples import random_counts, small_integers

import jax_baracuda as jb

LENGTH, FEATURES = 8, 2


@dataclasses.dataclass(frozen=True)
class Example:
    name: str
    label: str
    # Both take `x, counts, starts, order, fill`. The reference has one batch axis.
    function: Callable
    reference: Callable

    def __call__(self, x, counts, starts, order, fill, implementation="native"):
        return self.function(x, counts, starts, order, fill, implementation=implementation)

    def both_ways(self, x, counts, starts, order, fill, implementation="native"):
        """The result, and the gradient of its squares' sum in `x`."""

        def loss(x):
            y = self(x, counts, starts, order, fill, implementation)
            return (y.astype(np.float32) ** 2).sum(), y

        gradient, y = jax.grad(loss, has_aux=True)(x)
        return y, gradient

    def expected(self, x, *integers_and_fill):
        *integers, fill = integers_and_fill
        batch = x.shape[:-2]
        rows = [np.broadcast_to(n, batch + n.shape[-1:]).reshape(-1, n.shape[-1]) for n in integers]
        fill = np.broadcast_to(fill, batch).ravel()
        result = self.reference(x.reshape(-1, *x.shape[-2:]), *rows, fill)
        return result.reshape(batch + result.shape[1:])


def operands(*batch, length=LENGTH, segments=4):
    """Some counts, starts and places are out of range."""
    x = small_integers((*batch, length, FEATURES), np.float32) / 2
    counts = random_counts((*batch, segments))
    starts = random_counts(counts.shape, seed=1).cumsum(-1, np.int32)
    order = random_counts((*batch, length), most=length + 1, seed=2) - 1
    return x, counts, starts, order, np.float32(7)


def _reduction(op, placed=False, ordered=False):
    def function(x, counts, starts, order, fill, **how):
        options = {"starts": starts if placed else None, "order": order if ordered else None}
        return jb.segment_reduce(x, op, counts=counts, axis=-2, fill_value=fill, **options, **how)

    def expected(x, counts, starts, order, fill):
        options = starts if placed else None, order if ordered else None
        return reference.reduce(x, op, counts, *options, fill)

    return Example("segment_reduce", op, function, expected)


def _scan(op, placed, reverse):
    def function(x, counts, starts, *_, **how):
        starts = starts if placed else None
        return jb.segment_scan(x, op, counts=counts, starts=starts, axis=-2, reverse=reverse, **how)

    def expected(x, counts, starts, *_):
        return reference.scan(x, op, counts, starts if placed else None, reverse)

    return Example("segment_scan", f"running-{op}", function, expected)


def _index(x, counts, *_, **how):
    """Weighted, so that it has the batch of `x` and a gradient."""
    ids, positions = jb.segment_index(counts, size=x.shape[-2], **how)
    weights = (10 * ids + positions).astype(x.dtype)[..., None]
    return x * weights[(None,) * (x.ndim - weights.ndim)]


def _expected_index(x, counts, *_):
    ids, positions = reference.index(counts, x.shape[1])
    return x * (10 * ids + positions).astype(x.dtype)[..., None]


SEGMENT_EXAMPLES = [
    _reduction("sum"),
    _reduction("mean", placed=True, ordered=True),
    _reduction("max", placed=True),
    _reduction("prod", ordered=True),
    _reduction("logsumexp"),
    _scan("sum", placed=True, reverse=True),
    _scan("min", placed=False, reverse=False),
    Example(
        "segment_softmax",
        "softmax",
        lambda x, counts, starts, *_, **how: jb.segment_softmax(
            x, counts=counts, starts=starts, axis=-2, **how
        ),
        lambda x, counts, starts, *_: reference.softmax(x, counts, starts),
    ),
    Example("segment_index", "index", _index, _expected_index),
]

each_example = pytest.mark.parametrize("example", SEGMENT_EXAMPLES, ids=lambda each: each.label)
