"""A run: compiles everything, measures the limit, then checks and times the cases in batches."""

import importlib
import importlib.util
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import jax_baracuda as jb
from benchmarks import compile_time, numpy_grouping, numpy_peer, random_data, small_calls
from benchmarks.cases import DTYPES, UniqueConsecutive
from benchmarks.contenders import Solver, checked_calls, recording_errors
from benchmarks.programs import Compiler, Programs
from benchmarks.results import Record, Results
from benchmarks.sections import Entry
from benchmarks.timers import Call, DeviceTimer, Timer, WallTimer
from benchmarks.whole_programs import Program

_COPY_BYTES = 512 * 2**20
_NUMPY_SOLVERS = {"NumPy": numpy_peer.solve, "NumPy grouping": numpy_grouping.solve}
_START = time.perf_counter()


def _progress(message: str) -> None:
    print(f"[{time.perf_counter() - _START:5.1f} s] {message}", file=sys.stderr, flush=True)


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def measure(
    entries: Sequence[Entry], command: str, seed: int, cuts: int, save: Callable[[Results], None]
) -> Results:
    """Measures `entries`, and calls `save` whenever there is more to keep."""
    torch = _import_torch()
    only_compiled = [entry for entry in entries if entry.section == "compiling"]
    entries = [entry for entry in entries if entry not in only_compiled]
    # XLA tries out kernels while it compiles, so all of that ends before anything is timed.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        solvers = _solvers(entries, torch, pool) | ({} if on_gpu() else _NUMPY_SOLVERS)
        _progress(f"compiling {len(entries)} cases")
        compiler = Compiler(pool)
        programs = [compiler.submit(entry.case, "XLA" in entry.peers) for entry in entries]
        _progress("traced them all")
    _progress("compiled them all")

    timer: Timer = DeviceTimer(torch) if torch and on_gpu() else WallTimer()
    versions = {"jax-baracuda": jb.__version__, "JAX": jax.__version__}
    versions |= {"PyTorch": str(torch.__version__)} if torch else {}
    # Sizes below the targets' own only try out the benchmark, which then needs no large copy.
    copy = _copy_bandwidths(timer, torch, max(_COPY_BYTES >> 2 * max(cuts - 1, 0), 2**16))
    results = Results(command, _device_name(), on_gpu(), timer.name, versions, seed, cuts, copy)
    _progress(f"a copy moves {max(copy.values()):,.0f} GB/s")

    for batch in _batches(list(zip(entries, programs, strict=True)), timer.batch_bytes):
        records = _measure_batch(batch, solvers, timer, max(copy.values()))
        results.records += records
        save(results)
        for record in records:
            for name, error in record.errors.items():
                _progress(f"{record.op} {record.label}: {name} failed. {error}")
        _progress(f"{len(results.records)} of {len(entries)}, up to {batch[-1][0].name}")
    for entry in only_compiled:
        assert isinstance(entry.case, Program)
        _progress(f"compiling {entry.name}")
        results.records.append(record := _new_record(entry, max(copy.values())))
        with recording_errors(record, "default"):
            record.times = compile_time.times(entry.case)
    return results


def run_once(entry: Entry) -> None:
    """Makes the library's call a single time, for a profiler to watch."""
    case = entry.case
    inputs = jax.jit(case.all_inputs)(*case.host_inputs())
    call = jax.jit(partial(case.call, "native"), donate_argnums=[0] * case.donates)
    print(entry.name, *jb.explain(call, *inputs), sep="\n  ")
    jax.block_until_ready(call(*jax.block_until_ready(inputs)))


def _import_torch() -> Any:
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch and (not on_gpu() or torch.cuda.is_available()):
        return torch
    if on_gpu():
        _progress("no PyTorch with CUDA: skipping it and CUB, and timing dispatch with the kernels")
    else:
        _progress("no PyTorch: skipping it")
    return None


def _solvers(entries: Sequence[Entry], torch: Any, pool: Executor) -> dict[str, Solver]:
    if not torch:
        return {}
    from benchmarks import cub_peer, pytorch_grouping, pytorch_peer

    solvers = pytorch_peer.SOLVERS | pytorch_grouping.SOLVERS
    encodings = [e.case for e in entries if "CUB" in e.peers and type(e.case) is UniqueConsecutive]
    if not (encodings and on_gpu()):
        return solvers
    if not (nvcc := cub_peer.find_nvcc()):
        _progress("no nvcc: skipping CUB")
        return solvers
    builds = {
        element: pool.submit(cub_peer.build, nvcc, element, torch.cuda.get_device_capability())
        for element in {case.element for case in encodings}
    }

    def solve_with_cub(case: Any, inputs: tuple, _expected: list) -> Any:
        if case not in encodings:
            return None
        return cub_peer.solve(builds[case.element].result(), inputs[0])

    return solvers | {"CUB": solve_with_cub}


def _device_name() -> str:
    if on_gpu():
        return jax.devices()[0].device_kind
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"


def _copy_bandwidths(timer: Timer, torch: Any, size: int) -> dict[str, float]:
    """In GB/s, counting the bytes read and the bytes written."""
    x = jax.jit(partial(random_data.values, (size // 4,), DTYPES["f32"]))().block_until_ready()
    copy = jax.jit(jnp.copy).lower(x).compile()
    calls: dict[str, Call] = {"XLA": lambda _: copy(x)}
    if torch:
        tensor = torch.rand(x.size, device="cuda" if on_gpu() else "cpu")
        calls["PyTorch"] = lambda _: tensor.clone()
    # The first round wakes the device and the allocators.
    for _ in range(2):
        timings = timer.time(list(calls.values()))
    if not all(timing.time for timing in timings):
        raise RuntimeError("The profiler saw nothing of a copy. Is another one attached?")
    return {name: 2e-3 * size / timing.time for name, timing in zip(calls, timings, strict=True)}


def _batches(
    work: list[tuple[Entry, Programs]], most_bytes: int
) -> Iterator[list[tuple[Entry, Programs]]]:
    batch: list[tuple[Entry, Programs]] = []
    for item in work:
        if batch and sum(entry.case.bytes_moved for entry, _ in [*batch, item]) > most_bytes:
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


def _new_record(entry: Entry, bandwidth: float) -> Record:
    case = entry.case
    return Record(
        entry.section,
        case.op,
        case.label,
        limit=1e-3 * case.bytes_moved / bandwidth,
        base=entry.base.label if entry.base else None,
        flat_peers_count=case.flat_peers_count,
        workspace_allowed=case.workspace_allowed,
        goal=getattr(case, "goal", None),
        is_in_mean=isinstance(case, Program),
        suits_atomics=getattr(case, "suits_atomics", False),
    )


def _measure_batch(
    batch: list[tuple[Entry, Programs]], solvers: dict[str, Solver], timer: Timer, bandwidth: float
) -> list[Record]:
    records: list[Record] = []
    calls: list[tuple[Record, str, Call]] = []
    for entry, programs in batch:
        case = entry.case
        records.append(record := _new_record(entry, bandwidth))
        with recording_errors(record, "native"):
            wanted = {
                name: solve for name, solve in solvers.items() if name.startswith(entry.peers)
            }
            calls += [
                (record, *each) for each in checked_calls(case, programs, wanted, record).items()
            ]
            if entry.section == "small":
                inputs, _ = programs.prepare.result()(*case.host_inputs())
                if not case.op.endswith("_grad"):
                    record.times |= small_calls.eager_times(case, inputs)
                record.times |= small_calls.compile_times(case, inputs)
    _time(calls, timer)
    return records


def _time(calls: list[tuple[Record, str, Call]], timer: Timer) -> None:
    try:
        timings = timer.time([call for _, _, call in calls])
    except Exception:
        if len(calls) <= 1:
            raise
        for each in calls:
            with recording_errors(*each[:2]):
                _time([each], timer)
        return
    for (record, name, _), timing in zip(calls, timings, strict=True):
        if not timing.time:
            record.errors[name] = "the profiler saw nothing of it"
            continue
        record.times[name] = timing.time
        if name == "native":
            record.launches, record.kernels = timing.launches, timing.kernels
