"""A resolved sweep, as the store keeps it. Reading one needs neither the images nor torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, Field

from ordbench.bench.store.migrations import migrate_plan
from ordbench.bench.trial import Trial
from ordbench.files import Record
from ordbench.reports.budget import Budget
from ordbench.reports.settings import ReportSettings
from ordbench.scoring.metrics import METRICS, built_in_metric
from ordbench.scoring.scorers import Scorer
from ordbench.scoring.user_metrics import MetricRecord
from ordbench.settings import describe_setting


class PlannedFold(BaseModel, frozen=True):
    images: dict[str, int]
    """The number of images in each split."""
    test_groups: int


class PlannedData(BaseModel, frozen=True):
    path: str
    ranks: tuple[str, ...]
    size: tuple[int, int]
    folds: tuple[PlannedFold, ...]
    protocol: str
    note: str


class Candidate(BaseModel, frozen=True):
    """One setting of a method, with a trial for each seed, or in a search for the first."""

    varied: dict[str, Any]
    trials: tuple[Trial, ...]
    fresh: tuple[Trial, ...]
    """Its trials on fresh seeds, trained only if this setting wins. Empty without reseeding.

    In a search only the winner has these, and they alone see the test split.
    """
    sampling: tuple[str, ...]
    """How each stage of training draws its batches."""
    budget: Budget | None = None
    """Plans of formats 1 and 2 do not record it."""


class PlannedSearch(BaseModel, frozen=True):
    trials: int
    space: dict[str, Any]
    """The searched ranges, as a sweep file would write them."""
    prune: bool
    reseed: bool


class Entry(BaseModel, frozen=True):
    """One method on one fold of a task.

    Each fold chooses its own setting, since its test images validate in the other folds.
    """

    task: str
    method: str
    fold: int
    candidates: tuple[Candidate, ...]
    """The settings to choose from. In a search, they are those proposed so far, in order."""
    search: PlannedSearch | None = None


@dataclass(frozen=True)
class Placed:
    """A trial with the names that its sweep gives it."""

    task: str
    method: str
    varied: dict[str, Any]
    trial: Trial
    among_folds: bool

    @property
    def title(self) -> str:
        fold = f"fold {self.trial.fold}" if self.among_folds else ""
        setting = describe_setting(self.varied)
        parts = (self.task, self.method, setting, fold, f"seed {self.trial.seed}")
        return " / ".join(filter(None, parts))


class Origin(BaseModel, frozen=True):
    """Digests that tell whether a sweep file is the one that a plan was made from."""

    content: str
    folder: str
    code: str = ""
    """The digest of ordbench's own source, whose defaults and revisions the plan followed."""
    data: dict[str, str] = Field(default_factory=dict)
    weights: dict[str, str] = Field(default_factory=dict)
    """`data` and `weights` have the digest that each path in the file led to."""
    implied_commits: dict[str, str] = Field(default_factory=dict)
    """For a model on the Hub, the commit that the store's trial ids without one stand for."""


class Plan(Record):
    format: int = 3
    name: str
    metric: str
    baseline: str
    seeds: tuple[int, ...]
    data: dict[str, PlannedData]
    """The data sets, by their digests."""
    entries: tuple[Entry, ...]
    report: ReportSettings = ReportSettings()
    origin: Origin | None = None
    user_metrics: dict[str, MetricRecord] = Field(default_factory=dict)

    @staticmethod
    def migrate(values: dict[str, Any]) -> None:
        migrate_plan(values)

    @property
    def scorers(self) -> dict[str, Scorer]:
        """The metrics of its runs and its report, by name. A user's own comes without its code."""
        asked = {name: built_in_metric(name) for name in (self.metric, *self.report.named_metrics)}
        users = {name: record.scorer(name) for name, record in self.user_metrics.items()}
        return METRICS | {name: scorer for name, scorer in asked.items() if scorer} | users

    def placed(self) -> Iterator[Placed]:
        """Yield every trial that the sweep may come to need, with its task and method."""
        for entry in self.entries:
            for candidate in entry.candidates:
                for trial in (*candidate.trials, *candidate.fresh):
                    among_folds = len(self.data[trial.dataset].folds) > 1
                    yield Placed(entry.task, entry.method, candidate.varied, trial, among_folds)

    def by_id(self) -> dict[str, Placed]:
        """Index the trials by id. A trial that two methods have in common goes by the first."""
        return {placed.trial.id: placed for placed in reversed(list(self.placed()))}

    def by_method(self) -> dict[tuple[str, str], Self]:
        """Split the plan into one plan per task and method."""
        groups: dict[tuple[str, str], list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault((entry.task, entry.method), []).append(entry)
        return {key: self.model_copy(update={"entries": tuple(g)}) for key, g in groups.items()}
