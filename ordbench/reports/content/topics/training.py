"""How the runs trained and erred: learning curves, confusion matrices, settings and runs.csv."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.content.recipes import settings_in_full
from ordbench.reports.content.topic import Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.document import Bullets
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import (
    BLUE,
    GREY,
    LIGHT,
    MOST_LABELLED_RANKS,
    panels,
    per_method,
)
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.results import Results
from ordbench.settings import describe_value

MOST_CURVES = 25
_RUN_FIELDS = (
    *("headline", "collapsed", "epoch", "seconds", "threads", "reason"),
    *("replicate", "fresh", "proposal", "parameters", "device", "dataset", "peak_megabytes"),
)


def _learning_curves(task: TaskAnalysis) -> Iterator[Drawing]:
    metric = task.validation_metric
    shown, omitted = per_method(
        task, lambda m: [(r.curve, r.epoch) for r in m.headline if r.curve][:MOST_CURVES] or None
    )
    if not shown:
        return
    figure, axes = panels(list(shown), "epoch", f"validation {task.question.name_of(metric)}")
    free_edge = 0.02 if task.question.sign(metric) > 0 else 0.92  # Where no curve ends.
    for ax, runs in zip(axes, shown.values(), strict=True):
        for curve, kept in runs:
            scores = np.array(curve.val, float)
            marked = [kept - 1] if kept and kept <= len(scores) else []
            epochs = np.arange(len(scores)) + 1
            ax.plot(epochs, scores, "-o", color=BLUE, lw=0.8, ms=3, alpha=0.7, markevery=marked)
        # Losses of different heads share no scale, so each fills its panel.
        loss = np.array(runs[0][0].loss)
        if len(loss) > 1 and np.ptp(loss) > 0:
            height = 0.12 + 0.83 * (loss - loss.min()) / np.ptp(loss)
            on_panel = ax.get_xaxis_transform()
            ax.plot(np.arange(len(loss)) + 1, height, "--", color=GREY, lw=0.8, transform=on_panel)
            span = f"loss {loss[0]:.3g} to {loss[-1]:.3g}"
            ax.text(1, free_edge, span, transform=ax.transAxes, ha="right", color=GREY, size=7)
        ax.locator_params("x", integer=True, min_n_ticks=1)
    canvas.gridlines(axes)
    caption = (
        "Each line is one final run, with a dot at the epoch that was kept. The dashed line is the "
        "first run's training loss, on its own scale."
    )
    yield Drawing("learning", "Learning curves", caption + omitted, figure)


def confusion(task: TaskAnalysis) -> Iterator[Drawing]:
    shown, omitted = per_method(task, lambda m: task.diagnostics[m.name].confusion)
    if not shown:
        return
    ranks = max(map(len, shown.values()))
    names = task.rank_names(ranks)
    ticks = range(0, ranks, math.ceil(ranks / MOST_LABELLED_RANKS))
    labels = [canvas.label(names[k], 14) for k in ticks]
    longest = canvas.LETTER * max(map(len, labels))
    side = 2.0 if len(shown) <= 3 else 1.6
    is_turned = longest * len(labels) > side
    margins = canvas.Margins(0.45 + longest, 0.5 + longest if is_turned else 0.5)
    figure, axes = panels(list(shown), "predicted rank", "true rank", margins, (side, side))
    for ax, counts in zip(axes, shown.values(), strict=True):
        fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
        for (true, predicted), value in np.ndenumerate(fractions):
            if ranks <= MOST_LABELLED_RANKS and value >= 0.005:
                colour = "white" if value > 0.55 else "black"
                text = f"{100 * value:.0f}"
                ax.text(predicted, true, text, ha="center", va="center", size=7, color=colour)
        ax.tick_params("x", labelrotation=90 if is_turned else 0)
        ax.spines[:].set(visible=True, color=LIGHT)
    axes[0].set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
    axes[0].set(xlim=(-0.5, ranks - 0.5), ylim=(ranks - 0.5, -0.5))
    caption = "Percent of each true rank's test images, over all final runs."
    yield Drawing("confusion", "Confusion matrices", caption + omitted, figure)


def run_rows(results: Results) -> Rows:
    """Yield the header and the rows of runs.csv."""
    runs = [(t, m, run) for t in results.tasks for m in t.methods for run in m.runs]
    runs = [(task, method, run) for task, method, run in runs if run.headline or not task.on_cohort]
    varied = list(dict.fromkeys(key for _, _, run in runs for key in run.setting))
    first = ("task", "method", "seed", "fold", "trial", "state")
    yield [
        *first,
        *(f"setting.{key}" if key in (*first, *_RUN_FIELDS) else key for key in varied),
        *(f"{split}_{name}" for split in ("val", "test") for name in results.metrics),
        *_RUN_FIELDS,
    ]
    for task, method, run in runs:
        yield [
            *(task.name, method.name, run.seed, run.fold, run.trial, run.state),
            *(_setting(run.setting.get(key)) for key in varied),
            *(scores.get(name) for scores in (run.val, run.test) for name in results.metrics),
            *(getattr(run, name) for name in _RUN_FIELDS),
        ]


def _setting(value: Any) -> Any:
    return describe_value(value) if isinstance(value, dict | list) else value


TOPIC = Topic(
    title="Training and errors",
    details=lambda task: [Plots(_learning_curves(task)), Plots(confusion(task))],
    csv={"runs": lambda analysis: run_rows(analysis.results)},
)
SETTINGS_TOPIC = Topic(
    title="What was trained",
    details=lambda task: [Bullets(settings_in_full(task), "Settings of the final runs")],
)
