"""Measures how fast one kind of trial is, by timing a few of its steps on noise."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ordbench.backbones.small_maps import multiply_small_maps
from ordbench.bench.model import TrialSettings, require_precision
from ordbench.bench.model.frozen.features import Precomputed, batch_for
from ordbench.bench.model.model import FEATURES_AT_ONCE, Model
from ordbench.bench.training.stage import StageTrainer
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.trial import Trial
from ordbench.data.loading.batches import SplitFeatures, SplitImages
from ordbench.data.loading.cache import CachedPixels
from ordbench.data.manifest import Dataset

STEPS = 3
STEPS_ON_FEATURES = 20


@dataclass
class Pace:
    """How fast one kind of trial is, in seconds, and how large, in bytes."""

    stages: float = 0
    """The stages' shares of the epochs, added up."""
    step: float = 0
    """The time of one step in each stage, times its share and added up over the stages."""
    image: float = 0
    """The time to evaluate one image."""
    weights: int = 0
    frozen_image: float = 0
    frozen_weights: int = 0
    frozen_width: int = 0
    follows_seed: bool = True


def measure_pace(trial: Trial, dataset: Dataset, device: torch.device) -> Pace:
    """Time a trial's training and evaluation. Each runs twice, as the first go warms up.

    On a CPU only this thread's own time counts, since other programs would distort so few steps.
    """
    require_precision(trial, device)
    clock = time.thread_time if device.type == "cpu" else time.perf_counter
    settings = TrialSettings.of(trial)
    manifest = dataset.manifest
    rank_counts = manifest.folds[trial.fold].counts["train"]
    batch_size = min(settings.train.batch_size, sum(rank_counts))
    rng = np.random.default_rng(0)

    def noise(kind: type[SplitImages], values: Any, images: int) -> SplitImages:
        rows = np.arange(images)
        ids = rows.astype(object)
        ranks = rows % len(rank_counts)
        return kind(CachedPixels(values, rows % len(values)), ids, ids, ranks, device)

    model = Model.of(settings, trial.seed, manifest.size, rank_counts).to(device)
    batch = batch_for(model.augment.output_size(manifest.size))
    pixels = rng.integers(256, size=(batch, *manifest.size, 3), dtype=np.uint8)
    train = noise(SplitImages, pixels, STEPS * batch_size)
    val = noise(SplitImages, pixels, batch_size)
    pace = Pace(
        stages=sum(stage.share for stage in model.stages()),
        follows_seed=settings.backbone_follows_seed,
    )
    if trial.caches_features:
        multiply_small_maps(model.backbone)
        images = next(noise(SplitImages, pixels, batch).in_order(batch))
        for _ in range(2):
            started = clock()
            with torch.no_grad():
                pace.frozen_width = model.backbone_features(images).cpu().shape[1]
        pace.frozen_image = (clock() - started) / batch
        pace.frozen_weights = _bytes(model.backbone)
        precomputed = Precomputed(pace.frozen_width)
        model = Model.of(settings, trial.seed, manifest.size, rank_counts, precomputed).to(device)
        features = rng.random((FEATURES_AT_ONCE, 1, pace.frozen_width), dtype=np.float32)
        train = noise(SplitFeatures, features, STEPS_ON_FEATURES * batch_size)
        val = noise(SplitFeatures, features, FEATURES_AT_ONCE)
    gentle = settings.train.model_copy(update={"lr": 1e-6, "head_lr": None, "schedule": "constant"})
    for stage in model.stages():
        training = StageTrainer(model, stage, train, gentle)
        training.prepare(seed=0)
        for seed in range(2):
            started = clock()
            training.epoch(seed, Stopwatch())
            trained = clock()
            model.predict(val, batch_size)
            scored = clock()
        steps = len(train.ranks) / batch_size
        pace.step += stage.share * (trained - started) / steps
        pace.image += (scored - trained) / len(val.ranks) / len(model.stages())
    return replace(pace, weights=_bytes(model))


def _bytes(module: torch.nn.Module) -> int:
    return sum(tensor.nbytes for tensor in module.state_dict().values())
