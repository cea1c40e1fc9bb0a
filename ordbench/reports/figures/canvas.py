"""The figures' colours, and their layout in inches.

Margins are fixed, as Matplotlib's constrained layout takes 30 to 80% longer to draw.
"""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.results import Method, Results
from ordbench.reports.wording import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Plot

T = TypeVar("T")
BLUE, ORANGE, GREEN, GREY, LIGHT = "#0072b2", "#d55e00", "#009e73", "#6b7280", "#d1d5db"
"""People with the common kinds of colour blindness can tell these apart."""
LETTER = 0.072
"""A generous mean width of one letter, in inches."""
MOST_PANELS = 20
MOST_LABELLED_RANKS = 8
_LEGEND_ROWS = 12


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


def chosen_to_draw(
    parts: Sequence[T], most: int, results: Results, methods_of: Callable[[T], Sequence[str]]
) -> list[T]:
    """Keep `most` of the parts, in their order.

    Those of published methods are left out first, and those of the baseline and the focus last.
    """
    central = (results.question.baseline, results.question.focus)

    def distance(method: str) -> int:
        if method in central:
            return 0
        return 2 if method in results.published else 1

    ranked = sorted(range(len(parts)), key=lambda i: sum(map(distance, methods_of(parts[i]))))
    return [parts[i] for i in sorted(ranked[:most])]


def per_method(task: TaskAnalysis, part: Callable[[Method], T | None]) -> tuple[dict[str, T], str]:
    """Get `part` of each method that has it, and a note if there are too many to draw."""
    parts = [(m.name, value) for m in task.contenders if (value := part(m)) is not None]
    shown = chosen_to_draw(parts, MOST_PANELS, task.results, lambda named: [named[0]])
    return dict(shown), omission_note(len(shown), len(parts))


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


def room_for(labels: Sequence[str]) -> float:
    """Return the width of a margin that holds these labels."""
    return 0.3 + LETTER * max(map(len, labels))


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
    return f" Only {shown} of {total} are drawn." if shown < total else ""
