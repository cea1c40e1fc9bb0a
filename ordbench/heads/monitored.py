"""What heads, losses and feature methods know of training, and how they report to it."""

from typing import Any

import torch
from torch import Tensor, nn


class Monitored(nn.Module):
    """A module that can read the progress of training, and log terms of its loss."""

    progress: Tensor
    """The fraction of this stage's steps that are done. It is 1 unless a trainer sets it."""

    def __init__(self) -> None:
        super().__init__()
        # A tensor and not a float, so that a step that is replayed as a CUDA graph sees it change.
        self.register_buffer("progress", torch.ones(()), persistent=False)
        self._logged: dict[str, tuple[Tensor, Tensor]] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        """Let a subclass use the name `progress` for a plain value of its own."""
        if name == "progress" and not isinstance(value, Tensor):
            delattr(self, name)
        super().__setattr__(name, value)

    def log(self, **terms: Tensor | float) -> None:
        """Record terms of the loss. A trial's history and MLflow get their means per epoch."""
        for name, term in terms.items():
            if name not in self._logged:
                self._logged[name] = (self.progress.new_zeros(()), self.progress.new_zeros(()))
            total, calls = self._logged[name]
            total += term.detach().float().mean() if isinstance(term, Tensor) else term
            calls += 1

    def take_logged(self) -> dict[str, float]:
        """Return the mean of each term since the last call."""
        means = {name: (total / n).item() for name, (total, n) in self._logged.items() if n}
        for total, calls in self._logged.values():
            total.zero_()
            calls.zero_()
        return means


def share_progress(model: nn.Module, progress: Tensor) -> list[Monitored]:
    """Let every part of a model follow one scalar tensor, and return those parts."""
    parts = [module for module in model.modules() if isinstance(module, Monitored)]
    for part in parts:
        if isinstance(part.progress, Tensor):
            part.progress = progress
    return parts
