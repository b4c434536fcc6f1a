"""Draws each whole program's time beside that of the same program in plain JAX."""

import re
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.results import PLAIN_JAX, Results

_OURS, _PLAIN = "#0b62a4", "#cfd4da"
# Text stays text, which keeps an SVG small, and the same figures give the same file.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "chart",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
}


def draw(results: Results, path: Path) -> None:
    """A program that lacks either time is left out. The report lists it among the failures."""
    programs = [
        (record.label, ours, plain)
        for record in results.section("programs")
        if (ours := record.time("default")) and (plain := record.time(PLAIN_JAX))
    ]
    if not programs:
        raise ValueError("the chart needs the section `programs`, measured with its peers")
    programs.sort(key=lambda program: program[1] / program[2])
    with matplotlib.rc_context(_STYLE):
        figure = _figure(programs, results)
        metadata = {"Date": None, "Creator": None} if path.suffix == ".svg" else None
        figure.savefig(path, dpi=130, metadata=metadata)


def _figure(programs: list[tuple[str, float, float]], results: Results) -> Figure:
    height = 0.85 + 0.21 * len(programs)
    figure = Figure(figsize=(9, height))
    axes = figure.add_axes((0.29, 0.5 / height, 0.36, 1 - 0.85 / height))
    places = range(len(programs))
    axes.barh(places, 1, height=0.8, color=_PLAIN, label=PLAIN_JAX)
    ratios = [ours / plain for _, ours, plain in programs]
    axes.barh(places, ratios, height=0.42, color=_OURS, label="jax-baracuda")

    def write_line(place: int, name: str, ours: str, plain: str, array: str) -> None:
        beside: dict[str, Any] = {"va": "center", "transform": axes.get_yaxis_transform()}
        axes.text(-0.02, place, name, ha="right", **beside)
        axes.text(1.19, place, ours, ha="right", color=_OURS, **beside)
        axes.text(1.38, place, plain, ha="right", **beside)
        axes.text(1.44, place, array, color="#57606a", **beside)

    write_line(-1, "", "ours, µs", "plain, µs", "main array")
    for place, (label, ours, plain) in enumerate(programs):
        name, _, arrays = label.partition(": ")
        array = re.sub(r"(?<=]).*", "", arrays)
        write_line(place, name, f"{ours:,.0f}", f"{plain:,.0f}", array)

    axes.set(yticks=[], ylim=(len(programs) - 0.4, -0.6), xlim=(0, max(1, *ratios)))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(f"time over plain JAX's, on {results.device}")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
    return figure
