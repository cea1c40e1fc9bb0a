"""Figures over several tasks: the forest plot, and scores by the share of training data."""

from collections.abc import Iterator

import numpy as np

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import BLUE, GREY, LETTER, Drawing, label
from ordbench.reports.figures.intervals import COLOURS, draw_intervals, draw_zero, name_rows
from ordbench.reports.results import Recipe, by_key

MOST_DATA_SETS, PANELS_PER_ROW = 40, 4
_MARKERS = "osD^vPX*"


def forest(analysis: Analysis) -> Iterator[Drawing]:
    if not (every := analysis.every_pooled):
        return
    question = analysis.results.question
    shown = every[: canvas.MOST_PANELS]
    names = list(analysis.data_sets)[:MOST_DATA_SETS]
    labels = [*(label(name, 30) for name in names), "mean"]
    margins = canvas.Margins(0.3 + LETTER * max(map(len, labels)))
    titles = [f"{pooled.mean.a} − {pooled.mean.b}" for pooled in shown]
    size = (2.6 if len(shown) <= 2 else 1.9, 0.22 * len(labels) + 0.4)
    figure, axes = canvas.panels(
        titles,
        f"difference in test {question.name_of(question.metric)}",
        "",
        margins,
        size,
        PANELS_PER_ROW,
    )
    last = len(names) + 0.3
    for ax, pooled in zip(axes, shown, strict=True):
        draw_zero(ax, question.margin)
        for row, name in enumerate(names):
            if d := pooled.by_data_set.get(name):
                ax.plot([d.lo, d.hi], [row, row], color=GREY)
                ax.plot(d.diff, row, "s", color=GREY)
        mean = pooled.mean.difference
        if mean.tested:
            corners = [mean.lo, mean.diff, mean.hi, mean.diff]
            ax.fill(corners, last + np.array([0, -0.3, 0, 0.3]), color=BLUE, zorder=3)
        else:
            ax.plot(mean.diff, last, "D", color=BLUE)
    axes[0].set(yticks=[*range(len(names)), last], yticklabels=labels, ylim=(last + 0.7, -0.7))
    caption = (
        "Each data set's difference with its 95% interval. The diamond is the random-effects mean "
        f"and spans its 95% interval; {'right' if question.higher_is_better else 'left'} of zero "
        "favours the first method."
    )
    if any(pooled.mean.is_confounded for pooled in shown):
        caption += " The decoders differ; the table gives each verdict with one decoder too."
    caption += canvas.omission_note(len(shown), len(every))
    caption += canvas.omission_note(len(names), len(analysis.data_sets))
    yield Drawing("forest", "Differences over the data sets", caption, figure)


def means(analysis: Analysis) -> Iterator[Drawing]:
    """Draw only the forest plot's means, one row per pair, where its panels would be too many."""
    if len(every := analysis.every_pooled) <= PANELS_PER_ROW:
        return
    question = analysis.results.question
    shown = [pooled.mean for pooled in every[:MOST_DATA_SETS]]
    has_one_rival = {c.b for c in shown} == {question.baseline}
    labels = [label(c.a if has_one_rival else f"{c.a} − {c.b}", 30) for c in shown]
    what = f"minus that of {label(question.baseline, 20)}" if has_one_rival else "difference"
    margins = canvas.Margins(0.3 + LETTER * max(map(len, labels)))
    x_label = f"test {question.name_of(question.metric)} {what}"
    figure, (ax,) = canvas.panels([""], x_label, "", margins, (2.6, 0.22 * len(labels) + 0.3))
    draw_intervals(ax, shown, question.margin)
    name_rows(ax, labels)
    caption = f"Random-effects means with 95% intervals. {COLOURS}"
    caption += canvas.omission_note(len(shown), len(every))
    yield Drawing("forest-means", "Mean differences over the data sets", caption, figure)


def learning_curves(analysis: Analysis) -> Iterator[Drawing]:
    data_set = {task: name for name, tasks in analysis.data_sets.items() for task in tasks}
    recipes = {task.name: recipe for task in analysis.tasks if (recipe := _recipe(task))}
    alike = by_key(
        (repr((data_set[task.name], r.backbone, r.options["backbone"], r.size)), (r.share, task))
        for task in analysis.tasks
        if (r := recipes.get(task.name))
    )
    series = [sorted(dict(points).items()) for points in alike.values() if len(dict(points)) > 1]
    if not (shown := series[: canvas.MOST_PANELS]):
        return
    metric = analysis.results.question.metric
    methods = list({m.name: 0 for points in shown for _, task in points for m in task.contenders})
    titles = [points[-1][1].name if shown[1:] else "" for points in shown]
    margins = canvas.Margins(between=0.5, right=canvas.legend_width(methods))
    x_label = "share of the training groups (%)"
    size = (3.6, 2.4) if len(shown) == 1 else (2.4, 1.9)
    y_label = f"test {analysis.results.question.name_of(metric)}"
    figure, axes = canvas.panels(titles, x_label, y_label, margins, size, 3, False, False)
    handles = {}
    for ax, points in zip(axes, shown, strict=True):
        for index, (name, colour) in enumerate(
            zip(methods, canvas.shades(len(methods)), strict=True)
        ):
            summaries = [
                (100 * share, s.mean, s.sd)
                for share, task in points
                for method in task.contenders
                if method.name == name
                and not np.isnan((s := task.summarise(method.headline, "test", metric)).mean)
            ]
            x, mean, sd = np.reshape(summaries, (-1, 3)).T
            style = f"-{_MARKERS[index % len(_MARKERS)]}"
            handles[name] = ax.errorbar(x, mean, np.nan_to_num(sd), fmt=style, color=colour, lw=1)
        ax.set_xscale("log")
        percents = [100 * share for share, _ in points]
        ax.set_xticks(percents, [f"{percent:.3g}" for percent in percents])
        ax.minorticks_off()
    canvas.legend(figure, list(handles.values()), methods)
    caption = (
        "Mean test score with one SD, on a logarithmic axis. The points share their test images, "
        "so they are not independent." + canvas.omission_note(len(shown), len(series))
    )
    yield Drawing(
        "learning-curve", "Learning curve over the share of training data", caption, figure
    )


def _recipe(task: TaskAnalysis) -> Recipe | None:
    return next((run.recipe for method in task.contenders for run in method.headline), None)
