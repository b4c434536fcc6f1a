"""Whole programs on segments. Plain JAX gets its segment ids for free, wherever it needs them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jax_baracuda as jb
from benchmarks import plain_segments, random_data
from benchmarks.cases import Case, Implementation
from benchmarks.results import PLAIN_JAX, PROGRAM
from benchmarks.segment_cases import SegmentIndex


class SegmentProgram(Case):
    op = PROGRAM
    fuses = True
    goal = (PLAIN_JAX, 1)

    @property
    def target(self) -> str:
        return "jax_baracuda_segment_"

    def reference(self, *inputs: Array) -> Any:
        return self.xla_peers()[PLAIN_JAX](*inputs)


class GraphAttention(SegmentProgram):
    """One layer, forward and backward. `shape` is that of the messages: edges, heads, features.

    The edges are sorted by their receivers, whose degrees follow Zipf's law.
    """

    tolerance = 2**-7
    rounds = True
    exact = False

    @property
    def nodes(self) -> int:
        return max(self.shape[0] // 16, 1)

    @property
    def label(self) -> str:
        return f"graph attention and its gradient: {self.element}{list(self.shape)} messages"

    @property
    def bytes_moved(self) -> int:
        return 2 * self.input_bytes // 16 + 4 * (self.shape[0] + self.nodes)

    def details(self) -> list[str]:
        return []

    def host_inputs(self) -> tuple[np.ndarray, ...]:
        rng, weights = np.random.default_rng(0), 1 / np.arange(1, self.nodes + 1)
        degrees = rng.multinomial(self.shape[0], rng.permutation(weights) / weights.sum())
        senders = rng.integers(self.nodes, size=self.shape[0])
        receivers = np.arange(self.nodes).repeat(degrees)
        return tuple(each.astype(np.int32) for each in (degrees, senders, receivers))

    def device_inputs(self) -> tuple[Array, ...]:
        width = self.shape[1] * self.shape[2]
        shapes = (self.nodes, width), (width, *self.shape[1:]), (2, *self.shape[1:])
        return tuple(random_data.summands(shape, self.dtype) / 16 for shape in shapes)

    def call(self, implementation: Implementation, *inputs: Array) -> Any:
        cut: dict[str, Any] = {"counts": inputs[3], "implementation": implementation}
        return _attend(
            functools.partial(jb.repeat_interleave, axis=0, size=self.shape[0], **cut),
            functools.partial(jb.segment_softmax, **cut),
            functools.partial(jb.segment_reduce, op="sum", **cut),
            *inputs,
        )

    def xla_peers(self) -> dict[str, Callable]:
        def plain(*inputs: Array) -> Any:
            cut = {"counts": inputs[3], "ids": inputs[5]}
            return _attend(
                lambda x: x[inputs[5]],
                functools.partial(plain_segments.softmax, False, **cut),
                functools.partial(plain_segments.reduce, "sum", False, **cut),
                *inputs,
            )

        return {PLAIN_JAX: plain}


def _attend(to_edges: Callable, softmax: Callable, add: Callable, *inputs: Array) -> Any:
    senders = inputs[4]

    def loss(nodes: Array, weights: Array, attention: Array) -> Array:
        z = jnp.einsum("ni,ihf->nhf", nodes, weights)
        as_sender, as_receiver = (z * attention[:, None]).sum(-1)
        shares = softmax(jax.nn.leaky_relu(as_sender[senders] + to_edges(as_receiver), 0.2))
        return jnp.square(add(shares[..., None] * z[senders])).sum()

    return jax.value_and_grad(loss, (0, 1, 2))(*inputs[:3])


@dataclasses.dataclass(frozen=True)
class PackedPositions(SegmentProgram, SegmentIndex):
    """The position ids of packed sequences, and the mask of the tokens that have a successor."""

    @property
    def label(self) -> str:
        return f"position ids of packed sequences: {self.element}{list(self.shape)}"

    def call(self, implementation: Implementation, *inputs: Array) -> Any:
        return _for_training(*SegmentIndex.call(self, implementation, *inputs))

    def xla_peers(self) -> dict[str, Callable]:
        (index,) = SegmentIndex.xla_peers(self).values()
        return {PLAIN_JAX: lambda counts: _for_training(*index(counts))}


def _for_training(ids: Array, positions: Array) -> tuple[Array, ...]:
    return ids, positions, ids[:, 1:] == ids[:, :-1]


PROGRAMS: list[Case] = [
    GraphAttention("f32", (2**20, 8, 16)),
    PackedPositions("i32", (512, 8192), 300),
]
