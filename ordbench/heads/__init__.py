"""Ordinal heads: plain `nn.Module`s from features to a loss and a prediction."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ordbench.registry import Entry, PluginRegistry

if TYPE_CHECKING:
    from ordbench.heads.base import Head, Parameters, Prediction, Stage, Update

__all__ = ["HEADS", "Head", "Parameters", "Prediction", "Stage", "Update", "create_head"]

_BUILT_IN = {
    "softmax": ("softmax:Softmax", "One logit a rank; ignores the order"),
    "clm": ("clm:CumulativeLink", "Cumulative link: logit, probit, cloglog or Aranda-Ordaz"),
    "gp": ("gp:GaussianProcess", "Sparse variational GP with an ordinal likelihood"),
    "cnnpor": ("cnnpor:CNNPOR", "Softmax with a pairwise ranking hinge"),
    "unimodal": ("unimodal:Unimodal", "Binomial or Poisson probabilities"),
    "niu": ("niu:Niu", "An independent logit for each question y > k"),
    "coral": ("coral:CORAL", "The same questions with one shared weight vector"),
    "corn": ("corn:CORN", "A logit for each question y > k, given y ≥ k"),
    "regression": ("regression:Regression", "One output, squared error, rounded"),
    "red_svm": ("red_svm:RedSVM", "An ordinal SVM on a softmax-trained backbone"),
    "gp_multiclass": ("gp_multiclass:MulticlassGP", "One sparse GP a rank; ignores the order"),
    "constant": ("constant:Constant", "The training rank shares: the floor"),
}
HEADS: "PluginRegistry[Head]" = PluginRegistry(
    "head",
    {name: Entry(f"{__name__}.{target}", text) for name, (target, text) in _BUILT_IN.items()},
    base=f"{__name__}:Head",
)


def create_head(
    name: "str | type[Head]", in_features: int, rank_counts: Sequence[int], **options: Any
) -> "Head":
    """Build a head for `in_features` features and the training images' count in each rank.

    `name` is a built-in's, a plug-in's, or the class itself.
    """
    head = HEADS.load(name)
    return head(in_features, rank_counts, head.Config.parse(options))


def __getattr__(name: str) -> Any:
    """Import torch on first use, so that listing heads is instant."""
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.base"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
