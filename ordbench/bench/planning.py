"""From a sweep file to its plan. Every mistake in the file is found here, before any training."""

from collections.abc import Sequence
from pathlib import Path

from ordbench.bench.merging import combinations
from ordbench.bench.plan import Candidate, Entry, Plan, PlannedData, PlannedFold
from ordbench.bench.resolving import Resolver, Setting
from ordbench.bench.sweep import Sweep
from ordbench.data.manifest import Dataset

FRESH_SEED_OFFSET = 1000


def plan_sweep(path: Path) -> Plan:
    sweep = Sweep.read(path)
    resolver = Resolver(sweep)
    entries, data = [], {}
    for task in sweep.tasks:
        for method in sweep.methods:
            distinct: dict[str, Setting] = {}
            for merged in combinations(sweep, task, method):
                setting = resolver.resolve(task, method, merged)
                distinct.setdefault(setting.trials([0], 0)[0].id, setting)
                data[setting.dataset.manifest.digest] = _describe(setting.dataset)
            seeds = sweep.top.seeds
            fresh = fresh_seeds(seeds) if sweep.top.select.reseed and len(distinct) > 1 else []
            for fold in _folds(sweep, task, [setting.dataset for setting in distinct.values()]):
                candidates = tuple(
                    Candidate(
                        varied=s.varied, trials=s.trials(seeds, fold), fresh=s.trials(fresh, fold)
                    )
                    for s in distinct.values()
                )
                entries.append(Entry(task=task, method=method, fold=fold, candidates=candidates))
    return Plan(
        name=sweep.top.name,
        metric=sweep.top.select.metric,
        baseline=sweep.baseline,
        seeds=sweep.top.seeds,
        data=data,
        entries=tuple(entries),
        report=sweep.top.report,
    )


def fresh_seeds(seeds: Sequence[int]) -> list[int]:
    """For each seed, another that no selection has seen."""
    fresh: list[int] = []
    for seed in seeds:
        while seed in seeds or seed in fresh:
            seed += FRESH_SEED_OFFSET
        fresh.append(seed)
    return fresh


def _folds(sweep: Sweep, task: str, datasets: Sequence[Dataset]) -> Sequence[int]:
    numbers = {len(dataset.manifest.folds) for dataset in datasets}
    if len(numbers) > 1:
        problem = "its data sets differ in their numbers of folds. Make each a task of its own"
        raise sweep.document.error(("tasks", task), problem)
    own, available = sweep.tasks[task].folds, range(numbers.pop())
    folds = own or sweep.top.folds or available
    if max(folds) not in available:
        has = f"folds 0 to {available[-1]}" if available[-1] else "only fold 0"
        problem = f"there is no fold {max(folds)}: {datasets[0].folder} has {has}"
        raise sweep.document.error(("tasks", task, "folds") if own else ("folds",), problem)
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
