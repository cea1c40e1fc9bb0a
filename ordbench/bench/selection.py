"""Choosing among a method's settings, on validation alone, and what is then left to train."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from ordbench.bench.plan import Candidate, Entry, Plan
from ordbench.bench.records import Result
from ordbench.bench.store import Store
from ordbench.bench.trial import Trial
from ordbench.reports.metrics import METRICS


@dataclass(frozen=True)
class Standing:
    done: list[Trial]
    ready: list[Trial]
    waiting: int
    """Trials on fresh seeds whose setting is still to be chosen."""

    @property
    def to_do(self) -> int:
        return len(self.ready) + self.waiting


def load_results(plan: Plan, store: Store) -> dict[str, Result]:
    return {trial: result for trial in plan.by_id() if (result := store.load(trial, Result))}


def choose(entry: Entry, results: Mapping[str, Result], metric: str) -> Candidate | None:
    """The best mean validation score, once every trial is finished; the first in a tie.

    Settings with more scored seeds come first, or one lucky survivor of four divergences could win.
    """
    if len(entry.candidates) == 1:
        return entry.candidates[0]
    if not _finished(entry, results):
        return None

    def merit(candidate: Candidate) -> tuple[int, float]:
        values = (results[trial.id].val.get(metric) for trial in candidate.trials)
        scores = [value for value in values if value is not None]
        return len(scores), METRICS[metric].merit(fmean(scores) if scores else None)

    best = max(entry.candidates, key=merit)
    return best if merit(best)[0] else None


def standing(plan: Plan, store: Store) -> Standing:
    results = load_results(plan, store)
    needed: dict[str, Trial] = {}
    waiting = 0
    for entry in plan.entries:
        needed |= {trial.id: trial for candidate in entry.candidates for trial in candidate.trials}
        if chosen := choose(entry, results, plan.metric):
            needed |= {trial.id: trial for trial in chosen.fresh}
        elif not _finished(entry, results):
            waiting += len(entry.candidates[0].fresh)
    return Standing(
        done=[trial for trial in needed.values() if trial.id in results],
        ready=[trial for trial in needed.values() if trial.id not in results],
        waiting=waiting,
    )


def _finished(entry: Entry, results: Mapping[str, Result]) -> bool:
    return all(trial.id in results for candidate in entry.candidates for trial in candidate.trials)
