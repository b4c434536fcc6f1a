"""What the library adds to the time that a large program takes to compile."""

import contextlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jax_baracuda as jb
from benchmarks import whole_programs
from benchmarks.results import UNUSED, USED, WITHOUT
from benchmarks.whole_programs import BF16, F32, Input, Ops, Program

_ROUNDS = 4
_HEAD = 64
_OPTIONS: dict[str, Any] = {"xla_gpu_autotune_level": 0}


def _block(ops: Ops, x: Array, angles: Array, gains: Array, matrices: Array) -> Array:
    query, key, value, out, up, down = (ops.cast(each, BF16) for each in matrices)
    normed = whole_programs.rms_norm(ops, x, gains[0])
    q, k, v = ((normed @ w).reshape(len(x), -1, _HEAD) for w in (query, key, value))
    q, k = (whole_programs.rotary_embedding(ops, each, angles) for each in (q, k))
    weights = jax.nn.softmax(ops.cast(jnp.einsum("qhd,khd->hqk", q, k), F32) / _HEAD**0.5)
    x += jnp.einsum("hqk,khd->qhd", ops.cast(weights, BF16), v).reshape(x.shape) @ out
    return x + jax.nn.gelu(whole_programs.rms_norm(ops, x, gains[1]) @ up) @ down


def _training_step(ops: Ops, x: Array, angles: Array, *parameters: Array) -> Any:
    def loss(parameters: tuple[Array, ...]) -> Array:
        y = x
        for gains, matrices in zip(*parameters, strict=True):
            y = _block(ops, y, angles, gains, matrices)
        return jnp.square(ops.cast(y, F32)).mean()

    return jax.tree.map(lambda p, g: p - 1e-3 * g, parameters, jax.grad(loss)(parameters))


def transformer(blocks: int) -> Program:
    return whole_programs.program(
        f"training step of {blocks} transformer blocks",
        _training_step,
        Input("bf16", (1024, 512), None),
        Input("f32", (1024, 1, _HEAD // 2), None),
        Input("f32", (blocks, 2, 512), None),
        Input("f32", (blocks, 6, 512, 512), None),
    )


def _microseconds(program: Program, contender: str) -> float:
    """From tracing to an executable, with JAX's caches empty. Autotuning would hide the cost."""
    if contender == UNUSED:  # The first call hooks the library into the compiler for good.
        jb.flip(jnp.arange(3))
    ops = whole_programs.ours(None) if contender == USED else whole_programs.PLAIN
    inputs = jax.eval_shape(program.device_inputs)
    jax.clear_caches()
    start = time.perf_counter()
    jax.jit(partial(program.function, ops)).lower(*inputs).compile(_OPTIONS)
    return 1e6 * (time.perf_counter() - start)


def times(program: Program, rounds: int = _ROUNDS) -> dict[str, float]:
    """Each contender's best time. They take turns, each in a process of its own."""
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pools = {
            contender: stack.enter_context(ProcessPoolExecutor(1, spawn))
            for contender in (WITHOUT, UNUSED, USED)
        }
        turns = [
            {
                name: pool.submit(_microseconds, program, name).result()
                for name, pool in pools.items()
            }
            for _ in range(rounds)
        ]
    return {name: min(turn[name] for turn in turns) for name in pools}
