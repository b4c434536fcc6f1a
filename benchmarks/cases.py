"""One class of problem for each operation: its inputs, its bytes, and how JAX can solve it."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jax_baracuda as jb
from benchmarks import plain_jax, random_data

Shape = tuple[int, ...]
Implementation = Literal["native", "xla"] | None

DTYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * width}": np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8)},
    **{f"f{8 * width}": np.dtype(f"f{width}") for width in (2, 4, 8)},
    "bf16": np.dtype(jnp.bfloat16),
    "e4m3": np.dtype(jnp.float8_e4m3fn),
    "e5m2": np.dtype(jnp.float8_e5m2),
}


def scale(length: int, factor: float) -> int:
    # A length that is cut stays odd if it was, since that is what makes some cases hard.
    return max(int(length * factor) | (length & 1 if factor < 1 else 0), min(length, 2))


def _scale_longest(lengths: Shape, factor: float) -> Shape:
    axis = lengths.index(max(lengths))
    return (*lengths[:axis], scale(lengths[axis], factor), *lengths[axis + 1 :])


def _parenthesised(numbers: Shape) -> str:
    return f"({', '.join(map(str, numbers))})"


@dataclasses.dataclass(frozen=True)
class Case(abc.ABC):
    """A problem whose input has the shape `shape` and the dtype that `element` names."""

    op: ClassVar[str]
    # Whether a peer may round in its own way.
    rounds: ClassVar[bool] = False
    # How far it may then be off, as a share of the mean magnitude. PyTorch needs most of this,
    # because it adds bfloat16 gradients in bfloat16.
    tolerance: ClassVar[float] = 0.05
    # Whether the library must give the reference's very values.
    exact: ClassVar[bool] = True
    # Whether the default differs from "native", and so is timed too.
    fuses: ClassVar[bool] = False

    element: str
    shape: Shape

    @property
    def dtype(self) -> np.dtype:
        return DTYPES[self.element]

    @property
    def input_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def label(self) -> str:
        return ", ".join([f"{self.element}{list(self.shape)}", *self.details()])

    @property
    def target(self) -> str:
        """How the name of the custom call begins."""
        return f"jax_baracuda_{self.op}_v"

    @property
    def donates(self) -> bool:
        return False

    @property
    def workspace_allowed(self) -> int:
        return self.bytes_moved // 50 + 2**20

    @property
    def flat_peers_count(self) -> bool:
        """Whether PyTorch and CUB do the same work, although they flatten and do not pad."""
        return True

    @property
    @abc.abstractmethod
    def bytes_moved(self) -> int:
        """Each input once and each output once, padding included."""

    @abc.abstractmethod
    def details(self) -> list[str]: ...

    def host_inputs(self) -> tuple[np.ndarray, ...]:
        """The last arguments of `call`, if a shape depends on their values."""
        return ()

    def device_inputs(self) -> tuple[Array, ...]:
        """The first arguments of `call`."""
        return (random_data.values(self.shape, self.dtype),)

    def derived_inputs(self, *_host_inputs: Array) -> tuple[Array, ...]:
        """Arguments after those, which the peers get for free."""
        return ()

    def all_inputs(self, *host_inputs: Array) -> tuple[Array, ...]:
        return (*self.device_inputs(), *host_inputs, *self.derived_inputs(*host_inputs))

    @abc.abstractmethod
    def call(self, implementation: Implementation, *inputs: Array) -> Any:
        """Solves the problem with the library's public function."""

    def reference(self, *inputs: Array) -> Any:
        return self.call("xla", *inputs)

    @abc.abstractmethod
    def xla_peers(self) -> dict[str, Callable]:
        """Solutions in plain JAX, the plainest first."""

    def baselines(self) -> dict[str, Callable]:
        """Other programs that the case is judged by. Their results are not checked."""
        return {}

    def scaled(self, factor: float) -> Self:
        """The same problem with its longest axis `factor` times as long."""
        return dataclasses.replace(self, shape=_scale_longest(self.shape, factor))


@dataclasses.dataclass(frozen=True)
class Flip(Case):
    op = "flip"
    fuses = True

    axes: Shape
    inplace: bool = False

    @property
    def donates(self) -> bool:
        return self.inplace

    @property
    def bytes_moved(self) -> int:
        return 2 * self.input_bytes

    def details(self) -> list[str]:
        return [_parenthesised(self.axes)] + ["in place"] * self.inplace

    def call(self, implementation: Implementation, *inputs: Array) -> Array:
        return jb.flip(inputs[0], self.axes, inplace=self.inplace, implementation=implementation)

    def xla_peers(self) -> dict[str, Callable]:
        return {"XLA": lambda x: jnp.flip(x, self.axes)}


@dataclasses.dataclass(frozen=True)
class Repeat(Case):
    op = "repeat"
    fuses = True

    repeats: Shape

    @property
    def bytes_moved(self) -> int:
        return self.input_bytes * (1 + math.prod(self.repeats))

    def details(self) -> list[str]:
        return [_parenthesised(self.repeats)]

    def call(self, implementation: Implementation, *inputs: Array) -> Array:
        return jb.repeat(inputs[0], self.repeats, implementation=implementation)

    def xla_peers(self) -> dict[str, Callable]:
        return {"XLA": lambda x: jnp.tile(x, self.repeats)}

    def scaled(self, factor: float) -> Self:
        lengths = _scale_longest(self.shape + self.repeats, factor)
        rank = len(self.shape)
        return dataclasses.replace(self, shape=lengths[:rank], repeats=lengths[rank:])


class RepeatGrad(Repeat):
    op = "repeat_grad"
    rounds = True

    @property
    def copies_shape(self) -> Shape:
        """The cotangent's shape, with the copies on the even axes."""
        return tuple(itertools.chain(*zip(self.repeats, self.shape, strict=True)))

    def device_inputs(self) -> tuple[Array, ...]:
        shape = tuple(n * count for n, count in zip(self.shape, self.repeats, strict=True))
        return (random_data.summands(shape, self.dtype),)

    def call(self, implementation: Implementation, *inputs: Array) -> Array:
        forward = partial(super().call, implementation)
        return jax.vjp(forward, jnp.zeros(self.shape, self.dtype))[1](inputs[0])[0]

    def xla_peers(self) -> dict[str, Callable]:
        def sum_copies(cotangent: Array) -> Array:
            wide = cotangent.astype(np.float64 if self.element == "f64" else np.float32)
            axes = tuple(range(0, len(self.copies_shape), 2))
            return wide.reshape(self.copies_shape).sum(axes).astype(self.dtype)

        return {"XLA": sum_copies}


@dataclasses.dataclass(frozen=True)
class Cast(Case):
    op = "cast"
    rounds = fuses = True

    to: str

    @property
    def bytes_moved(self) -> int:
        return self.input_bytes + math.prod(self.shape) * DTYPES[self.to].itemsize

    def details(self) -> list[str]:
        return [self.to]

    def device_inputs(self) -> tuple[Array, ...]:
        return (random_data.magnitudes(self.shape, self.dtype),)

    def call(self, implementation: Implementation, *inputs: Array) -> Array:
        return jb.cast(inputs[0], DTYPES[self.to], implementation=implementation)

    def xla_peers(self) -> dict[str, Callable]:
        return {"XLA": lambda x: x.astype(DTYPES[self.to])}


@dataclasses.dataclass(frozen=True)
class Encoding(Case):
    """Takes `[rows, length]` to `size` slots a row."""

    size: int

    @property
    def target(self) -> str:
        return "jax_baracuda_unique_consecutive_v"

    @property
    def bytes_moved(self) -> int:
        return self.input_bytes + self.shape[0] * (self.size * (self.dtype.itemsize + 4) + 4)

    def scaled(self, factor: float) -> Self:
        shape = _scale_longest(self.shape, factor)
        size = max(self.size * shape[1] // self.shape[1], 1)
        return dataclasses.replace(self, shape=shape, size=size)


@dataclasses.dataclass(frozen=True)
class UniqueConsecutive(Encoding):
    op = "unique_consecutive"

    mean_run: float
    option: Literal["where", "return_index", "return_inverse"] | None = None

    @property
    def bytes_moved(self) -> int:
        rows, length = self.shape
        extra = {None: 0, "where": length, "return_index": 4 * self.size}
        return super().bytes_moved + rows * extra.get(self.option, 4 * length)

    @property
    def flat_peers_count(self) -> bool:
        return self.shape[0] == 1 and self.shape[1] / self.mean_run > self.size / 2

    def details(self) -> list[str]:
        return [f"{self.mean_run:g}", str(self.size)] + ([self.option] if self.option else [])

    def device_inputs(self) -> tuple[Array, ...]:
        x, mask = random_data.runs(self.shape, self.dtype, self.mean_run)
        return (x, mask) if self.option == "where" else (x,)

    def call(self, implementation: Implementation, *inputs: Array) -> jb.Runs:
        return jb.unique_consecutive(
            inputs[0],
            size=self.size,
            where=inputs[1] if self.option == "where" else None,
            return_index=self.option == "return_index",
            return_inverse=self.option == "return_inverse",
            implementation=implementation,
        )

    def xla_peers(self) -> dict[str, Callable]:
        finders = plain_jax.RUN_FINDERS.items()
        return {f"XLA {name}": partial(plain_jax.encode, find, self.size) for name, find in finders}


@dataclasses.dataclass(frozen=True)
class RepeatInterleave(Case):
    """Repeats along axis 1, by counts that are uniform from 0 to twice the mean.

    "skewed" lengthens one run until it is 90% of its row. "padded" makes `size` ten times the
    largest total.
    """

    op = "repeat_interleave"

    mean_count: int
    layout: Literal["skewed", "padded"] | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        rows, slices = self.shape[:2]
        rng = np.random.default_rng([rows, slices, self.mean_count])
        counts = rng.integers(2 * self.mean_count + 1, size=(rows, slices), dtype=np.int32)
        if self.layout == "skewed":
            chosen = np.arange(rows), rng.integers(slices, size=rows)
            counts[chosen] = 9 * (counts.sum(1) - counts[chosen])
        return counts

    @cached_property
    def size(self) -> int:
        return max(int(self.counts.sum(1).max()), 1) * (10 if self.layout == "padded" else 1)

    @property
    def bytes_moved(self) -> int:
        return self.input_bytes + self.counts.nbytes + self.input_bytes // self.shape[1] * self.size

    @property
    def workspace_allowed(self) -> int:
        return super().workspace_allowed + self.counts.nbytes

    def details(self) -> list[str]:
        return [str(self.mean_count)] + ([self.layout] if self.layout else [])

    def host_inputs(self) -> tuple[np.ndarray, ...]:
        return (self.counts,)

    def call(self, implementation: Implementation, *inputs: Array) -> Array:
        x, counts = inputs
        return jb.repeat_interleave(x, counts, 1, size=self.size, implementation=implementation)

    def xla_peers(self) -> dict[str, Callable]:
        finders = plain_jax.OWNER_FINDERS.items()
        peers: dict[str, Callable] = {
            f"XLA {name}": partial(plain_jax.decode, find, self.size) for name, find in finders
        }
        if len(self.shape) == 2:
            peers["XLA differences"] = partial(plain_jax.decode_by_differences, self.size)
        return peers


class RepeatInterleaveGrad(RepeatInterleave):
    op = "repeat_interleave_grad"
    rounds = True

    def device_inputs(self) -> tuple[Array, ...]:
        return (random_data.summands((self.shape[0], self.size, *self.shape[2:]), self.dtype),)

    def call(self, implementation: Implementation, *inputs: Array) -> Array:
        cotangent, counts = inputs
        forward = partial(super().call, implementation)
        x = jnp.zeros(self.shape, self.dtype)
        return jax.vjp(lambda x: forward(x, counts), x)[1](cotangent)[0]

    def xla_peers(self) -> dict[str, Callable]:
        # A promise of sorted indices selects another scatter, which is not always the faster.
        return {
            "XLA scatter": partial(plain_jax.sum_segments, plain_jax.owners_by_scatter, False),
            "XLA sorted": partial(plain_jax.sum_segments, plain_jax.owners_by_scatter, True),
            "XLA search": partial(plain_jax.sum_segments, plain_jax.owners_by_search, True),
        }
