"""Draws each case's share of the limit beside the peers'."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.results import OPS, SORTING_OPS, Results

# Legend, marker and colour. Shapes as well as colours tell them apart.
_STYLES = {
    "native": ("jax-baracuda", "o", "#0b62a4"),
    "XLA": ("fastest plain JAX", "s", "#e08214"),
    "PyTorch": ("PyTorch", "^", "#8a8a8a"),
    "CUB": ("CUB", "D", "#4d9221"),
}


def draw(results: Results, path: Path) -> None:
    """The operations that sort are left out, because a copy does not bound them."""
    groups = {op: results.section("tables", op) for op in OPS if op not in SORTING_OPS}
    groups = {op: records for op, records in groups.items() if records}
    if not groups:
        raise ValueError("the chart needs the section `tables`, which this run does not have")

    figure = Figure(figsize=(14, 3.8), layout="constrained")
    widths = [max(len(records) + 2, 6) for records in groups.values()]
    (panels,) = figure.subplots(1, len(groups), sharey=True, squeeze=False, width_ratios=widths)
    legend = {}
    for panel, (op, records) in zip(panels, groups.items(), strict=True):
        panel.axhline(1, color="black", linewidth=0.8)
        panel.vlines(range(len(records)), 0, 1, color="#e6e6e6", linewidth=0.8, zorder=0)
        for contender, (name, marker, colour) in reversed(_STYLES.items()):
            for place, record in enumerate(records):
                if share := record.share(contender):
                    counts = record.flat_peers_count or contender in ("native", "XLA")
                    face = colour if counts else "white"
                    (point,) = panel.plot(place, share, marker, color=colour, mfc=face, ms=4.5)
                    if counts:
                        legend[name] = point
        panel.set_xlabel(_title(op), fontsize=9)
        panel.set(xticks=[], xlim=(-0.8, len(records) - 0.2))
        panel.spines[["top", "right"]].set_visible(False)
        if panel is not panels[0]:
            panel.spines["left"].set_visible(False)
            panel.tick_params(left=False)
    panels[0].set_ylim(bottom=0)
    panels[0].set_ylabel("speed, as a share of a plain copy's")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    names = [name for name, _, _ in _STYLES.values() if name in legend]
    figure.legend(
        [legend[name] for name in names], names, loc="outside upper center", ncols=4, frameon=False
    )
    figure.supxlabel(
        f"One column for each case, on {results.device}. A hollow mark is a peer that does other "
        "work: it flattens the rows or writes no padding.",
        fontsize=8,
    )
    # Text stays text, which keeps an SVG small, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        metadata = {"Date": None, "Creator": None} if path.suffix == ".svg" else None
        figure.savefig(path, dpi=130, metadata=metadata)


def _title(op: str) -> str:
    return op.removesuffix("_grad").replace("_", "_\n") + "\ngradient" * op.endswith("_grad")
