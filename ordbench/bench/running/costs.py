"""Estimates a sweep's time and disk, from the measured pace of each kind of trial."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

import torch

from ordbench.bench.planning.planner import Planner
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.executor import resources_here
from ordbench.bench.running.pace import Pace, measure_pace
from ordbench.bench.store import Plan, Result, Store
from ordbench.bench.store.selection import ResultCache, TrialsLeft, trials_left_after
from ordbench.bench.trial import Trial
from ordbench.data.loading.sampling import steps_per_epoch
from ordbench.data.manifest import Dataset
from ordbench.remote import locate
from ordbench.torch_state import default_torch_state

FROZEN_BACKBONES = ("", "(frozen backbones)")
"""The key in `SweepPreview.costs` for the features that several methods share."""
_AFFECT_THE_PACE = {"batch_size", "sampling", "optimizer", "clip_norm", "precision"}
_AFFECT_THE_PACE |= {"tuned_blocks", "ema_decay"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    """The time that one worker needs."""
    stored: float
    """The bytes that the store gains."""

    @classmethod
    def total(cls, costs: Iterable[Self]) -> Self:
        costs = list(costs)
        return cls(sum(cost.seconds for cost in costs), sum(cost.stored for cost in costs))


@dataclass(frozen=True)
class SweepPreview:
    """What is left of a sweep, in all and by task and method. Only an estimate fills `costs`."""

    plan: Plan = field(repr=False)
    left: TrialsLeft = field(repr=False)
    by_method: Mapping[tuple[str, str], TrialsLeft] = field(repr=False)
    costs: Mapping[tuple[str, str], Cost] = field(default_factory=dict)
    cached_bytes: float = 0
    trials_at_once: int = 1

    @property
    def seconds(self) -> float:
        """The estimated time after start-up."""
        return sum(cost.seconds for cost in self.costs.values()) / self.trials_at_once


def preview_in_store(
    planner: Planner, store: Store, estimate_for: RunOptions | None
) -> SweepPreview:
    """Preview a sweep, with its searches taken as far as the store's results allow."""
    known = ResultCache(store)
    planner.advance(known)
    return preview_sweep(planner.plan, known.results, estimate_for)


def preview_sweep(
    plan: Plan, results: Mapping[str, Result], estimate_for: RunOptions | None
) -> SweepPreview:
    """Count what is left of a sweep. With run options, also estimate its needs on this machine."""
    left = trials_left_after(plan, results)
    by_method = {key: trials_left_after(part, results) for key, part in plan.by_method().items()}
    if estimate_for is None or not left.to_do:
        return SweepPreview(plan, left, by_method)
    resources, slots = resources_here(estimate_for)
    forecaster = Forecaster(plan, "cuda" if resources.gpus else "cpu")
    with default_torch_state(resources.cpus):
        costs = {(task, method): cost for task, method, cost in forecaster.methods(results)}
    if forecaster.shared.seconds:
        costs[FROZEN_BACKBONES] = forecaster.shared
    return SweepPreview(
        plan, left, by_method, costs, forecaster.cached_bytes, min(slots, left.to_do)
    )


class Forecaster:
    """Estimates the costs of a plan's trials, with an empty cache and no early stopping."""

    def __init__(self, plan: Plan, device: str = "cpu") -> None:
        self._plan = plan
        self._device = torch.device(device)
        self._paces: dict[str, Pace] = {}
        self._shared: dict[str, Cost] = {}
        self._cached: dict[str, float] = {}

    def methods(self, results: Mapping[str, Result]) -> Iterator[tuple[str, str, Cost]]:
        """Yield the cost left for each task and method. Unknown trials count as average ones."""
        seen: set[str] = set()
        for names, plan in self._plan.by_method().items():
            left = trials_left_after(plan, results)
            costs = [self._cost(trial) for trial in left.ready if trial.id not in seen]
            seen |= {trial.id for trial in left.ready}
            if left.waiting:
                known = [self._cost(c.trials[0]) for e in plan.entries for c in e.candidates]
                usual = Cost(fmean(c.seconds for c in known), fmean(c.stored for c in known))
                costs += [usual] * left.waiting
            yield *names, Cost.total(costs)

    @property
    def shared(self) -> Cost:
        """The cost of the frozen backbones that `methods` has met so far."""
        return Cost.total(self._shared.values())

    @property
    def cached_bytes(self) -> float:
        return sum(self._cached.values())

    def _cost(self, trial: Trial) -> Cost:
        data = self._plan.data[trial.dataset]
        train = trial.train
        options = trial.options | {"train": train.model_dump(include=_AFFECT_THE_PACE)}
        # A search varies a head's weights and rates, which leave its pace as it is.
        options["head"] = {k: v for k, v in options["head"].items() if not isinstance(v, float)}
        kind = repr((trial.dataset, trial.head, trial.backbone, trial.caches_features, options))
        if kind not in self._paces:
            dataset = Dataset.open(locate(data.path))
            self._paces[kind] = measure_pace(trial, dataset, self._device)
        pace = self._paces[kind]
        images = data.folds[trial.fold].images
        steps = steps_per_epoch(round(images["train"] * trial.share), train.batch_size)
        scored = images["val"] + (images["test"] if trial.final else 0)
        epoch = steps * pace.step + pace.stages * images["val"] * pace.image
        if trial.read == "cache":
            self._cached[trial.dataset] = 3 * sum(images.values()) * data.size[0] * data.size[1]
        if trial.caches_features:
            seed = trial.seed if pace.follows_seed else None
            key = repr(
                (trial.dataset, trial.backbone, options["backbone"], options["augment"], seed)
            )
            rows = sum(images.values()) + images["train"] * max(trial.views - 1, 0)
            self._shared[key] = Cost(rows * pace.frozen_image, pace.frozen_weights)
            self._cached[key] = 4 * rows * pace.frozen_width
        seconds = train.epochs * epoch + scored * pace.image
        prediction_bytes = scored * (30 + 4 * len(data.ranks))
        history_bytes = 600 * train.epochs * pace.stages
        return Cost(seconds, pace.weights + prediction_bytes + history_bytes)
