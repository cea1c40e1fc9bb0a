"""Chooses the runs to export. Every choice here is made on validation scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ordbench.bench.export.options import ExportOptions
from ordbench.errors import InputError, some, unknown
from ordbench.reports.results import Label, Method, Results, Run, Task

K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True)
class Choice:
    task: Task
    method: str
    by_fold: Sequence[Sequence[Run]]

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.by_fold for run in runs]


def choose_runs(results: Results, options: ExportOptions) -> Choice:
    """Take the runs that the options name. Where they name none, take the best on validation."""
    task = _named_or_only("task", options.task, {task.name: task for task in results.tasks})
    folds = task.folds
    if options.fold is not None:
        folds = [_named_or_only("fold", options.fold, {fold: fold for fold in folds})]
    name = _best_method(results, task, folds) if options.method is None else options.method
    method = _named_or_only("method", name, {method.name: method for method in task.methods})
    for fold in folds:
        if not method.finished(fold):
            where = f"fold {fold} of {task.name}" if folds[1:] else task.name
            remedy = ", or give --fold" if folds[1:] else ""
            raise InputError(
                f"{name} has no finished final run on {where}. See `ordbench status`{remedy}."
            )
    return Choice(task, name, [_runs_of_fold(results, method, fold, options) for fold in folds])


def _runs_of_fold(
    results: Results, method: Method, fold: Label, options: ExportOptions
) -> list[Run]:
    runs = method.finished(fold)
    if options.seed is not None:
        runs = [_named_or_only("seed", options.seed, {run.seed: run for run in runs})]
    if options.ensemble or len(runs) == 1:
        return runs
    metric = str(results.selected_by)
    scorer = results.question.scorers[metric]
    best = max(runs, key=lambda run: scorer.sort_key_of_runs([run.val.get(metric)]))
    if best.val.get(metric) is None:
        raise InputError(
            f"no run of {method.name} is chosen, as none has a validation {metric}. "
            "Give --seed or --ensemble."
        )
    return [best]


def _best_method(results: Results, task: Task, folds: Sequence[Label]) -> str:
    if unfinished := [method.name for method in task.methods if method.unfinished]:
        lack = "lacks" if len(unfinished) == 1 else "lack"
        raise InputError(
            f"no method is chosen yet, as {some(unfinished)} still {lack} runs. "
            "Finish the sweep, or give --method."
        )
    metric = str(results.selected_by)
    if (winner := task.best_on_validation(metric, folds, results.question.scorers)) is None:
        raise InputError(
            f"no method is chosen, as no run has a validation {metric}. Give --method, or "
            "run the sweep with another select.metric."
        )
    return winner.name


def _named_or_only(kind: str, asked: K | None, known: Mapping[K, V]) -> V:
    if asked is None and len(known) > 1:
        raise InputError(f"there are several {kind}s: {some(list(known), 20)}. Give --{kind}.")
    if asked is not None and asked not in known:
        raise InputError(f"--{kind}: {unknown(kind, str(asked), list(map(str, known)))}")
    return next(iter(known.values())) if asked is None else known[asked]
