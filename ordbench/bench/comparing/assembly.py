"""Puts the tasks of a table or of arrays together as results, with the question to be tested."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import ordbench
from ordbench.bench.comparing import decoding
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.results.report import overridden
from ordbench.errors import InputError, count, unknown
from ordbench.reports.results import Method, Question, Results, Task
from ordbench.reports.settings import DEFAULT_MARGIN, ReportSettings
from ordbench.scoring.metrics import METRICS, built_in_metric
from ordbench.scoring.scorers import Scorer


def assemble(
    name: str,
    tasks: Sequence[Task],
    metric: str,
    scorers: Mapping[str, Scorer],
    options: CompareOptions,
    source: Mapping[str, str],
    num_ranks: int,
) -> Results:
    """Score the runs that have predictions. `scorers` is empty if there are only scores."""
    question = _question(tasks, metric, options, METRICS | dict(scorers))
    if scorers:
        tasks = [decoding.scored(task, metric, scorers, options.decoder) for task in tasks]
    if question.pairs == "baseline":
        tasks = [_with_method(task, question.baseline) for task in tasks]
    provenance = {
        **source,
        "Not known": "how these runs were trained, and how their settings were chosen",
        "Reported with": f"ordbench {ordbench.__version__}",
    }
    asked = {"refer": options.refer, "sensitivity": options.sensitivity}
    settings = overridden(ReportSettings(), asked, [num_ranks])
    metrics = list(scorers) or [metric]
    return Results(name, question, tasks, metrics, provenance=provenance, settings=settings)


def describe_images(images: int, num_ranks: int, groups: int | None, why_none: str) -> str:
    sizes = f"{count(images, 'test image')} on a scale of {num_ranks} ranks"
    if groups is not None:
        return f"{sizes}, in {count(groups, 'group')}."
    return (
        f"{sizes}. {why_none}, so each image counts as independent. If a patient has several "
        "images, the intervals are too narrow."
    )


def _with_method(task: Task, name: str) -> Task:
    """Add a method without runs, unless the task has it."""
    if any(method.name == name for method in task.methods):
        return task
    return replace(task, methods=[Method(name, []), *task.methods])


def _question(
    tasks: Sequence[Task], metric: str, options: CompareOptions, scorers: Mapping[str, Scorer]
) -> Question:
    names = dict.fromkeys(method.name for task in tasks for method in task.methods)
    for flag, name in (("--baseline", options.baseline), ("--focus", options.focus)):
        if name is not None and name not in names:
            raise InputError(f"{flag}: {unknown('method', name, names)}")
    higher = options.higher_is_better
    if higher is None:
        if (known := scorers.get(metric) or built_in_metric(metric)) is None:
            raise InputError(
                f"{metric} is not a built-in metric, so say which way is better: "
                "--higher-is-better or --lower-is-better."
            )
        higher = known.higher_is_better
    pairs = options.pairs or ("baseline" if options.baseline is not None else "all")
    is_grid_only = len(options.factors) > 1 and options.baseline is None and options.pairs is None
    # A metric of unknown scale has no default margin.
    margin = options.margin or (DEFAULT_MARGIN if metric in scorers else None)
    baseline = options.baseline or next(iter(names))
    family: Any = "none" if is_grid_only else pairs
    return Question(metric, higher, baseline, family, margin, focus=options.focus, scorers=scorers)
