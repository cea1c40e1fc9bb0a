"""Everything that a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ordbench.reports.predictions import Predictions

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
    state: Literal["done", "diverged", "failed", "missing"]
    reason: str = ""
    val: Scores = field(default_factory=dict)
    test: Scores = field(default_factory=dict)
    epoch: int | None = None
    seconds: float | None = None
    threads: int | None = None
    collapsed: bool = False
    predictions: Predictions | None = None
    """On the test split; only headline runs have them loaded."""


@dataclass(frozen=True)
class Method:
    name: str
    runs: Sequence[Run]
    headline: Sequence[Run]
    """The runs of the setting chosen on validation. Empty while there is no choice yet."""
    settings: int
    """How many settings there were to choose from."""
    reseeded: bool


@dataclass(frozen=True)
class Task:
    name: str
    data: Sequence[str]
    """A few sentences on the data set."""
    methods: Sequence[Method]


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


def summarise(values: Sequence[float | None]) -> Summary:
    """The mean and sample SD of the defined values."""
    defined = [value for value in values if value is not None]
    mean = float(np.mean(defined)) if defined else np.nan
    return Summary(mean, float(np.std(defined, ddof=1)) if defined[1:] else np.nan, len(defined))
