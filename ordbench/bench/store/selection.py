"""Chooses among a method's settings on validation alone, and counts what is left to train."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from ordbench.bench.store.plan import Candidate, Entry, Plan
from ordbench.bench.store.records import Failure, Result
from ordbench.bench.store.store import Store
from ordbench.bench.trial import Trial
from ordbench.errors import InputError
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.scorers import Scorer


@dataclass(frozen=True)
class TrialsLeft:
    done: list[Trial]
    ready: list[Trial]
    waiting: int
    """Trials whose setting is still to be proposed or chosen."""

    @property
    def to_do(self) -> int:
        return len(self.ready) + self.waiting


def load_results(plan: Plan, store: Store) -> dict[str, Result]:
    return store.load_all(plan.by_id(), Result)


def out_of_memory(failures: Mapping[str, Failure]) -> set[str]:
    """Pick the trials that ran out of memory. Unlike other crashes, they hold up no choice."""
    return {trial for trial, failure in failures.items() if failure.out_of_memory}


def choose(
    entry: Entry,
    results: Mapping[str, Result],
    metric: str,
    too_large: Container[str] = (),
    scorers: Mapping[str, Scorer] = METRICS,
) -> Candidate | None:
    """Choose the setting with the best mean validation score, and the first one in a tie.

    Return None until all trials have finished, or if none has a score.
    """
    if len(entry.candidates) == 1 and entry.search is None:
        return entry.candidates[0]
    if not _all_ended(entry, results, too_large):
        return None

    def sort_key(candidate: Candidate) -> tuple[int, float]:
        ended = (results[trial.id] for trial in candidate.trials if trial.id in results)
        values = (result.val.get(metric) for result in ended if result.state == "done")
        return scorers[metric].sort_key_of_runs(values)

    best = max(entry.candidates, key=sort_key)
    return best if sort_key(best)[0] else None


def trials_left(plan: Plan, store: Store) -> TrialsLeft:
    return trials_left_after(plan, load_results(plan, store))


def was_finished(sweep: str, store: Store) -> bool:
    """Say whether a sweep is finished as last planned. Without a readable plan, it is not."""
    try:
        return not trials_left(store.plan(sweep), store).to_do
    except InputError:
        return False


def trials_left_after(
    plan: Plan, results: Mapping[str, Result], too_large: Container[str] = ()
) -> TrialsLeft:
    """Sort a plan's trials by these results. `too_large` has those that ran out of memory."""
    needed: dict[str, Trial] = {}
    waiting = 0
    scorers = plan.scorers
    for entry in plan.entries:
        needed |= {trial.id: trial for candidate in entry.candidates for trial in candidate.trials}
        if chosen := choose(entry, results, plan.metric, too_large, scorers):
            needed |= {trial.id: trial for trial in chosen.fresh}
        is_open = not _all_ended(entry, results, too_large)
        if entry.search and (is_open or (chosen and not chosen.fresh)):
            waiting += entry.search.trials - len(entry.candidates) + len(plan.seeds)
        elif is_open:
            waiting += len(entry.candidates[0].fresh)
    return TrialsLeft(
        done=[trial for trial in needed.values() if trial.id in results],
        ready=[trial for trial in needed.values() if trial.id not in results],
        waiting=waiting,
    )


def _all_ended(entry: Entry, results: Mapping[str, Result], too_large: Container[str]) -> bool:
    if entry.search is not None and len(entry.candidates) < entry.search.trials:
        return False
    trials = (trial.id for candidate in entry.candidates for trial in candidate.trials)
    return all(trial in results or trial in too_large for trial in trials)


class ResultCache:
    """The results that a driver has read from the store, so that it reads each only once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.results: dict[str, Result] = {}
        self.too_large: set[str] = set()
        """Trials that ran out of memory in this run."""
        self._asked: set[str] = set()

    def look_up(self, trials: Iterable[Trial]) -> None:
        new = {trial.id for trial in trials} - self._asked
        self.results |= self.store.load_all(new, Result)
        self._asked |= new

    def is_settled(self, trial: Trial) -> bool:
        """Say whether a search may go on without waiting for this trial."""
        return trial.id in self.results or trial.id in self.too_large
