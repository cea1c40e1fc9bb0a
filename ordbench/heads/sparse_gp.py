"""A sparse variational Gaussian process over feature vectors."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "`torch.jit.script` is")  # GPyTorch's business, not users'.
    import gpytorch
    from linear_operator.utils.errors import NanError, NotPSDError


class SparseGP(gpytorch.models.ApproximateGP):  # type: ignore[misc]
    """An RBF kernel with a linear or zero prior mean, and a whitened posterior at M points."""

    def __init__(self, width: int, inducing_points: int, linear_mean: bool) -> None:
        posterior = gpytorch.variational.CholeskyVariationalDistribution(inducing_points)
        strategy = gpytorch.variational.VariationalStrategy(
            self, torch.randn(inducing_points, width), posterior
        )
        super().__init__(strategy)
        # The posterior is built equal to the prior. Left alone, GPyTorch would add noise to it in
        # the first call, even one that only predicts.
        strategy.variational_params_initialized.fill_(1)
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
        self.kernel.base_kernel.lengthscale = width**0.5
        self.trend = nn.Linear(width, 1, bias=False) if linear_mean else None

    def forward(self, x: Tensor) -> Any:
        """The prior at x."""
        mean = x.new_zeros(len(x)) if self.trend is None else self.trend(x).squeeze(1)
        return gpytorch.distributions.MultivariateNormal(mean, self.kernel(x))

    def train(self, mode: bool = True) -> "SparseGP":
        """Stay in training mode: in the other, GPyTorch caches factors that updates outdate."""
        return super().train(True)

    def marginals(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(N, width) to the (N,) posterior mean and variance."""
        try:
            posterior = self(x)
            return posterior.mean, posterior.variance
        except (NanError, NotPSDError) as error:
            raise FloatingPointError("the GP's kernel matrix is not positive definite") from error

    def kl(self) -> Tensor:
        """KL(q(u) ‖ p(u))"""
        return self.variational_strategy.kl_divergence()

    def posterior_parameters(self) -> list[nn.Parameter]:
        return list(self.variational_parameters())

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
