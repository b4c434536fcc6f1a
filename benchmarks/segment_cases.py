"""The classes of problems on segments, which lie along axis 1 and fill it."""

import abc
import dataclasses
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jax_baracuda as jb
from benchmarks import plain_jax, plain_segments, random_data
from benchmarks.cases import Case, Implementation, Shape

SCANS = ("sum", "prod", "min", "max")
REDUCTIONS = (*SCANS, "mean", "argmin", "argmax", "logsumexp")


@dataclasses.dataclass(frozen=True)
class Segmented(Case):
    """The segments come from uniformly random cuts.

    Attributes:
        skewed: Gives one segment 90% of each row, and the rest the mean length.
        starts: Also passes the starts, and leaves each segment's last slice out as a gap.
        gradient: Also pulls a cotangent back.
    """

    rounds = True

    mean_length: int
    _: dataclasses.KW_ONLY
    skewed: bool = False
    starts: bool = False
    gradient: bool = False

    @property
    def length(self) -> int:
        return self.shape[1]

    @property
    def segments(self) -> int:
        return max(self.length // (10 if self.skewed else 1) // self.mean_length, 1)

    @cached_property
    def counts(self) -> np.ndarray:
        rows, cut = self.shape[0], self.length // (10 if self.skewed else 1)
        rng = np.random.default_rng([rows, self.length, self.mean_length])
        cuts = np.sort(rng.integers(cut + 1, size=(rows, self.segments - 1), dtype=np.int32))
        counts = np.diff(cuts, prepend=np.int32(0), append=np.int32(cut))
        counts[np.arange(rows), rng.integers(self.segments, size=rows)] += self.length - cut
        return counts

    @property
    def counts_bytes(self) -> int:
        return 4 * self.shape[0] * self.segments * (1 + self.starts)

    @property
    def workspace_allowed(self) -> int:
        return super().workspace_allowed + self.counts_bytes

    def details(self) -> list[str]:
        options = ("skewed", "starts", "gradient")
        return [str(self.mean_length), *(name for name in options if getattr(self, name))]

    def host_inputs(self) -> tuple[np.ndarray, ...]:
        if not self.starts:
            return (self.counts,)
        return np.maximum(self.counts - 1, 0), self.counts.cumsum(1, np.int32) - self.counts

    def scaled(self, factor: float) -> Self:
        """Segments that are few stay few."""
        scaled = super().scaled(factor)
        if self.segments > 16:
            return scaled
        mean_length = max(self.mean_length * scaled.length // self.length, 1)
        return dataclasses.replace(scaled, mean_length=mean_length)


class _OnTerms(Segmented):
    """Its inputs are `x[, cotangent], counts[, starts], ids`. Only the peers use the ids."""

    exact = False

    @property
    def tolerance(self) -> float:  # type: ignore[override]
        return 2**-8 if self.dtype.itemsize < 4 else 2**-13

    @property
    def result_shape(self) -> Shape:
        return self.shape

    @property
    def result_bytes(self) -> int:
        return math.prod(self.result_shape) * self.dtype.itemsize

    @property
    def bytes_moved(self) -> int:
        return (self.input_bytes + self.result_bytes) * (1 + self.gradient) + self.counts_bytes

    def terms(self) -> Array:
        return random_data.summands(self.shape, self.dtype)

    def device_inputs(self) -> tuple[Array, ...]:
        if not self.gradient:
            return (self.terms(),)
        return self.terms(), jnp.flip(random_data.summands(self.result_shape, self.dtype))

    def derived_inputs(self, *host_inputs: Array) -> tuple[Array, ...]:
        return (jax.vmap(partial(plain_jax.owners_by_scatter, size=self.length))(host_inputs[0]),)

    @abc.abstractmethod
    def function(self, x: Array, **options: Any) -> Array: ...

    @abc.abstractmethod
    def rows_in_plain_jax(self) -> dict[str, Callable]: ...

    def call(self, implementation: Implementation, *inputs: Array) -> Any:
        def solve(x: Array, counts: Array, *rest: Array) -> Array:
            starts = rest[0] if self.starts else None
            return self.function(
                x, counts=counts, starts=starts, axis=1, implementation=implementation
            )

        return self._with_gradient(solve, *inputs)

    def reference(self, *inputs: Array) -> Any:
        """The XLA form on float64."""
        is_float = [jnp.issubdtype(x.dtype, np.floating) for x in inputs]
        wide = [x.astype(np.float64) if f else x for x, f in zip(inputs, is_float, strict=True)]
        results = self.call("xla", *wide)
        return jax.tree.map(lambda x: x.astype(self.dtype) if x.dtype == np.float64 else x, results)

    def xla_peers(self) -> dict[str, Callable]:
        peers = self.rows_in_plain_jax().items()
        return {name: partial(self._with_gradient, jax.vmap(solve)) for name, solve in peers}

    def _with_gradient(self, solve: Callable, x: Array, *others: Array) -> Any:
        if not self.gradient:
            return solve(x, *others)
        value, pull_back = jax.vjp(lambda x: solve(x, *others[1:]), x)
        return value, pull_back(others[0])[0]


def _scatters(solve: Callable) -> dict[str, Callable]:
    """A promise of sorted indices selects another scatter, which is not always the faster."""
    return {"XLA scatter": partial(solve, False), "XLA sorted": partial(solve, True)}


@dataclasses.dataclass(frozen=True)
class _Reducing(_OnTerms):
    reduction: Any

    @property
    def exact(self) -> bool:  # type: ignore[override]
        """A gradient may divide by the number of ties."""
        return self.reduction not in ("mean", "logsumexp") and not self.gradient

    def details(self) -> list[str]:
        return [self.reduction, *super().details()]

    def terms(self) -> Array:
        if self.reduction == "prod":
            return random_data.factors(self.shape, self.dtype)
        if self.reduction.endswith(("min", "max")):
            return random_data.values(self.shape, self.dtype)
        return super().terms()


class SegmentReduce(_Reducing):
    op = "segment_reduce"

    @property
    def result_shape(self) -> Shape:
        return (self.shape[0], self.segments, *self.shape[2:])

    @property
    def result_bytes(self) -> int:
        gives_places = self.reduction.startswith("arg")
        return 4 * math.prod(self.result_shape) if gives_places else super().result_bytes

    def function(self, x: Array, **options: Any) -> Array:
        return jb.segment_reduce(x, self.reduction, **options)

    def rows_in_plain_jax(self) -> dict[str, Callable]:
        return _scatters(partial(plain_segments.reduce, self.reduction))


class SegmentSoftmax(_OnTerms):
    op = "segment_softmax"

    def function(self, x: Array, **options: Any) -> Array:
        return jb.segment_softmax(x, **options)

    def rows_in_plain_jax(self) -> dict[str, Callable]:
        return _scatters(plain_segments.softmax)


class SegmentScan(_Reducing):
    op = "segment_scan"

    def function(self, x: Array, **options: Any) -> Array:
        return jb.segment_scan(x, self.reduction, **options)

    def rows_in_plain_jax(self) -> dict[str, Callable]:
        peers = (
            {"XLA differences": plain_segments.sum_by_differences}
            if self.reduction == "sum"
            else {}
        )
        return peers | {"XLA flags": partial(plain_segments.scan_with_flags, self.reduction)}


class SegmentIndex(Segmented):
    """`shape` is that of each result."""

    op = "segment_index"
    rounds = False

    @property
    def bytes_moved(self) -> int:
        return 2 * self.input_bytes + self.counts_bytes

    def device_inputs(self) -> tuple[Array, ...]:
        return ()

    def call(self, implementation: Implementation, *inputs: Array) -> tuple[Array, Array]:
        return jb.segment_index(inputs[0], size=self.length, implementation=implementation)

    def xla_peers(self) -> dict[str, Callable]:
        return {"XLA": jax.vmap(partial(plain_segments.index, self.length))}
