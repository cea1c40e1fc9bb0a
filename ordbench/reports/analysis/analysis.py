"""Computes the numbers that all parts of a report share. Wording and drawing come after this."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, cast

from ordbench.reports.analysis import fairness
from ordbench.reports.analysis.comparison import Comparison, against
from ordbench.reports.analysis.data_sets import DataSets, Pooled, Truth, group_tasks, pool
from ordbench.reports.analysis.diagnostics import AUTO, Diagnostics, diagnose
from ordbench.reports.analysis.families import Focus, compare_methods
from ordbench.reports.analysis.grids import Grid, analyse_grids
from ordbench.reports.analysis.outcomes import OutcomeReader
from ordbench.reports.analysis.ranking import Ranking, rank_methods
from ordbench.reports.analysis.rescoring import best_rule, floor_runs, with_decoder
from ordbench.reports.results import Label, Method, Question, Results, Run, Task
from ordbench.reports.stats.means import Estimate

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class TaskAnalysis(Task):
    """A task, together with all that was computed from its runs."""

    results: Results
    """The results that it is a part of."""
    diagnostics: Mapping[str, Diagnostics]
    """By method."""
    comparisons: Sequence[Comparison]
    focus: Focus | None
    differences: fairness.Differences
    """What differs between the methods besides their heads."""
    grids: Sequence[Grid]
    floor: Sequence[Run]
    """For each fold, a run like the `constant` head's, unless the task has that head."""
    _computed: dict[object, Any] = field(default_factory=dict, init=False)

    def computed(self, analyse: Callable[[Self], T]) -> T:
        """Run a topic's own analysis of this task the first time, and keep its result."""
        if analyse not in self._computed:
            self._computed[analyse] = analyse(self)
        return cast(T, self._computed[analyse])

    @property
    def question(self) -> Question:
        return self.results.question

    @property
    def validation_metric(self) -> str:
        """The metric that chose epochs and settings, or the tested one if that is not known."""
        return self.results.selected_by or self.question.metric

    @property
    def chosen(self) -> dict[Label, Method]:
        """The method that validation chooses in each fold. It is empty unless every fold has one.

        Each fold chooses for itself, as its test images validate in the others. Without validation
        scores, the author's own method stands in.
        """
        metric, scorers = self.validation_metric, self.question.scorers
        if metric not in scorers:
            return {}
        focus = next((m for m in self.methods if m.name == self.question.focus), None)
        best = {
            fold: self.best_on_validation(metric, [fold], scorers) or focus for fold in self.folds
        }
        chosen = {fold: method for fold, method in best.items() if method}
        return chosen if len(chosen) == len(best) else {}

    def mean_score(self, method: Method, metric: str) -> Estimate:
        """Return a method's mean test score, with its interval if it has one."""
        found = self.diagnostics[method.name].intervals.by_metric.get(metric)
        mean = self.summarise(method.headline, "test", metric).mean
        return Estimate(mean, found.lo, found.hi) if found else Estimate(mean)

    def best_rule(self, metric: str) -> str:
        """Name the decoder that `auto` stands for under a metric."""
        return best_rule(self, self.question.scorers[metric])

    @property
    def incomplete(self) -> list[str]:
        """The methods that have a planned run without a score in the tested metric."""
        metric = self.question.metric
        return [m.name for m in self.contenders if not self.has_all_scores(m.headline, metric)]

    @property
    def every_comparison(self) -> list[Comparison]:
        """`comparisons`, and then those of `focus` that are not among them."""
        known = {frozenset((c.a, c.b)) for c in self.comparisons}
        more = [*self.focus.rivals, self.focus.best] if self.focus else []
        by_rival = {c.b: c for c in more if c and frozenset((c.a, c.b)) not in known}
        return [*self.comparisons, *by_rival.values()]


@dataclass(frozen=True)
class Analysis:
    """All tasks with their numbers, and the numbers that span the tasks."""

    results: Results
    tasks: Sequence[TaskAnalysis]
    data_sets: DataSets
    ranking: Ranking | None
    shared_ranking: Ranking | None
    """The ranking with one decoder for all, if the methods' decoders differ."""
    pooled: Sequence[Pooled]
    """Each method minus the baseline, over the data sets."""
    pooled_focus: Sequence[Pooled]
    """The author's method minus each rival, over the data sets."""

    @property
    def unranked(self) -> list[str]:
        return _incomplete(self.tasks)

    @property
    def has_focus(self) -> bool:
        return any(task.focus for task in self.tasks)

    @property
    def tests_used(self) -> set[str]:
        return {c.test for task in self.tasks for c in task.every_comparison if c.difference.tested}

    @property
    def every_pooled(self) -> list[Pooled]:
        """`pooled`, and then those of `pooled_focus` that are not among them."""
        known = {frozenset((p.mean.a, p.mean.b)) for p in self.pooled}
        more = (p for p in self.pooled_focus if frozenset((p.mean.a, p.mean.b)) not in known)
        return [*self.pooled, *more]


def analyse(results: Results) -> Analysis:
    if results.question.decoder:
        results = with_decoder(results, results.question.decoder)
    tasks, truths = [], {}
    for task in results.tasks:
        analysed, truths[task.name] = _analyse_task(task, results)
        tasks.append(analysed)
    data_sets = group_tasks(tasks, truths)
    is_confounded = any(c.is_confounded for task in tasks for c in task.comparisons)
    return Analysis(
        results,
        tasks,
        data_sets,
        _ranking(tasks, data_sets, shared=False),
        _ranking(tasks, data_sets, shared=True) if is_confounded else None,
        *_pooled(tasks, data_sets, results.question),
    )


def _analyse_task(task: Task, results: Results) -> tuple[TaskAnalysis, Truth]:
    question = results.question
    reader = OutcomeReader(task, question)
    # The sides grow with both runs and images, so they do not outlast this function.
    diagnostics, sides = {}, {}
    for method in task.methods:
        diagnostics[method.name], sides[method.name] = diagnose(task, question, method, reader)
    selected_by = results.selected_by or question.metric
    comparisons, focus = compare_methods(task, question, sides, selected_by)
    analysed = TaskAnalysis(
        **vars(task),
        results=results,
        diagnostics=diagnostics,
        comparisons=comparisons,
        focus=focus,
        differences=fairness.differences(task, {name: d.rule for name, d in diagnostics.items()}),
        grids=[] if task.on_cohort else analyse_grids(task, question),
        floor=floor_runs(task, question),
    )
    return analysed, reader.true_ranks


def _incomplete(tasks: Sequence[TaskAnalysis]) -> list[str]:
    """List the methods that lack a score on some task. Another tool's may lack the whole task."""
    by_task = [{m.name for m in task.contenders} - {*task.incomplete} for task in tasks]
    names = dict.fromkeys(method.name for task in tasks for method in task.contenders)
    if tasks[0].question.may_skip_tasks:
        return [name for name in names if any(name in task.incomplete for task in tasks)]
    return [name for name in names if not all(name in complete for complete in by_task)]


def _ranking(tasks: Sequence[TaskAnalysis], data_sets: DataSets, shared: bool) -> Ranking | None:
    """Rank all methods but the floor, which alone would make Friedman's test reject.

    A method with lost runs is left out too. Leaving out only its bad tasks would raise its rank.
    """
    incomplete = _incomplete(tasks)
    scores: dict[str, dict[str, float]] = {task.name: {} for task in tasks}
    for task in tasks:
        metric = task.question.metric
        for method in task.contenders:
            runs = shared and task.diagnostics[method.name].derived.get(AUTO)
            summary = task.summarise(runs or method.headline, "test", metric)
            if method.name not in incomplete and not math.isnan(summary.mean):
                scores[task.name][method.name] = task.question.sign(metric) * summary.mean
    return rank_methods(scores, data_sets)


def _pooled(
    tasks: Sequence[TaskAnalysis], data_sets: DataSets, question: Question
) -> tuple[list[Pooled], list[Pooled]]:
    """Pool the differences from the baseline, and those of the focus. A pair gets one verdict."""
    floors = {method.name for task in tasks for method in task.methods if method.is_floor}
    families = {
        task.name: [c for c in against(question.baseline, task.comparisons) if c.a not in floors]
        for task in tasks
    }
    rivals = {task.name: task.focus.rivals if task.focus else [] for task in tasks}
    incomplete = _incomplete(tasks)
    of_focus = pool(rivals, data_sets, question, incomplete)
    by_pair = {(p.mean.a, p.mean.b): p for p in of_focus}
    pooled = pool(families, data_sets, question, incomplete)
    return [by_pair.get((p.mean.a, p.mean.b), p) for p in pooled], of_focus
