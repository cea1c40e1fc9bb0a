"""Turns a sweep file into its plan, and finds every mistake in it before any training."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from ordbench.bench.planning.checking import Checker
from ordbench.bench.planning.merging import combinations
from ordbench.bench.planning.metrics import SweepMetrics
from ordbench.bench.planning.resolving import ResolvedPaths, Resolver
from ordbench.bench.planning.searching.search import Search
from ordbench.bench.planning.searching.space import SearchSpace
from ordbench.bench.planning.setting import Setting
from ordbench.bench.planning.sweep import Layer, Sweep
from ordbench.bench.store import Plan, Store
from ordbench.bench.store.plan import Entry, PlannedData, PlannedFold
from ordbench.bench.store.selection import ResultCache, TrialsLeft, trials_left_after
from ordbench.data.manifest import Dataset
from ordbench.errors import SettingError

FRESH_SEED_OFFSET = 1000
MOST_TRIALS = 250_000


class Planner:
    """Holds a sweep's plan, which grows as results let its searches propose more trials."""

    def __init__(
        self, sweep: Sweep, store: Store | None = None, resolved: ResolvedPaths | None = None
    ) -> None:
        """Plan the sweep. A `store` keeps the ids of its trials from before models were pinned."""
        self.sweep = sweep
        self.resolved = resolved or ResolvedPaths()
        self._searches: dict[int, Search] = {}
        """The searches, by the index of their entries in the plan."""
        resolver = Resolver(sweep, self.resolved, store)
        _refuse_too_many_trials(sweep, resolver)
        metrics = SweepMetrics(sweep, resolver)
        check = Checker(sweep, resolver, metrics).check
        top = sweep.top
        fresh = fresh_seeds(top.seeds) if top.select.reseed else []
        entries: list[Entry] = []
        data: dict[str, PlannedData] = {}
        search_files: dict[str, str] = {}
        for task, method in itertools.product(sweep.tasks, sweep.methods):
            merged = list(combinations(sweep, task, method))
            space = SearchSpace.explore(sweep, merged, check) if top.search else None
            settings = space.corners if space else _distinct(map(check, merged))
            data |= {s.dataset.manifest.digest: _describe(s.dataset) for s in settings}
            for fold in _folds(sweep, task, [setting.dataset for setting in settings]):
                entry = Entry(task=task, method=method, fold=fold, candidates=())
                if space and not space.is_a_point:
                    search = Search(entry, space, top, fresh or top.seeds, search_files)
                    self._searches[len(entries)] = search
                    entries.append(search.entry)
                else:
                    entries.append(_with_grid(entry, settings, top.seeds, fresh))
        self.plan = Plan(
            name=top.name,
            metric=metrics.selecting.name,
            baseline=sweep.baseline,
            seeds=top.seeds,
            data=data,
            entries=tuple(entries),
            report=metrics.report_settings(),
            origin=resolver.origin,
            user_metrics=metrics.records(),
        )

    @classmethod
    def read(cls, source: str | Path | Mapping[str, Any], store: Store | None = None) -> Self:
        return cls(Sweep.read(source), store)

    def advance(self, known: ResultCache) -> TrialsLeft:
        """Take each search as far as the results allow. Nothing is written."""
        entries = list(self.plan.entries)
        for index, search in self._searches.items():
            entries[index] = search.advance(known)
        if any(new is not old for new, old in zip(entries, self.plan.entries, strict=True)):
            self.plan = self.plan.model_copy(update={"entries": tuple(entries)})
        known.look_up(placed.trial for placed in self.plan.placed())
        return trials_left_after(self.plan, known.results, known.too_large)

    def save(self, store: Store) -> None:
        for search in self._searches.values():
            search.save(store)
        store.save_plan(self.plan)

    def share_files(self, store: Store, weights: bool) -> None:
        """Copy the plug-ins into the store, and if other nodes need them, the weights files."""
        for plugin in self.resolved.plugins.values():
            store.save_sources(plugin.sources())
        if weights:
            for path, digest in self.resolved.weights.values():
                store.save_initial_weights(Path(path), digest)


def _refuse_too_many_trials(sweep: Sweep, resolver: Resolver) -> None:
    """Multiply out the sweep's size before any grid is expanded. Fresh seeds do not count."""
    folds = {task: _count_folds(sweep, task, resolver) for task in sweep.tasks}
    settings = (
        _grid_size(sweep.top)
        * sum(_grid_size(layer) * folds[task] for task, layer in sweep.tasks.items())
        * sum(_grid_size(layer) for layer in sweep.methods.values())
    )
    seeds = len(sweep.top.seeds)
    if search := sweep.top.search:  # It checks every setting of its grids, whatever its budget.
        searches = sum(folds.values()) * len(sweep.methods)
        trials = max(searches * search.trials, settings) + searches * seeds
    else:
        trials = settings * seeds
    if trials > MOST_TRIALS:
        raise sweep.document.error(
            (),
            f"it makes {trials:,} trials, and the limit is {MOST_TRIALS:,}. Use fewer seeds or "
            "folds, or smaller grids or searches, or split it into several files.",
        )


def _grid_size(layer: Layer) -> int:
    return math.prod(len(axis) or 1 for axis in layer.grid.values() if isinstance(axis, list))


def _count_folds(sweep: Sweep, task: str, resolver: Resolver) -> int:
    """Count the folds that a task names, or else those of its first data set."""
    if named := sweep.tasks[task].folds or sweep.top.folds:
        return len(named)
    first = next(combinations(sweep, task, method=next(iter(sweep.methods))))
    path = first.sections["data"].get("path")
    if not isinstance(path, str | int):
        return 1  # Checking the setting names that mistake.
    try:
        return len(resolver.dataset(str(path)).manifest.folds)
    except SettingError as error:
        raise sweep.document.error(first.places["data", "path"], error.problem) from None


def _distinct(settings: Iterable[Setting]) -> list[Setting]:
    distinct: dict[str, Setting] = {}
    for setting in settings:
        distinct.setdefault(setting.key, setting)
    return list(distinct.values())


def _with_grid(
    entry: Entry, settings: Sequence[Setting], seeds: Sequence[int], fresh: Sequence[int]
) -> Entry:
    candidates = tuple(
        setting.candidate(
            setting.trials(seeds, entry.fold),
            setting.trials(fresh if len(settings) > 1 else (), entry.fold),
        )
        for setting in settings
    )
    return entry.model_copy(update={"candidates": candidates})


def fresh_seeds(seeds: Sequence[int]) -> list[int]:
    """Give each seed another one that no selection has seen."""
    fresh: list[int] = []
    taken = set(seeds)
    for seed in seeds:
        while seed in taken:
            seed += FRESH_SEED_OFFSET
        taken.add(seed)
        fresh.append(seed)
    return fresh


def _folds(sweep: Sweep, task: str, datasets: Sequence[Dataset]) -> Sequence[int]:
    numbers = {len(dataset.manifest.folds) for dataset in datasets}
    if len(numbers) > 1:
        problem = "its data sets differ in their numbers of folds. Make each a task of its own"
        raise sweep.document.error(("tasks", task), problem)
    available = range(numbers.pop())
    folds = sweep.tasks[task].folds or sweep.top.folds or available
    if max(folds) not in available:
        has = f"folds 0 to {available[-1]}" if available[-1] else "only fold 0"
        problem = f"there is no fold {max(folds)}: {datasets[0].folder} has {has}"
        place = ("tasks", task, "folds") if sweep.tasks[task].folds else ("folds",)
        raise sweep.document.error(place, problem)
    return sorted(folds)


def _describe(dataset: Dataset) -> PlannedData:
    manifest = dataset.manifest
    folds = tuple(
        PlannedFold(
            images={split: sum(counts) for split, counts in fold.counts.items()},
            test_groups=fold.groups["test"],
        )
        for fold in manifest.folds
    )
    return PlannedData(
        path=str(dataset.folder),
        ranks=manifest.ranks,
        size=manifest.size,
        folds=folds,
        protocol=manifest.protocol,
        note=manifest.note,
    )
