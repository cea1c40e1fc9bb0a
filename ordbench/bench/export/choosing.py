"""Which runs to export. Every choice here is made on validation scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ordbench.errors import InputError, some, unknown
from ordbench.reports.results import Results, Run

K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True)
class ExportOptions:
    task: str | None = None
    method: str | None = None
    fold: int | None = None
    seed: int | None = None
    ensemble: bool = False
    coverage: float = 0.9


@dataclass(frozen=True)
class Choice:
    task: str
    method: str
    runs: Sequence[Run]


def choose_runs(results: Results, options: ExportOptions) -> Choice:
    if options.ensemble and options.seed is not None:
        raise InputError("--seed names one run and --ensemble all. Give one of the two.")
    task = _one("task", options.task, {task.name: task for task in results.tasks})
    # A fold's validation images are another's test images, so each fold chooses for itself.
    fold = _one("fold", options.fold, {fold: fold for fold in task.folds})
    metric, scorers = str(results.selected_by), results.question.scorers
    methods = {method.name: method for method in task.methods}
    if (name := options.method) is None:
        if left := [m.name for m in methods.values() if m.unfinished]:
            lack = "lacks" if len(left) == 1 else "lack"
            remedy = "Finish the sweep, or give --method."
            raise InputError(
                f"no method is chosen yet, as {some(left)} still {lack} runs. {remedy}"
            )
        if (winner := task.best_on_validation(metric, fold, scorers)) is None:
            raise InputError(
                f"no method is chosen, as no run has a validation {metric}. Give --method, or "
                "run the sweep with another select.metric."
            )
        name = winner.name
    if not (runs := _one("method", name, methods).finished(fold)):
        raise InputError(f"{name} has no finished final run on {task.name}. See `ordbench status`.")
    if options.seed is not None:
        runs = [_one("seed", options.seed, {run.seed: run for run in runs})]
    best = max(runs, key=lambda run: scorers[metric].sort_key_of_runs([run.val.get(metric)]))
    if best.val.get(metric) is None and runs[1:] and not options.ensemble:
        raise InputError(
            f"no run of {name} is chosen, as none has a validation {metric}. "
            "Give --seed or --ensemble."
        )
    return Choice(task.name, name, runs if options.ensemble else [best])


def _one(kind: str, asked: K | None, known: Mapping[K, V]) -> V:
    if asked is None and len(known) > 1:
        raise InputError(f"there are several {kind}s: {some(list(known), 20)}. Give --{kind}.")
    if asked is not None and asked not in known:
        raise InputError(f"--{kind}: {unknown(kind, str(asked), list(map(str, known)))}")
    return next(iter(known.values())) if asked is None else known[asked]
