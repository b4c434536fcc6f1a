"""What a call costs apart from its kernel: dispatching it eagerly, and compiling it."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks.cases import Case
from benchmarks.timers import WallTimer

_CALLS_IN_A_ROW = 100
_COMPILATIONS = 3


def _call_often(function: Callable[[], object], _turn: int) -> object:
    for _ in range(_CALLS_IN_A_ROW):
        result = function()
    return result


def eager_times(case: Case, inputs: tuple[Array, ...]) -> dict[str, float]:
    functions = {
        "eager": partial(case.call, None, *inputs),
        "eager jnp.flip": partial(jnp.flip, inputs[0]),
    }
    jax.block_until_ready([function() for function in functions.values()])
    timings = WallTimer().time([partial(_call_often, each) for each in functions.values()])
    return {name: t.time / _CALLS_IN_A_ROW for name, t in zip(functions, timings, strict=True)}


def compile_times(case: Case, inputs: tuple[Array, ...]) -> dict[str, float]:
    """From tracing to an executable, with JAX's caches empty."""
    functions: dict[str, Callable] = {
        "compile": partial(case.call, "native"),
        "compile plain JAX": next(iter(case.xla_peers().values())),
    }
    samples: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(_COMPILATIONS):
        for name, function in functions.items():
            jax.clear_caches()
            start = time.perf_counter()
            jax.jit(function).lower(*inputs).compile()
            samples[name].append(1e6 * (time.perf_counter() - start))
    return {name: statistics.median(times) for name, times in samples.items()}
