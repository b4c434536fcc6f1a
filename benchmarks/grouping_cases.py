"""The classes of problems that sort uniformly random keys: grouping and deduplicating."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jax_baracuda as jb
from benchmarks import plain_grouping, plain_jax, random_data
from benchmarks.cases import Case, Encoding, Implementation, Shape
from benchmarks.results import REPEATABLE_XLA


def _sort_workspace(keys: int, key_bytes: int) -> int:
    """What a sort may take: three times its keys and their places."""
    return 3 * keys * (key_bytes + 4)


def _for_each_finder(way: str, solve: Callable, size: int) -> dict[str, Callable]:
    finders = plain_jax.RUN_FINDERS.items()
    return {f"XLA {way}, {name}": jax.vmap(partial(solve, find, size)) for name, find in finders}


@dataclasses.dataclass(frozen=True)
class GroupBy(Case):
    op = "group_by"

    num_groups: int

    @property
    def counts_bytes(self) -> int:
        return 4 * self.shape[0] * self.num_groups

    @property
    def bytes_moved(self) -> int:
        return self.input_bytes + 4 * math.prod(self.shape) + self.counts_bytes

    @property
    def workspace_allowed(self) -> int:
        sort = _sort_workspace(math.prod(self.shape), self.dtype.itemsize)
        return super().workspace_allowed + sort + self.counts_bytes

    def details(self) -> list[str]:
        return [str(self.num_groups)]

    def device_inputs(self) -> tuple[Array, ...]:
        return (random_data.below(self.shape, self.dtype, self.num_groups),)

    def call(self, implementation: Implementation, *inputs: Array) -> tuple[Array, Array]:
        groups = jb.group_by(inputs[0], self.num_groups, implementation=implementation)
        return groups.order, groups.counts

    def reference(self, *inputs: Array) -> Any:
        return self.xla_peers()["XLA pairs"](*inputs)

    def xla_peers(self) -> dict[str, Callable]:
        rows = {
            "XLA pairs": plain_grouping.group_by_pairs,
            "XLA narrow pairs": plain_grouping.group_by_narrow_pairs,
            "XLA words": plain_grouping.group_by_words,
        }
        return {name: jax.vmap(partial(solve, self.num_groups)) for name, solve in rows.items()}


class Unique(Encoding):
    """The elements are drawn from `size` values."""

    op = "unique"

    @property
    def target(self) -> str:
        return "jax_baracuda_unique_v"

    @property
    def flat_peers_count(self) -> bool:
        return self.shape[0] == 1

    @property
    def workspace_allowed(self) -> int:
        sort = _sort_workspace(math.prod(self.shape), self.dtype.itemsize)
        return super().workspace_allowed + sort

    def details(self) -> list[str]:
        return [str(self.size)]

    def device_inputs(self) -> tuple[Array, ...]:
        return (random_data.choices(self.shape, self.dtype, self.size),)

    def call(self, implementation: Implementation, *inputs: Array) -> jb.Runs:
        return jb.unique(inputs[0], size=self.size, implementation=implementation)

    def xla_peers(self) -> dict[str, Callable]:
        finders = plain_jax.RUN_FINDERS.items()
        return {f"XLA {name}": partial(plain_jax.unique, find, self.size) for name, find in finders}

    def baselines(self) -> dict[str, Callable]:
        return {"sort": plain_jax.sort}


@dataclasses.dataclass(frozen=True)
class UniqueWithOption(Unique):
    """The peers solve it with `return_inverse`. `where` drops one element in eight."""

    op = "unique_options"

    option: Literal["where", "return_index", "return_inverse"] = "return_inverse"

    @property
    def flat_peers_count(self) -> bool:
        """The targets are stated against PyTorch on every case, though it flattens the rows."""
        return True

    @property
    def bytes_moved(self) -> int:
        rows, length = self.shape
        extra = {"where": length, "return_index": 4 * self.size, "return_inverse": 4 * length}
        return super().bytes_moved + rows * extra[self.option]

    def details(self) -> list[str]:
        return [*super().details(), self.option]

    def device_inputs(self) -> tuple[Array, ...]:
        mask = [random_data.mask(self.shape, 7 / 8)] if self.option == "where" else []
        return *super().device_inputs(), *mask

    def call(self, implementation: Implementation, *inputs: Array) -> jb.Runs:
        return jb.unique(
            inputs[0],
            size=self.size,
            where=inputs[1] if self.option == "where" else None,
            return_index=self.option == "return_index",
            return_inverse=self.option == "return_inverse",
            implementation=implementation,
        )

    def xla_peers(self) -> dict[str, Callable]:
        scattered = plain_grouping.unique_with_scattered_inverse
        searched = plain_grouping.unique_with_searched_inverse
        peers = _for_each_finder("scattered inverse", scattered, self.size)
        return peers | _for_each_finder("searched inverse", searched, self.size)

    def baselines(self) -> dict[str, Callable]:
        return {}


@dataclasses.dataclass(frozen=True)
class UniquePairs(Case):
    """The distinct rows of `i32[batch, length, 2]`, with a slot for each that can occur."""

    op = "unique_options"

    parts_below: int

    @property
    def target(self) -> str:
        return "jax_baracuda_unique_parts_v"

    @property
    def size(self) -> int:
        return min(self.parts_below**2, self.shape[1])

    @property
    def bytes_moved(self) -> int:
        return self.input_bytes + self.shape[0] * (self.size * (2 * self.dtype.itemsize + 4) + 4)

    @property
    def workspace_allowed(self) -> int:
        sort = _sort_workspace(math.prod(self.shape[:2]), 2 * self.dtype.itemsize)
        return super().workspace_allowed + sort

    def details(self) -> list[str]:
        return [f"parts below {self.parts_below}", "axis 1"]

    def device_inputs(self) -> tuple[Array, ...]:
        return (random_data.below(self.shape, self.dtype, self.parts_below),)

    def call(self, implementation: Implementation, *inputs: Array) -> jb.Runs:
        return jb.unique(inputs[0], axis=1, size=self.size, implementation=implementation)

    def xla_peers(self) -> dict[str, Callable]:
        by_parts = partial(plain_grouping.unique_rows, plain_jax.starts_by_scatter, self.size)
        as_words = _for_each_finder("words", plain_grouping.unique_pairs_as_words, self.size)
        return {"XLA parts": jax.vmap(by_parts), **as_words}


@dataclasses.dataclass(frozen=True)
class SegmentSum(Case):
    """Its inputs are `data, ids[, cotangent]`.

    Attributes:
        suits_atomics: The peers may be faster, and XLA is also timed when it must repeat its bits.
    """

    op = "segment_sum"
    rounds = True
    tolerance = 2**-7

    num_segments: int
    _: dataclasses.KW_ONLY
    suits_atomics: bool = False
    gradient: bool = False

    # A result of up to this many elements is short enough for atomics to collide.
    _FEW, _COPIES = 2**14, 256

    @property
    def target(self) -> str:
        return "jax_baracuda_segment_"

    @property
    def result_shape(self) -> Shape:
        return (self.num_segments, *self.shape[1:])

    @property
    def bytes_moved(self) -> int:
        result_bytes = math.prod(self.result_shape) * self.dtype.itemsize
        return (self.input_bytes + result_bytes) * (1 + self.gradient) + 4 * self.shape[0]

    @property
    def workspace_allowed(self) -> int:
        """The counts are intermediate results here, beside a word for each."""
        return super().workspace_allowed + _sort_workspace(self.shape[0], 4) + 8 * self.num_segments

    def details(self) -> list[str]:
        return [str(self.num_segments)] + ["gradient"] * self.gradient

    def device_inputs(self) -> tuple[Array, ...]:
        ids = random_data.below(self.shape[:1], np.dtype(np.int32), self.num_segments)
        inputs = random_data.summands(self.shape, self.dtype), ids
        if not self.gradient:
            return inputs
        return *inputs, jnp.flip(random_data.summands(self.result_shape, self.dtype))

    def call(self, implementation: Implementation, *inputs: Array) -> Any:
        def solve(data: Array) -> Array:
            return jb.segment_sum(data, inputs[1], self.num_segments, implementation=implementation)

        if not self.gradient:
            return solve(inputs[0])
        sums, pull_back = jax.vjp(solve, inputs[0])
        return sums, *pull_back(inputs[2])

    def reference(self, *inputs: Array) -> Any:
        """Float32 sums of these terms are exact."""
        return self.xla_peers()["XLA scatter"](*inputs)

    def xla_peers(self) -> dict[str, Callable]:
        ways: dict[str, Callable] = {
            "XLA scatter": plain_grouping.sum_by_scatter,
            "XLA sorted": plain_grouping.sum_in_order,
        }
        if math.prod(self.result_shape) <= self._FEW:
            ways["XLA copies"] = partial(plain_grouping.sum_in_copies, self._COPIES)
        if self.suits_atomics and not self.gradient:
            ways[REPEATABLE_XLA] = plain_grouping.sum_by_scatter
        peers = {name: partial(solve, self.num_segments) for name, solve in ways.items()}
        if self.gradient:
            return {name: partial(plain_grouping.sum_with_gradient, f) for name, f in peers.items()}
        return dict(peers)

    def scaled(self, factor: float) -> Self:
        """Segments that are few stay few. The others keep their mean length."""
        scaled = super().scaled(factor)
        if math.prod(self.result_shape) <= self._FEW:
            return scaled
        num_segments = max(self.num_segments * scaled.shape[0] // self.shape[0], 1)
        return dataclasses.replace(scaled, num_segments=num_segments)
