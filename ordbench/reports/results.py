"""Everything that a report is made from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ordbench.reports.predictions import Predictions

Scored = Literal["val", "test"]
Scores = Mapping[str, float | None]


@dataclass(frozen=True)
class Run:
    trial: str
    seed: int
    fold: int
    replicate: int
    """The sweep's seed that this run stands for, and is paired by. A fresh seed differs from it."""
    setting: Mapping[str, Any]
    """The values of the varied settings."""
    state: Literal["done", "diverged", "pruned", "failed", "missing"]
    reason: str = ""
    val: Scores = field(default_factory=dict)
    test: Scores = field(default_factory=dict)
    epoch: int | None = None
    seconds: float | None = None
    threads: int | None = None
    collapsed: bool = False
    predictions: Predictions | None = None
    """On the test split; only headline runs have them loaded."""
    proposal: int | None = None
    """Its place in a search, from 1. Such a run has validation scores only."""


@dataclass(frozen=True)
class Search:
    trials: int
    space: Mapping[str, Any]
    """As a sweep file would write it."""
    prune: bool


@dataclass(frozen=True)
class Method:
    name: str
    runs: Sequence[Run]
    headline: Sequence[Run]
    """The runs of the setting chosen on validation, in each fold that has chosen."""
    settings: int
    """How many settings there were to choose from."""
    reseeded: bool
    search: Search | None = None


@dataclass(frozen=True)
class Task:
    name: str
    data: Sequence[str]
    """A few sentences on the data set."""
    methods: Sequence[Method]
    folds: Sequence[int] = (0,)
    test_over_train: float = np.nan
    """The ratio of a fold's numbers of images."""

    def summarise(self, runs: Sequence[Run], split: Scored, metric: str) -> "Summary":
        """Over the seeds; with several folds, over the folds' means."""
        scored = [(run.fold, getattr(run, split).get(metric)) for run in runs]
        scored = [(fold, value) for fold, value in scored if value is not None]
        values = [value for _, value in scored]
        if len(self.folds) > 1:
            values = fold_means(scored)
        mean = float(np.mean(values)) if values else np.nan
        sd = float(np.std(values, ddof=1)) if values[1:] else np.nan
        return Summary(mean, sd, len(values), len(scored))


@dataclass(frozen=True)
class Results:
    name: str
    metric: str
    baseline: str
    seeds: Sequence[int]
    tasks: Sequence[Task]
    versions: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Summary:
    mean: float
    sd: float
    n: int
    """The seeds or folds behind them."""
    runs: int


def fold_means(values: Iterable[tuple[int, float]]) -> list[float]:
    """From (fold, value) pairs, in the order of the folds."""
    by_fold = defaultdict(list)
    for fold, value in values:
        by_fold[fold].append(value)
    return [float(np.mean(by_fold[fold])) for fold in sorted(by_fold)]
