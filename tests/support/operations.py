"""One example of each operation, for the tests that treat them all alike.

An example acts on the last axis of a float32 `x`, with any batch axes in front. Its first result is
differentiable: each element is an element of `x`, or the fill value.
"""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import pytest
import reference
import selection_reference
from samples import random_counts, random_mask, small_integers

import jax_baracuda as jb

LENGTH = 8


@dataclasses.dataclass(frozen=True)
class Example:
    name: str
    # Both take `x`, or `x, control, fill`, where `control` is a mask or counts shaped like `x`.
    function: Callable
    reference: Callable
    # The targets that the operation and its transpose call. Only a linear one has a transpose.
    forward: str
    backward: tuple[str, ...]
    make_control: Callable | None = None
    # Whether the default fuses.
    fuses: bool = False
    # Which of the sharding marks "reduced" and "unreduced" it passes on.
    carries: tuple[str, ...] = ()
    # Whether it takes a row that is sharded explicitly.
    keeps_row_sharding: bool = False

    def __call__(self, *operands, implementation="native"):
        return jax.tree.leaves(self.function(*operands, implementation=implementation))

    def operands(self, *batch, length=LENGTH):
        x = small_integers((*batch, length), np.float32) // 2
        return (x, self.make_control(x.shape), np.float32(7)) if self.make_control else (x,)

    def expected(self, *operands):
        return jax.tree.leaves(self.reference(*operands))

    def sources(self, x, *others):
        """Where each element of the first result is from: a column of `x`, or past the last."""
        if not self.backward:
            return self.reference(x, *others).index
        length = x.shape[-1]
        columns = np.broadcast_to(np.arange(length), x.shape)
        return self.reference(columns, *([others[0], length] if others else [])).astype(int)

    def cotangent(self, *operands):
        result = self.expected(*operands)[0]
        return small_integers(result.shape, result.dtype, seed=2)

    def pull_back(self, cotangent, x, *others, implementation="native"):
        """The cotangents of `x` and of `fill`, if there is one."""

        def first_result(x, *fill):
            return self(x, *others[:1], *fill, implementation=implementation)[0]

        return jax.vjp(first_result, x, *others[1:])[1](cotangent)

    def expected_pull_back(self, cotangent, x, *others):
        chosen = self.sources(x, *others)[..., None] == np.arange(x.shape[-1] + 1)
        sums = (cotangent[..., None] * chosen).sum(-2).astype(np.float32) + 0
        fills = [sums[..., -1] if np.ndim(fill) else sums[..., -1].sum() for fill in others[1:]]
        return [sums[..., :-1], *fills]

    @property
    def pull_back_calls(self):
        return list(self.backward or [self.forward])


def _encoder(function, expected):
    options = {"size": 5, "return_index": True, "return_inverse": True}
    return Example(
        function.__name__,
        lambda x, where, fill, **kw: function(x, where=where, fill_value=fill, **options, **kw),
        lambda x, where, fill: expected(x, 5, where, fill),
        function.__name__,
        (),
        random_mask,
    )


EXAMPLES = [
    Example(
        "flip",
        lambda x, **kw: jb.flip(x, -1, **kw),
        lambda x: x[..., ::-1],
        "flip",
        ("flip",),
        fuses=True,
        keeps_row_sharding=True,
    ),
    Example(
        "repeat",
        lambda x, **kw: jb.repeat(x, (3,), **kw),
        lambda x: np.tile(x, 3),
        "repeat",
        ("repeat_grad",),
        fuses=True,
        carries=("reduced", "unreduced"),
    ),
    Example(
        "cast",
        lambda x, **kw: jb.cast(x, np.float16, **kw),
        lambda x: x.astype(np.float16),
        "cast",
        ("cast",),
        fuses=True,
        carries=("reduced", "unreduced"),
        keeps_row_sharding=True,
    ),
    Example(
        "repeat_interleave",
        lambda x, n, fill, **kw: jb.repeat_interleave(x, n, -1, size=13, fill_value=fill, **kw),
        lambda x, n, fill: reference.repeat_interleave(x, n, -1, 13, fill),
        "repeat_interleave",
        ("repeat_interleave_grad",),
        random_counts,
        carries=("reduced",),
    ),
    Example(
        "compress",
        lambda x, where, fill, **kw: jb.compress(
            x, where=where, axis=-1, size=6, fill_value=fill, **kw
        )[0],
        lambda x, where, fill: selection_reference.compress(x, where, -1, 6, fill)[0],
        "compress",
        ("compress_grad",),
        random_mask,
    ),
    _encoder(jb.unique_consecutive, reference.encode),
    _encoder(jb.unique, reference.unique),
]
FUSING = [each for each in EXAMPLES if each.fuses]
LINEAR = [each for each in EXAMPLES if each.backward]
RUN_LENGTH = [each for each in EXAMPLES if each.make_control]


def each_of(examples):
    return pytest.mark.parametrize("example", examples, ids=lambda example: example.name)
