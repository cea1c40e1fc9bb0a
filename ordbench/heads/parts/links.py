"""Cumulative links: log p(k | f) = log[F(b_k − f) − F(b_(k−1) − f)], without subtracting CDFs.

Throughout, lo = b_(k−1) − f and hi = b_k − f. Their gap comes from its own parameter, since
hi − lo loses it when f is large.
"""

import math
from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads.numerics import (
    capped_exp,
    log1mexp,
    log1mexp_of_exp,
    log_softplus,
    softplus,
)

LinkName = Literal["logit", "probit", "cloglog", "aranda_ordaz"]


class Link(nn.Module, ABC):
    """A distribution function F, with the logarithms that a cumulative model needs of it."""

    @abstractmethod
    def quantile(self, p: Tensor) -> Tensor:
        """F⁻¹(p)"""

    @abstractmethod
    def log_cdf(self, z: Tensor) -> Tensor:
        """log F(z)"""

    @abstractmethod
    def log_between(self, lo: Tensor, hi: Tensor, gap: Tensor) -> Tensor:
        """log[F(hi) − F(lo)]"""

    def log_survival(self, z: Tensor) -> Tensor:
        """log[1 − F(z)]. This default holds for symmetric links."""
        return self.log_cdf(-z)

    def survival(self, z: Tensor) -> Tensor:
        """1 − F(z). Going through the logarithm keeps a gradient where the value is near 1."""
        return self.log_survival(z).exp()

    def learned(self) -> dict[str, Tensor]:
        return {}

    def log_probs(self, latent: Tensor, thresholds: Tensor, gaps: Tensor) -> Tensor:
        """Turn (...) latents, (..., K−1) thresholds and (..., K−2) gaps into (..., K) log p."""
        z = thresholds - latent.unsqueeze(-1)
        inner = self.log_between(z[..., :-1], z[..., 1:], gaps)
        return torch.cat([self.log_cdf(z[..., :1]), inner, self.log_survival(z[..., -1:])], -1)


class Logit(Link):
    """F(z) = 1 / (1 + e⁻ᶻ)"""

    def quantile(self, p: Tensor) -> Tensor:
        return torch.logit(p)

    def log_cdf(self, z: Tensor) -> Tensor:
        return F.logsigmoid(z)

    def log_between(self, lo: Tensor, hi: Tensor, gap: Tensor) -> Tensor:
        return F.logsigmoid(hi) + F.logsigmoid(-lo) + log1mexp(gap)


class Cloglog(Link):
    """F(z) = 1 − exp(−eᶻ)"""

    def quantile(self, p: Tensor) -> Tensor:
        return torch.log(-torch.log1p(-p))

    def log_cdf(self, z: Tensor) -> Tensor:
        return log1mexp_of_exp(z)

    def log_survival(self, z: Tensor) -> Tensor:
        return -capped_exp(z)

    def survival(self, z: Tensor) -> Tensor:
        return (-z.clamp_max(7).exp()).exp()  # Above 7, it is 0 even in float64.

    def log_between(self, lo: Tensor, hi: Tensor, gap: Tensor) -> Tensor:
        return self.log_survival(lo) + self.log_cdf(hi + log1mexp(gap))


class Probit(Link):
    """F = Φ. torch's own `log_ndtr` has a wrong float32 gradient far from zero."""

    def quantile(self, p: Tensor) -> Tensor:
        return torch.special.ndtri(p)

    def log_cdf(self, z: Tensor) -> Tensor:
        return self._remainder(z) - z.masked_fill(z >= 0, 0).square() / 2

    def survival(self, z: Tensor) -> Tensor:
        return torch.special.erfc(z / math.sqrt(2)) / 2

    def log_between(self, lo: Tensor, hi: Tensor, gap: Tensor) -> Tensor:
        # Mirror the interval into the left tail, where Φ keeps its relative precision.
        mirror = lo + hi > 0
        lower, upper = torch.where(mirror, -hi, lo), torch.where(mirror, -lo, hi)
        # log Φ(upper) − log Φ(lower), with the difference of squares factored so as not to cancel.
        squares = torch.where(upper < 0, -gap * (lower + upper), lower.square()) / 2
        log_ratio = squares + (self._remainder(upper) - self._remainder(lower))
        return self.log_cdf(upper) + log1mexp(log_ratio.clamp_min(torch.finfo(lo.dtype).tiny))

    @staticmethod
    def _remainder(z: Tensor) -> Tensor:
        """log Φ(z) + min(z, 0)² / 2, which grows only like log |z|."""
        negative = z < 0
        x = z / math.sqrt(2)
        left = torch.log(torch.special.erfcx(-x.masked_fill(~negative, 0)) / 2)
        right = torch.log1p(-torch.special.erfc(x.masked_fill(negative, 0)) / 2)
        return torch.where(negative, left, right)


class ArandaOrdaz(Link):
    """F(z) = 1 − (1 + λeᶻ)^(−1/λ), with λ learned.

    It starts as the logit, at λ = 1, and nears the cloglog as λ → 0. It is computed as 1 − exp(−H),
    with the hazard H(z) = softplus(z + log λ) / λ.
    """

    BOUND = 8.0
    """The largest value of |log λ|."""

    def __init__(self) -> None:
        super().__init__()
        self.shape = nn.Parameter(torch.zeros(()))

    @property
    def log_lambda(self) -> Tensor:
        return self.BOUND * torch.tanh(self.shape / self.BOUND)

    def quantile(self, p: Tensor) -> Tensor:
        log_lambda = self.log_lambda
        return torch.expm1(-log_lambda.exp() * torch.log1p(-p)).log() - log_lambda

    def log_cdf(self, z: Tensor) -> Tensor:
        log_lambda = self.log_lambda
        return log1mexp_of_exp(log_softplus(z + log_lambda) - log_lambda)

    def log_survival(self, z: Tensor) -> Tensor:
        log_lambda = self.log_lambda
        return -softplus(z + log_lambda) / log_lambda.exp()

    def log_between(self, lo: Tensor, hi: Tensor, gap: Tensor) -> Tensor:
        # H(hi) − H(lo) = log[1 + s(lo + log λ)(e^gap − 1)] / λ
        log_lambda = self.log_lambda
        rise = gap + log1mexp(gap) - softplus(-lo - log_lambda)
        return self.log_survival(lo) + log1mexp_of_exp(log_softplus(rise) - log_lambda)

    def learned(self) -> dict[str, Tensor]:
        return {"lambda": self.log_lambda.exp()}


LINKS: dict[LinkName, type[Link]] = {
    "logit": Logit,
    "probit": Probit,
    "cloglog": Cloglog,
    "aranda_ordaz": ArandaOrdaz,
}
