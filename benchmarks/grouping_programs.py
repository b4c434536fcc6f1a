"""Whole programs that group their data: by expert, and by id."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jax_baracuda as jb
from benchmarks import plain_grouping, plain_jax, random_data
from benchmarks.cases import Case, Implementation
from benchmarks.results import PLAIN_JAX
from benchmarks.segment_programs import SegmentProgram

_EXPERTS, _CHOICES = 8, 2


class _GroupingProgram(SegmentProgram):
    tolerance = 2**-7
    rounds = True
    exact = False

    @property
    def bytes_moved(self) -> int:
        return 2 * self.input_bytes

    def details(self) -> list[str]:
        return []


class MixtureOfExperts(_GroupingProgram):
    """One layer, forward and backward. `shape` is that of the tokens, and each has two experts."""

    @property
    def label(self) -> str:
        return f"mixture of experts and its gradient: {self.element}{list(self.shape)} tokens"

    def device_inputs(self) -> tuple[Array, ...]:
        width, hidden = self.shape[1], max(self.shape[1] // 2, 1)
        shapes = self.shape, (_EXPERTS, width), (_EXPERTS, width, hidden), (_EXPERTS, hidden, width)
        tokens, *weights = (random_data.summands(shape, self.dtype) / 16 for shape in shapes)
        # Otherwise the first tokens would equal the router's rows.
        return jnp.flip(tokens), *weights

    def call(self, implementation: Implementation, *inputs: Array) -> Any:
        def route(experts: Array) -> tuple[Any, ...]:
            groups = jb.group_by(
                experts, _EXPERTS, return_inverse=True, implementation=implementation
            )
            return groups.order, groups.counts, groups.inverse

        def combine(results: Array, inverse: Array) -> Array:
            counts = np.full(self.shape[0], _CHOICES, np.int32)
            return jb.segment_reduce(
                results, "sum", counts=counts, order=inverse, implementation=implementation
            )

        return _mix(route, combine, *inputs)

    def xla_peers(self) -> dict[str, Callable]:
        def route(experts: Array) -> tuple[Array, ...]:
            order, counts = plain_grouping.group_by_narrow_pairs(_EXPERTS, experts)
            places = lax.iota(np.int32, len(order))
            return order, counts, jnp.empty_like(order).at[order].set(places, unique_indices=True)

        def combine(results: Array, inverse: Array) -> Array:
            chosen = results.at[inverse].get(mode="promise_in_bounds", unique_indices=True)
            return chosen.reshape(self.shape[0], _CHOICES, -1).sum(1)

        return {PLAIN_JAX: functools.partial(_mix, route, combine)}


def _mix(route: Callable, combine: Callable, *inputs: Array) -> Any:
    def loss(tokens: Array, router: Array, up: Array, down: Array) -> Array:
        scores = jnp.matmul(tokens, router.T, preferred_element_type=np.float32)
        logits, experts = lax.top_k(scores, _CHOICES)
        order, counts, inverse = route(experts.ravel())
        gates = jax.nn.softmax(logits).ravel()[order].astype(tokens.dtype)
        hidden = jax.nn.relu(lax.ragged_dot(tokens[order // _CHOICES], up, counts))
        mixed = combine(lax.ragged_dot(gates[:, None] * hidden, down, counts), inverse)
        return jnp.square(mixed.astype(np.float32)).sum()

    return jax.value_and_grad(loss, (0, 1, 2, 3))(*inputs)


class EmbeddingUpdate(_GroupingProgram):
    """Adagrad's new values for the rows that some ids name. `shape` is that of their gradients.

    The ids follow Zipf's law. The rows are not written back, since that would copy the tables.
    """

    @property
    def rows(self) -> int:
        return 8 * self.shape[0]

    @property
    def label(self) -> str:
        return f"embedding update: {self.element}{list(self.shape)} gradients"

    def host_inputs(self) -> tuple[np.ndarray, ...]:
        rng, weights = np.random.default_rng(0), 1 / np.arange(1, self.rows + 1)
        ids = rng.choice(self.rows, self.shape[0], p=rng.permutation(weights) / weights.sum())
        return (ids.astype(np.int32),)

    def device_inputs(self) -> tuple[Array, ...]:
        weights = random_data.values((self.rows, self.shape[1]), self.dtype) / 256
        return weights, jnp.square(weights) + 0.1, random_data.summands(self.shape, self.dtype)

    def call(self, implementation: Implementation, *inputs: Array) -> Any:
        weights, squares, gradients, ids = inputs
        runs: Any = jb.unique(ids, return_inverse=True, implementation=implementation)
        totals = jb.segment_sum(gradients, runs.inverse, len(ids), implementation=implementation)
        return _adagrad(weights, squares, runs.values, totals)

    def xla_peers(self) -> dict[str, Callable]:
        def plain(weights: Array, squares: Array, gradients: Array, ids: Array) -> Any:
            rows, _, _, inverse = plain_grouping.unique_with_scattered_inverse(
                plain_jax.starts_by_scatter, len(ids), ids
            )
            totals = plain_grouping.sum_by_scatter(len(ids), gradients, inverse)
            return _adagrad(weights, squares, rows, totals)

        return {PLAIN_JAX: plain}


def _adagrad(weights: Array, squares: Array, rows: Array, totals: Array) -> tuple[Array, ...]:
    squares = squares[rows] + jnp.square(totals)
    return rows, weights[rows] - 0.1 * totals * lax.rsqrt(squares), squares


PROGRAMS: list[Case] = [
    MixtureOfExperts("bf16", (16384, 512)),
    EmbeddingUpdate("f32", (2**18, 64)),
]
