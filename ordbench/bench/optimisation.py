"""From a loss to a change of weights: optimisers, schedules and clipping."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from ordbench.bench.trial import TrainSettings
from ordbench.heads.base import Parameters, Update


def schedule(settings: TrainSettings, step: int, steps_per_epoch: int) -> float:
    """What multiplies the rates at a stage's step, counted from 0."""
    warmup = settings.warmup_epochs * steps_per_epoch
    factor = min(1, (step + 1) / warmup) if warmup else 1
    if settings.schedule == "exponential":
        return factor * math.exp(-settings.lr_decay * (step // steps_per_epoch))
    if settings.schedule == "cosine":
        share = max(0, step - warmup) / (settings.epochs * steps_per_epoch - warmup)
        return factor * (1 + math.cos(math.pi * share)) / 2
    return factor


class Stepper:
    """Carries out one of a stage's updates, batch after batch."""

    def __init__(
        self,
        update: Update,
        backbone: nn.Module,
        settings: TrainSettings,
        steps_per_epoch: int,
        recordable: bool = False,
    ) -> None:
        """A `recordable` one keeps its rates on the device, where a CUDA graph sees them change."""
        self.trains_backbone = update.backbone
        self.settings, self.steps_per_epoch, self.steps = settings, steps_per_epoch, 0
        self.factor = 1.0
        rated = [(group, settings.head_lr or settings.lr) for group in update.parameters]
        if update.backbone:
            rated += [(group, settings.lr) for group in Parameters.by_shape(backbone)]
        self.tensors: list[Tensor] = []
        alike: dict[tuple[float, float], list[Tensor]] = {}  # Each group costs a call in each step.
        for group, rate in rated:
            key = (rate * group.rate_factor, settings.weight_decay * group.decay)
            for tensor in group.tensors:
                if tensor.requires_grad and tensor.numel():
                    self.tensors.append(tensor)
                    alike.setdefault(key, []).append(tensor)
        groups: list[dict[str, Any]] = [
            {"params": tensors, "initial_lr": rate, "lr": rate, "weight_decay": decay}
            for (rate, decay), tensors in alike.items()
        ]
        for own in groups if recordable else ():
            own["lr"] = self.tensors[0].new_full((), own["lr"])
            own["capturable"] = self.tensors[0].is_cuda
        self.optimizer = _optimizer(groups, settings) if groups else None

    def step(self, loss: Tensor) -> None:
        self.advance()
        self.descend(loss)

    def advance(self) -> None:
        """The host's part of a step: setting the rates."""
        before, self.factor = self.factor, schedule(self.settings, self.steps, self.steps_per_epoch)
        self.steps += 1
        if self.optimizer is None or self.factor == before:
            return
        for group in self.optimizer.param_groups:
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(group["initial_lr"] * self.factor)
            else:
                group["lr"] = group["initial_lr"] * self.factor

    def descend(self, loss: Tensor) -> None:
        """The device's part."""
        if self.optimizer is None:  # Such as a GP's thresholds when the only one is fixed.
            return
        for tensor in self.tensors:
            tensor.grad = None
        loss.backward(inputs=self.tensors)
        if self.settings.clip_norm is not None:
            _clip(self.tensors, self.settings.clip_norm)
        self.optimizer.step()

    def state(self) -> dict[str, Tensor]:
        state = self.optimizer.state if self.optimizer else {}
        return {"steps": torch.tensor(self.steps)} | {
            f"{index}.{key}": value.contiguous()
            for index, tensor in enumerate(self.tensors)
            for key, value in state.get(tensor, {}).items()
            if value is not None
        }

    def load(self, state: dict[str, Tensor]) -> None:
        self.steps = int(state.pop("steps"))
        for name, value in state.items():
            assert self.optimizer is not None
            index, key = name.split(".")
            tensor = self.tensors[int(index)]
            # A fused step walks memory, so each state needs its parameter's layout.
            restored = value.to(tensor.device) if key == "step" else torch.empty_like(tensor)
            self.optimizer.state[tensor][key] = restored.copy_(value)


def _optimizer(groups: list[dict[str, Any]], settings: TrainSettings) -> Optimizer:
    if settings.optimizer == "sgd":
        return SGD(groups, momentum=settings.momentum, fused=True)
    return (AdamW if settings.optimizer == "adamw" else Adam)(groups, fused=True)


def _clip(tensors: list[Tensor], most: float) -> None:
    """The norm is taken in float64: in float32, gradients of 1e20 would give it as infinite."""
    gradients = [tensor.grad for tensor in tensors if tensor.grad is not None]
    norms = [torch.linalg.vector_norm(gradient, dtype=torch.float64) for gradient in gradients]
    nn.utils.clip_grads_with_norm_(tensors, most, torch.stack(norms).norm())
