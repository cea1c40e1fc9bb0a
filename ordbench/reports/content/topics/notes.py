"""What a careful reader has to know: lost runs, rough tests, and methods that may be undertuned."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ordbench.errors import count
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import PAIRED_T
from ordbench.reports.content.topic import Topic
from ordbench.reports.content.verdicts import named_pairs
from ordbench.reports.document import Bullets
from ordbench.reports.results import Label, Method, Run, Task, by_key
from ordbench.reports.wording import MOST_NAMES, listed

EDGE = 0.25
"""The part of a searched range, at each end, in which the outermost value counts as its edge."""


def unfinished(analysis: Analysis) -> Iterator[str]:
    """Say which runs are still to be done, if any are."""
    methods = [method for task in analysis.tasks for method in task.methods]
    if not (left := sum(method.unfinished for method in methods)):
        return
    planned = sum(len(method.runs) + method.waiting for method in methods)
    yield (
        f"Unfinished: {left:,} of {count(planned, 'run')} {'has' if left == 1 else 'have'} "
        "no result, so what follows may change."
    )
    for task in analysis.tasks:
        if lacking := [f"{m.unfinished:,} of {m.name}" for m in task.methods if m.unfinished]:
            yield f"{task.name} lacks {listed(lacking)}."


def lost_and_collapsed(task: TaskAnalysis) -> Iterator[str]:
    if task.incomplete:
        yield (
            f"Some final runs of {listed(task.incomplete, MOST_NAMES)} have no score; see the "
            "notes. Such a method gets no mean, and no verdict in its favour."
        )
    if collapsed := [m.name for m in task.contenders if any(run.collapsed for run in m.headline)]:
        yield (
            f"Some final runs of {listed(collapsed, MOST_NAMES)} collapsed to one rank. They "
            "count like the others, but no test covers rare collapses."
        )


def _notes(task: TaskAnalysis) -> Iterator[str]:
    for method in task.methods:
        if method.is_tuned and not method.headline:
            yield f"{method.name}: no setting is chosen, as runs are unfinished or have no score."
        elif method.is_tuned and not method.reseeded:
            yield (
                f"{method.name}: the setting that won on validation was not trained again, so its "
                "scores come from the runs that won and may be too optimistic."
            )
        troubles = (
            (_what_went_wrong(run, method, task.question.metric), run) for run in method.runs
        )
        for trouble, runs in by_key((text, run) for text, run in troubles if text).items():
            affected = f"{len(runs)} of {count(len(method.runs), 'run')}"
            yield f"{method.name}: {affected} {trouble}{_which_seeds(runs, method, task)}."
        yield from undertuning(task, method)
    tested = [c for c in task.comparisons if c.difference.tested and c.test != PAIRED_T]
    for note, group in by_key((c.note, c) for c in tested if c.note).items():
        yield f"{named_pairs(group, task)}: {note}."
    if tested and not task.is_folded and not task.question.scorers[task.question.metric].smooth:
        yield (
            f"{task.question.name_of(task.question.metric)} may be biased on small test sets, and "
            "not equally for every method, so its intervals are widened "
            "by a bootstrap's estimate of the bias."
        )


def _what_went_wrong(run: Run, method: Method, metric: str) -> str:
    """Say what went wrong in a run. Pruning, and the floor's single rank, are as intended."""
    if run.state not in ("done", "pruned"):
        return f"{run.state} ({run.reason})" if run.reason else run.state
    if run.state == "done" and run.reason:
        return f"without test scores ({run.reason})"
    if run.collapsed and not method.is_floor:
        return "predicted one rank for every test image"
    return f"without a test {metric}" if run.headline and run.test.get(metric) is None else ""


def _which_seeds(runs: Sequence[Run], method: Method, task: Task) -> str:
    if len(runs) == len(method.runs) or method.is_tuned:
        return ""
    names = [f"fold {r.fold} seed {r.seed}" if task.is_folded else f"seed {r.seed}" for r in runs]
    return f": {listed(names, MOST_NAMES)}"


def undertuning(task: Task, method: Method) -> Iterator[str]:
    """Say if a wider range of settings, or more epochs, might give the method a better score."""
    edges = by_key((edge, fold) for fold in task.folds for edge in _edges(method, fold))
    found = [
        edge + (f" (in {len(folds)} of {len(task.folds)} folds)" if task.is_folded else "")
        for edge, folds in edges.items()
        if 2 * len(folds) >= len(task.folds)  # In fewer, it is likely to be chance.
    ]
    if found:
        yield (
            f"{method.name}: the winner lies at the edge of its range, with {listed(found)}. "
            "A wider range may do better."
        )
    finished = [run for run in method.headline if run.state == "done" and run.curve]
    if late := _still_improving(finished):
        yield (
            f"{method.name}: in {late} of {count(len(finished), 'final run')}, the validation "
            "score was still improving at the last epoch. More train.epochs may do better."
        )


def _edges(method: Method, fold: Label) -> Iterator[str]:
    """Name the winner's numbers that are the lowest or highest of three or more that were tried."""
    winner = next((run.setting for run in method.headline if run.fold == fold), {})
    for key, value in winner.items():
        tried = [run.setting[key] for run in method.runs if run.fold == fold and key in run.setting]
        are_numbers = all(type(each) in (int, float) for each in tried)
        if not are_numbers or len(set(tried)) < 3 or value == 0:
            continue
        position = _position(value, method.search.space[key]) if method.search else None
        if value == min(tried) and (position is None or position < EDGE):
            yield f"the lowest {key} that was tried"
        if value == max(tried) and (position is None or position > 1 - EDGE):
            yield f"the highest {key} that was tried"


def _position(value: float, written: dict[str, Sequence[Any]]) -> float | None:
    """Return where a value lies in a range, from 0 to 1. A list of choices has no scale."""
    ((kind, ends),) = written.items()
    if kind == "choice":
        return None
    low, high, value = map(math.log if kind.startswith("log") else float, (*ends, value))
    return (value - low) / (high - low)


def _still_improving(runs: Sequence[Run]) -> int:
    """Count the runs whose best epoch is their last. In under half of them, it may be chance."""
    curves = [run.curve.val for run in runs if run.curve]
    late = sum(
        run.epoch == len(curve) > 1 and curve[-1] is not None
        for run, curve in zip(runs, curves, strict=True)
    )
    return late if 2 * late >= len(runs) else 0


TOPIC = Topic(
    notes=lambda task: [Bullets(list(_notes(task)), "Notes")],
    terminal=lambda task: [Bullets(list(_notes(task)))],
)
