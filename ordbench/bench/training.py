"""The training loop. It names no head, and never sees the test split."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ordbench.bench.model import Model
from ordbench.bench.optimisation import Stepper
from ordbench.bench.records import Epoch
from ordbench.bench.trial import TrainSettings, Trial
from ordbench.data.loading import SplitImages
from ordbench.data.sampling import steps_per_epoch
from ordbench.reports.metrics import METRICS, Metric, score_all
from ordbench.seeds import derive_seed

Batches = Iterable[tuple[Tensor, Tensor]]


def fit(
    model: Model,
    trial: Trial,
    train: SplitImages,
    val: SplitImages,
    on_epoch: Callable[[Epoch], None],
) -> int | None:
    """Leave `model` at its best validation epoch and return that epoch's number.

    Raises FloatingPointError if training diverges.
    """
    settings, metric = TrainSettings.parse(trial.options["train"]), METRICS[trial.metric]
    batches = partial(train.shuffled, settings.batch_size, model.augment)
    steps = steps_per_epoch(len(train.ranks), settings.batch_size)
    if trial.weights_digest is None:
        model.backbone.prepare(train.in_order(settings.batch_size))
    numbers, kept = itertools.count(1), 0
    for index, stage in enumerate(model.stages()):
        active = Model(model.backbone, stage.stand_in or model.head, model.augment)
        sampling = stage.batches if settings.sampling == "auto" else settings.sampling
        trains_backbone = any(update.backbone for update in stage.updates)
        active.train().backbone.train(trains_backbone)
        _prepare(active, batches(sampling, derive_seed(trial.seed, "prepare", index)))
        steppers = [Stepper(update, model.backbone, settings, steps) for update in stage.updates]
        best, weights = -math.inf, {}
        for number in itertools.islice(numbers, settings.epochs):
            seed = derive_seed(trial.seed, "epoch", number)
            torch.manual_seed(seed)  # For dropout.
            active.train().backbone.train(trains_backbone)
            loss = _train_epoch(active, steppers, batches(sampling, seed))
            if not math.isfinite(loss):
                raise FloatingPointError(f"the loss was {loss} in epoch {number}")
            scores = score_all(active.predict(val, settings.batch_size))
            merit = metric.merit(scores[trial.metric])
            if merit > best or best == -math.inf:
                best, kept, weights = merit, number, model.snapshot()
            rate = settings.lr * steppers[0].factor
            on_epoch(Epoch(number=number, loss=loss, val=scores, time=time.time(), lr=rate))
            if number - kept == settings.patience:
                break
        model.load_state_dict(weights)
    if model.head.calibrates:
        _calibrate(model, val, settings.batch_size, metric)
    return kept or None


def _train_epoch(model: Model, steppers: Sequence[Stepper], batches: Batches) -> float:
    losses = []
    for images, ranks in batches:
        for stepper in steppers:
            with torch.set_grad_enabled(stepper.trains_backbone):
                features = model.backbone(images)
            loss = model.head.loss(features, ranks)
            stepper.step(loss)
            losses.append(loss.detach())
    return torch.stack(losses).mean().item()


@torch.no_grad()
def _prepare(model: Model, batches: Batches) -> None:
    """Show the head features as training will, and leave the backbone's statistics as they were."""
    if not model.head.prepare_images:
        return
    saved = [buffer.clone() for buffer in model.backbone.buffers()]
    features: list[Tensor] = []
    for images, _ in batches:
        features += model.backbone(images)
        if len(features) >= model.head.prepare_images:
            break
    for buffer, value in zip(model.backbone.buffers(), saved, strict=True):
        buffer.copy_(value)
    model.head.prepare(torch.stack(features))


@torch.no_grad()
def _calibrate(model: Model, val: SplitImages, batch_size: int, metric: Metric) -> None:
    before = model.predict(val, batch_size)
    features = torch.cat([model.features(images) for images in val.in_order(batch_size)])
    model.head.calibrate(
        features, lambda ranks: metric.merit(metric(replace(before, predicted=ranks.cpu().numpy())))
    )
