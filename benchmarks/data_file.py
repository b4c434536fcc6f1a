"""The figures of one device as CSV, with a row for each case. Times are in microseconds.

A row stands alone: it names the run that measured it, and holds the figures of the case that it is
compared with. So a run can replace its own cases' rows and leave the rest. An empty cell was not
measured, or not recorded.
"""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

from benchmarks.results import (
    OPS,
    PLAIN_JAX,
    PROGRAM,
    REPEATABLE_XLA,
    SECTIONS,
    UNUSED,
    USED,
    WITHOUT,
    XLA_FORMS,
    Record,
    Results,
)

Row = dict[str, str]

# The contender whose time each column holds. Of a peer's forms, that is the fastest.
TIMES = {
    "native": "native",
    "default": "default",
    "xla": "XLA",
    "pytorch": "PyTorch",
    "cub": "CUB",
    "numpy": "NumPy",
    "sort": "sort",
    "xla_repeatable": REPEATABLE_XLA,
    "plain_jax": PLAIN_JAX,
    "xla_forms": XLA_FORMS,
    "eager": "eager",
    "eager_jnp_flip": "eager jnp.flip",
    "compile": "compile",
    "compile_plain_jax": "compile plain JAX",
    "without_library": WITHOUT,
    "library_unused": UNUSED,
    "library_used": USED,
}
_VERSIONS = {"version": "jax-baracuda", "jax_version": "JAX", "pytorch_version": "PyTorch"}
_FLAGS = ("flat_peers_count", "is_in_mean", "suits_atomics")
# All rows of a file agree in these, or their times could not be summed up together.
_SETTING = ("device", "on_gpu", "clock", "cuts")
_RUN = (*_SETTING, "seed", "copy_gb_per_s", *_VERSIONS, "command")
_COLUMNS = [
    *("section", "op", "case", "limit", *TIMES, "failed"),
    *("launches", "workspace", "workspace_allowed", "base", "base_limit", "base_native"),
    *("goal", "goal_factor", *_FLAGS, *_RUN),
]
_OPS = [*OPS, PROGRAM]


def update(path: Path, runs: Sequence[Results]) -> None:
    """Writes a row for each case of `runs`, and keeps the file's rows of all other cases."""
    rows = _read_rows(path) if path.exists() else []
    rows += [_row(run, each) for run in runs for each in run.records if each.section != "base"]
    for column, compared in [
        *((column, rows) for column in _SETTING),
        ("seed", [row for row in rows if row["section"] == "sweep"]),
    ]:
        if len(values := list(dict.fromkeys(row[column] for row in compared))) > 1:
            raise ValueError(
                f"{path} would mix rows whose {column} is {values[0]!r} and {values[1]!r}: "
                "give --csv another file"
            )
    latest = {(row["section"], row["op"], row["case"]): row for row in rows}
    rows = sorted(
        latest.values(), key=lambda r: (SECTIONS.index(r["section"]), _OPS.index(r["op"]))
    )
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def read(path: Path) -> list[Results]:
    """The runs that the file's rows come from, each with those of its records that are left."""
    runs: dict[tuple[str, ...], Results] = {}
    for row in _read_rows(path):
        run = runs.setdefault(tuple(row[column] for column in _RUN), _run(row))
        run.records.append(_record(row))
    return list(runs.values())


def _read_rows(path: Path) -> list[Row]:
    try:
        with path.open(newline="", encoding="utf-8") as file:
            reader = csv.DictReader(file)
            if reader.fieldnames != _COLUMNS:
                raise ValueError("its first line does not name the columns")
            return [_checked(row, reader.line_num) for row in reader]
    except (OSError, ValueError, csv.Error) as error:
        raise ValueError(f"{path} is not a file that --csv wrote: {error}") from error


def _checked(row: Row, line: int) -> Row:
    try:
        if None in row or None in row.values():
            raise ValueError(f"it must have {len(_COLUMNS)} cells")
        if row["section"] not in SECTIONS or row["op"] not in _OPS:
            raise ValueError(f"the benchmark has no {row['op']!r} in {row['section']!r}")
        _run(row)
        _record(row)
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from error
    return row


def _cell(figure: float | None) -> str:
    return "" if figure is None else f"{round(figure, 3):.15g}"


def _figure(cell: str) -> float | None:
    if cell and not 0 <= float(cell) < math.inf:
        raise ValueError(f"a figure must be finite and not negative, got {cell}")
    return float(cell) if cell else None


def _row(run: Results, record: Record) -> Row:
    base = run.base_of(record) if record.base else None
    goal, goal_factor = record.goal or ("", None)
    figures = {
        "limit": record.limit,
        **{column: record.time(contender) for column, contender in TIMES.items()},
        "launches": record.launches,
        "workspace": record.workspace,
        "workspace_allowed": record.workspace_allowed or None,
        "base_limit": base.limit if base else None,
        "base_native": base.time() if base else None,
        "goal_factor": goal_factor,
        **{flag: getattr(record, flag) for flag in _FLAGS},
        "on_gpu": run.on_gpu,
        "cuts": run.cuts,
        "copy_gb_per_s": max(run.copy_gigabytes_per_second.values(), default=None),
    }
    return {
        "section": record.section,
        "op": record.op,
        "case": record.label,
        "failed": ";".join(record.errors),
        "base": record.base or "",
        "goal": goal,
        "device": run.device,
        "clock": run.clock,
        "seed": str(run.seed),
        "command": run.command,
        **{column: run.versions.get(name, "") for column, name in _VERSIONS.items()},
        **{column: _cell(figure) for column, figure in figures.items()},
    }


def _run(row: Row) -> Results:
    copy = _figure(row["copy_gb_per_s"])
    return Results(
        row["command"],
        row["device"],
        bool(int(row["on_gpu"])),
        row["clock"],
        {name: row[column] for column, name in _VERSIONS.items() if row[column]},
        int(row["seed"]),
        int(row["cuts"]),
        {"": copy} if copy else {},
    )


def _record(row: Row) -> Record:
    flat_peers_count, is_in_mean, suits_atomics = (bool(int(row[flag])) for flag in _FLAGS)
    base_figures = _figure(row["base_limit"]), _figure(row["base_native"])
    return Record(
        row["section"],
        row["op"],
        row["case"],
        limit=_figure(row["limit"]),
        base=row["base"] or None,
        base_figures=base_figures if row["base"] else None,
        flat_peers_count=flat_peers_count,
        workspace_allowed=int(row["workspace_allowed"] or 0),
        goal=(row["goal"], float(row["goal_factor"])) if row["goal"] else None,
        is_in_mean=is_in_mean,
        suits_atomics=suits_atomics,
        workspace=int(row["workspace"]) if row["workspace"] else None,
        launches=_figure(row["launches"]),
        times={name: time for column, name in TIMES.items() if (time := _figure(row[column]))},
        errors={name: "failed" for name in row["failed"].split(";") if name},
    )
