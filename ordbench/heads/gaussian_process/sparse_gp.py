"""A sparse variational Gaussian process over feature vectors."""

import warnings
from typing import Any

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from ordbench.heads.base import Parameters
from ordbench.heads.gaussian_process.algebra import JITTER, TraceMinusLogDet, WhitenedKernel
from ordbench.heads.options import LossOptions

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "`torch.jit.script` is")  # Users cannot act on it.
    import gpytorch


class GPOptions(LossOptions):
    """The options that both GP heads have."""

    width: PositiveInt = 100
    """The width of the projection that feeds the GP."""
    inducing_points: PositiveInt = 150
    linear_mean: bool = True
    variational_rate_factor: PositiveFloat = 10.0


class SparseGP(gpytorch.models.ApproximateGP):  # type: ignore[misc]
    """Independent GPs that share an RBF kernel and M inducing points.

    Each has its own whitened posterior, and a linear or zero prior mean.
    """

    def __init__(self, options: GPOptions, outputs: int) -> None:
        width = options.width
        points = options.inducing_points
        batch = torch.Size([outputs] if outputs > 1 else [])
        posterior = gpytorch.variational.CholeskyVariationalDistribution(points, batch)
        strategy = gpytorch.variational.VariationalStrategy(
            self, torch.randn(points, width), posterior
        )
        super().__init__(strategy)
        # The posterior is built equal to the prior. Left alone, GPyTorch would add noise to it in
        # the first call, even one that only predicts.
        strategy.variational_params_initialized.fill_(1)
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
        self.kernel.base_kernel.lengthscale = width**0.5
        self.trend = nn.Linear(width, outputs, bias=False) if options.linear_mean else None
        self.register_buffer("lower", torch.ones(points, points).tril(), persistent=False)
        self.rate_factor = options.variational_rate_factor

    def forward(self, x: Tensor) -> Any:
        """Return the prior at x without its mean, which `marginals` adds."""
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    def train(self, mode: bool = True) -> "SparseGP":
        """Stay in training mode. In eval mode, GPyTorch caches factors that then go stale."""
        return super().train(True)

    def marginals(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (N, outputs) posterior mean and variance at the (N, width) inputs x.

        With K_zz = LLᵀ and A = L⁻¹K_zx, they are Aᵀm and k(x, x) + diag(Aᵀ(S − I)A). GPyTorch's own
        call takes several times as long, and makes the host wait for the device.
        """
        points = self.variational_strategy.inducing_points
        q = self._posterior
        scale = self.kernel.outputscale
        length = self.kernel.base_kernel.lengthscale
        rows = (torch.cat([points, x]) - points[0].detach()) / length
        a = WhitenedKernel.apply(rows, len(points), scale)
        roots = q.chol_variational_covar * self.lower  # S = RRᵀ
        spread = a.T.expand(*q.batch_shape, -1, -1) @ roots
        variance = torch.atleast_2d((spread * spread).sum(-1) - (a * a).sum(0)).T + (scale + JITTER)
        mean = a.T @ torch.atleast_2d(q.variational_mean).T
        return mean if self.trend is None else mean + self.trend(x), variance.clamp_min(1e-6)

    def kl(self) -> Tensor:
        """KL(q(u) ‖ p(u)) = (tr S − log det S + mᵀm − M) / 2, as the whitened prior is N(0, I)."""
        q = self._posterior
        means = q.variational_mean.flatten()
        of_covariance = TraceMinusLogDet.apply(q.chol_variational_covar, self.lower)
        return (of_covariance + means @ means - len(means)) / 2

    @property
    def _posterior(self) -> Any:
        return self.variational_strategy._variational_distribution

    def parameter_groups(self) -> list[Parameters]:
        """Turn weight decay off, since the KL term regularises the GP."""
        return [
            Parameters(list(self.variational_parameters()), self.rate_factor, decay=False),
            Parameters(list(self.hyperparameters()), decay=False),
        ]

    @torch.no_grad()
    def place(self, x: Tensor) -> None:
        """Put the inducing points on rows of x, and the length scale at their median distance.

        At GPyTorch's defaults every kernel value between 100-wide features underflows, and no
        gradient reaches the backbone.
        """
        points = self.variational_strategy.inducing_points
        distances = torch.pdist(x)
        distances = distances[distances > 0]
        scale = distances.median().clamp_min(1e-3) if len(distances) else x.new_ones(())
        order = torch.randperm(len(x), device=x.device)
        points.copy_(x[order[torch.arange(len(points), device=x.device) % len(x)]])
        # With fewer rows than points, rows repeat, and equal points make the kernel singular.
        repeats = points[len(x) :]
        repeats += torch.randn_like(repeats) * scale / (2 * x.shape[1] ** 0.5)
        self.kernel.base_kernel.lengthscale = scale
