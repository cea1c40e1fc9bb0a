"""Estimates a sweep's time and disk, from a few timed steps of each kind of trial on noise."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Self

import numpy as np
import torch

from ordbench.backbones.small_maps import multiply_small_maps
from ordbench.bench.model import TrialSettings, require_precision
from ordbench.bench.model.model import FEATURES_AT_ONCE, Model
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.executor import resources_here
from ordbench.bench.store import Plan, Result
from ordbench.bench.store.selection import TrialsLeft, trials_left_after
from ordbench.bench.training.features import Precomputed, batch_for
from ordbench.bench.training.stage import StageTrainer
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.trial import Trial
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.batches import SplitFeatures, SplitImages
from ordbench.data.loading.cache import CachedPixels
from ordbench.data.loading.sampling import steps_per_epoch
from ordbench.data.manifest import Dataset
from ordbench.remote import locate
from ordbench.torch_state import default_torch_state

STEPS, STEPS_ON_FEATURES = 3, 20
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
class Outlook:
    """What `plan` finds. The dicts go by task and method, and only an estimate fills `costs`."""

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


def outlook(plan: Plan, results: Mapping[str, Result], estimate_for: RunOptions | None) -> Outlook:
    """Count what is left of a sweep. With run options, also estimate its needs on this machine."""
    left = trials_left_after(plan, results)
    by_method = {key: trials_left_after(part, results) for key, part in plan.by_method().items()}
    if estimate_for is None or not left.to_do:
        return Outlook(plan, left, by_method)
    resources, slots = resources_here(estimate_for)
    forecaster = Forecaster(plan, "cuda" if resources.gpus else "cpu")
    with default_torch_state(resources.cpus):
        costs = {(task, method): cost for task, method, cost in forecaster.methods(results)}
    if forecaster.shared.seconds:
        costs["", "(frozen backbones)"] = forecaster.shared
    return Outlook(plan, left, by_method, costs, forecaster.cached_bytes, min(slots, left.to_do))


@dataclass
class _Pace:
    """How fast one kind of trial is, in seconds, and how large, in bytes."""

    stages: int = 0
    step: float = 0
    """The time of one step in each stage, added up over the stages."""
    image: float = 0
    """The time to evaluate one image."""
    weights: int = 0
    frozen_image: float = 0
    frozen_weights: int = 0
    frozen_width: int = 0
    follows_seed: bool = True


class Forecaster:
    """Counts every epoch, whatever patience or pruning may save, and assumes an empty cache."""

    def __init__(self, plan: Plan, device: str = "cpu") -> None:
        self._plan = plan
        self._device = torch.device(device)
        self._paces: dict[str, _Pace] = {}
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
        data, train = self._plan.data[trial.dataset], trial.train
        options = trial.options | {"train": train.model_dump(include=_AFFECT_THE_PACE)}
        kind = repr((trial.dataset, trial.head, trial.backbone, trial.caches_features, options))
        if kind not in self._paces:
            self._paces[kind] = _measure(trial, Dataset.open(locate(data.path)), self._device)
        pace, images = self._paces[kind], data.folds[trial.fold].images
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
        predictions = scored * (30 + 4 * len(data.ranks))
        history = 600 * train.epochs * pace.stages
        return Cost(
            train.epochs * epoch + scored * pace.image, pace.weights + predictions + history
        )


def _measure(trial: Trial, dataset: Dataset, device: torch.device) -> _Pace:
    """Do everything twice and time the second go, since the first one warms up."""
    require_precision(trial, device)
    settings = TrialSettings.of(trial)
    manifest = dataset.manifest
    rank_counts = manifest.folds[trial.fold].counts["train"]
    size = min(settings.train.batch_size, sum(rank_counts))
    rng = np.random.default_rng(0)

    def noise(kind: type[SplitImages], values: Any, images: int) -> SplitImages:
        rows = np.arange(images)
        ids = rows.astype(object)
        ranks = rows % len(rank_counts)
        return kind(CachedPixels(values, rows % len(values)), ids, ids, ranks, device)

    model = Model.of(settings, trial.seed, manifest.size, rank_counts).to(device)
    batch = batch_for(model.augment.output_size(manifest.size))
    pixels = rng.integers(256, size=(batch, *manifest.size, 3), dtype=np.uint8)
    train, val = noise(SplitImages, pixels, STEPS * size), noise(SplitImages, pixels, size)
    pace = _Pace(stages=len(model.stages()), follows_seed=settings.backbone_follows_seed)
    if trial.caches_features:
        multiply_small_maps(model.backbone)
        images = next(noise(SplitImages, pixels, batch).in_order(batch))
        for _ in range(2):
            started = time.perf_counter()
            with torch.no_grad():
                pace.frozen_width = model.features(images).cpu().shape[1]
        pace.frozen_image = (time.perf_counter() - started) / batch
        pace.frozen_weights = _bytes(model.backbone)
        model = Model(Precomputed(pace.frozen_width), model.head, Augment(), scaler=model.scaler)
        features = rng.random((FEATURES_AT_ONCE, 1, pace.frozen_width), dtype=np.float32)
        train = noise(SplitFeatures, features, STEPS_ON_FEATURES * size)
        val = noise(SplitFeatures, features, FEATURES_AT_ONCE)
    gentle = settings.train.model_copy(update={"lr": 1e-6, "head_lr": None, "schedule": "constant"})
    for stage in model.stages():
        training = StageTrainer(model, stage, train, gentle)
        training.prepare(seed=0)
        for seed in range(2):
            watch = Stopwatch()
            training.epoch(seed, watch)
            watch.lap("model")
            training.model.predict(val, size)
            watch.lap("evaluation")
        pace.step += (watch.seconds["input"] + watch.seconds["model"]) * size / len(train.ranks)
        pace.image += watch.seconds["evaluation"] / len(val.ranks) / pace.stages
    return replace(pace, weights=_bytes(model))


def _bytes(module: torch.nn.Module) -> int:
    return sum(tensor.nbytes for tensor in module.state_dict().values())
