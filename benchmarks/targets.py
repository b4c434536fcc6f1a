"""The project's speed targets, and whether a run meets them."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Iterator

from benchmarks.results import (
    OPS,
    PLAIN_JAX,
    PROGRAM,
    SEGMENT_OPS,
    SELECTING_OPS,
    SORTING_OPS,
    UNUSED,
    USED,
    WITHOUT,
    Record,
    Results,
    ratio,
)

# The least shares of the limit on a GPU: of the mean, and of the worst case.
_SHARES = {
    "flip": (0.96, 0.93),
    "repeat": (0.94, 0.90),
    "repeat_grad": (0.93, 0.86),
    "cast": (0.97, 0.93),
    "unique_consecutive": (0.82, 0.69),
    "repeat_interleave": (0.85, 0.76),
    "repeat_interleave_grad": (0.84, 0.75),
    "segment_reduce": (0.85, 0.65),
    "segment_softmax": (0.70, 0.50),
    "segment_scan": (0.80, 0.60),
    "segment_index": (0.85, 0.75),
    "compress": (0.85, 0.70),
    "true_indices": (0.70, 0.50),
}
# The mean shares that come first, on the way to those.
_FIRST_SHARES = {"compress": 0.60, "true_indices": 0.45}
# How many times as fast as the best peer on a GPU, on average: first and finally.
_SPEEDUPS = {"group_by": (2, 4), "unique_options": (2, 4), "segment_sum": (1.5, 2.5)}
# These are to be twice as fast as XLA on a CPU, and level with PyTorch and NumPy.
_RAGGED_OPS = (*SEGMENT_OPS, *SELECTING_OPS, *SORTING_OPS)
_RUN_LENGTH = ("unique_consecutive", "repeat_interleave", "repeat_interleave_grad")
_MOST_LAUNCHES = {"flip": 1, "repeat": 1, "cast": 1} | dict.fromkeys(_RUN_LENGTH, 3)
_LEVEL = 1.05
_BEHIND_ATOMICS = 2.5


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A share must reach its bound. Any other figure must stay within it."""

    what: str
    value: float | None
    bound: float
    is_share: bool

    @property
    def met(self) -> bool | None:
        """None where a case failed or a peer did not run."""
        if self.value is None:
            return None
        return self.value >= self.bound if self.is_share else self.value <= self.bound


def _over(reduce: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
    """A summary, unless a value is missing: leaving a failure out would flatter the rest."""
    given = list(values)
    known = [value for value in given if value is not None]
    return reduce(known) if known and len(known) == len(given) else None


def mean(values: Iterable[float | None]) -> float | None:
    return _over(statistics.geometric_mean, values)


def median(values: Iterable[float | None]) -> float | None:
    return _over(statistics.median, values)


def least(values: Iterable[float | None]) -> float | None:
    return _over(min, values)


def most(values: Iterable[float | None]) -> float | None:
    return _over(max, values)


def mean_share(shares: Iterable[float | None]) -> float | None:
    return mean(share and min(share, 1.0) for share in shares)


def _at_least(what: str, share: float | None, bound: float) -> Verdict:
    return Verdict(what, share, bound, is_share=True)


def _at_most(what: str, value: float | None, bound: float) -> Verdict:
    return Verdict(what, value, bound, is_share=False)


def _over_best_peer(records: Iterable[Record]) -> list[float | None]:
    return [ratio(each.time(), each.best_peer_time()) for each in records]


def _gpu_tables(op: str, records: list[Record]) -> Iterator[Verdict]:
    if op == "unique":
        ratios = [ratio(each.time(), each.time("sort")) for each in records]
        yield _at_most("unique: worst time over the sort's", most(ratios), 1.2)
    elif op in _SPEEDUPS:
        over_best, (first, final) = mean(_over_best_peer(records)), _SPEEDUPS[op]
        yield _at_most(f"{op}: mean time over the best peer's, first target", over_best, 1 / first)
        yield _at_most(f"{op}: mean time over the best peer's", over_best, 1 / final)
    else:
        shares, (average, worst) = [each.share() for each in records], _SHARES[op]
        if op in _FIRST_SHARES:
            yield _at_least(
                f"{op}: mean share, first target", mean_share(shares), _FIRST_SHARES[op]
            )
        yield _at_least(f"{op}: mean share", mean_share(shares), average)
        yield _at_least(f"{op}: worst share", least(shares), worst)
    if behind := _over_best_peer(each for each in records if not each.suits_atomics):
        bound = 0.5 if op == "group_by" else _LEVEL
        yield _at_most(f"{op}: worst time over the best peer's", most(behind), bound)
    if behind := _over_best_peer(each for each in records if each.suits_atomics):
        yield _at_most(f"{op}: time over atomics', where they suit", most(behind), _BEHIND_ATOMICS)


def _cpu_tables(op: str, records: list[Record]) -> Iterator[Verdict]:
    over_xla = mean(ratio(each.time(), each.time("XLA")) for each in records)
    yield _at_most(f"{op}: mean time over XLA's", over_xla, 0.5 if op in _RAGGED_OPS else _LEVEL)
    if op in _RAGGED_OPS:
        others = [ratio(each.time(), each.best_peer_time(("PyTorch", "NumPy"))) for each in records]
        if any(others):
            yield _at_most(
                f"{op}: mean time over PyTorch's or NumPy's", mean(filter(None, others)), _LEVEL
            )
        return
    over_best = mean(_over_best_peer(records))
    bound = 0.5 if op in _RUN_LENGTH else _LEVEL
    yield _at_most(f"{op}: mean time over the best peer's", over_best, bound)


def _default(results: Results) -> Iterator[Verdict]:
    if programs := results.section("programs"):
        over_plain = [ratio(each.time("default"), each.time(PLAIN_JAX)) for each in programs]
        if results.on_gpu:
            over_goal = most(each.over_goal() for each in programs)
            yield _at_most("programs: worst time over its goal", over_goal, _LEVEL)
        else:
            yield _at_most("programs: worst time over plain JAX's", most(over_plain), 1.25)
        bound = 0.85 if results.on_gpu else 1
        if fusing := [r for r, each in zip(over_plain, programs, strict=True) if each.is_in_mean]:
            yield _at_most("programs that fuse: mean time over plain JAX's", mean(fusing), bound)
    cases = results.section("tables") + results.section("sweep")
    if lone := [each.over_goal() for each in cases if "default" in each.times | each.errors]:
        # On a CPU two timings of one kernel can differ by more than the bound.
        what, summary = ("worst", most) if results.on_gpu else ("mean", mean)
        yield _at_most(
            f"lone calls: the default's {what} time over native's", summary(lone), _LEVEL
        )
    for each in results.section("compiling"):
        for name in (UNUSED, USED):
            slowdown = ratio(each.time(name), each.time(WITHOUT))
            yield _at_most(f"compile time, {name}, over that {WITHOUT}", slowdown, 1.03)


def _gpu_shares(results: Results) -> Iterator[Verdict]:
    for name, is_ragged, bounds in [
        ("sweep", False, (0.92, 0.63)),
        ("sweep of segments and selections", True, (0.80, 0.45)),
    ]:
        chosen = [
            each for each in results.section("sweep") if (each.op in _RAGGED_OPS) == is_ragged
        ]
        if shares := [each.share() for each in chosen]:
            yield _at_least(f"{name}: median share", median(shares), bounds[0])
            yield _at_least(f"{name}: worst share", least(shares), bounds[1])
    if shares := [each.share() for each in results.section("options", "flip")]:
        yield _at_least("flip in place: worst share", least(shares), 0.80)
    if sorts := results.section("options", "unique_options"):
        over_inverse = most(ratio(each.time(), results.base_of(each).time()) for each in sorts)
        yield _at_most("unique's other options: worst time over inverse's", over_inverse, 1)
    options = [each for each in results.section("options") if each not in sorts]
    for option, bound in {
        "where": 0.9,
        "return_index": 0.9,
        "return_inverse": 0.9,
        "starts": 0.8,
    }.items():
        chosen = [each for each in options if each.label.endswith(option)]
        if kept := [ratio(each.share(), results.base_of(each).share()) for each in chosen]:
            yield _at_least(f"{option}: worst share over the plain call's", least(kept), bound)
    if over_xla := [ratio(each.time(), each.time("XLA")) for each in results.section("gradients")]:
        yield _at_most("gradients: mean time over XLA's", mean(over_xla), 0.5)
        yield _at_most("gradients: worst time over XLA's", most(over_xla), _LEVEL)


def _overheads(results: Results) -> Iterator[Verdict]:
    for each in results.section("small"):
        # On a CPU, JAX's dispatch alone costs an encoder, with its three results, about that much.
        if (
            not each.op.endswith("_grad")
            and (each.op == "unique" or each.op not in _RAGGED_OPS)
            and (results.on_gpu or not each.op.startswith("unique"))
        ):
            eager = ratio(each.time("eager"), each.time("eager jnp.flip"))
            yield _at_most(f"small {each.op}: eager time over jnp.flip's", eager, 1.5)
        compiling = ratio(each.time("compile"), each.time("compile plain JAX"))
        yield _at_most(f"small {each.op}: compile time over plain JAX's", compiling, 1)
        if results.on_gpu and each.op in _MOST_LAUNCHES:
            bound = _MOST_LAUNCHES[each.op]
            yield _at_most(f"small {each.op}: launches", each.launches, bound)
    # The temporaries of a whole program or a gradient are its own intermediate results.
    if alone := [
        each for each in results.records if each.op != PROGRAM and each.section != "gradients"
    ]:
        used = most(
            None if each.workspace is None else each.workspace / each.workspace_allowed
            for each in alone
        )
        yield _at_most("largest workspace over its allowance", used, 1)
    for each in results.section("scaling"):
        growth = ratio(each.time(), results.base_of(each).time())
        yield _at_most(f"{each.op}: time for ten times the input", growth, 10)


def verdicts(results: Results) -> list[Verdict]:
    """One for each target that the run's sections bear on."""
    found = list(_default(results))
    for op in OPS:
        if records := results.section("tables", op):
            found += (_gpu_tables if results.on_gpu else _cpu_tables)(op, records)
    if results.on_gpu:
        found += _gpu_shares(results)
    elif short := [results.slowdown(each) for each in results.section("short")]:
        found.append(_at_most("short rows: worst time per byte over long rows'", most(short), 3))
    found += _overheads(results)
    return found
