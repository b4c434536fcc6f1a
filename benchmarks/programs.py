"""Compiles all that a case needs ahead of time, on every core."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.stages import Compiled

from benchmarks.cases import Case
from benchmarks.results import REPEATABLE_XLA

_COMPILER_OPTIONS = {
    # Without the expander, a scatter that must repeat its bits becomes a loop over its terms.
    REPEATABLE_XLA: {
        "xla_gpu_deterministic_ops": True,
        "xla_gpu_enable_scatter_determinism_expander": True,
    }
}


@dataclasses.dataclass(frozen=True)
class Programs:
    """A case's programs. One that failed to compile raises when its result is asked for.

    Attributes:
        prepare: Takes the host's inputs to all the inputs and the expected result's leaves.
        compare: Takes two lists of leaves and a tolerance to whether they are equal and close.
        contenders: The library's calls, named "native" and "default", then the peers and baselines.
        input_types: The shapes and dtypes that the contenders take.
    """

    prepare: Future[Compiled]
    compare: Future[Compiled]
    contenders: dict[str, Future[Compiled]]
    input_types: tuple[jax.ShapeDtypeStruct, ...]


def _prepare(case: Case, *host_inputs: Array) -> tuple[tuple[Array, ...], list[Array]]:
    # Without the barrier, XLA may compute the reference from inputs that it has not yet rounded.
    inputs = lax.optimization_barrier(case.all_inputs(*host_inputs))
    return inputs, jax.tree.leaves(case.reference(*inputs))


def _compare(results: list[Array], expected: list[Array], tolerance: float) -> tuple[Array, Array]:
    equal = close = jnp.array(True)
    for got, wanted in zip(results, expected, strict=True):
        if not jnp.issubdtype(wanted.dtype, jnp.floating):
            same = (got == wanted).all()
            equal, close = equal & same, close & same
            continue
        if wanted.dtype.itemsize < 4:
            got, wanted = got.astype(np.float32), wanted.astype(np.float32)
        equal &= ((got == wanted) | (jnp.isnan(got) & jnp.isnan(wanted))).all()
        finite = jnp.isfinite(wanted)
        close &= abs(got - wanted).sum(where=finite) <= tolerance * abs(wanted).sum(where=finite)
    return equal, close


class Compiler:
    """Traces in the caller's thread, and compiles in the pool, where XLA releases the GIL."""

    def __init__(self, pool: Executor) -> None:
        self._pool = pool
        self._comparisons: dict[tuple, Future[Compiled]] = {}

    def submit(self, case: Case, xla_peers: bool) -> Programs:
        prepare = jax.jit(partial(_prepare, case)).lower(*map(_type_of, case.host_inputs()))
        inputs, expected = jax.tree.map(_type_of, prepare.out_info)
        if (key := tuple(expected)) not in self._comparisons:
            self._comparisons[key] = self._untimed(jax.jit(_compare).lower(expected, expected, 0.0))

        native = jax.jit(partial(case.call, "native"), donate_argnums=[0] * case.donates)
        others = (case.xla_peers() if xla_peers else {}) | case.baselines()
        if case.fuses and not case.donates:
            others = {"default": partial(case.call, None)} | others
        functions = {"native": native} | {name: jax.jit(each) for name, each in others.items()}
        contenders = {name: self._timed(name, each, inputs) for name, each in functions.items()}
        return Programs(self._untimed(prepare), self._comparisons[key], contenders, inputs)

    def _untimed(self, lowered: Any) -> Future[Compiled]:
        return self._pool.submit(lowered.compile, {"xla_gpu_autotune_level": 0})

    def _timed(self, name: str, function: Any, inputs: tuple) -> Future[Compiled]:
        work: Callable[[], Compiled]
        try:
            work = partial(function.lower(*inputs).compile, _COMPILER_OPTIONS.get(name))
        except Exception as error:
            work = partial(_raise, error)
        return self._pool.submit(work)


def _raise(error: Exception) -> Compiled:
    raise error


def _type_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)
