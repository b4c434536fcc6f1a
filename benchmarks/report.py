"""A run as Markdown, with columns aligned so that it also reads well in a terminal."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from benchmarks import targets
from benchmarks.results import (
    OPS,
    PEERS,
    PLAIN_JAX,
    REPEATABLE_XLA,
    UNUSED,
    USED,
    WITHOUT,
    XLA_FORMS,
    Record,
    Results,
    merge,
    ratio,
)

_FLATTENED = "get the flattened input and write no padding, which favours them."
_NOTES = {
    "unique_consecutive": f"PyTorch and CUB {_FLATTENED} They count as peers only on one row "
    "with less than half of the result padding.",
    "repeat_interleave": "PyTorch gets the flattened input and writes no padding.",
    "repeat_interleave_grad": "PyTorch is the faster of `segment_reduce` and autograd, which "
    "reuses the indices of its forward pass.",
    "unique": "PyTorch gets the flattened input and writes no padding, which favours it. It counts "
    "as a peer only on one row.",
    "segment_reduce": "XLA gets the segment ids for free. PyTorch and NumPy get the flattened "
    "input, and NumPy only the segments that have terms.",
    "compress": f"PyTorch and NumPy {_FLATTENED}",
    "true_indices": f"PyTorch and NumPy {_FLATTENED}",
    "group_by": "The peers take the keys to be in range, and narrow them where that is faster.",
    "unique_options": f"PyTorch and NumPy {_FLATTENED} The peers sort pairs as 64-bit words.",
    "segment_sum": "The peers add in float32. On a GPU their atomics do not repeat bit for bit, "
    f'but for "{REPEATABLE_XLA}", which is compiled with `xla_gpu_deterministic_ops`.',
}
_SLOWEST_SHOWN = 15

Column = tuple[str, Callable[[Record], str]]


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 20 else f"{value:.1f}"


def _percent(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def _factor(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Leaves out the columns that are empty. All but the first are aligned to the right."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    padded = []
    for number, (heading, *cells) in enumerate(columns):
        width = max(3, *map(len, [heading, *cells]))
        rule, pad = ("-" * (width - 1) + ":", str.rjust) if number else ("-" * width, str.ljust)
        padded.append([pad(cell, width) for cell in (heading, rule, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def _case_table(records: Sequence[Record], *columns: Column) -> str:
    rows = [[cell(record) for _, cell in columns] for record in records]
    return _table([heading for heading, _ in columns], rows)


def _time_of(contender: str) -> Column:
    return contender, lambda record: _number(record.time(contender))


_NAME: Column = ("case", lambda record: f"{record.op} {record.label}")
_OURS: list[Column] = [
    ("limit", lambda record: _number(record.limit)),
    ("native", lambda record: _number(record.time()) or "failed"),
    ("share", lambda record: _percent(record.share())),
]
_PEERS = [_time_of(peer) for peer in PEERS]


def _origin(run: Results) -> str:
    command = f"`{run.command}`" if run.command else "A run whose command is not recorded,"
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    copies = " and ".join(
        f"{speed:,.1f} GB/s" + f" in {copier}" * bool(copier)
        for copier, speed in run.copy_gigabytes_per_second.items()
    )
    copy = f" A copy moves {copies}." if copies else ""
    return f"{command} on {run.device}, with {versions}.{copy}"


def _heading(results: Results) -> Iterator[str]:
    cuts = {0: "", 1: "\nEach case's longest axis is cut to a quarter."}.get(
        results.cuts, f"\nEach case's longest axis is cut to a quarter {results.cuts} times over."
    )
    yield (
        f"Figures are {results.clock} in microseconds.\n"
        "The limit is the faster copy's time for a case's bytes, and a share is the limit over "
        f"the time taken.{cuts}"
    )


def _programs(results: Results) -> Iterator[str]:
    if records := results.section("programs"):
        yield "## Whole programs"
        yield _case_table(
            records,
            ("program and its arrays", lambda record: record.label),
            *map(_time_of, [PLAIN_JAX, "default", "native", XLA_FORMS]),
            ("default over plain", lambda r: _factor(ratio(r.time("default"), r.time(PLAIN_JAX)))),
        )
    if records := results.section("compiling"):
        yield "## Compile time, in milliseconds"
        yield _case_table(
            records,
            ("program", lambda record: record.label.partition(":")[0]),
            *((name, partial(_milliseconds, name)) for name in (WITHOUT, UNUSED, USED)),
        )


def _milliseconds(contender: str, record: Record) -> str:
    return _number(ratio(record.time(contender), 1000))


def _tables(results: Results) -> Iterator[str]:
    for op in OPS:
        if records := results.section("tables", op):
            yield f"## {op}"
            label: Column = (OPS[op], lambda record: record.label)
            others = map(_time_of, ["sort", REPEATABLE_XLA])
            yield _case_table(records, label, *_OURS, *_PEERS, *others)
            if op in _NOTES and any(record.time("PyTorch") for record in records):
                yield _NOTES[op]


def _sweep(results: Results) -> Iterator[str]:
    if not (records := results.section("sweep")):
        return
    yield f"## The sweep, with seed {results.seed}"
    rows = []
    for name, group in [*((op, results.section("sweep", op)) for op in OPS), ("all", records)]:
        ours, xla = ([each.share(who) for each in group] for who in ("native", "XLA"))
        xla = [share for share in xla if share]
        figures = [
            find(shares) for shares in (ours, xla) for find in (targets.median, targets.least)
        ]
        rows += [[name, str(len(group)), *map(_percent, figures)]] if group else []
    yield _table(["operation", "cases", "median", "worst", "XLA's median", "XLA's worst"], rows)


def _slowest(results: Results) -> Iterator[str]:
    if records := sorted(results.section("sweep"), key=lambda record: record.share() or 0):
        name: Column = ("the slowest cases", _NAME[1])
        yield _case_table(records[:_SLOWEST_SHOWN], name, *_OURS, *_PEERS)


def _other_sections(results: Results) -> Iterator[str]:
    if records := results.section("gradients"):
        yield "## Value and gradient"
        yield _case_table(records, _NAME, *_OURS, *_PEERS)
    if records := results.section("options"):
        yield "## Options"
        plain: Column = ("plain call's share", lambda r: _percent(results.base_of(r).share()))
        time: Column = ("its time", lambda r: _number(results.base_of(r).time()))
        yield _case_table(records, _NAME, *_OURS, plain, time)
        if results.section("options", "unique_options"):
            yield "The plain call of `unique` is here the one with `return_inverse`."
    if records := results.section("scaling"):
        yield "## Ten times the input"
        yield _case_table(
            records,
            _NAME,
            *_OURS,
            ("a tenth of it", lambda r: _number(results.base_of(r).time())),
            ("ratio", lambda r: _factor(ratio(r.time(), results.base_of(r).time()))),
        )
    if records := results.section("short"):
        yield "## Short rows"
        slowdown: Column = ("time per byte over long rows'", lambda r: _factor(results.slowdown(r)))
        yield _case_table(
            sorted(records, key=lambda r: list(OPS).index(r.op)), _NAME, *_OURS, slowdown
        )
    if records := results.section("small"):
        yield "## Small calls"
        yield _case_table(
            records,
            _NAME,
            *map(_time_of, ["eager", "eager jnp.flip", "compile", "compile plain JAX"]),
            ("launches", lambda record: f"{record.launches:g}" if record.launches else ""),
        )


def _kernels(results: Results) -> Iterator[str]:
    yield "## Plans and kernels"
    lines = []
    for record in results.records:
        lines.append(f"- {record.op} {record.label}: {_percent(record.share())}")
        lines += [f"  - `{plan}`" for plan in record.plans]
        lines += [f"  - {time:.1f} `{name[:100]}`" for name, time in record.kernels.items()]
        forms = [name for name in record.times if name.startswith(PEERS)]
        lines += [f"  - {name} takes {record.times[name]:.1f}" for name in forms]
    yield "\n".join(lines)


def _summary(results: Results) -> Iterator[str]:
    rows = []
    for op in OPS:
        if records := results.section("tables", op):
            ours = [each.share() for each in records]
            peer = [ratio(each.limit, each.best_peer_time()) for each in records]
            shares = [f(each) for each in (ours, peer) for f in (targets.mean_share, targets.least)]
            over_peer = targets.mean(ratio(each.time(), each.best_peer_time()) for each in records)
            rows.append([op, str(len(records)), *map(_percent, shares), _factor(over_peer)])
    if rows:
        yield "## Shares of the limit"
        headings = ["operation", "cases", "mean", "worst", "best peer's mean", "its worst"]
        yield _table([*headings, "mean time over the best peer's"], rows)
        yield "A mean is geometric, with each share capped at 100%."


def _verdicts(results: Results) -> Iterator[str]:
    rows = []
    for verdict in targets.verdicts(results):
        form = "{:.1%}" if verdict.is_share else "{:.3f}"
        bound = f"≥ {verdict.bound:.0%}" if verdict.is_share else f"≤ {verdict.bound:.3g}"
        if verdict.value is not None:
            outcome = "met" if verdict.met else "MISSED"
            rows.append([verdict.what, form.format(verdict.value), bound, outcome])
        else:
            rows.append([verdict.what, "", bound, "unknown"])
    if not rows:
        return
    yield "## Targets"
    yield _table(["figure", "measured", "wanted", "verdict"], rows)
    if results.cuts != (0 if results.on_gpu else 1):
        yield "The targets are stated for other sizes than this run's."


def _failures(results: Results) -> Iterator[str]:
    lines = [
        f"- {record.op} {record.label}, {name}: {error.splitlines()[0][:200]}"
        for record in results.records
        for name, error in record.errors.items()
    ]
    if lines:
        yield from ("## Failures", "\n".join(lines))


def markdown(*runs: Results, kernels: bool = False, cases: bool = True) -> str:
    """One report on all of `runs`. Without `cases`, it has only the summaries and the verdicts."""
    results = merge(runs)
    details = [_programs, _tables, _sweep, _slowest, _other_sections] if cases else [_sweep]
    parts = [_heading, *[_kernels] * kernels, *details, _summary, _verdicts, _failures]
    blocks = [block for part in parts for block in part(results)]
    return "\n\n".join([*map(_origin, runs), *blocks])
