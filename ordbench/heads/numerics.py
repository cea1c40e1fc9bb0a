"""Functions whose values and gradients stay finite far from zero.

Each branch of a `where` gets a masked input: an infinite value in the branch not taken would still
make the gradient NaN, and `clamp` has zero gradient at its bound.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def softplus(x: Tensor) -> Tensor:
    """log(1 + eˣ). At torch's own threshold of 20 it would be wrong in float64."""
    return F.softplus(x, threshold=40)


def inverse_softplus(y: Tensor) -> Tensor:
    return y + log1mexp(y)


def log_softplus(x: Tensor) -> Tensor:
    low = x < -20
    return torch.where(low, x, softplus(x.masked_fill(low, 0)).log())


def log1mexp(x: Tensor) -> Tensor:
    """log(1 − e⁻ˣ) for x > 0."""
    return torch.log(-torch.expm1(-x))


def log1mexp_of_exp(t: Tensor) -> Tensor:
    """log(1 − exp(−eᵗ))"""
    low, high = t < -20, t > 7  # Above 7, the value is 0 even in float64.
    e = t.masked_fill(high, 7).exp()
    return torch.where(low, t - e / 2, log1mexp(e.masked_fill(low, 1)))


def capped_exp(x: Tensor, cap: float | None = None) -> Tensor:
    """eˣ, continued by its tangent from x = `cap`.

    By default that is e²⁴ below the largest float (x = 64.7 in float32), the margin that sums over
    a batch and the chain rule need to stay finite.
    """
    cap = math.log(torch.finfo(x.dtype).max) - 24 if cap is None else cap
    high = x > cap
    return torch.where(high, math.exp(cap) * (1 + x - cap), x.masked_fill(high, 0).exp())
