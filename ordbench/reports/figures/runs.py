"""Figures with one panel per method: learning curves, confusion, calibration and coverage."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.analysis.diagnostics import KEPT_FRACTIONS
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import BLUE, GREY, LIGHT, ORANGE, Drawing, panels
from ordbench.reports.results import Method

T = TypeVar("T")
MOST_CURVES = 25
MOST_LABELLED_RANKS = 8


def per_method(task: TaskAnalysis, part: Callable[[Method], T | None]) -> tuple[dict[str, T], str]:
    """Get `part` of each method that has it, and a note if there are too many to draw."""
    methods = [method for method in task.methods if not method.is_floor]
    parts = [(m.name, value) for m in methods if (value := part(m)) is not None]
    return dict(parts[: canvas.MOST_PANELS]), canvas.omission_note(canvas.MOST_PANELS, len(parts))


def learning(task: TaskAnalysis, metric: str | None) -> Iterator[Drawing]:
    shown, omitted = per_method(
        task, lambda m: [(r.curve, r.epoch) for r in m.headline if r.curve][:MOST_CURVES] or None
    )
    if not shown:
        return
    figure, axes = panels(list(shown), "epoch", f"validation {task.question.name_of(str(metric))}")
    free_edge = 0.02 if task.question.sign(str(metric)) > 0 else 0.92  # Where no curve ends.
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


def calibration(task: TaskAnalysis) -> Iterator[Drawing]:
    shown, omitted = per_method(task, lambda m: task.diagnostics[m.name].calibration)
    if not shown:
        return
    figure, axes = panels(list(shown), "probability of the likeliest rank", "fraction correct")
    scaled = {name: task.diagnostics[name].scaled_calibration for name in shown}
    for ax, (name, bins) in zip(axes, shown.items(), strict=True):
        ax.plot([0, 1], [0, 1], color=LIGHT)
        if (after := scaled[name]) is not None:
            images, confidence, hits = after[:, after[0] >= 0.005 * after[0].sum()]
            ax.plot(confidence / images, hits / images, "--", color=canvas.ORANGE, linewidth=1)
        images, confidence, hits = bins[:, bins[0] >= 0.005 * bins[0].sum()]
        ax.plot(confidence / images, hits / images, color=BLUE, linewidth=0.8)
        ax.scatter(confidence / images, hits / images, 150 * images / images.sum(), BLUE, zorder=3)
        ax.set(xlim=(0, 1.04), ylim=(0, 1.04))
        ax.locator_params(steps=[5, 10])
    caption = (
        "Test images of all final runs, in bins of equal width. A dot's area shows its number of "
        "images, and bins under 0.5% are left out. Below the diagonal a method is overconfident."
    )
    if any(bins is not None for bins in scaled.values()):
        caption += " The dashed line is after temperature scaling."
    yield Drawing("calibration", "Calibration", caption + omitted, figure)


def risk(task: TaskAnalysis) -> Iterator[Drawing]:
    shown, omitted = per_method(task, lambda m: task.diagnostics[m.name].risk)
    if not shown:
        return
    baseline = task.question.baseline
    figure, axes = panels(list(shown), "coverage: test images kept (%)", "mae of those kept")
    for ax, (name, errors) in zip(axes, shown.items(), strict=True):
        if baseline in shown and name != baseline:
            ax.plot(100 * KEPT_FRACTIONS, shown[baseline], "--", color=ORANGE, linewidth=0.9)
        ax.plot(100 * KEPT_FRACTIONS, errors, color=BLUE)
        ax.locator_params("x", steps=[2.5, 10])
    canvas.gridlines(axes)
    caption = (
        "The images on which a run expects the largest error, by its own probabilities, are set "
        "aside first. Means over the final runs."
    )
    if baseline in shown and len(shown) > 1:
        caption += f" Dashed: {baseline}."
    yield Drawing("coverage", "Error against coverage", caption + omitted, figure)
