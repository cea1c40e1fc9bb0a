"""Li et al., "Learning probabilistic ordinal embeddings for uncertainty-aware regression"
(2021)."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from ordbench.heads.base import Batch, Head
from ordbench.heads.feature_methods.base import FeatureLoss
from ordbench.heads.feature_methods.geometry import identity_mask, mean_where, rank_gaps, root
from ordbench.settings import Space

Distance = Literal["symmetric_kl", "wasserstein"]


def kl_from_standard(means: Tensor, log_variances: Tensor) -> Tensor:
    """The mean over images of ½ Σ (μ² + v − log v − 1)."""
    return (means.square() + log_variances.exp() - log_variances - 1).sum(1).mean() / 2


def ordinal_hinge(
    means: Tensor, log_variances: Tensor, ranks: Tensor, margin: float, distance: Distance
) -> Tensor:
    """Average the positive values of δ + D(i, near) − D(i, far), over one triplet per image.

    Image i takes the next image j, and the first k ≠ i with the smallest |d_ik − d_ij| above 0.
    """
    gaps = rank_gaps(ranks)
    j = torch.arange(len(ranks), device=ranks.device).roll(-1)
    beyond_j = gaps - gaps.gather(1, j[:, None])
    is_candidate = (beyond_j != 0) & ~identity_mask(ranks)
    k = beyond_j.abs().masked_fill(~is_candidate, torch.iinfo(gaps.dtype).max).argmin(1)
    j_is_near = beyond_j.gather(1, k[:, None]).squeeze(1) > 0
    variances = log_variances.exp()

    def distance_to(other: Tensor) -> Tensor:
        squares = (means - means[other]).square()
        if distance == "wasserstein":
            return root((squares + (variances.sqrt() - variances[other].sqrt()).square()).sum(1))
        ratios = (variances + squares) / variances[other] + (variances[other] + squares) / variances
        return (ratios - 2).sum(1) / 2

    near, far = torch.where(j_is_near, j, k), torch.where(j_is_near, k, j)
    hinges = margin + distance_to(near) - distance_to(far)
    return mean_where(hinges, (hinges > 0) & is_candidate.any(1))


class POE(FeatureLoss):
    """The features are the means μ of Gaussians, and a layer on them gives the log-variances.

    The loss is the head's, averaged over draws of μ + √v ε, plus α KL + β O.
    """

    calls_heads_step = False
    search_space: ClassVar[Space] = {
        "feature_method.kl_weight": {"log": [1e-5, 1e-2]},
        "feature_method.ordinal_weight": {"log": [1e-5, 1e-2]},
    }

    class Config(FeatureLoss.Config):
        kl_weight: NonNegativeFloat = 1e-4
        ordinal_weight: NonNegativeFloat = 1e-4
        margin: NonNegativeFloat = 5.0
        distance: Distance = "symmetric_kl"
        draws: int = Field(50, ge=1, le=1000)

        def smallest_batch(self) -> int:
            return 3

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.spread = nn.Linear(in_features, in_features, bias=False)
        self.spread_scale = nn.Parameter(torch.ones(in_features))
        self.spread_shift = nn.Parameter(torch.zeros(in_features))

    def log_variances(self, features: Tensor) -> Tensor:
        """Normalise by the batch. Only training needs variances, so no statistics are kept."""
        values = self.spread(features)
        variance, mean = torch.var_mean(values, 0, correction=0)
        return (values - mean) * (variance + 1e-5).rsqrt() * self.spread_scale + self.spread_shift

    def forward(self, features: Tensor, ranks: Tensor) -> Tensor:
        return self._penalties(features, self.log_variances(features), ranks)

    def training_step(self, head: Head, batch: Batch) -> Tensor:
        means = batch.embed(batch.inputs)
        log_variances = self.log_variances(means)
        sds = (log_variances / 2).exp()
        # Each draw is a batch of its own, as a head's loss may compare the images of a batch.
        draws = (means.addcmul(sds, torch.randn_like(sds)) for _ in range(self.config.draws))
        of_head = torch.stack([head.loss(draw, batch.ranks) for draw in draws]).mean()
        self.log(head=of_head)
        return of_head + self._penalties(means, log_variances, batch.ranks)

    def _penalties(self, means: Tensor, log_variances: Tensor, ranks: Tensor) -> Tensor:
        config = self.config
        kl = kl_from_standard(means, log_variances)
        ordinal = ordinal_hinge(means, log_variances, ranks, config.margin, config.distance)
        self.log(kl=kl, ordinal=ordinal)
        return config.kl_weight * kl + config.ordinal_weight * ordinal
