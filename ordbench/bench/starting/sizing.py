"""Fits the sweep of `ordbench init` to the time that this machine needs for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import yaml

from ordbench.bench.planning.planner import Planner
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.costs import FROZEN_BACKBONES, preview_sweep
from ordbench.bench.running.executor import resources_here
from ordbench.bench.starting.recipes import Recipe
from ordbench.bench.starting.sweep_text import SweepSize, sweep_text
from ordbench.bench.store import Plan
from ordbench.data.manifest import Dataset

USUAL_SECONDS = 20 * 60
"""A sweep gets a search or more seeds only if it then ends within this time."""
MOST_SECONDS = 45 * 60
"""Training is cut short to end within this time. The rest of an hour is for a wrong estimate."""
FEWEST_FOLDS = 5
_SEARCH_TRIALS_AND_SEEDS = ((8, 5), (8, 3), (0, 5), (0, 3))
_THE_SAME_WITH_FOLDS = ((8, 3), (8, 1), (0, 3), (0, 1))


def one_run_each(dataset: Dataset, recipe: Recipe, epochs: int) -> Plan:
    """Plan one run of each head on the first fold, as the sweep file would."""
    size = SweepSize(epochs, seeds=1, folds=1)
    text = sweep_text("init", str(dataset.folder), len(dataset.manifest.folds), recipe, size, [])
    return Planner.read(yaml.safe_load(text)).plan


@dataclass(frozen=True)
class TimedRecipe:
    """A recipe, with the seconds that it takes on one data set and this machine."""

    recipe: Recipe
    folds: int
    epoch_seconds: Mapping[str, float]
    """The time of one epoch, by head."""
    features_seconds: float
    """The time of a frozen backbone, which sees each image once for the whole sweep."""
    trials_at_once: int

    @classmethod
    def measure(cls, dataset: Dataset, recipe: Recipe) -> Self:
        plan = one_run_each(dataset, recipe, recipe.epochs)
        costs = preview_sweep(plan, {}, RunOptions()).costs
        return cls(
            recipe,
            folds=len(dataset.manifest.folds),
            epoch_seconds={h: costs["init", h].seconds / recipe.epochs for h in recipe.heads},
            features_seconds=costs[FROZEN_BACKBONES].seconds if recipe.is_frozen else 0,
            trials_at_once=resources_here(RunOptions())[1],
        )

    def seconds(self, size: SweepSize) -> float:
        runs = len(self.recipe.heads) * size.runs
        training = size.runs * size.epochs * sum(self.epoch_seconds.values())
        return (self.features_seconds + training) / min(self.trials_at_once, runs)

    @property
    def size(self) -> SweepSize:
        """The largest sweep that ends in time, or else the smallest one that is still fair."""
        recipe = self.recipe
        choices = _THE_SAME_WITH_FOLDS if self.folds > 1 else _SEARCH_TRIALS_AND_SEEDS
        for search_trials, seeds in choices:
            size = SweepSize(recipe.epochs, seeds, self.folds, search_trials)
            if self.seconds(size) <= USUAL_SECONDS:
                return size
        while self.seconds(size) > MOST_SECONDS and size.folds > FEWEST_FOLDS:
            size = replace(size, folds=size.folds - 1)
        while self.seconds(size) > MOST_SECONDS and size.epochs > recipe.fewest_epochs:
            size = replace(size, epochs=size.epochs - 1)
        return size

    @property
    def sweep_seconds(self) -> float:
        return self.seconds(self.size)
