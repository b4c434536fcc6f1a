"""Examples of selecting and grouping, for the tests that treat them all alike.

An example takes a float32 `x` `[*B, N, 2]`, integer `keys` `[*B, N]` or `[N]`, and a fill value.
The tests put them all into one program, since compiling is most of their time.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
import reference
import selection_reference
from samples import assert_same, random_counts, small_integers

import jax_baracuda as jb

SIZE, GROUPS = 5, 3


@dataclasses.dataclass(frozen=True)
class Example:
    name: str
    function: Callable
    # Takes the same operands. Gives the results, and the gradient that `both_ways` describes.
    reference: Callable
    # Without those of `segment_sum`, which depend on the platform.
    calls: tuple[str, ...]

    def __call__(self, *operands, implementation="native"):
        return jax.tree.leaves(self.function(*operands, implementation=implementation))

    def both_ways(self, x, *others, implementation="native"):
        """The results, and the gradient in `x` of half the squares of the first, if it has one."""

        def loss(x):
            results = self(x, *others, implementation=implementation)
            return (results[0].astype(np.float32) ** 2).sum() / 2, results

        gradient, results = jax.grad(loss, has_aux=True)(x)
        return [*results, gradient] if results[0].dtype == x.dtype else results


def operands(*batch, length=9):
    """Some slices of `x` are equal, and some keys are out of range."""
    x = np.abs(small_integers((*batch, length, 2), np.float32)) // 2 + 1
    return x, random_counts((*batch, length), GROUPS + 1) - 1, np.float32(7)


def _compressed(x, keys, fill):
    values, count = selection_reference.compress(x, keys > 0, -2, SIZE, fill)
    return [values, count, selection_reference.put_back(values, keys > 0, -2)]


def _segment_sum(x, keys, _, **how):
    function = functools.partial(jb.segment_sum, num_segments=GROUPS, **how)
    for _ in x.shape[:-2]:
        function = jax.vmap(function, (0, 0 if keys.ndim > 1 else None))
    return function(x, keys)


def _sums(x, keys, _):
    keys = np.broadcast_to(keys, x.shape[:-1])
    sums = selection_reference.segment_sum(x, keys, GROUPS)
    return [sums, selection_reference.take_segments(sums, keys)]


def _encoder(function, encode):
    def call(x, keys, fill, **how):
        options = {"size": SIZE, "return_index": True, "return_inverse": True}
        return function(x, axis=-2, where=keys >= 0, fill_value=fill, **options, **how)

    def expected(x, keys, fill):
        runs = encode(x, SIZE, keys >= 0, fill, axis=-2)
        is_head = (runs.index[..., None] == np.arange(x.shape[-2])).any(-2)
        return [*runs, x * is_head[..., None]]

    return Example(function.__name__, call, expected, (f"{function.__name__}_parts",))


SELECTION_EXAMPLES = [
    Example(
        "compress",
        lambda x, keys, fill, **how: jb.compress(
            x, where=keys > 0, axis=-2, size=SIZE, fill_value=fill, **how
        ),
        _compressed,
        ("compress", "compress_grad"),
    ),
    Example(
        "true_indices",
        lambda x, keys, fill, **how: jb.true_indices(keys > 0, size=SIZE, **how),
        lambda x, keys, fill: [*selection_reference.true_indices(keys > 0, SIZE)],
        ("true_indices",),
    ),
    Example(
        "group_by",
        lambda x, keys, fill, **how: jb.group_by(keys, GROUPS, return_inverse=True, **how),
        lambda x, keys, fill: [*selection_reference.group_by(keys, GROUPS)],
        ("group_by",),
    ),
    Example("segment_sum", _segment_sum, _sums, ()),
    _encoder(jb.unique_consecutive, reference.encode),
    _encoder(jb.unique, reference.unique),
]


def calls_with(sum_calls):
    return sorted([*sum_calls, *(call for each in SELECTION_EXAMPLES for call in each.calls)])


def program(*operands, implementation="native"):
    return {
        each.name: each.both_ways(*operands, implementation=implementation)
        for each in SELECTION_EXAMPLES
    }


def check(results, *operands):
    for example in SELECTION_EXAMPLES:
        pairs = zip(results[example.name], example.reference(*operands), strict=True)
        for i, (got, wanted) in enumerate(pairs):
            assert_same(got, wanted, f"{example.name}, result {i}")
