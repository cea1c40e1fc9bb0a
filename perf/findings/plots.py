"""The benchmark's forest plots."""

from collections.abc import Iterator, Mapping

from ordbench.reports.analysis.comparison import Comparison
from ordbench.reports.document import Figure
from ordbench.reports.figures import canvas
from ordbench.reports.figures.intervals import draw_intervals, name_rows, verdict_legend
from ordbench.reports.figures.writing import Drawing, FigureWriter, Plots
from ordbench.reports.settings import DEFAULT_MARGIN

OVERHANG = 0.12
Panels = Mapping[str, Mapping[str, Comparison]]
"""Each panel's title, with its comparisons by the name of their row."""


def row_names(panels: Panels) -> list[str]:
    return list(max(panels.values(), key=len))


def forest(name: str, title: str, x_label: str, panels: Panels) -> Figure:
    """Draw panels side by side, with the rows of the fullest."""
    (figure,) = FigureWriter(enabled=True)(Plots(_draw(name, title, x_label, panels)))
    return figure


def _draw(name: str, title: str, x_label: str, panels: Panels) -> Iterator[Drawing]:
    rows = row_names(panels)
    margins = canvas.Margins(canvas.room_for(rows), bottom=0.8)
    size = (3.0 if len(panels) < 3 else 2.2, 0.17 * len(rows) + 0.2)
    figure, axes = canvas.panels(list(panels), x_label, "", margins, size, columns=3)
    handles = {}
    for ax, panel in zip(axes, panels.values(), strict=True):
        handles |= draw_intervals(ax, [panel.get(row) for row in rows], DEFAULT_MARGIN)
    name_rows(axes[0], rows)
    # One very wide interval must not squeeze the rest.
    points = [c.difference.diff for panel in panels.values() for c in panel.values()]
    low, high = axes[0].get_xlim()
    axes[0].set_xlim(max(low, min(points) - OVERHANG), min(high, max(points) + OVERHANG))
    canvas.gridlines(axes)
    verdict_legend(figure, handles, margins.left)
    caption = (
        f"Lines are 95% intervals, cut at the panel's edge, and the band is ±{DEFAULT_MARGIN:g}. "
        "Verdicts are after Holm's correction, and intervals before it."
    )
    yield Drawing(name, title, caption, figure)
