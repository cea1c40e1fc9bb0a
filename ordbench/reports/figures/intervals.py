"""Draws differences with their intervals, one per row, in the colour of their verdicts."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ordbench.reports.analysis.comparison import Comparison
from ordbench.reports.figures.canvas import BLUE, GREEN, GREY, LIGHT, ORANGE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Plot
    from matplotlib.lines import Line2D

VERDICTS: dict[str, dict[str, Any]] = {
    "better": {"color": BLUE, "marker": "o"},
    "worse": {"color": ORANGE, "marker": "s"},
    "equivalent": {"color": GREEN, "marker": "D"},
    "inconclusive": {"color": GREY, "marker": "o", "markerfacecolor": "white"},
    "identical": {"color": GREY, "marker": "x"},
}
COLOURS = "Blue is better, orange worse, green equivalent and white inconclusive."


def draw_zero(ax: "Axes", margin: float | None) -> None:
    """Draw the line of no difference, in place of the y axis, and the band of equivalence."""
    if margin:
        ax.axvspan(-margin, margin, color=LIGHT, alpha=0.5, linewidth=0)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def draw_intervals(
    ax: "Axes", rows: Sequence[Comparison | None], margin: float | None
) -> dict[str, "Line2D"]:
    """Draw row i at y = i, and return one legend handle for each verdict that was drawn."""
    draw_zero(ax, margin)
    handles = {}
    for verdict, style in VERDICTS.items():
        points = [
            (row, c.difference.diff, c.difference.lo, c.difference.hi)
            for row, c in enumerate(rows)
            if c and c.shown_verdict == verdict
        ]
        if points:
            y, diff, lo, hi = np.array(points).T
            ax.hlines(y, lo, hi, style["color"], linewidth=1.6)
            (handles[verdict],) = ax.plot(diff, y, ls="", ms=5, label=verdict, **style)
    return handles


def name_rows(ax: "Axes", labels: Sequence[str]) -> None:
    ax.set(yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.4, -0.6))


def verdict_legend(figure: "Plot", handles: Mapping[str, "Line2D"], left: float) -> None:
    """Put the legend below the x label, centred under panels that start `left` inches in."""
    shown = [handles[verdict] for verdict in VERDICTS if verdict in handles]
    below = (0.5 + left / 2 / figure.get_figwidth(), -0.03 / figure.get_figheight())
    figure.legend(handles=shown, loc="lower center", bbox_to_anchor=below, ncols=5, handletextpad=0)
    figure.texts[0].set_y(0.32 / figure.get_figheight())
