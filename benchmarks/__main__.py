"""The command line of the benchmark."""

import argparse
import contextlib
import importlib.util
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import data_file, report, results
from benchmarks.results import OPS, PROGRAM, SECTIONS, Results

_DESCRIPTION = """\
Times whole programs against plain JAX. Times each operation against the limit, a plain copy of the
same bytes, and against XLA, PyTorch, CUB and NumPy where they are present. Prints Markdown tables
and a verdict on each target. The exit status is 1 if a call of the library failed or gave a wrong
result.

sections:
  programs   24 whole programs, beside the same in plain JAX
  tables     the fixed cases, with all the peers
  sweep      280 seeded random problems, with XLA
  gradients  the value and the gradient of `compress` and the segments, with XLA
  options    where, return_index, return_inverse, starts and the in-place flip
  scaling    ten times the input
  short      rows of 1 to 8 elements, beside long rows
  small      eager cost, compile time and launches, on 1,000 elements
  compiling  a transformer's compile time, with and without the library
"""


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be 0 or more, got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=_DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument_group("what to measure").add_argument
    add(
        "--sections",
        nargs="+",
        choices=SECTIONS,
        default=SECTIONS,
        metavar="NAME",
        help="see above",
    )
    ops = (*OPS, PROGRAM)
    add("--ops", nargs="+", choices=ops, default=ops, metavar="OP", help=", ".join(ops))
    add("--match", default="", metavar="TEXT", help="only the cases whose name holds TEXT")
    add("--no-peers", action="store_true", help="time the library alone")
    add("--seed", type=int, default=0, help="the sweep's seed (default 0)")
    add(
        "--cuts",
        type=_count,
        metavar="N",
        help="cut each case's longest axis to a quarter N times (default 0 on a GPU, else 1)",
    )
    add = (
        parser.add_argument_group("instead of measuring")
        .add_mutually_exclusive_group()
        .add_argument
    )
    add("--list", action="store_true", help="print the chosen cases' names")
    add("--once", action="store_true", help="call the library once on each, for a profiler")
    add("--load", nargs="+", type=Path, metavar="FILE", help="report on saved JSON or CSV, merged")
    add = parser.add_argument_group("output").add_argument
    add("--json", type=Path, metavar="FILE", help="save the figures, as they come")
    add(
        "--csv",
        type=Path,
        metavar="FILE",
        help="save a row for each case in one device's data file, and keep its other rows",
    )
    add("--chart", type=Path, metavar="FILE", help="draw the whole programs, as .svg or .png")
    add("--summary", action="store_true", help="print the summaries and verdicts, not each case")
    add("--kernels", action="store_true", help="also print each case's plan, kernels and peers")
    return parser


@contextlib.contextmanager
def _as_usage_error(parser: argparse.ArgumentParser) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        parser.error(str(error))


def _check_outputs(options: argparse.Namespace) -> None:
    """Finds a mistake before the run, not after it."""
    for path in filter(None, (options.json, options.csv, options.chart)):
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: name a file in a folder that exists")
    if options.json and options.json.suffix == ".csv":
        raise ValueError(f"--json would overwrite the data file {options.json}: use --csv")
    if options.csv and options.csv.suffix != ".csv":
        raise ValueError(f"--csv must end in .csv, got {options.csv}")
    if options.csv and options.csv.exists():
        data_file.read(options.csv)
    if options.chart and options.chart.suffix not in (".svg", ".png"):
        raise ValueError(f"--chart must end in .svg or .png, got {options.chart}")
    if options.chart and not importlib.util.find_spec("matplotlib"):
        raise ValueError("--chart needs matplotlib: pip install matplotlib")


def _load(paths: Sequence[Path]) -> list[Results]:
    runs = []
    for path in paths:
        runs += data_file.read(path) if path.suffix == ".csv" else [results.load(path)]
    if not runs:
        raise ValueError(f"{paths[0]} holds no cases")
    return runs


def _save(runs: Sequence[Results], options: argparse.Namespace) -> None:
    merged = results.merge(runs)
    if options.json:
        merged.save(options.json)
    if options.csv:
        data_file.update(options.csv, runs)


def _run(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> list[Results]:
    # PyTorch shares the GPU. JAX reads this when it starts, so it is imported no earlier.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    from benchmarks import measure, sections

    jax.config.update("jax_enable_x64", True)
    options = parser.parse_args(arguments)
    cuts = options.cuts if options.cuts is not None else 0 if measure.on_gpu() else 1
    names = [name for name in SECTIONS if name in options.sections]
    entries = sections.select(
        names, options.ops, options.match, not options.no_peers, options.seed, cuts
    )
    if not entries:
        parser.error("no case fits --sections, --ops and --match. --list prints the names")
    if options.list or options.once:
        for entry in (each for each in entries if each.section != "base"):
            if options.once:
                measure.run_once(entry)
            else:
                print(f"{entry.section:10}{entry.name}")
        return []

    def save(so_far: Results) -> None:
        with _as_usage_error(parser):
            _save([so_far], options)

    return [measure.measure(entries, _command(options), options.seed, cuts, save)]


def _command(options: argparse.Namespace) -> str:
    """The command that repeats the measurement, without the paths of its outputs."""
    words = ["python", "-m", "benchmarks"]
    for name in ("sections", "ops", "match", "no_peers", "seed", "cuts"):
        if (value := getattr(options, name)) != _parser().get_default(name):
            values = [] if value is True else value if isinstance(value, list) else [str(value)]
            words += [f"--{name.replace('_', '-')}", *values]
    return shlex.join(words)


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    with _as_usage_error(parser):
        _check_outputs(options)
        loaded = _load(options.load) if options.load else []
    if not (runs := loaded or _run(parser, arguments)):
        return 0
    with _as_usage_error(parser):
        _save(runs, options)
    print(report.markdown(*runs, kernels=options.kernels, cases=not options.summary))
    run = results.merge(runs)
    if options.chart:
        from benchmarks import chart

        with _as_usage_error(parser):
            chart.draw(run, options.chart)
    return int(any({"native", "default"} & set(record.errors) for record in run.records))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
