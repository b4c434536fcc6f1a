"""Whole programs, each written once and run with `jax.numpy`'s operations and with ours."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

import jax_baracuda as jb
from benchmarks import random_data
from benchmarks.cases import DTYPES, Case, Implementation, Shape, scale
from benchmarks.results import PLAIN_JAX, PROGRAM, XLA_FORMS

BF16, E4M3, F32 = jnp.bfloat16, jnp.float8_e4m3fn, jnp.float32


@dataclasses.dataclass(frozen=True)
class Ops:
    """The operations that a program is written with. `each` repeats each slice by one count."""

    flip: Callable[..., Array]
    tile: Callable[..., Array]
    cast: Callable[..., Array]
    each: Callable[..., Array]


PLAIN = Ops(jnp.flip, jnp.tile, jnp.astype, jnp.repeat)


def ours(implementation: Implementation) -> Ops:
    functions: list[Callable] = [jb.flip, jb.tile, jb.cast, jb.repeat_interleave]
    return Ops(*(functools.partial(each, implementation=implementation) for each in functions))


class Input(NamedTuple):
    """`cut` is the axis that a smaller run shortens."""

    element: str
    shape: Shape
    cut: int | None = 0
    positive: bool = False

    def values(self) -> Array:
        x = random_data.values(self.shape, DTYPES[self.element])
        return abs(x) if self.positive else x

    def scaled(self, factor: float) -> "Input":
        lengths = [scale(n, factor) if i == self.cut else n for i, n in enumerate(self.shape)]
        return self._replace(shape=tuple(lengths))


@dataclasses.dataclass(frozen=True)
class Program(Case):
    """`function` takes `Ops` and the inputs. Its goal is a multiple of a contender's time."""

    op = PROGRAM
    # The reference skips the roundings to 16 bits that the inputs' dtypes bring with them.
    tolerance = 2**-7
    rounds = fuses = True
    exact = False

    name: str
    function: Callable[..., Any]
    inputs: tuple[Input, ...]
    goal: tuple[str, float]

    @property
    def label(self) -> str:
        return f"{self.name}: {', '.join(self.details())}"

    @property
    def target(self) -> str:
        return "jax_baracuda_"

    @functools.cached_property
    def bytes_moved(self) -> int:
        arrays = jax.eval_shape(lambda: (x := self.device_inputs(), self.function(PLAIN, *x)))
        return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(arrays))

    def details(self) -> list[str]:
        return list(dict.fromkeys(f"{each.element}{list(each.shape)}" for each in self.inputs))

    def device_inputs(self) -> tuple[Array, ...]:
        return tuple(each.values() for each in self.inputs)

    def call(self, implementation: Implementation, *inputs: Array) -> Any:
        return self.function(ours(implementation), *inputs)

    def reference(self, *inputs: Array) -> Any:
        """Plain JAX on inputs of at least 32 bits."""
        wide = [x.astype(F32) if x.dtype in (BF16, jnp.float16) else x for x in inputs]
        types = jax.eval_shape(functools.partial(self.function, PLAIN), *inputs)
        return jax.tree.map(lambda x, to: x.astype(to.dtype), self.function(PLAIN, *wide), types)

    def xla_peers(self) -> dict[str, Callable]:
        return {
            PLAIN_JAX: functools.partial(self.function, PLAIN),
            XLA_FORMS: functools.partial(self.call, "xla"),
        }

    def scaled(self, factor: float) -> Self:
        inputs = tuple(each.scaled(factor) for each in self.inputs)
        return dataclasses.replace(self, shape=inputs[0].shape, inputs=inputs)


def rms_norm(ops: Ops, x: Array, gain: Array) -> Array:
    wide = ops.cast(x, F32)
    normalised = wide * lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + 1e-6)
    return ops.cast(normalised * gain, x.dtype)


def _rms_norm_gradient(ops: Ops, x: Array, gain: Array) -> Any:
    return jax.grad(lambda x, gain: (rms_norm(ops, x, gain) * x).sum(), (0, 1))(x, gain)


def _adam_step(ops: Ops, gradient: Array, weights: Array, mean: Array, variance: Array) -> Any:
    wide = ops.cast(gradient, F32)
    mean = 0.9 * mean + 0.1 * wide
    variance = 0.999 * variance + 0.001 * wide * wide
    weights = weights - 1e-3 * mean / (jnp.sqrt(variance) + 1e-8)
    return weights, mean, variance, ops.cast(weights, BF16)


def rotary_embedding(ops: Ops, x: Array, angles: Array) -> Array:
    cos, sin = (ops.cast(ops.tile(f(angles), 2), x.dtype) for f in (jnp.cos, jnp.sin))
    first, second = jnp.split(x, 2, -1)
    return x * cos + jnp.concatenate([-second, first], -1) * sin


def _flips_in_a_scan(ops: Ops, x: Array) -> Array:
    return lax.scan(lambda carry, _: (ops.flip(carry, 1) * 0.5 + 1, None), x, length=4)[0]


def program(
    name: str, function: Callable, *inputs: Input, goal: tuple[str, float] = (PLAIN_JAX, 1)
) -> Program:
    return Program(inputs[0].element, inputs[0].shape, name, function, inputs, goal)


_ALONE = ("native", 1)
_NORM = Input("bf16", (16384, 4096)), Input("f32", (4096,), None)
_LOGITS = (2047, 50257)

PROGRAMS = [
    program("flip(x * 2, 1) + 1", lambda o, x: o.flip(x * 2, 1) + 1, Input("f32", (8192, 8192))),
    program(
        "(cast(flip(x, 2), bf16) - 127) / 64",
        lambda o, x: (o.cast(o.flip(x, 2), BF16) - 127) / 64,
        Input("u8", (512, 224, 224, 3)),
    ),
    program("x + flip(x, 1)", lambda o, x: x + o.flip(x, 1), Input("f16", (8191, 16385), 1)),
    program("RMS norm", rms_norm, *_NORM),
    # This and the rotary embedding pay for a rounding that plain JAX skips.
    program("RMS norm's gradient", _rms_norm_gradient, *_NORM, goal=(PLAIN_JAX, 1.25)),
    program(
        "Adam step",
        _adam_step,
        Input("bf16", (2**25,)),
        *[Input("f32", (2**25,))] * 2,
        Input("f32", (2**25,), positive=True),
    ),
    program(
        "logsumexp(cast(x, f32), -1)",
        lambda o, x: jax.nn.logsumexp(o.cast(x, F32), -1),
        Input("bf16", _LOGITS, 1),
    ),
    program(
        "cast(x * 0.125, e4m3)", lambda o, x: o.cast(x * 0.125, E4M3), Input("bf16", (16384, 8192))
    ),
    program(
        "rotary embedding",
        rotary_embedding,
        Input("bf16", (8192, 32, 128)),
        Input("f32", (8192, 1, 64)),
        goal=(PLAIN_JAX, 1.15),
    ),
    program(
        "each(each(x, 2, 1), 2, 2) + y",
        lambda o, x, y: o.each(o.each(x, 2, 1), 2, 2) + y,
        Input("bf16", (64, 64, 64, 64)),
        Input("bf16", (64, 128, 128, 64)),
    ),
    program(
        "x + tile(b, (1, 16))",
        lambda o, x, b: x + o.tile(b, (1, 16)),
        Input("f32", (8192, 8192)),
        Input("f32", (8192, 512)),
    ),
    program(
        "cast(x, bf16) @ cast(w, bf16)",
        lambda o, x, w: o.cast(x, BF16) @ o.cast(w, BF16),
        Input("f32", (8192, 4096)),
        Input("f32", (4096, 1024), None),
    ),
    program(
        "cast(x, bf16) @ w",
        lambda o, x, w: o.cast(x, BF16) @ w,
        Input("f32", _LOGITS, 1),
        Input("bf16", (50257, 64)),
    ),
    program("flip(c, 1) * 0.5 + 1 in a scan of 4", _flips_in_a_scan, Input("f32", (4096, 4096))),
    program(
        "flip(flip(x, 1), 1) + 1",
        lambda o, x: o.flip(o.flip(x, 1), 1) + 1,
        Input("f32", (8192, 4096)),
    ),
    program("flip(x, 1).T", lambda o, x: o.flip(x, 1).T, Input("f32", (8192, 4096))),
    program("flip(x, 1)", lambda o, x: o.flip(x, 1), Input("f16", (8191, 16385), 1), goal=_ALONE),
    program("cast(x, bf16)", lambda o, x: o.cast(x, BF16), Input("f32", _LOGITS, 1), goal=_ALONE),
    program(
        "tile(x, (11, 13))",
        lambda o, x: o.tile(x, (11, 13)),
        Input("f16", (1021, 1023), 1),
        goal=_ALONE,
    ),
    program(
        "flip(x, 2) beside flip(y * 2, 1) + 1",
        lambda o, x, y: (o.flip(x, 2), o.flip(y * 2, 1) + 1),
        Input("u8", (256, 512, 512, 3), 1),
        Input("f32", (1024, 1024)),
        goal=_ALONE,
    ),
]
