"""Ordinal heads: plain `nn.Module`s from features to a loss and a prediction."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ordbench.registry import Entry, Registry

if TYPE_CHECKING:
    from ordbench.heads.base import Head

HEADS: "Registry[type[Head]]" = Registry(
    "head",
    {
        "softmax": Entry(f"{__name__}.softmax:Softmax", "One logit a rank; ignores the order"),
        "clm": Entry(f"{__name__}.clm:CumulativeLink", "Cumulative link: logit, probit, cloglog"),
        "gp": Entry(f"{__name__}.gp:GaussianProcess", "Sparse variational GP, ordinal likelihood"),
        "cnnpor": Entry(f"{__name__}.cnnpor:CNNPOR", "Softmax with a pairwise ranking hinge"),
        "unimodal": Entry(f"{__name__}.unimodal:Unimodal", "Binomial or Poisson probabilities"),
        "constant": Entry(f"{__name__}.constant:Constant", "The training rank shares: the floor"),
    },
)


def create_head(name: str, in_features: int, rank_counts: Sequence[int], **options: Any) -> "Head":
    """Build a head for `in_features` features and the training images' count in each rank."""
    head = HEADS.load(name)
    return head(in_features, rank_counts, head.Config.parse(options))
