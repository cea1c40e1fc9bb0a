"""The training loop. It names no head, and never sees the test split."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

from ordbench.bench.model import Model
from ordbench.bench.records import Epoch
from ordbench.bench.trial import TrainSettings, Trial
from ordbench.data.augment import Augment
from ordbench.data.loading import SplitImages
from ordbench.heads.base import Parameters, Update
from ordbench.reports.metrics import METRICS, score_all
from ordbench.seeds import derive_seed

Batches = Iterable[tuple[Tensor, Tensor]]
OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "adam": Adam,
    "adamw": AdamW,
    "sgd": partial(SGD, momentum=0.9),
}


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
    settings = TrainSettings.parse(trial.options["train"])
    batches = partial(train.shuffled, settings.batch_size, Augment.parse(trial.options["augment"]))
    numbers, best_epoch = itertools.count(1), None
    for index, stage in enumerate(model.head.stages()):
        sampling = stage.batches if settings.sampling == "auto" else settings.sampling
        trains_backbone = any(update.backbone for update in stage.updates)
        _prepare(
            model, trains_backbone, batches(sampling, derive_seed(trial.seed, "prepare", index))
        )
        optimizers = [_optimizer(model, update, settings) for update in stage.updates]
        best, weights = -math.inf, {}
        for number in itertools.islice(numbers, settings.epochs):
            seed = derive_seed(trial.seed, "epoch", number)
            torch.manual_seed(seed)  # For dropout.
            model.train().backbone.train(trains_backbone)
            loss = _train_epoch(model, stage.updates, optimizers, batches(sampling, seed))
            if not math.isfinite(loss):
                raise FloatingPointError(f"the loss was {loss} in epoch {number}")
            scores = score_all(model.predict(val, settings.batch_size))
            merit = METRICS[trial.metric].merit(scores[trial.metric])
            if merit > best or best == -math.inf:
                best, best_epoch, weights = merit, number, model.snapshot()
            on_epoch(Epoch(number=number, loss=loss, val=scores, time=time.time()))
        model.load_state_dict(weights)
    return best_epoch


def _train_epoch(
    model: Model, updates: Sequence[Update], optimizers: Sequence[Optimizer], batches: Batches
) -> float:
    losses = []
    for images, ranks in batches:
        for update, optimizer in zip(updates, optimizers, strict=True):
            with torch.set_grad_enabled(update.backbone):
                features = model.backbone(images)
            loss = model.head.loss(features, ranks)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    return torch.stack(losses).mean().item()


@torch.no_grad()
def _prepare(model: Model, trains_backbone: bool, batches: Batches) -> None:
    """Show the head features as training will, and leave the backbone's statistics as they were."""
    if not model.head.prepare_images:
        return
    model.train().backbone.train(trains_backbone)
    saved = [buffer.clone() for buffer in model.backbone.buffers()]
    features: list[Tensor] = []
    for images, _ in batches:
        features += model.backbone(images)
        if len(features) >= model.head.prepare_images:
            break
    for buffer, value in zip(model.backbone.buffers(), saved, strict=True):
        buffer.copy_(value)
    model.head.prepare(torch.stack(features))


def _optimizer(model: Model, update: Update, settings: TrainSettings) -> Optimizer:
    parameters = [*update.parameters, *Parameters.by_shape(model.backbone) * update.backbone]
    groups: list[dict[str, Any]] = [
        {
            "params": tensors,
            "lr": settings.lr * group.rate_factor,
            "weight_decay": settings.weight_decay * group.decay,
        }
        for group in parameters
        if (tensors := [tensor for tensor in group.tensors if tensor.requires_grad])
    ]
    return OPTIMIZERS[settings.optimizer](groups, fused=True)
