"""Ordinal heads: plain `nn.Module`s that turn features into a loss and a prediction."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ordbench.registry import Entry, PluginRegistry

if TYPE_CHECKING:
    from ordbench.heads.base import Head, Parameters, Prediction, Stage, Update
    from ordbench.heads.losses.base import OrdinalLoss, PerImageLoss
    from ordbench.heads.probability import ProbabilityHead

__all__ = ["HEADS", "Head", "Parameters", "Prediction", "Stage", "Update", "create_head"]
__all__ += ["LOSSES", "OrdinalLoss", "PerImageLoss", "ProbabilityHead", "create_loss"]
_HOMES = {"OrdinalLoss": "losses.base", "PerImageLoss": "losses.base"}
_HOMES |= {"ProbabilityHead": "probability"}

_BUILT_IN = {
    "softmax": ("softmax:Softmax", "One logit per rank; ignores the order"),
    "clm": ("clm:CumulativeLink", "Cumulative link: logit, probit, cloglog or Aranda-Ordaz"),
    "gp": ("gp:GaussianProcess", "Sparse variational GP with an ordinal likelihood"),
    "cnnpor": ("cnnpor:CNNPOR", "Softmax with a pairwise ranking hinge"),
    "unimodal": ("unimodal:Unimodal", "Binomial or Poisson probabilities"),
    "niu": ("niu:Niu", "An independent logit for each question y > k"),
    "coral": ("coral:CORAL", "A logit for each question y > k, with one shared weight vector"),
    "corn": ("corn:CORN", "A logit for each question y > k, given y ≥ k"),
    "copoc": ("copoc:COPOC", "Unimodal by construction, from a rising sequence folded at zero"),
    "unimodal_net": ("unimodal_net:UnimodalNet", "Unimodal, as the lower of two rising slopes"),
    "ord_acl": ("ord_acl:OrdACL", "Unimodal, from ordered adjacent-category logits"),
    "gaussian": ("gaussian:Gaussian", "A Gaussian over the ranks, with a mean and SD per image"),
    "obd_ecoc": ("obd_ecoc:ObdEcoc", "A sigmoid for each question y > k, and the nearest code"),
    "regression": ("regression:Regression", "One output, squared error, rounded"),
    "red_svm": ("red_svm:RedSVM", "An ordinal SVM on a softmax-trained backbone"),
    "gp_multiclass": ("gp_multiclass:MulticlassGP", "One sparse GP per rank; ignores the order"),
    "constant": ("constant:Constant", "The training set's rank frequencies; ignores the image"),
}
HEADS: "PluginRegistry[Head]" = PluginRegistry(
    "head",
    {name: Entry(f"{__name__}.{target}", text) for name, (target, text) in _BUILT_IN.items()},
    base=f"{__name__}:Head",
)

_LOSSES = {
    "nll": ("cross_entropy:CrossEntropy", "The negative log-likelihood, or cross-entropy"),
    "qwk": ("kappa:Kappa", "One minus the continuous quadratic weighted kappa"),
    "emd": ("earth_mover:EarthMover", "The squared earth mover's distance"),
    "expected_se": ("expected_error:ExpectedError", "The squared error of the expected rank"),
    "dldl": ("dldl:DLDL", "Cross-entropy with a Gaussian label distribution"),
    "dldl_v2": ("dldl_v2:DLDLv2", "dldl plus the absolute error of the expected rank"),
    "mean_variance": ("mean_variance:MeanVariance", "nll plus penalties on the mean and variance"),
    "cdw_ce": ("cdw_ce:CDWCE", "Class distance weighted cross-entropy"),
    "slace": ("slace:SLACE", "Cross-entropy of soft labels with accumulated probabilities"),
    "co2": ("co2:CO2", "nll plus a hinge that asks for one peak, at the true rank"),
}
LOSSES: "PluginRegistry[OrdinalLoss]" = PluginRegistry(
    "loss",
    {name: Entry(f"{__name__}.losses.{target}", text) for name, (target, text) in _LOSSES.items()},
    base=f"{__name__}:OrdinalLoss",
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


def __getattr__(name: str) -> Any:
    """Import torch on first use, so that listing heads is instant."""
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'base')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
