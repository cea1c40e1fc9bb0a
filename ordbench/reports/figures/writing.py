"""Draws figures in the report's style, and saves each as an SVG and a PDF."""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ordbench.reports.document import Figure
from ordbench.reports.wording import slug

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Plot

_STYLE = {
    "text.parse_math": False,  # A name may hold dollar signs.
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.unicode_minus": False,  # It would need a second subset of the font in each PDF.
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "ordbench",
}


@dataclass(frozen=True)
class Drawing:
    kind: str
    """The name of its files, after the task's."""
    title: str
    caption: str
    figure: "Plot"


@dataclass(frozen=True)
class Plots:
    """Holds a generator of drawings, which runs only if the report is to have figures."""

    drawings: Iterator[Drawing]


class FigureWriter:
    """Turns drawings into files, whose names are safe and distinct whatever a task is called."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._names: set[str] = set()

    def __call__(self, plots: Plots, task: str = "") -> list[Figure]:
        if not self._enabled:
            return []
        # Matplotlib would announce its font cache or a read-only home. Neither needs action.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        import matplotlib.style

        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            return [self._save(drawing, task) for drawing in plots.drawings]

    def _save(self, drawing: Drawing, task: str) -> Figure:
        name = stem = f"{slug(task)}-{drawing.kind}".removeprefix("-")
        number = 1
        while name in self._names:
            number += 1
            name = f"{stem}-{number}"
        self._names.add(name)
        svg, pdf = io.BytesIO(), io.BytesIO()
        drawing.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        drawing.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        # The SVG's prologue and metadata go, as they name addresses on the web.
        plain = re.sub(rb"(?s)\A.*?(?=<svg)|<metadata>.*?</metadata>", b"", svg.getvalue())
        return Figure(name, drawing.title, drawing.caption, plain, pdf.getvalue())
