"""Ordinal heads: plain `nn.Module`s that turn features into a loss and a prediction."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ordbench import built_ins
from ordbench.registry import PluginRegistry, in_package

if TYPE_CHECKING:
    from ordbench.heads.base import Batch, Head, Parameters, Prediction, Stage, Update
    from ordbench.heads.feature_methods.base import FeatureLoss, FeatureMethod
    from ordbench.heads.losses.base import OrdinalLoss, PerImageLoss
    from ordbench.heads.probability import ProbabilityHead

__all__ = ["HEADS", "Head", "Parameters", "Prediction", "Stage", "Update", "create_head"]
__all__ += ["LOSSES", "OrdinalLoss", "PerImageLoss", "ProbabilityHead", "create_loss"]
__all__ += ["FEATURE_METHODS", "Batch", "FeatureLoss", "FeatureMethod", "create_feature_method"]
_MODULES = {
    **dict.fromkeys(["FeatureLoss", "FeatureMethod"], "feature_methods.base"),
    **dict.fromkeys(["Batch", "Head", "Parameters", "Prediction", "Stage", "Update"], "base"),
    **dict.fromkeys(["OrdinalLoss", "PerImageLoss"], "losses.base"),
    "ProbabilityHead": "probability",
}

HEADS: "PluginRegistry[Head]" = PluginRegistry(
    "head", in_package(__name__, built_ins.HEADS), base=f"{__name__}:Head", required=("predict",)
)
LOSSES: "PluginRegistry[OrdinalLoss]" = PluginRegistry(
    "loss", in_package(f"{__name__}.losses", built_ins.LOSSES), base=f"{__name__}:OrdinalLoss"
)
FEATURE_METHODS: "PluginRegistry[FeatureMethod]" = PluginRegistry(
    "feature method",
    in_package(f"{__name__}.feature_methods", built_ins.FEATURE_METHODS),
    base=f"{__name__}:FeatureMethod",
)


def create_head(
    name: "str | type[Head]", in_features: int, rank_counts: Sequence[int], **options: Any
) -> "Head":
    """Build a head. Raise InputError for an unknown name or a wrong option.

    Args:
        name: The name of a built-in head or a plug-in, or a subclass of `Head`.
        in_features: The number of features per image.
        rank_counts: The number of training images in each rank, from the lowest rank up.
        **options: The head's options, as in a sweep file.
    """
    head = HEADS.load(name)
    return head(in_features, rank_counts, head.Config.parse(options))


def create_loss(
    name: "str | type[OrdinalLoss]", rank_counts: Sequence[int], **options: Any
) -> "OrdinalLoss":
    """Build a loss, to be called on (N, K) log-probabilities and (N,) true ranks.

    Args:
        name: The name of a built-in loss or a plug-in, or a subclass of `OrdinalLoss`.
        rank_counts: The number of training images in each rank, from the lowest rank up.
        **options: The loss's options, as in a sweep file.
    """
    loss = LOSSES.load(name)
    return loss(rank_counts, loss.Config.parse(options))


def create_feature_method(
    name: "str | type[FeatureMethod]", in_features: int, rank_counts: Sequence[int], **options: Any
) -> "FeatureMethod":
    """Build a feature method. A `FeatureLoss` is called on (N, D) features and (N,) true ranks.

    Args:
        name: The name of a built-in method or a plug-in, or a subclass of `FeatureMethod`.
        in_features: The number of features per image.
        rank_counts: The number of training images in each rank, from the lowest rank up.
        **options: The method's options, as in a sweep file.
    """
    method = FEATURE_METHODS.load(name)
    return method(in_features, rank_counts, method.Config.parse(options))


def __getattr__(name: str) -> Any:
    """Import torch on first use, so that listing heads is instant."""
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
