"""Seeded random programs give the same bits with the default as with "xla", which is never swapped.

The inputs are integers of up to 12 bits. So narrow floats round, and float32 sums are exact in any
order. `pytest --programs N` tries more seeds.
"""

import collections
import math
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from programs import assert_trees_same, native_calls

import jax_baracuda as jb

DTYPES = [np.float32, np.float32, jnp.bfloat16, np.float16, jnp.float8_e5m2, np.int32, np.uint8]
LARGEST = 200_000


class Writer:
    """Writes a program as it is traced. Each step takes an array to another, or declines."""

    def __init__(self, seed, implementation, mesh):
        self.rng, self.how, self.mesh = (
            random.Random(seed),
            {"implementation": implementation},
            mesh,
        )

    def axes(self, x):
        return self.rng.sample(range(x.ndim), self.rng.randint(1, x.ndim))

    def divisor(self, length):
        return self.rng.choice([n for n in range(1, length + 1) if length % n == 0])

    def flip(self, x):
        return jb.flip(x, self.axes(x), **self.how)

    def tile(self, x):
        reps = [self.rng.choice([1, 1, 2, 3, 40]) for _ in range(self.rng.randint(1, 3))]
        return jb.tile(x, reps, **self.how) if x.size * math.prod(reps) < LARGEST else x

    def each(self, x):
        return jb.repeat_interleave(x, 2, self.axes(x)[0], **self.how) if x.size < LARGEST else x

    def cast(self, x):
        return jb.cast(x, self.rng.choice(DTYPES), saturate=self.rng.random() < 0.3, **self.how)

    def sum_copies(self, x):
        reps = [self.divisor(length) for length in x.shape]
        like = jax.ShapeDtypeStruct([n // r for n, r in zip(x.shape, reps, strict=True)], x.dtype)
        terms = x if math.prod(reps) < 100 else x.astype(np.int8).astype(x.dtype)
        (total,) = jax.linear_transpose(lambda x: jb.tile(x, reps, **self.how), like)(terms)
        return total

    def transpose(self, x):
        return x.transpose(self.rng.sample(range(x.ndim), x.ndim))

    def reshape(self, x):
        first = self.divisor(x.shape[0]) * self.divisor(math.prod(x.shape[1:2]))
        return x.reshape(first, self.divisor(x.shape[-1] if x.ndim > 2 else 1), -1)

    def slice(self, x):
        axis = self.axes(x)[0]
        start = self.rng.randrange(x.shape[axis]) // 2
        return lax.slice_in_dim(x, start, None, self.rng.randint(1, 2), axis)

    def pad(self, x):
        return jnp.pad(x, [(self.rng.randrange(2), self.rng.randrange(2)) for _ in x.shape])

    def elementwise(self, x):
        return self.rng.choice([jnp.negative, jnp.abs, lambda x: jnp.maximum(x, self.flip(x))])(x)

    def reduce(self, x):
        axis = self.axes(x)[0]
        if self.rng.random() < 0.5:
            return x.max(axis, keepdims=True)
        return x.astype(np.int8).astype(np.float32).sum(axis, keepdims=True)

    def update(self, x):
        return x.at[0].set(x[-1])

    def isolate(self, x):
        step = self.rng.choice([self.flip, self.tile, self.each, self.cast, self.sum_copies])
        return lax.optimization_barrier(step(lax.optimization_barrier(x)))

    def loop(self, x):
        def body(carry, _):
            seen = self.step(carry, self.FLAT)
            changed = self.step(carry, ["flip", "flip", "elementwise", "update", "round_trip"])
            return changed, seen

        last, seen = lax.scan(body, x, length=3)
        self.results.append(seen)
        return last

    def round_trip(self, x):
        return jb.cast(lax.optimization_barrier(self.cast(x)), x.dtype, **self.how)

    def branch(self, x):
        return lax.cond(x.ravel()[0] > 0, self.flip, self.round_trip, x)

    def mapped(self, x):
        if x.ndim < 2:
            return x
        return jax.vmap(lambda row: self.step(row, self.FLAT), self.axes(x)[0])(x)

    def shard(self, x):
        axis = self.axes(x)[0]
        if self.mesh is None or x.shape[axis] % self.mesh.size:
            return x
        spec = jax.P(*[None] * axis, "x")
        return lax.with_sharding_constraint(x, jax.NamedSharding(self.mesh, spec))

    FLAT = ("flip", "tile", "each", "cast", "sum_copies", "transpose", "reshape", "slice", "pad")
    FLAT += ("elementwise", "reduce", "update", "isolate", "isolate")
    ALL = (*FLAT, "loop", "branch", "mapped", "shard", "shard")

    def step(self, x, names):
        return getattr(self, self.rng.choice(names))(x)

    def __call__(self, *inputs):
        self.results, arrays = [], list(inputs)
        for _ in range(8):
            arrays.append(self.step(self.rng.choice(arrays[-3:]), self.ALL))
            if self.rng.random() < 0.4:
                self.results.append(arrays[-1])
        return [*self.results, *arrays[-2:]]


def inputs_of(seed):
    rng = np.random.default_rng(seed)
    shapes = (rng.choice([1, 3, 4, 8, 20, 36], rng.integers(1, 4)) for _ in range(2))
    return [
        np.float32(rng.integers(-4096, 4096, shape)).astype(DTYPES[rng.integers(len(DTYPES))])
        for shape in shapes
    ]


@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
@pytest.mark.parametrize("part", range(4))
@pytest.mark.codegen
def test_swaps_happen_and_change_no_result(request, platform, device, part):
    swaps = collections.Counter()
    for seed in range(part, request.config.getoption("--programs"), 4):
        is_sharded = platform == "cpu" and seed % 3 == 0
        mesh = jax.sharding.Mesh(jax.devices("cpu"), ("x",)) if is_sharded else None
        inputs, results = inputs_of(seed), {}
        for implementation in ("xla", None):
            program = jax.jit(
                Writer(seed, implementation, mesh), donate_argnums=[0] * (seed % 5 == 0)
            )
            compiled = program.lower(*inputs).compile()
            results[implementation] = compiled(*inputs)
            swaps.update(native_calls(compiled) if implementation is None else [])
            assert implementation is None or native_calls(compiled) == []
        assert_trees_same(results[None], results["xla"], f"seed {seed}", any_nan=True)
    print(swaps)
    assert set(swaps) == {"flip", "repeat", "repeat_grad", "cast"}
