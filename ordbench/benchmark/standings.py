"""Compares each method with softmax on the same files, over a track's tasks, and gives places."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ordbench.benchmark.results import MethodResult
from ordbench.benchmark.track import BASELINE, Track
from ordbench.errors import InputError
from ordbench.reports.analysis.comparison import (
    IDENTICAL,
    Comparison,
    compare_pair,
    with_verdicts,
)
from ordbench.reports.analysis.diagnostics import diagnose
from ordbench.reports.analysis.outcomes import OutcomeReader
from ordbench.reports.results import Question, Task, by_key
from ordbench.reports.settings import DEFAULT_MARGIN
from ordbench.reports.stats.differences import Difference, paired_t
from ordbench.scoring.metrics import METRICS

OVER_TASKS = "t over tasks"
WITH_A_MARGIN = ("qwk", "accuracy")
"""The others have no natural scale on which a margin could say what is too small to matter."""


@dataclass(frozen=True)
class Contestant:
    """One row of a leaderboard: a method's results, each with softmax's on the same files."""

    name: str
    results: Mapping[str, MethodResult]
    baselines: Mapping[str, MethodResult]
    """Both go by task."""
    is_entered: bool
    is_complete: bool
    on_other_files: Sequence[str]
    """The tasks on which its files are not those of the leaderboard's softmax."""

    @property
    def seconds(self) -> float:
        return sum(result.seconds for result in self.results.values())

    def gaps(self, metric: str) -> list[float]:
        pairs = ((result, self.baselines[task]) for task, result in self.results.items())
        return [own.mean(metric) - baseline.mean(metric) for own, baseline in pairs]


@dataclass(frozen=True)
class Standing:
    """A contestant's result in one metric."""

    contestant: Contestant
    mean: float
    comparison: Comparison
    """With softmax."""
    place: int | None = None

    @property
    def verdict(self) -> str:
        if self.contestant.name == BASELINE:
            return "baseline"
        return "identical" if self.comparison.note == IDENTICAL else self.comparison.finding


def contestants(
    track: Track, published: Sequence[MethodResult], entries: Mapping[str, Sequence[MethodResult]]
) -> list[Contestant]:
    """Make a row of each method. An entry's name is added to a method's if that is taken."""
    rows: dict[str, Contestant] = {}
    shown: dict[str, MethodResult] = {}
    for source, results in [("", published), *entries.items()]:
        softmaxes = (r for r in (*results, *published) if r.method == BASELINE)
        baselines = {(r.task, r.fingerprint): r for r in softmaxes}
        shown = shown or {result.task: result for result in baselines.values()}
        for method, found in by_key((result.method, result) for result in results).items():
            by_task = _counted(track, found)
            for task, result in by_task.items():
                if (task, result.fingerprint) not in baselines:
                    raise InputError(
                        f"{source} has no {BASELINE} on its files of {task}. Run the entry again."
                    )
            own = {task: baselines[task, r.fingerprint] for task, r in by_task.items()}
            if method == BASELINE and method in rows and all(own[t] is by_task[t] for t in own):
                continue  # It was trained only as this entry's baseline.
            name = f"{method} ({source})" if method in rows else method
            other = [t for t, r in by_task.items() if shown.get(t, r).fingerprint != r.fingerprint]
            is_complete = by_task.keys() == track.ranked_tasks.keys()
            rows[name] = Contestant(name, by_task, own, bool(source), is_complete, other)
    return list(rows.values())


def _counted(track: Track, results: Sequence[MethodResult]) -> dict[str, MethodResult]:
    """Put results in the track's order. Those of a complete method count without extra tasks."""
    by_task = {result.task: result for result in results}
    is_complete = by_task.keys() >= track.ranked_tasks.keys()
    tasks = track.ranked_tasks if is_complete else track.tasks
    return {task: by_task[task] for task in tasks if task in by_task}


def question_of(metric: str) -> Question:
    margin = DEFAULT_MARGIN if metric in WITH_A_MARGIN else None
    return Question(metric, METRICS[metric].higher_is_better, BASELINE, margin=margin)


def standings(rows: Sequence[Contestant], metric: str) -> list[Standing]:
    """List the ranked contestants from the best down, and then the others."""
    question = question_of(metric)
    complete = [row for row in rows if row.is_complete]
    partial = [row for row in rows if not row.is_complete]
    found = [*_against_baseline(complete, question), *_against_baseline(partial, question)]
    ranked = [s for s in found[: len(complete)] if not math.isnan(s.comparison.difference.diff)]
    ranked.sort(key=lambda standing: -question.sign(metric) * standing.comparison.difference.diff)
    places = _places([standing.contestant for standing in ranked], question)
    placed = [replace(standing, place=places[standing.contestant.name]) for standing in ranked]
    return [*placed, *(standing for standing in found if standing.contestant.name not in places)]


def _against_baseline(rows: Sequence[Contestant], question: Question) -> list[Standing]:
    """Test the rows that have the metric as one Holm family."""
    metric = question.metric
    each = {
        row.name: _over_tasks(row.name, BASELINE, row.gaps(metric))
        if len(row.results) > 1 or row.name == BASELINE
        else _on_one_task(row, question)
        for row in rows
    }
    family = [n for n, c in each.items() if n != BASELINE and not math.isnan(c.difference.diff)]
    each |= dict(zip(family, with_verdicts([each[n] for n in family], question), strict=True))
    return [
        Standing(row, fmean(r.mean(metric) for r in row.results.values()), each[row.name])
        for row in rows
    ]


def _over_tasks(a: str, b: str, gaps: Sequence[float]) -> Comparison:
    note = "" if any(gaps) else IDENTICAL
    return Comparison(a, b, paired_t(gaps), OVER_TASKS, len(gaps), note)


def _on_one_task(row: Contestant, question: Question) -> Comparison:
    """Do a report's test. On one split it needs predictions, and no file holds probabilities."""
    ((name, own),) = row.results.items()
    (gap,) = row.gaps(question.metric)
    lacks_outputs = METRICS[question.metric].needs_probabilities and len(own.folds) == 1
    if lacks_outputs or math.isnan(gap):
        return Comparison(row.name, BASELINE, Difference(gap), "", 1, "")
    methods = {
        row.name: own.as_scored(question.metric),
        BASELINE: row.baselines[name].as_scored(question.metric),
    }
    seeds = sorted({run.replicate for run in own.final_runs})
    task = Task(name, (), list(methods.values()), seeds, own.folds, own.test_over_train)
    reader = OutcomeReader(task, question)
    sides = {label: diagnose(task, question, m, reader)[1] for label, m in methods.items()}
    return compare_pair(task, question, sides)


def _places(ranked: Sequence[Contestant], question: Question) -> dict[str, int]:
    """Go down the list, and begin a new place at a method that differs from one in the last place.

    Each method's comparisons with all others are one Holm family, as softmax's are in the table.
    """
    gaps = {row.name: row.gaps(question.metric) for row in ranked}
    apart = set()
    for a in gaps:
        family = [
            _over_tasks(a, b, [x - y for x, y in zip(gaps[a], gaps[b], strict=True)])
            for b in gaps
            if b != a
        ]
        decided = (c for c in with_verdicts(family, question) if c.verdict in ("better", "worse"))
        apart |= {frozenset((c.a, c.b)) for c in decided}
    places: dict[str, int] = {}
    place = 1
    for position, name in enumerate(gaps, 1):
        if any(frozenset((name, other)) in apart for other in places if places[other] == place):
            place = position
        places[name] = place
    return places
