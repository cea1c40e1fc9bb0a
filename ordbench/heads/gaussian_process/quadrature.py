"""Expectations under a Gaussian as weighted sums over fixed points, which lie along dimension 0."""

import torch
from scipy.special import roots_hermitenorm
from torch import Tensor, nn


class Rule(nn.Module):
    """Nodes and weights that stand for a standard Gaussian."""

    nodes: Tensor
    log_weights: Tensor

    def __init__(self, nodes: Tensor, log_weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("nodes", nodes.float(), persistent=False)
        self.register_buffer("log_weights", log_weights.log_softmax(0).float(), persistent=False)

    def points(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Place the nodes for an (N, ...) mean and variance, giving (nodes, N, ...)."""
        return mean + variance.sqrt() * self.nodes.unsqueeze(1)

    def mean(self, values: Tensor) -> Tensor:
        return (values.flatten(1).T @ self.log_weights.exp()).view(values.shape[1:])

    def log_mean_exp(self, values: Tensor) -> Tensor:
        return (values.movedim(0, -1) + self.log_weights).logsumexp(-1)


class GaussHermite(Rule):
    """The rule for one latent."""

    def __init__(self, nodes: int) -> None:
        points, weights = map(torch.from_numpy, roots_hermitenorm(nodes))
        super().__init__(points, weights.log())


class Sobol(Rule):
    """The rule for several independent latents: quasi-random points and their mirror images."""

    def __init__(self, nodes: int, latents: int) -> None:
        uniform = torch.quasirandom.SobolEngine(latents, scramble=True, seed=0).draw(nodes // 2)
        half = torch.special.ndtri(uniform.clamp(1e-6, 1 - 1e-6))
        half /= half.square().mean(0).sqrt()  # So that each latent's variance is exact.
        super().__init__(torch.cat([half, -half]), torch.zeros(2 * len(half)))
