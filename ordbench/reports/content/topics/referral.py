"""How well each method refers the images of rank K or higher, for `report --refer K`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from ordbench.errors import count
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.referral import (
    FALSE_POSITIVE_RATES,
    MEASURES,
    RANK,
    SCORE,
    Referral,
    analyse_referral,
)
from ordbench.reports.content.score_cells import interval_note, with_bounds, with_interval
from ordbench.reports.content.topic import Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.document import Bullets
from ordbench.reports.figures.canvas import BLUE, LIGHT, ORANGE, panels, per_method
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.tables import Table
from ordbench.reports.wording import MOST_NAMES, listed, number

TOO_FEW = range(1, 30)
"""With so few validation images to refer, a threshold's true sensitivity may be far off."""


def _by_method(task: TaskAnalysis) -> dict[str, Referral]:
    return task.computed(analyse_referral)


def _referred(task: TaskAnalysis) -> str:
    """Say which images are to be referred, with the rank's name where that is not its number."""
    cut = task.results.settings.refer or 0
    name = task.ranks[cut] if cut < len(task.ranks) else str(cut)
    return f"rank {cut} or higher" if name == str(cut) else f"rank {cut} (“{name}”) or higher"


def _wanted(task: TaskAnalysis) -> str:
    return f"a sensitivity of {task.results.settings.sensitivity:g}"


def _findings(analysis: Analysis) -> Iterator[Bullets]:
    for task in analysis.tasks:
        where = f" on {task.name}" if len(analysis.tasks) > 1 else ""
        yield Bullets(list(_sentences(task)), f"Referring {_referred(task)}{where}")


def _sentences(task: TaskAnalysis) -> Iterator[str]:
    if not (by_method := _by_method(task)):
        yield "No method has predictions of all its final runs."
        return
    chosen = Counter(method.name for method in task.chosen.values() if method.name in by_method)
    for name, _ in chosen.most_common(1):
        found = by_method[name].estimates
        if not math.isnan(found["sensitivity"].mean) and by_method[name].threshold_on != RANK:
            yield (
                f"With thresholds set on validation for {_wanted(task)}, {name} has a test "
                f"sensitivity of {with_bounds(found['sensitivity'])} and a specificity of "
                f"{with_bounds(found['specificity'])}."
            )
    if not any(found.prevalence for found in by_method.values()):
        yield "No test image has such a rank, so there is no sensitivity to measure."
    fitted = {name: found for name, found in by_method.items() if found.threshold_on != RANK}
    in_a_fold = " in some fold" if task.is_folded else ""
    if lacking := [name for name, found in fitted.items() if not found.val_positives]:
        yield (
            f"No threshold can be set for {listed(lacking, MOST_NAMES)}{in_a_fold}, for lack of "
            "validation predictions with such a rank."
        )
    elif (fewest := min((f.val_positives for f in fitted.values()), default=0)) in TOO_FEW:
        images = count(fewest, "validation image")
        yield f"The thresholds are rough, as they rest on only {images} of such a rank{in_a_fold}."


def _table(task: TaskAnalysis, with_intervals: Sequence[str] = MEASURES) -> Table:
    def cell(found: Referral, measure: str) -> str:
        estimate = found.estimates[measure]
        return with_interval(estimate) if measure in with_intervals else number(estimate.mean)

    by_method = _by_method(task)
    rows = [
        [name, number(found.threshold), *(cell(found, m) for m in MEASURES)]
        for name, found in by_method.items()
    ]
    note = (
        f"A run refers an image if the probability of {_referred(task)} reaches its threshold, "
        f"which is the highest with {_wanted(task)} on validation."
    )
    kinds = {found.threshold_on for found in by_method.values()}
    if SCORE in kinds:
        note += " A head without probabilities uses its score."
    if RANK in kinds:
        note += " A method that gives only ranks refers by those."
    note += f" The values are means over the runs, on the test images. {interval_note([task])}"
    if by_method:
        share = next(iter(by_method.values())).prevalence
        note += f" PPV and NPV hold only where {share:.1%} of the images have such a rank, as here."
    header = ["method", "threshold", "sensitivity ↑", "specificity ↑", "PPV ↑", "NPV ↑", "AUC ↑"]
    return Table(f"Referring {_referred(task)}", header, rows, note=note, name="referral")


def roc_curves(task: TaskAnalysis) -> Iterator[Drawing]:
    drawable = {name: found for name, found in _by_method(task).items() if found.curve is not None}
    shown, omitted = per_method(task, lambda method: drawable.get(method.name))
    if not shown:
        return
    side = 2.0 if len(shown) <= 3 else 1.6
    figure, axes = panels(list(shown), "1 − specificity", "sensitivity", size=(side, side))
    for ax, found in zip(axes, shown.values(), strict=True):
        assert found.curve is not None
        ax.plot([0, 1], [0, 1], color=LIGHT)
        ax.plot([0, *FALSE_POSITIVE_RATES], [0, *found.curve], color=BLUE)
        up, right = found.estimates["sensitivity"], found.estimates["specificity"]
        ax.plot([1 - right.hi, 1 - right.lo], [up.mean] * 2, color=ORANGE)
        ax.plot([1 - right.mean] * 2, [up.lo, up.hi], color=ORANGE)
        ax.plot(1 - right.mean, up.mean, "o", color=ORANGE, ms=3)
        ax.set(xlim=(-0.02, 1.04), ylim=(0, 1.02))
        ax.locator_params(steps=[5, 10])
    caption = (
        "The mean of the final runs' curves on the test images. The cross is at the thresholds "
        "that validation chose, and spans the 95% intervals."
    )
    yield Drawing("roc", f"ROC curves for {_referred(task)}", caption + omitted, figure)


def _referral_csv(analysis: Analysis) -> Rows:
    settings = analysis.results.settings
    yield [
        *("task", "method", "threshold", *MEASURES),
        *(f"{name}_{end}" for name in MEASURES for end in ("lo", "hi")),
        *("refer", "target_sensitivity", "prevalence", "threshold_on"),
    ]
    for task in analysis.tasks:
        for name, found in _by_method(task).items():
            estimates = [found.estimates[measure] for measure in MEASURES]
            yield [
                *(task.name, name, found.threshold, *(estimate.mean for estimate in estimates)),
                *(end for estimate in estimates for end in (estimate.lo, estimate.hi)),
                *(settings.refer, settings.sensitivity, found.prevalence),
                found.threshold_on,
            ]


def _methods(analysis: Analysis) -> Iterator[str]:
    settings = analysis.results.settings
    yield (
        f"To refer rank {settings.refer} or higher, counting from 0, each run's threshold was the "
        f"highest with a sensitivity of at least {settings.sensitivity:g} on the validation split. "
        "The intervals of sensitivity, specificity and the predictive values are Wilson's, with "
        "an effective sample size from the same variance as for the mean scores."
    )


TOPIC = Topic(
    applies=lambda analysis: analysis.results.settings.refer is not None,
    findings=_findings,
    tables=lambda task: [_table(task), Plots(roc_curves(task))],
    terminal=lambda task: [_table(task, ("sensitivity", "specificity"))],
    methods=_methods,
    csv={"referral": _referral_csv},
)
