"""Makes a case's inputs, checks each contender's result, and hands over the calls to time."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import jax
from jax import Array
from jax.stages import Compiled

import jax_baracuda as jb
from benchmarks.cases import Case
from benchmarks.programs import Programs
from benchmarks.results import Record
from benchmarks.timers import Call


@dataclasses.dataclass(frozen=True)
class Solution:
    """A peer's call with its inputs bound, and a test of what it returns."""

    run: Callable[[], Any]
    is_right: Callable[[Any], bool]


Inputs = tuple[Array, ...]
# Takes a case, its inputs and the expected leaves to a solution, if the peer has one.
Solver = Callable[[Any, Inputs, list[Array]], Solution | None]

# Inputs under this size might stay in a cache, so the calls take turns on several copies.
_CACHE_BYTES = 128 * 2**20
_COPIES = 4


@contextlib.contextmanager
def recording_errors(record: Record, contender: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        record.errors[contender] = f"{type(error).__name__}: {error}"[:1000]


def checked_calls(
    case: Case, programs: Programs, solvers: dict[str, Solver], record: Record
) -> dict[str, Call]:
    """The contenders that give the right result. `record` gets the others' errors."""
    inputs, expected = programs.prepare.result()(*case.host_inputs())
    fits_cache = sum(array.nbytes for array in inputs) < _CACHE_BYTES
    copies = [inputs] + [_copy(inputs) for _ in range(_COPIES - 1 if fits_cache else 0)]

    calls: dict[str, Call] = {}
    baselines = case.baselines()
    for name, future in programs.contenders.items():
        with recording_errors(record, name):
            program = future.result()
            if name == "native" and case.target not in (program.as_text() or ""):
                raise AssertionError(f"the compiled program has no call to {case.target}")
            call = _chain(program, inputs) if case.donates else partial(_rotate, program, copies)
            result = jax.tree.leaves(jax.block_until_ready(call(0)))
            if name not in baselines:
                equal, close = programs.compare.result()(result, expected, case.tolerance)
                may_round = case.rounds and not (case.exact and name in ("native", "default"))
                _require_right(bool(close if may_round and not equal else equal))
            calls[name] = call

    for name, solve in solvers.items():
        with recording_errors(record, name):
            solutions = list(filter(None, (solve(case, each, expected) for each in copies)))
            if solutions:
                _require_right(solutions[0].is_right(solutions[0].run()))
                calls[name] = partial(_take_turns, [each.run for each in solutions])

    if "native" in calls:
        plans = jb.explain(partial(case.call, "native"), *programs.input_types)
        record.plans = [str(plan) for plan in plans]
        record.workspace = _temporary_bytes(programs.contenders["native"])
    return calls


def _require_right(is_right: bool) -> None:
    if not is_right:
        raise AssertionError("the result differs from the reference")


def _copy(inputs: Inputs) -> Inputs:
    return jax.device_put(inputs, may_alias=False)


def _rotate(program: Compiled, copies: Sequence[Inputs], turn: int) -> Any:
    return program(*copies[turn % len(copies)])


def _take_turns(functions: Sequence[Callable[[], Any]], turn: int) -> Any:
    return functions[turn % len(functions)]()


def _chain(program: Compiled, inputs: Inputs) -> Call:
    """Feeds a program that consumes its input with its own last result."""
    (x,) = _copy(inputs)

    def call(_turn: int) -> Array:
        nonlocal x
        x = program(x)
        return x

    return call


def _temporary_bytes(program: Future[Compiled]) -> int:
    analysis: Any = program.result().memory_analysis()
    return analysis.temp_size_in_bytes
