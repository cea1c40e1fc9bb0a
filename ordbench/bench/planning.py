"""From a sweep file to its plan. Every mistake in the file is found here, before any training."""

from collections.abc import Sequence
from pathlib import Path

from ordbench.bench.merging import combinations
from ordbench.bench.plan import Candidate, Entry, Plan, PlannedData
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
                distinct.setdefault(setting.trials([0])[0].id, setting)
                data[setting.dataset.manifest.digest] = _describe(setting.dataset)
            reseed = sweep.top.select.reseed and len(distinct) > 1
            fresh = fresh_seeds(sweep.top.seeds) if reseed else []
            candidates = tuple(
                Candidate(varied=s.varied, trials=s.trials(sweep.top.seeds), fresh=s.trials(fresh))
                for s in distinct.values()
            )
            entries.append(Entry(task=task, method=method, candidates=candidates))
    return Plan(
        name=sweep.top.name,
        metric=sweep.top.select.metric,
        baseline=sweep.baseline,
        seeds=sweep.top.seeds,
        data=data,
        entries=tuple(entries),
    )


def fresh_seeds(seeds: Sequence[int]) -> list[int]:
    """For each seed, another that no selection has seen."""
    fresh: list[int] = []
    for seed in seeds:
        while seed in seeds or seed in fresh:
            seed += FRESH_SEED_OFFSET
        fresh.append(seed)
    return fresh


def _describe(dataset: Dataset) -> PlannedData:
    manifest = dataset.manifest
    fold = manifest.folds[0]
    return PlannedData(
        path=str(dataset.folder),
        ranks=manifest.ranks,
        size=manifest.size,
        images={split: sum(counts) for split, counts in fold.counts.items()},
        test_groups=fold.groups["test"],
        note=manifest.note,
    )
