"""The figures' style, their layout in inches, and their files.

Layouts are fixed, since Matplotlib's own measure every label twice and would double the time.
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
from ordbench.reports.wording import one_line

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes

BLUE, ORANGE, GREEN, GREY, LIGHT = "#0072b2", "#d55e00", "#009e73", "#6b7280", "#d1d5db"
"""Told apart also with the common kinds of colour blindness."""
LETTER = 0.072
"""A generous mean width, in inches."""
MOST_PANELS = 20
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
    figure: "matplotlib.figure.Figure"


class Easel:
    """Turns drawings into files, whose names are safe and distinct whatever a task is called."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._names: set[str] = set()

    def __call__(self, drawings: Iterable[Drawing], task: str = "") -> list[Figure]:
        if not self._enabled:
            return []
        # It announces its font cache and a read-only home, of which neither needs the user.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        import matplotlib.style

        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            return [self._save(drawing, task) for drawing in drawings]

    def _save(self, drawing: Drawing, task: str) -> Figure:
        name = stem = "-".join([*re.findall("[a-z0-9]+", task.lower()[:60]), drawing.kind])
        for number in range(2, len(self._names) + 2):
            name = f"{stem}-{number}" if name in self._names else name
        self._names.add(name)
        svg, pdf = io.BytesIO(), io.BytesIO()
        drawing.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        drawing.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return Figure(name, drawing.title, drawing.caption, _plain(svg.getvalue()), pdf.getvalue())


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
) -> tuple["matplotlib.figure.Figure", list["Axes"]]:
    """A panel a title, in rows, under one label for each axis."""
    import matplotlib.figure

    rows = math.ceil(len(titles) / columns)
    columns = math.ceil(len(titles) / rows)
    width, height = size or ((2.4, 1.9) if columns <= 3 else (1.85 - margins.between, 1.4))
    wrapped = [label(title, int(width / LETTER), lines=2) for title in titles]
    above = 0.1 + 0.16 * max(title.count("\n") + bool(title) for title in wrapped)
    below = 0.05 if same_x else 0.25
    step = (width + margins.between, height + above + below)
    total_width = margins.left + columns * step[0] - margins.between + margins.right
    total_height = rows * step[1] - below + margins.bottom
    figure = matplotlib.figure.Figure((total_width, total_height))
    axes = []
    for index, title in enumerate(wrapped):
        row, column = divmod(index, columns)
        left, bottom = margins.left + column * step[0], margins.bottom + (rows - 1 - row) * step[1]
        box = (
            left / total_width,
            bottom / total_height,
            width / total_width,
            height / total_height,
        )
        ax = figure.add_axes(box)
        ax.set_title(title)
        ax.locator_params(nbins=4)
        # Ticks take most of a panel's time, so those that would repeat are left out.
        ax.yaxis.set_visible(column == 0 or not same_y)
        ax.xaxis.set_visible(index + columns >= len(titles) or not same_x)
        for axis in (ax.xaxis, ax.yaxis):  # Or each would measure its ticks to place no label.
            axis.set_label_coords(0, 0)
        axes.append(ax)
    middle = (margins.left + total_width - margins.right) / 2 / total_width
    figure.text(middle, 0.06 / total_height, label(x, 80), ha="center", va="bottom")
    middle = (margins.bottom + total_height - above) / 2 / total_height
    figure.text(0.05 / total_width, middle, label(y, 50), rotation=90, ha="left", va="center")
    return figure, axes


def share(axes: Sequence["Axes"], which: str) -> None:
    """Give all the widest limits in x, y or xy. Matplotlib's own sharing is quadratic in panels."""
    for axis in which:
        limits = [getattr(ax, f"get_{axis}lim")() for ax in axes if ax.has_data()] or [(0, 1)]
        for ax in axes:
            getattr(ax, f"set_{axis}lim")(min(lo for lo, _ in limits), max(hi for _, hi in limits))


def rule(axes: Sequence["Axes"]) -> None:
    """Faint lines at the first panel's ticks, as the panels beside it have no ticks."""
    low, high = axes[0].get_ylim()
    ticks = [tick for tick in axes[0].get_yticks() if low <= tick <= high]
    for ax in axes:
        ax.hlines(ticks, 0, 1, LIGHT, linewidth=0.4, zorder=0, transform=ax.get_yaxis_transform())
        ax.set_ylim(low, high)


def label(text: str, letters: int, lines: int = 1) -> str:
    """Wrapped, and if need be cut in the middle, as long names tend to differ at their ends."""
    text = one_line(text)
    for room in range(letters * lines, 2, -1):
        cut = text if len(text) <= room else f"{text[: room // 2]}…{text[-((room - 1) // 2) :]}"
        if len(wrapped := textwrap.wrap(cut, letters)) <= lines:
            return "\n".join(wrapped)
    return text[:letters]


def legend(
    figure: "matplotlib.figure.Figure", handles: Sequence[Any], names: Sequence[str]
) -> None:
    """In the right margin, which has to be `legend_width(names)`."""
    # The space keeps a name that starts with an underscore from being skipped.
    texts = [f" {label(name, 20)}" for name in names]
    figure.legend(
        handles, texts, loc="center right", ncols=_legend_columns(names), handletextpad=0.3
    )


def legend_width(names: Sequence[str]) -> float:
    return 0.15 + _legend_columns(names) * (0.6 + LETTER * min(max(map(len, names)), 20))


def shades(number: int) -> list[Any]:
    """For things in order, such as ranks."""
    import matplotlib

    return [matplotlib.colormaps["viridis"](0.88 * i / max(number - 1, 1)) for i in range(number)]


def first_of(shown: int, total: int) -> str:
    return f" Only the first {shown} of {total} are drawn." * (shown < total)


def _legend_columns(names: Sequence[str]) -> int:
    return math.ceil(len(names) / 12)


def _plain(svg: bytes) -> bytes:
    """Without the prologue and metadata, which name addresses on the web."""
    return re.sub(rb"<metadata>.*?</metadata>", b"", svg[svg.index(b"<svg") :], flags=re.DOTALL)
