"""How far a method's probabilities can be trusted: calibration, coverage and rank intervals."""

from collections.abc import Iterator

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.diagnostics import (
    CALIBRATION_METRICS,
    CONFORMAL,
    ERROR_AUC,
    KEPT_FRACTIONS,
    TEMPERATURE,
)
from ordbench.reports.content.references import cite
from ordbench.reports.content.score_cells import mean_and_sd, variant_rows
from ordbench.reports.content.topic import Part, Topic
from ordbench.reports.content.topics.latent import GP_VARIANCE
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import BLUE, LIGHT, ORANGE, panels, per_method
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.tables import Table
from ordbench.reports.wording import number, with_arrow


def _details(task: TaskAnalysis) -> Iterator[Part]:
    yield Plots(_calibration(task))
    yield _temperature_scaling(task)
    yield Plots(error_against_coverage(task))
    yield _error_detection(task)
    yield _rank_intervals(task)


def _calibration(task: TaskAnalysis) -> Iterator[Drawing]:
    shown, omitted = per_method(task, lambda m: task.diagnostics[m.name].calibration)
    if not shown:
        return
    figure, axes = panels(list(shown), "probability of the likeliest rank", "fraction correct")
    scaled = {name: task.diagnostics[name].scaled_calibration for name in shown}
    for ax, (name, bins) in zip(axes, shown.items(), strict=True):
        ax.plot([0, 1], [0, 1], color=LIGHT)
        if (after := scaled[name]) is not None:
            images, confidence, hits = after[:, after[0] >= 0.005 * after[0].sum()]
            ax.plot(confidence / images, hits / images, "--", color=ORANGE, linewidth=1)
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


def _temperature_scaling(task: TaskAnalysis) -> Table:
    rows = []
    for method in task.contenders:
        if runs := task.diagnostics[method.name].derived.get(TEMPERATURE):
            both = ((r, name) for name in CALIBRATION_METRICS for r in (method.headline, runs))
            scores = [number(task.summarise(r, "test", name).mean) for r, name in both]
            rows.append([method.name, mean_and_sd(task, runs, "test", TEMPERATURE), *scores])
    names = [with_arrow(name, task.question) for name in CALIBRATION_METRICS for _ in range(2)]
    header = ["method", "T", *["raw", "scaled"] * len(CALIBRATION_METRICS)]
    note = (
        "Mean test scores. Each run's temperature T is fitted on validation, and above 1 the run "
        "was overconfident. The predicted ranks do not change."
    )
    title = "Calibration before and after temperature scaling"
    return Table(title, header, rows, note=note, name="calibration", column_groups=["", "", *names])


def error_against_coverage(task: TaskAnalysis) -> Iterator[Drawing]:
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


def _error_detection(task: TaskAnalysis) -> Table:
    rows = variant_rows(task, ERROR_AUC, "auc_variance", "auc_probability")
    header = ["method", "latent variance ↑", "1 − probability of the prediction ↑"]
    note = (
        "The chance that the value is larger for a wrong test prediction than for a correct one. "
        f"Guessing gives 0.5. {GP_VARIANCE}"
    )
    title = "Finding a method's errors, as an AUC"
    return Table(title, header, rows, note=note, name="error-detection")


def _rank_intervals(task: TaskAnalysis) -> Table:
    rows = variant_rows(task, CONFORMAL, "coverage", "width", "least_coverage")
    title = f"Conformal rank intervals for {100 * task.question.coverage:g}% coverage"
    header = ["method", "coverage", "ranks in an interval ↓", "coverage of the worst rank"]
    note = (
        "Set on the validation images and measured on the test images. The target holds on average "
        "and not for each rank, and only roughly, since validation also chose the epoch."
    )
    return Table(title, header, rows, note=note, name="rank-intervals")


def _methods(analysis: Analysis) -> Iterator[str]:
    diagnostics = [found for task in analysis.tasks for found in task.diagnostics.values()]
    if any(TEMPERATURE in found.derived for found in diagnostics):
        yield f"Temperature scaling {cite('guo2017')} was fitted on the validation split."
    if any(CONFORMAL in found.derived for found in diagnostics):
        yield (
            f"Conformal intervals of ranks {cite('lu2022')} were set on the validation split for "
            f"{100 * analysis.results.question.coverage:g}% coverage."
        )


TOPIC = Topic(title="Uncertainty", details=_details, methods=_methods)
