"""Turns a loss into new weights, with parameter groups, a schedule of rates and clipping."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from ordbench.backbones.base import Backbone
from ordbench.bench.trial import TrainSettings
from ordbench.heads.base import Parameters, Update

FUSED = True
"""Whether one kernel updates all of a group's tensors. CPUs and GPUs both have such kernels."""
_ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
_SGD = {"dampening": 0, "nesterov": False, "maximize": False}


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


@dataclass
class _Group:
    """Tensors that have the same learning rate and weight decay."""

    tensors: list[Tensor]
    initial_rate: float
    decay: float
    rate: Any
    """The scheduled rate, as a number or as a tensor on the device."""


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
        self._groups = [
            _Group(tensors, rate, decay, tensors[0].new_full((), rate) if in_graph else rate)
            for (rate, decay), tensors in alike.items()
        ]
        self._state = {tensor: _initial_state(tensor, settings) for tensor in self.tensors}

    def set_next_rates(self) -> None:
        """Move the schedule on by one step. This part of a step runs outside any CUDA graph."""
        factor = schedule(self.settings, self.steps, self.steps_per_epoch)
        if factor != self.rate_factor:
            for group in self._groups:
                if isinstance(group.rate, Tensor):
                    group.rate.fill_(group.initial_rate * factor)
                else:
                    group.rate = group.initial_rate * factor
        self.steps += 1
        self.rate_factor = factor

    def step(self, loss: Tensor) -> None:
        """Backpropagate, clip the gradients and update the weights."""
        if not self.tensors:  # As when a GP's only threshold is fixed.
            return
        for tensor in self.tensors:
            tensor.grad = None
        loss.backward(inputs=self.tensors)
        if self.settings.clip_norm is not None:
            _clip(self.tensors, self.settings.clip_norm)
        with torch.no_grad():
            for group in self._groups:
                self._update(group)

    def _update(self, group: _Group) -> None:
        """Call torch's functions. Its optimiser classes would double a linear head's update."""
        tensors = [tensor for tensor in group.tensors if tensor.grad is not None]
        gradients: list[Any] = [tensor.grad for tensor in tensors]
        options: dict[str, Any] = {"lr": group.rate, "weight_decay": group.decay, "fused": FUSED}

        def each(key: str) -> list[Any]:
            return [self._state[tensor].get(key) for tensor in tensors]

        if self.settings.optimizer == "sgd":
            options |= _SGD | {"momentum": self.settings.momentum}
            sgd(tensors, gradients, each("momentum_buffer"), **options)
        else:
            options |= _ADAM | {"decoupled_weight_decay": self.settings.optimizer == "adamw"}
            adam(
                tensors, gradients, each("exp_avg"), each("exp_avg_sq"), [], each("step"), **options
            )

    def state(self) -> dict[str, Tensor]:
        """Return the state for a checkpoint, with keys such as `0.exp_avg` for the first tensor."""
        state = {"steps": torch.tensor(self.steps)}
        for index, tensor in enumerate(self.tensors):
            state |= {f"{index}.{k}": v.contiguous() for k, v in self._state[tensor].items()}
        return state

    def load(self, state: dict[str, Tensor]) -> None:
        """Go on from a checkpoint's `state`."""
        self.steps = int(state.pop("steps"))
        for name, value in state.items():
            index, key = name.split(".")
            self._state[self.tensors[int(index)]][key].copy_(value)


def _initial_state(tensor: Tensor, settings: TrainSettings) -> dict[str, Tensor]:
    """Start a tensor's moments at 0. A fused update needs them in that tensor's own layout."""
    if settings.optimizer == "sgd":
        return {"momentum_buffer": torch.zeros_like(tensor)} if settings.momentum else {}
    moments = {key: torch.zeros_like(tensor) for key in ("exp_avg", "exp_avg_sq")}
    return moments | {"step": torch.zeros((), device=tensor.device)}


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
