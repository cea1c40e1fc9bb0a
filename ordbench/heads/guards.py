"""Gives every head full precision, a check of the true ranks, and the loss that a sweep names."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ordbench.errors import InputError
from ordbench.heads.losses.criterion import UnusableLossError

Method = Callable[..., Any]


def guard(head: type) -> None:
    """Wrap the methods of a head's class that take features, unless a parent class has."""
    for name in ("loss", "predict", "prepare", "calibrate"):
        method = getattr(head, name)
        if hasattr(method, "guarded"):
            continue
        if name == "loss":
            method = _checking_ranks(_replaced_by_chosen_loss(method))
        method = _in_full_precision(method)
        method.guarded = True  # type: ignore[attr-defined]
        setattr(head, name, method)


def _in_full_precision(method: Method) -> Method:
    """Run with autocast off, on features cast to the head's own precision."""

    @functools.wraps(method)
    def wrapped(self: Any, features: Tensor, *args: Any, **kwargs: Any) -> Any:
        dtype = next((parameter.dtype for parameter in self.parameters()), torch.float32)
        features = features if features.dtype == dtype else features.to(dtype)
        device = features.device.type
        if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
            return method(self, features, *args, **kwargs)
        with torch.autocast(device, enabled=False):
            return method(self, features, *args, **kwargs)

    return wrapped


def at_least_float32(convert: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Wrap a conversion of tensors, so that it may move them but never halves their precision."""

    def converted(tensor: Tensor) -> Tensor:
        result = convert(tensor)
        too_coarse = result.dtype in (torch.float16, torch.bfloat16)
        return tensor.to(result.device) if too_coarse else result

    return converted


def _replaced_by_chosen_loss(loss: Method) -> Method:
    """Let the loss that a sweep names take the place of a head's whole `loss` method."""

    @functools.wraps(loss)
    def chosen(self: Any, features: Tensor, ranks: Tensor, *args: Any, **kwargs: Any) -> Any:
        if self._chosen_loss is None:
            return loss(self, features, ranks, *args, **kwargs)
        if (log_probs := self.predict(features).log_probs) is None:
            name = self._chosen_loss.name
            raise UnusableLossError(f"{name!r} needs rank probabilities, which this head lacks")
        return self._chosen_loss(log_probs, ranks)

    return chosen


def _checking_ranks(loss: Method) -> Method:
    """Make a head's `loss` method refuse true ranks of a wrong shape or outside the scale."""

    @functools.wraps(loss)
    def checked(self: Any, features: Tensor, ranks: Tensor, *args: Any, **kwargs: Any) -> Any:
        if ranks.shape != features.shape[:1]:  # (N, 1) would broadcast into a wrong loss.
            raise InputError(
                f"ranks needs one value per image, the shape ({len(features)},), "
                f"not {tuple(ranks.shape)}"
            )
        if self.checks_ranks:
            highest = self.num_ranks - 1
            valid = ranks.long().clamp(0, highest) == ranks
            problem = f"a true rank is outside the scale of whole numbers 0 to {highest}"
            if ranks.is_cuda:  # Reading the answer would stall the device in every step.
                torch._assert_async(valid.all(), problem)
            elif not valid.all():
                raise InputError(f"{problem} (got {ranks[~valid][0].item()})")
        return loss(self, features, ranks.long(), *args, **kwargs)

    return checked
