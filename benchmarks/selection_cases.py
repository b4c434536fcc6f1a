"""The classes of problems that select along axis 1 by a random mask."""

import dataclasses
import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jax_baracuda as jb
from benchmarks import plain_jax, plain_selection, random_data
from benchmarks.cases import Case, Implementation, Shape


@functools.cache
def _true_counts(shape: Shape, kept: float, skewed: bool) -> tuple[int, int]:
    """The largest of the rows' counts, and their total. The mask is never stored."""
    count = jax.jit(lambda: random_data.mask(shape, kept, skewed).sum(1, dtype=np.int32))
    # Compiled apart, so that it also runs while a caller is being traced.
    counts = np.asarray(count.lower().compile()())
    return int(counts.max()), int(counts.sum())


@dataclasses.dataclass(frozen=True)
class Selection(Case):
    """Each place is true with the probability `kept`, and `size` is the largest count.

    Attributes:
        skewed: Also makes one stretch true that is 90% of its row.
    """

    kept: float
    _: dataclasses.KW_ONLY
    skewed: bool = False

    @property
    def size(self) -> int:
        return max(_true_counts(self.shape[:2], self.kept, self.skewed)[0], 1)

    @property
    def mask_and_count_bytes(self) -> int:
        return self.shape[0] * (self.shape[1] + 4)

    def details(self) -> list[str]:
        return [f"{100 * self.kept:.3g}%"] + ["skewed"] * self.skewed

    def mask(self) -> Array:
        return random_data.mask(self.shape[:2], self.kept, self.skewed)

    def reference(self, *inputs: Array) -> Any:
        return self.xla_peers()["XLA scatter"](*inputs)


class TrueIndices(Selection):
    op = "true_indices"

    @property
    def bytes_moved(self) -> int:
        return self.mask_and_count_bytes + 4 * self.shape[0] * self.size

    def device_inputs(self) -> tuple[Array, ...]:
        return (self.mask(),)

    def call(self, implementation: Implementation, *inputs: Array) -> tuple[Array, Array]:
        return jb.true_indices(inputs[0], size=self.size, implementation=implementation)

    def xla_peers(self) -> dict[str, Callable]:
        finders = plain_jax.RUN_FINDERS.items()
        return {f"XLA {name}": jax.vmap(partial(find, slots=self.size)) for name, find in finders}


@dataclasses.dataclass(frozen=True)
class Compress(Selection):
    """Its inputs are `x, mask[, cotangent]`."""

    op = "compress"

    _: dataclasses.KW_ONLY
    gradient: bool = False

    @property
    def result_shape(self) -> Shape:
        return (self.shape[0], self.size, *self.shape[2:])

    @property
    def bytes_moved(self) -> int:
        """Dropped slices that have features need not be read, and are left out."""
        slice_bytes = math.prod(self.shape[2:]) * self.dtype.itemsize
        _, total = _true_counts(self.shape[:2], self.kept, self.skewed)
        kept, slots, slices = total, self.shape[0] * self.size, math.prod(self.shape[:2])
        forward = (kept if self.shape[2:] else slices) + slots
        backward = (kept if self.shape[2:] else slots) + slices
        return self.mask_and_count_bytes + slice_bytes * (forward + backward * self.gradient)

    def details(self) -> list[str]:
        return super().details() + ["gradient"] * self.gradient

    def device_inputs(self) -> tuple[Array, ...]:
        inputs = random_data.values(self.shape, self.dtype), self.mask()
        if not self.gradient:
            return inputs
        return *inputs, jnp.flip(random_data.values(self.result_shape, self.dtype))

    def call(self, implementation: Implementation, *inputs: Array) -> tuple[Array, ...]:
        solve = partial(
            jb.compress, where=inputs[1], axis=1, size=self.size, implementation=implementation
        )
        if not self.gradient:
            return solve(inputs[0])
        values, pull_back, count = jax.vjp(solve, inputs[0], has_aux=True)
        return values, count, *pull_back(inputs[2])

    def xla_peers(self) -> dict[str, Callable]:
        rows: dict[str, Callable] = {
            f"XLA {name}": partial(plain_selection.compress_by_gather, find, self.size)
            for name, find in plain_jax.RUN_FINDERS.items()
        }
        rows["XLA direct scatter"] = partial(plain_selection.compress_by_scatter, self.size)
        if self.gradient:
            rows = {name: partial(plain_selection.with_gradient, f) for name, f in rows.items()}
        return {name: jax.vmap(solve) for name, solve in rows.items()}
