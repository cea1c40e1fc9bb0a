"""The figures' style, their layout in inches, and their files.

Margins are fixed, as Matplotlib's constrained layout takes 30 to 80% longer to draw.
"""

import io
import logging
import math
import re
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ordbench.reports.document import Figure
from ordbench.reports.wording import one_line, slug

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Plot

BLUE, ORANGE, GREEN, GREY, LIGHT = "#0072b2", "#d55e00", "#009e73", "#6b7280", "#d1d5db"
"""People with the common kinds of colour blindness can tell these apart."""
VERDICTS: dict[str, dict[str, Any]] = {
    "better": {"color": BLUE, "marker": "o"},
    "worse": {"color": ORANGE, "marker": "s"},
    "equivalent": {"color": GREEN, "marker": "D"},
    "inconclusive": {"color": GREY, "marker": "o", "markerfacecolor": "white"},
}
LETTER = 0.072
"""A generous mean width of one letter, in inches."""
MOST_PANELS = 20
_LEGEND_ROWS = 12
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
    title: str
    caption: str
    figure: "Plot"


class FigureWriter:
    """Turns drawings into files, whose names are safe and distinct whatever a task is called."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._names: set[str] = set()

    def __call__(self, drawings: Iterable[Drawing], task: str = "") -> list[Figure]:
        if not self._enabled:
            return []
        # Matplotlib would announce its font cache or a read-only home. Neither needs action.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        import matplotlib.style

        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            return [self._save(drawing, task) for drawing in drawings]

    def _save(self, drawing: Drawing, task: str) -> Figure:
        name = stem = f"{slug(task)}-{drawing.kind}".removeprefix("-")
        for number in range(2, len(self._names) + 2):
            name = f"{stem}-{number}" if name in self._names else name
        self._names.add(name)
        svg, pdf = io.BytesIO(), io.BytesIO()
        drawing.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        drawing.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        # The SVG's prologue and metadata go, as they name addresses on the web.
        plain = re.sub(rb"(?s)\A.*?(?=<svg)|<metadata>.*?</metadata>", b"", svg.getvalue())
        return Figure(name, drawing.title, drawing.caption, plain, pdf.getvalue())


@dataclass(frozen=True)
class Margins:
    left: float = 0.65
    bottom: float = 0.5
    between: float = 0.2
    right: float = 0.15


def panels(
    titles: Sequence[str],
    x: str,
    y: str,
    margins: Margins = Margins(),
    size: tuple[float, float] | None = None,
    columns: int = 5,
    same_x: bool = True,
    same_y: bool = True,
) -> tuple["Plot", list["Axes"]]:
    """Make a figure with one panel per title, in rows, and one label for each axis."""
    import matplotlib.figure

    rows = math.ceil(len(titles) / columns)
    columns = math.ceil(len(titles) / rows)
    width, height = size or ((2.4, 1.9) if columns <= 3 else (1.85 - margins.between, 1.4))
    wrapped = [label(title, int(width / LETTER), lines=2) for title in titles]
    above = 0.1 + 0.16 * max(len(title.splitlines()) for title in wrapped)
    gap = above + (0.05 if same_x else 0.25)
    full_width = margins.left + columns * width + (columns - 1) * margins.between + margins.right
    full_height = above + rows * height + (rows - 1) * gap + margins.bottom
    left, right = margins.left / full_width, 1 - margins.right / full_width
    bottom, top = margins.bottom / full_height, 1 - above / full_height
    figure = matplotlib.figure.Figure((full_width, full_height))
    figure.subplots_adjust(left, bottom, right, top, margins.between / width, gap / height)
    axes = list(figure.subplots(rows, columns, sharex=same_x, sharey=same_y, squeeze=False).flat)
    while len(axes) > len(titles):
        axes.pop().remove()
    for index, ax in enumerate(axes):
        ax.set_title(wrapped[index])
        ax.locator_params(nbins=4)
        ax.tick_params(labelbottom=True)
        # Ticks take most of a panel's time, so those that would repeat are left out.
        ax.yaxis.set_visible(index % columns == 0 or not same_y)
        ax.xaxis.set_visible(index + columns >= len(titles) or not same_x)
        for axis in (ax.xaxis, ax.yaxis):  # Or each would measure its ticks to place no label.
            axis.set_label_coords(0, 0)
    figure.supxlabel(label(x, 80), x=(left + right) / 2, y=0.06 / full_height, size="medium")
    figure.supylabel(label(y, 50), x=0.05 / full_width, y=(bottom + top) / 2, size="medium")
    return figure, axes


def gridlines(axes: Sequence["Axes"]) -> None:
    """Draw faint lines across all panels at the first one's y ticks, as the others have none."""
    axes[0].set_ylim(axes[0].get_ylim())  # A tick beyond the limits must not widen them.
    ticks = axes[0].get_yticks()
    for ax in axes:
        ax.hlines(ticks, 0, 1, LIGHT, linewidth=0.4, zorder=0, transform=ax.get_yaxis_transform())


def label(text: str, letters: int, lines: int = 1) -> str:
    """Wrap a name to fit. If it must be cut, cut the middle, as names often differ at the end."""
    text = one_line(text)
    for room in range(letters * lines, 2, -1):
        cut = text if len(text) <= room else f"{text[: room // 2]}…{text[-((room - 1) // 2) :]}"
        if len(wrapped := textwrap.wrap(cut, letters)) <= lines:
            return "\n".join(wrapped)
    return text[:letters]


def legend(figure: "Plot", handles: Sequence[Any], names: Sequence[str]) -> None:
    """Draw a legend in the right margin, which has to be `legend_width(names)` wide."""
    # The space keeps a name that starts with an underscore from being skipped.
    texts = [f" {label(name, 20)}" for name in names]
    columns = math.ceil(len(names) / _LEGEND_ROWS)
    figure.legend(handles, texts, loc="center right", ncols=columns, handletextpad=0.3)


def legend_width(names: Sequence[str]) -> float:
    column_width = 0.6 + LETTER * min(max(map(len, names)), 20)
    return 0.15 + math.ceil(len(names) / _LEGEND_ROWS) * column_width


def shades(number: int) -> list[Any]:
    """Choose colours for things that have an order, such as ranks."""
    from matplotlib import colormaps

    return [colormaps["viridis"](0.88 * i / max(number - 1, 1)) for i in range(number)]


def omission_note(shown: int, total: int) -> str:
    return f" Only the first {shown} of {total} are drawn." if shown < total else ""
