"""Searches one method's settings on one fold, in fixed waves.

A proposal depends only on the validation scores of the waves before its own: never on the budget,
the number of workers, or a restart. The store records each, so a new Optuna changes none either.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from ordbench.bench.planning.searching import pruning
from ordbench.bench.planning.searching.even_points import even_point
from ordbench.bench.planning.searching.space import SearchSpace
from ordbench.bench.planning.sweep import TopLevel
from ordbench.bench.store import History, Store, paths
from ordbench.bench.store.plan import Candidate, Entry, PlannedSearch
from ordbench.bench.store.selection import ResultCache, choose
from ordbench.files import Record, short_digest
from ordbench.seeds import derive_seed

EVEN_WAVES = 2
TRIES_OF_TPE = 2
TRIES_FOR_A_NEW_POINT = 30
_REMEDY = "Delete it, and the search is worked out again from its trials."


class Proposal(BaseModel, frozen=True):
    branch: int
    values: dict[str, Any]
    prune_below: tuple[float | None, ...] = ()

    @property
    def point(self) -> tuple[int, dict[str, Any]]:
        return self.branch, self.values


class Proposals(Record):
    proposals: tuple[Proposal, ...]


class Search:
    """Proposes an entry's candidates as results come in, and gives the winner its final trials.

    Args:
        entry: The task, method and fold, without candidates.
        search_space: What may be proposed.
        top: The sweep's top level, which has the budget.
        final_seeds: The seeds on which the winner is trained again and tested.
        file_owners: The task that each of the sweep's search files belongs to. This adds its own.
    """

    def __init__(
        self,
        entry: Entry,
        search_space: SearchSpace,
        top: TopLevel,
        final_seeds: Sequence[int],
        file_owners: dict[str, str],
    ) -> None:
        assert top.search is not None
        self._space = search_space
        self._settings = top.search
        self._budget = top.search.trials
        self._metric = search_space.corners[0].metric
        self._seed = top.seeds[0]
        self._final_seeds = final_seeds
        planned = PlannedSearch(
            trials=top.search.trials,
            space=search_space.written(),
            prune=top.search.prune,
            reseed=top.select.reseed,
        )
        self.entry = entry.model_copy(update={"search": planned})
        described = (
            [corner.key for corner in search_space.corners],
            [[(key, d.written()) for key, d in b.space.items()] for b in search_space.branches],
            (entry.fold, self._seed, top.search.wave, top.search.prune),
        )
        # No name is part of the file's key, so a task that is renamed keeps its proposals.
        key = short_digest(repr(described))
        while file_owners.setdefault(key, entry.task) != entry.task:  # Two tasks are exactly alike.
            key = short_digest(key)
        self._file = paths.search(key)
        data = search_space.corners[0].dataset.manifest.digest
        self._points_seed = derive_seed(self._seed, "search", entry.task, data, entry.fold)
        self._proposals: list[Proposal] = []
        self._candidates: list[Candidate] = []
        self._tried: set[str] = set()
        self._curves: dict[str, list[float]] = {}
        self._recorded: int | None = None
        """How many proposals the store has, once they have been loaded."""
        while len(self._proposals) < self._budget and not self._scores_needed():
            self._add(self._propose([], []))
        self._update_entry()

    def advance(self, known: ResultCache) -> Entry:
        """Propose all that the results allow. The entry is the same object if nothing changed."""
        if self._recorded is None:
            self._load_proposals(known.store)
        while len(self._proposals) < self._budget:
            earlier = self._candidates[: self._scores_needed()]
            known.look_up(candidate.trials[0] for candidate in earlier)
            if not all(known.is_settled(candidate.trials[0]) for candidate in earlier):
                break
            scores = [self._score(candidate, known) for candidate in earlier]
            self._add(self._propose(scores, self._finished_curves(earlier, known)))
        known.look_up(candidate.trials[0] for candidate in self._candidates)
        self._update_entry()
        scorers = {self._metric.name: self._metric.scorer}
        winner = choose(self.entry, known.results, self._metric.name, known.too_large, scorers)
        if winner and not winner.fresh:
            index = self._candidates.index(winner)
            setting = self._space.setting(*self._proposals[index].point)
            fresh = setting.trials(self._final_seeds, self.entry.fold)
            self._candidates[index] = winner.model_copy(update={"fresh": fresh})
            self._update_entry()
        return self.entry

    def save(self, store: Store) -> None:
        if self._recorded is not None and len(self._proposals) > self._recorded:
            store.files.write(self._file, Proposals(proposals=tuple(self._proposals)).to_bytes())
            self._recorded = len(self._proposals)

    def _load_proposals(self, store: Store) -> None:
        stored = store.record(Proposals, self._file, _REMEDY)
        self._recorded = len(stored.proposals) if stored else 0
        if stored:
            self._proposals.clear()
            self._candidates.clear()
            self._tried.clear()
            for proposal in stored.proposals[: self._budget]:
                self._add(proposal)

    def _scores_needed(self) -> int:
        """Count the earlier proposals whose scores the next one needs."""
        waves = len(self._proposals) // self._settings.wave
        return waves * self._settings.wave if waves >= EVEN_WAVES else 0

    def _propose(self, scores: Sequence[float], curves: Sequence[Sequence[float]]) -> Proposal:
        """Propose a new point. Methods with equal spaces start from the same points."""
        for attempt in range(TRIES_FOR_A_NEW_POINT):
            branch, values = self._point(scores, attempt)
            setting = self._space.setting(branch, values)
            if setting.key not in self._tried:
                thresholds = pruning.thresholds(curves, sum(setting.epochs[-1:]))
                return Proposal(branch=branch, values=values, prune_below=thresholds)
        return self._proposals[0]  # The space is used up, and a repeat costs nothing.

    def _point(self, scores: Sequence[float], attempt: int) -> tuple[int, dict[str, Any]]:
        spaces = [branch.space for branch in self._space.branches]
        number = len(self._proposals)
        if attempt >= TRIES_OF_TPE or not any(map(math.isfinite, scores)):
            return even_point(spaces, number, derive_seed(self._points_seed, attempt))
        from ordbench.bench.planning.searching.proposing import (
            propose,  # A short search needs no Optuna.
        )

        earlier = list(itertools.zip_longest((p.point for p in self._proposals), scores))
        return propose(spaces, earlier, derive_seed(self._points_seed, number, attempt))

    def _add(self, proposal: Proposal) -> None:
        setting = self._space.setting(*proposal.point)
        trials = setting.trials(
            [self._seed], self.entry.fold, final=False, prune_below=proposal.prune_below
        )
        self._proposals.append(proposal)
        self._candidates.append(setting.candidate(trials))
        self._tried.add(setting.key)

    def _update_entry(self) -> None:
        if self.entry.candidates != tuple(self._candidates):
            self.entry = self.entry.model_copy(update={"candidates": tuple(self._candidates)})

    def _score(self, candidate: Candidate, known: ResultCache) -> float:
        result = known.results.get(candidate.trials[0].id)
        return self._metric.scorer.sort_key(result.val.get(self._metric.name) if result else None)

    def _finished_curves(
        self, earlier: Sequence[Candidate], known: ResultCache
    ) -> list[list[float]]:
        if not self._settings.prune:
            return []
        trials = dict.fromkeys(candidate.trials[0].id for candidate in earlier)
        done = [t for t in trials if t in known.results and known.results[t].state == "done"]
        histories = known.store.load_all(set(done) - self._curves.keys(), History)
        self._curves |= {t: pruning.best_so_far(h, self._metric) for t, h in histories.items()}
        return [self._curves.get(trial, []) for trial in done]
