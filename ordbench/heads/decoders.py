"""Applies `scoring.decoders` to (N, K) log-probabilities, or cuts a latent, to give (N,) ranks."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from ordbench.scoring import decoders as rules
from ordbench.scoring.decoders import DecoderName as DecoderName

ThresholdDecoderName = Literal["interval", DecoderName]


def mode(log_probs: Tensor) -> Tensor:
    return rules.mode(log_probs, torch)


def median(log_probs: Tensor) -> Tensor:
    return rules.median(log_probs.exp(), torch)


def mean(log_probs: Tensor) -> Tensor:
    return rules.mean(log_probs.detach().exp(), torch)


def interval(latent: Tensor, thresholds: Tensor) -> Tensor:
    """Return the rank k with b_(k−1) < f ≤ b_k."""
    return (latent.unsqueeze(1) > thresholds).sum(1)


DECODERS: dict[str, Callable[[Tensor], Tensor]] = {"mode": mode, "median": median, "mean": mean}


def decode_latent(
    decoder: ThresholdDecoderName, log_probs: Tensor, latent: Tensor, thresholds: Tensor
) -> Tensor:
    """Cut the latent at the thresholds, or apply a shared decoder to the probabilities."""
    return interval(latent, thresholds) if decoder == "interval" else DECODERS[decoder](log_probs)
