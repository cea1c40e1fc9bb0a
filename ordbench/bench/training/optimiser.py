"""Turns a loss into new weights, with parameter groups, a schedule of rates and clipping."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn, optim

from ordbench.backbones.base import Backbone
from ordbench.bench.trial import TrainSettings
from ordbench.heads.base import Parameters, Update


def schedule(settings: TrainSettings, step: int, steps_per_epoch: int) -> float:
    """Return the factor on the learning rates at a stage's step, which counts from 0."""
    warmup = settings.warmup_epochs * steps_per_epoch
    factor = min(1, (step + 1) / warmup) if warmup else 1
    if settings.schedule == "exponential":
        return factor * math.exp(-settings.lr_decay * (step // steps_per_epoch))
    if settings.schedule == "cosine":
        progress = max(0, step - warmup) / (settings.epochs * steps_per_epoch - warmup)
        return factor * (1 + math.cos(math.pi * progress)) / 2
    return factor


def _torch_optimiser(groups: list[dict[str, Any]], settings: TrainSettings) -> optim.Optimizer:
    """Build the optimiser that the settings name, for groups that have their rate and decay."""
    if settings.optimizer != "sgd":
        kind = optim.AdamW if settings.optimizer == "adamw" else optim.Adam
        return kind(groups, fused=True, capturable=isinstance(groups[0]["lr"], Tensor))
    sgd = optim.SGD(groups, momentum=settings.momentum, fused=True)
    if settings.momentum:  # Fused SGD fails if a tensor gets its first gradient after the others.
        for tensor in (tensor for group in groups for tensor in group["params"]):
            sgd.state[tensor]["momentum_buffer"] = torch.zeros_like(tensor)
    return sgd


class Optimiser:
    """Carries out one of a stage's updates on each batch, at the scheduled learning rates.

    With `in_graph` the rates are tensors on the device, so that a CUDA graph sees them change.
    """

    def __init__(
        self,
        update: Update,
        backbone: nn.Module,
        settings: TrainSettings,
        steps_per_epoch: int,
        in_graph: bool = False,
    ) -> None:
        self.settings = settings
        self.steps_per_epoch = steps_per_epoch
        self.steps = 0
        self.rate_factor = 1.0
        listed = _rates_by_tensor(update, backbone, settings)
        self.tensors = [tensor for tensor, _ in listed]
        alike = defaultdict(list)  # Groups are merged, as each costs a call in every step.
        for tensor, rates in dict(listed).items():  # A tensor's last group counts.
            alike[rates].append(tensor)
        groups = []
        for (rate, decay), tensors in alike.items():
            lr = tensors[0].new_full((), rate) if in_graph else rate
            groups.append({"params": tensors, "lr": lr, "initial_lr": rate, "weight_decay": decay})
        # There may be nothing to train, as when a GP's only threshold is fixed.
        self._torch = _torch_optimiser(groups, settings) if groups else None

    def set_next_rates(self) -> None:
        """Move the schedule on by one step. This part of a step runs outside any CUDA graph."""
        factor = schedule(self.settings, self.steps, self.steps_per_epoch)
        if self._torch is not None and factor != self.rate_factor:
            for group in self._torch.param_groups:
                if isinstance(group["lr"], Tensor):
                    group["lr"].fill_(group["initial_lr"] * factor)
                else:
                    group["lr"] = group["initial_lr"] * factor
        self.steps += 1
        self.rate_factor = factor

    def step(self, loss: Tensor) -> None:
        """Backpropagate, clip the gradients and update the weights."""
        if self._torch is not None:
            for tensor in self.tensors:  # `zero_grad` takes as long as a linear head's step.
                tensor.grad = None
            loss.backward(inputs=self.tensors)
            if self.settings.clip_norm is not None:
                _clip(self.tensors, self.settings.clip_norm)
            self._torch.step()

    def state(self) -> dict[str, Tensor]:
        """Return the state for a checkpoint, with keys such as `0.exp_avg` for the first tensor."""
        state = {"steps": torch.tensor(self.steps)}
        for index, tensor in enumerate(self.tensors):
            assert self._torch is not None
            state |= {f"{index}.{k}": v.contiguous() for k, v in self._torch.state[tensor].items()}
        return state

    def load(self, state: dict[str, Tensor]) -> None:
        """Go on from a checkpoint's `state`."""
        self.steps = int(state.pop("steps"))
        for name, value in state.items():
            assert self._torch is not None
            index, key = name.split(".")
            tensor = self.tensors[int(index)]
            # A fused step walks through memory, so each moment needs its parameter's layout.
            like = value.to(tensor.device) if key == "step" else tensor
            self._torch.state[tensor][key] = torch.empty_like(like).copy_(value)


def _rates_by_tensor(
    update: Update, backbone: nn.Module, settings: TrainSettings
) -> list[tuple[Tensor, tuple[float, float]]]:
    """List the tensors that an update trains, each with its learning rate and weight decay."""
    groups = [(group, settings.head_lr or settings.lr) for group in update.parameters]
    if update.backbone:
        groups += [(group, settings.lr) for group in _backbone_groups(backbone)]
    layer_factors = _layer_factors(backbone, settings.layer_decay)
    listed = []
    for group, base_lr in groups:
        for tensor in group.tensors:
            if tensor.requires_grad and tensor.numel():
                lr = base_lr * group.rate_factor * layer_factors.get(tensor, 1)
                listed.append((tensor, (lr, settings.weight_decay * group.decay)))
    return listed


def _backbone_groups(backbone: nn.Module) -> list[Parameters]:
    """Decay the backbone's matrices, except for such tables as tokens and position embeddings."""
    tables = set(backbone.parameters_without_decay() if isinstance(backbone, Backbone) else ())
    matrices, vectors = Parameters.by_shape(backbone)
    # The order stays, since a checkpoint numbers the tensors.
    return [*(Parameters([t], decay=t not in tables) for t in matrices.tensors), vectors]


def _layer_factors(backbone: nn.Module, decay: float) -> dict[Tensor, float]:
    """Give the last block's tensors the factor 1, those of the one before it `decay`, and so on."""
    if decay == 1 or not isinstance(backbone, Backbone):
        return {}
    blocks = reversed(backbone.parameters_by_block())
    return {tensor: decay**depth for depth, block in enumerate(blocks) for tensor in block}


def _clip(tensors: list[Tensor], largest_norm: float) -> None:
    """Clip by a norm taken in float64. In float32, gradients of 1e20 have an infinite norm."""
    gradients = [tensor.grad for tensor in tensors if tensor.grad is not None]
    norms = [torch.linalg.vector_norm(gradient, dtype=torch.float64) for gradient in gradients]
    nn.utils.clip_grads_with_norm_(tensors, largest_norm, torch.stack(norms).norm())
