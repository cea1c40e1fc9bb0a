"""Figures that compare methods or settings."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import against
from ordbench.reports.analysis.grids import Grid
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import BLUE, GREY, LETTER, ORANGE, Drawing, label
from ordbench.reports.figures.intervals import draw_intervals, name_rows, verdict_legend
from ordbench.reports.stats.factorial import Cells
from ordbench.reports.wording import listed

MOST_ROWS, MOST_INTERACTIONS = 60, 6


def differences(analysis: Analysis) -> Iterator[Drawing]:
    question = analysis.results.question
    by_task = {}
    for task in analysis.tasks:
        # The floor is so far off that it would leave the rest no room.
        floors = {m.name for m in task.methods if m.is_floor} - {question.baseline}
        family = [c for c in task.comparisons if not floors & {c.a, c.b}]
        if question.pairs == "all" and len(family) <= 15:
            rows = {f"{c.a} − {c.b}": c for c in family}
        else:
            rows = {c.a: c for c in against(question.baseline, family)}
            rows = {m.name: rows[m.name] for m in task.methods if m.name in rows}
        if any(not math.isnan(c.difference.diff) for c in rows.values()):
            by_task[task.name] = rows
    if not by_task or (analysis.ranking and not analysis.tests_used):
        return
    every = list(dict.fromkeys(name for rows in by_task.values() for name in rows))
    names = every[:MOST_ROWS]
    tasks = list(by_task)[: canvas.MOST_PANELS]
    labels = [label(name, 36) for name in names]
    left = 0.3 + LETTER * max(map(len, labels))
    width = min((9.6 - left) / min(len(tasks), 5) - 0.2, 4.5)
    is_paired = names[0] not in (c.a for c in by_task[tasks[0]].values())
    what = "difference" if is_paired else f"minus that of {label(question.baseline, 30)}"
    titles = tasks if len(analysis.tasks) > 1 else [""]
    margins = canvas.Margins(left, bottom=0.8)
    size = (width, 0.24 * len(names) + 0.3)
    x_label = f"test {question.name_of(question.metric)} {what}"
    figure, axes = canvas.panels(titles, x_label, "", margins, size)
    handles: dict[str, Any] = {}
    for ax, task_name in zip(axes, tasks, strict=True):
        handles |= draw_intervals(ax, [by_task[task_name].get(n) for n in names], question.margin)
        ax.locator_params("x", nbins=max(int(1.8 * width), 3))
    name_rows(axes[0], labels)
    canvas.gridlines(axes)
    verdict_legend(figure, handles, left)
    band = f" The band is the margin of ±{question.margin:g}." if question.margin else ""
    caption = (
        f"Mean differences with 95% intervals; {'right' if question.higher_is_better else 'left'} "
        f"of zero is better.{band} Verdicts are after Holm's correction, and intervals before it."
    )
    if resting := {
        c.a: 0 for rows in by_task.values() for c in rows.values() if c.rests_on_decoder
    }:
        caption += f" One decoder for all would change a verdict of {listed(list(resting), 8)}."
    caption += canvas.omission_note(len(names), len(every))
    caption += canvas.omission_note(len(tasks), len(by_task))
    yield Drawing("differences", "Differences with intervals", caption, figure)


def critical_difference(analysis: Analysis) -> Iterator[Drawing]:
    if (ranking := analysis.ranking) is None or ranking.friedman is None:
        return
    ranks = list(ranking.mean_ranks.values())
    cliques = ranking.cliques()
    names = [f"{label(name, 30)} ({rank:.2f})" for name, rank in ranking.mean_ranks.items()]
    half = math.ceil(len(names) / 2)
    side = 0.3 + LETTER * max(map(len, names))
    depth = 0.5 * len(cliques) + half + 0.6
    margins = canvas.Margins(side, 0.05, right=side)
    figure, (ax,) = canvas.panels([""], "", "", margins, (4.5, 0.22 * (depth + 3)))
    ax.set(xlim=(1, len(names)), ylim=(depth, -3))
    ax.set_axis_off()
    line: dict[str, Any] = {"color": "black", "linewidth": 0.8, "clip_on": False}
    ax.plot([1, len(names)], [0, 0], **line)
    for tick in range(1, len(names) + 1, math.ceil(len(names) / 20)):
        ax.plot([tick, tick], [0, -0.3], **line)
        ax.text(tick, -0.5, str(tick), ha="center")
    for index, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        is_left = index < half
        y = 0.5 * len(cliques) + 1 + (index if is_left else len(names) - 1 - index)
        edge, align = (1, "right") if is_left else (len(names), "left")
        ax.plot([rank, rank, edge], [0, y, y], **line)
        ax.text(edge, y, f"\N{EN SPACE}{name}\N{EN SPACE}", ha=align, va="center")
    for index, (first, last) in enumerate(cliques, 1):
        ends = [ranks[first], ranks[last]]
        ax.plot(ends, [0.5 * index] * 2, "-o", color=BLUE, linewidth=3, ms=3, clip_on=False)
    critical = ranking.friedman.critical_difference
    ax.plot([1, 1 + critical], [-1.9, -1.9], "-|", **line)
    ax.text(1 + critical / 2, -2.3, f"CD = {critical:.2f}", ha="center")
    caption = (
        f"Mean ranks over {ranking.data_sets} data sets, the best on the left. A bar joins methods "
        "that Wilcoxon's tests with Holm's correction cannot tell apart. Nemenyi's critical "
        "difference (CD) is drawn for scale."
    )
    yield Drawing("critical-difference", "Critical-difference diagram", caption, figure)


def interactions(task: TaskAnalysis, grid: Grid) -> Iterator[Drawing]:
    if (cells := grid.cells) is None:
        return
    pairs = itertools.combinations(cells.levels, min(len(cells.levels), 2))
    for factors in itertools.islice(pairs, MOST_INTERACTIONS):
        yield _interaction(cells, factors, task.question.name_of(task.question.metric))


def search(task: TaskAnalysis, metric: str | None) -> Iterator[Drawing]:
    methods = [m for m in task.methods if any(run.proposal and run.val for run in m.runs)]
    if not methods or metric is None:
        return
    sign = task.question.sign(metric)
    shown = methods[: canvas.MOST_PANELS]
    y_label = f"validation {task.question.name_of(metric)}"
    figure, axes = canvas.panels([m.name for m in shown], "trials proposed", y_label)
    for ax, method in zip(axes, shown, strict=True):
        for fold in task.folds:
            runs = [run for run in method.runs if run.proposal and run.fold == fold]
            x = np.array([run.proposal for run in runs], float)
            scores = np.array([run.val.get(metric) for run in runs], float)
            done = np.array([run.state == "done" for run in runs], bool)
            best = sign * np.fmax.accumulate(np.where(done, sign * scores, np.nan))
            ax.plot(x[done], scores[done], ".", color=GREY)
            ax.plot(x[~done], scores[~done], "x", color=ORANGE, ms=3, mew=0.7)
            ax.step(x, best, where="post", color=BLUE)
        ax.locator_params("x", integer=True, min_n_ticks=1)
    canvas.gridlines(axes)
    axes[0].set_xlim(0.5, max(method.settings for method in shown) + 0.5)
    caption = (
        f"The line{', one per fold,' if task.is_folded else ''} is the best finished trial so "
        "far; dots are finished trials and crosses pruned ones. A line that still climbs at the "
        "end suggests a larger budget." + canvas.omission_note(len(shown), len(methods))
    )
    yield Drawing("search", "Best validation score against search budget", caption, figure)


def _interaction(cells: Cells, factors: tuple[str, ...], metric: str) -> Drawing:
    """Plot the factor with more levels along the x axis, so that there are few lines."""
    means, variances = (values.reshape(len(values), -1) for values in cells.marginal(*factors))
    if means.shape[1] > means.shape[0]:
        factors, means, variances = factors[::-1], means.T, variances.T
    along = [label(level, 24) for level in cells.levels[factors[0]]]
    lines = [f"{factors[1]}={level}" for level in cells.levels[factors[1]]] if factors[1:] else [""]
    longest = LETTER * max(map(len, along))
    width = min(max(2.4, 0.4 * len(along)), 6)
    is_turned = longest * len(along) > width
    right = canvas.legend_width(lines) if len(lines) > 1 else 0.2
    margins = canvas.Margins(0.75, 0.5 + longest if is_turned else 0.5, right=right)
    figure, (ax,) = canvas.panels([""], factors[0], f"test {metric}", margins, (width, 1.9))
    handles = []
    for index, colour in enumerate(canvas.shades(len(lines))):
        x = np.arange(len(along)) + 0.2 * ((index + 0.5) / len(lines) - 0.5)
        error = np.nan_to_num(np.sqrt(variances[:, index]))
        handles.append(ax.errorbar(x, means[:, index], error, fmt="-o", color=colour))
    ax.set_xticks(range(len(along)), along, rotation=90 if is_turned else 0)
    title = f"Effect of {factors[0]}"
    caption = "Equally weighted means over any other factors, with one standard error."
    if len(lines) > 1:
        canvas.legend(figure, handles, lines)
        title = f"Interaction of {' and '.join(factors)}"
        caption += " Lines that are not parallel show an interaction."
    return Drawing("interaction", title, caption, figure)
