"""The chosen method's errors: its confusion matrix in counts, and the images it grades worst."""

import math
from collections.abc import Iterator

import numpy as np

from ordbench.errors import count
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.errors import Errors, analyse_errors
from ordbench.reports.content.topic import Part, Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.figures.canvas import label
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.tables import Cell, Table
from ordbench.reports.wording import MOST_NAMES, listed

MOST_ROWS = 10
"""A longer scale is shown in bands of neighbouring ranks."""
WIDEST_HEADER = 40
"""If the ranks' names have more letters in all, the columns show their numbers."""
PICTURES_PER_ROW, MOST_PICTURES = 6, 24


def _chosen_names(task: TaskAnalysis) -> list[str]:
    return list(dict.fromkeys(method.name for method in task.chosen.values()))


def _who(task: TaskAnalysis) -> str:
    first, *others = _chosen_names(task)
    return "each fold's chosen method" if others else first


def confusion_table(task: TaskAnalysis) -> Iterator[Table]:
    if (found := task.computed(analyse_errors)) is None:
        return
    ranks = len(found.counts)
    names = task.rank_names(ranks)
    width = math.ceil(ranks / MOST_ROWS)
    starts = range(0, ranks, width)
    counts = np.add.reduceat(np.add.reduceat(found.counts, starts, 0), starts, 1)
    ends = [(start, min(start + width, ranks) - 1) for start in starts]
    labels = header = [names[a] if a == b else f"{names[a]}–{names[b]}" for a, b in ends]
    if width == 1 and sum(map(len, names)) > WIDEST_HEADER:
        header = [str(rank) for rank in starts]
        labels = [f"{rank}: {name}" for rank, name in enumerate(names)]
    rows: list[list[str | Cell]] = [
        [labels[true], *(Cell(f"{n:,}", "best" if k == true else None) for k, n in enumerate(row))]
        for true, row in enumerate(counts.tolist())
    ]
    title = f"Confusion matrix of {_who(task)}"
    groups = ["", *["predicted"] * len(header)]
    note = _which_runs(task, found)
    yield Table(title, ["true", *header], rows, (0,), note, name="confusion", column_groups=groups)


def _which_runs(task: TaskAnalysis, found: Errors) -> str:
    images = count(int(found.counts.sum()), "test image")
    is_validated = any(run.val for run in found.runs)
    if task.is_folded:
        run = "best run on validation" if is_validated else "first run"
        names = _chosen_names(task)
        chosen = f" The folds choose {listed(names, MOST_NAMES)}." if len(names) > 1 else ""
        return f"Counts of {images}, summed over the folds, each graded by its {run}.{chosen}"
    (method,) = task.chosen.values()
    if len(method.headline) == 1:
        return f"Counts of {images}."
    why = ", the method's best run on validation" if is_validated else ""
    (best,) = found.runs
    # On a cohort, all folds' runs count as seeds, and the replicate names both.
    run = str(best.replicate) if task.trained_seeds else f"seed {best.seed}"
    return f"Counts of {images}, graded by {run}{why}."


def _details(task: TaskAnalysis) -> Iterator[Part]:
    found = task.computed(analyse_errors)
    if found is None or not found.worst:
        return
    worst = found.worst
    yield (
        f"worst_images.csv names the {count(len(worst), 'test image')} that all runs of "
        f"{_who(task)} grade furthest off, by up to {count(worst[0].least_error, 'rank')} "
        "in the same direction. Wrong labels are most likely among the first. Correcting only "
        "these would flatter the test scores."
    )
    yield Plots(gallery(task, found))


def gallery(task: TaskAnalysis, found: Errors) -> Iterator[Drawing]:
    from matplotlib.figure import Figure

    by_name = {str(wrong.image): wrong for wrong in found.worst}
    first = list(by_name)[:MOST_PICTURES]
    pixels = task.pictures(first) if task.pictures else {}
    if not (shown := [name for name in first if name in pixels]):
        return
    names = task.rank_names(len(found.counts))
    rows = math.ceil(len(shown) / PICTURES_PER_ROW)
    figure = Figure((1.6 * PICTURES_PER_ROW, 1.95 * rows))
    for place, name in enumerate(shown):
        row, column = divmod(place, PICTURES_PER_ROW)
        left, bottom = (column + 0.05) / PICTURES_PER_ROW, (rows - row - 0.7) / rows
        ax = figure.add_axes((left, bottom, 0.9 / PICTURES_PER_ROW, 0.68 / rows), anchor="S")
        ax.imshow(pixels[name], interpolation="none")
        ax.set_axis_off()
        wrong = by_name[name]
        lines = (name, f"label: {names[wrong.rank]}", f"predicted: {names[wrong.predicted]}")
        text = "\n".join(label(line, 25) for line in lines)
        ax.text(0.5, -0.04, text, transform=ax.transAxes, ha="center", va="top", size=7.5)
    caption = (
        "The first images of worst_images.csv, each with the runs' median prediction. These are "
        "real images: check that they may be shared."
    )
    yield Drawing("worst-images", "The images that are graded worst", caption, figure)


def _worst_csv(analysis: Analysis) -> Rows:
    yield [
        *("task", "method", "fold", "image", "group", "rank", "predicted"),
        *("label", "predicted_label", "least_error", "mean_error", "probability", "runs"),
    ]
    for task in analysis.tasks:
        if found := task.computed(analyse_errors):
            names = task.rank_names(len(found.counts))
            for w in found.worst:
                yield [
                    *(task.name, w.method, w.fold, w.image, w.group, w.rank, w.predicted),
                    *(names[w.rank], names[w.predicted], w.least_error, w.mean_error),
                    *(w.probability, w.runs),
                ]


TOPIC = Topic(
    applies=lambda analysis: any(task.computed(analyse_errors) for task in analysis.tasks),
    # A report on one task has the matrix in its opening.
    tables=lambda task: confusion_table(task) if len(task.results.tasks) > 1 else (),
    title="Likely label errors",
    details=_details,
    csv={"worst_images": _worst_csv},
)
