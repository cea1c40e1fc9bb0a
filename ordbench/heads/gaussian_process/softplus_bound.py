"""A piecewise upper bound on softplus, whose expectation under a Gaussian has a closed form.

After Marlin, Khan and Murphy, "Piecewise bounds for estimating Bernoulli-logistic latent Gaussian
models" (ICML 2011). They tabulate minimax pieces; these are computed, for any number of pieces.
"""

import math
from functools import cache

import numpy as np
import torch
from numpy.polynomial import Polynomial, chebyshev
from numpy.typing import NDArray
from scipy import optimize, special
from torch import Tensor, nn

Floats = NDArray[np.float64]
_GRID = 2001
_SLACK = 1e-6
"""Lifts each piece, to cover the rounding to float32 and the points between grid points."""


class SoftplusBound(nn.Module):
    """softplus(x) ≤ c_r + b_r x + a_r x² ≤ softplus(x) + gap, for x in piece r."""

    knots: Tensor
    coefficients: Tensor

    def __init__(self, pieces: int, degree: int) -> None:
        super().__init__()
        knots, coefficients, self.gap = _fit(pieces, degree)
        self.register_buffer("knots", torch.tensor(knots).float(), persistent=False)
        self.register_buffer("coefficients", torch.tensor(coefficients).float(), persistent=False)

    def expectation(self, mean: Tensor, sd: Tensor) -> Tensor:
        """E bound(x) for x ~ N(mean, sd²), in float64, since the moments cancel for a wide x."""
        m = mean.double().unsqueeze(-1)
        s = sd.double().clamp_min(1e-12).unsqueeze(-1)
        z = (self.knots - m) / s
        density = s * torch.exp(-z.square() / 2) / math.sqrt(2 * math.pi)

        def over_pieces(at_knots: Tensor, at_infinity: float) -> Tensor:
            ends = torch.zeros_like(at_knots[..., :1])
            return at_knots.diff(prepend=ends, append=ends + at_infinity)

        # The truncated moments E[xʲ; x in the piece], for j = 0, 1, 2.
        mass = over_pieces(torch.special.ndtr(z), 1)
        first = m * mass - over_pieces(density, 0)
        second = (m.square() + s.square()) * mass - over_pieces((self.knots + m) * density, 0)
        c, b, a = self.coefficients.T
        return (c * mass + b * first + a * second).sum(-1)


@cache
def _fit(pieces: int, degree: int) -> tuple[Floats, Floats, float]:
    """Return the knots, the (pieces, 3) coefficients and the gap.

    The outer pieces are c and c + x, with a gap of softplus(−reach); `reach` is set where the inner
    pieces' gap equals theirs.
    """

    def inner(reach: float) -> list[tuple[Floats, float]]:
        knots = _knots(reach, pieces, degree)
        return [_piece(knots[r], knots[r + 1], degree) for r in range(pieces - 2)]

    def imbalance(reach: float) -> float:
        return max(gap for _, gap in inner(reach)) - math.log1p(math.exp(-reach))

    reach = optimize.brentq(imbalance, 0.1, 20, xtol=1e-2)
    fitted = inner(reach)
    tail = math.log1p(math.exp(-reach))
    coefficients = np.array([[tail, 0, 0], *(piece for piece, _ in fitted), [tail, 1, 0]])
    coefficients[:, 0] += _SLACK
    gap = max(tail, *(gap for _, gap in fitted)) + 2 * _SLACK
    return _knots(reach, pieces, degree), coefficients, gap


def _knots(reach: float, pieces: int, degree: int) -> Floats:
    """Place knots at the density |softplus⁽ᵈ⁺¹⁾|^(1/(d+1)), so that pieces err about equally."""
    x = np.linspace(-reach, reach, _GRID)
    s = special.expit(x)
    derivative = s * (1 - s) * np.abs(1 - 2 * s) ** (degree - 1)
    density = derivative ** (1 / (degree + 1))
    length = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return np.interp(np.linspace(0, length[-1], pieces - 1), length, x)


def _piece(low: float, high: float, degree: int) -> tuple[Floats, float]:
    """Interpolate at Chebyshev points, then lift the polynomial until it clears softplus."""
    points = low + (high - low) * (chebyshev.chebpts1(degree + 1) + 1) / 2
    polynomial = Polynomial.fit(points, np.logaddexp(0, points), degree).convert()
    x = np.linspace(low, high, _GRID)
    excess = polynomial(x) - np.logaddexp(0, x)
    lifted = (polynomial - excess.min()).coef
    return np.pad(lifted, (0, 3 - len(lifted))), float(np.ptp(excess))
