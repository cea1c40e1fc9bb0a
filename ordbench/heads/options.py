"""The options that heads share, and the pairings of head, loss and decoder that make no sense."""

import typing
from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from ordbench.heads import LOSSES
from ordbench.heads.base import Head
from ordbench.heads.losses import LossName
from ordbench.heads.losses.soft_labels import SoftLabelName
from ordbench.registry import Component, name_and_options, names_code
from ordbench.settings import listed_values

_PROBABILITIES = "rank probabilities"
_DECODER_NEEDS = {
    **dict.fromkeys(["mode", "median", "mean"], _PROBABILITIES),
    "interval": "a latent with learned thresholds",
}


class Pairing(Head.Config):
    """Says why a head cannot take a loss or decoder that other heads do."""

    @field_validator("decoder", mode="before", check_fields=False)
    @classmethod
    def _refuse_unfit_decoder(cls, written: Any) -> Any:
        allowed = listed_values(cls.model_fields["decoder"].annotation)
        if allowed and written not in allowed and str(written) in _DECODER_NEEDS:
            raise _refusal(written, _DECODER_NEEDS[written], allowed)
        return written

    @field_validator("loss", mode="before")
    @classmethod
    def _refuse_unfit_loss(cls, written: Any) -> Any:
        allowed = listed_values(cls.model_fields["loss"].annotation)
        if not allowed:
            return written
        name = name_and_options(written)[0] if isinstance(written, dict) else written
        if name in allowed:
            return written
        if name == "bce":
            shared = LOSSES.entries if cls.takes_any_loss() else ()
            raise _refusal(name, "a logit for each question y > k", [*allowed, *shared])
        is_plugin = names_code(name) or isinstance(name, type | Component)
        if not cls.takes_any_loss() and (is_plugin or str(name) in LOSSES.entries):
            raise _refusal(getattr(name, "__name__", name), _PROBABILITIES, allowed)
        return written


def _refusal(name: object, needs: str, allowed: Iterable[str]) -> ValueError:
    choices = ", ".join(dict.fromkeys(allowed))
    return ValueError(f"{name!r} needs {needs}, which this head lacks. Choose from: {choices}")


class LossOptions(Pairing):
    """The options of heads with probabilities. Each head gives `loss` its default."""

    loss: Any
    soft_labels: SoftLabelName = "none"
    soft_weight: float = Field(1.0, gt=0, le=1)
    """The soft label's weight in the target. The true rank has the rest."""
    soft_temperature: PositiveFloat = 1.0
    soft_share: float = Field(0.05, gt=0, le=2 / 9)
    """Past 2/9, the triangle would reach beyond the next ranks."""
    soft_alpha: float = Field(0.1, gt=0, lt=0.5)

    @model_validator(mode="after")
    def _soft_labels_apply(self) -> Self:
        self.only_with("soft_labels", loss="nll")
        self.only_with("soft_weight", soft_labels=typing.get_args(SoftLabelName)[1:])
        self.only_with("soft_temperature", soft_labels="exponential")
        self.only_with("soft_share", soft_labels="triangular")
        self.only_with("soft_alpha", soft_labels="geometric")
        return self

    @classmethod
    def takes_any_loss(cls) -> bool:
        """Say yes unless the head has narrowed `loss` to fewer names than `LossName` has."""
        declared = cls.model_fields["loss"].annotation
        listed = set(listed_values(declared))
        return declared in (str, Any) or listed >= set(typing.get_args(LossName))
