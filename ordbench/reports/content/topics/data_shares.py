"""The test scores against the share of the training data, for tasks that differ in that share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.content.topic import Topic
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import panels
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.results import by_key

_MARKERS = "osD^vPX*"


def scores_by_share(analysis: Analysis) -> Iterator[Drawing]:
    series = _tasks_by_share(analysis)
    if not (shown := series[: canvas.MOST_PANELS]):
        return
    metric = analysis.results.question.metric
    tasks = [task for by_share in shown for task in by_share.values()]
    methods = list(dict.fromkeys(method.name for task in tasks for method in task.contenders))
    titles = [by_share[max(by_share)].name if len(shown) > 1 else "" for by_share in shown]
    margins = canvas.Margins(between=0.5, right=canvas.legend_width(methods))
    size = (3.6, 2.4) if len(shown) == 1 else (2.4, 1.9)
    x_label = "share of the training groups (%)"
    y_label = f"test {analysis.results.question.name_of(metric)}"
    figure, axes = panels(titles, x_label, y_label, margins, size, 3, same_x=False, same_y=False)
    colours = canvas.shades(len(methods))
    handles = {}
    for ax, by_share in zip(axes, shown, strict=True):
        for index, name in enumerate(methods):
            points = [
                (100 * share, s.mean, s.sd)
                for share, task in by_share.items()
                for method in task.contenders
                if method.name == name
                and not np.isnan((s := task.summarise(method.headline, "test", metric)).mean)
            ]
            x, mean, sd = np.reshape(points, (-1, 3)).T
            style: dict[str, Any] = {"fmt": f"-{_MARKERS[index % len(_MARKERS)]}", "lw": 1}
            handles[name] = ax.errorbar(x, mean, np.nan_to_num(sd), color=colours[index], **style)
        ax.set_xscale("log")
        percents = [100 * share for share in by_share]
        ax.set_xticks(percents, [f"{percent:.3g}" for percent in percents])
        ax.minorticks_off()
    canvas.legend(figure, list(handles.values()), methods)
    title = "Learning curve over the share of training data"
    caption = (
        "Mean test score with one SD, on a logarithmic axis. The points share their test images, "
        "so they are not independent." + canvas.omission_note(len(shown), len(series))
    )
    yield Drawing("learning-curve", title, caption, figure)


def _tasks_by_share(analysis: Analysis) -> list[dict[float, TaskAnalysis]]:
    """Find each series of tasks with one data set and backbone, sorted by their shares of data."""
    data_set = {task: name for name, tasks in analysis.data_sets.items() for task in tasks}
    placed = []
    for task in analysis.tasks:
        if recipe := next((run.recipe for m in task.contenders for run in m.headline), None):
            common = (data_set[task.name], recipe.backbone, recipe.options["backbone"], recipe.size)
            placed.append((repr(common), (recipe.share, task)))
    series = (dict(points) for points in by_key(placed).values())
    return [dict(sorted(by_share.items())) for by_share in series if len(by_share) > 1]


TOPIC = Topic(across_tasks=lambda analysis: [Plots(scores_by_share(analysis))])
