"""The options that heads share, and the pairings of head, loss and decoder that make no sense."""

import typing
from typing import Any, Self

from pydantic import Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from ordbench.heads import LOSSES
from ordbench.heads.base import Head
from ordbench.heads.losses import LossName
from ordbench.heads.losses.soft_labels import SoftLabelName
from ordbench.registry import Component, name_and_options, names_code
from ordbench.settings import listed_values

_NEEDS = {
    **dict.fromkeys(LOSSES.entries, "rank probabilities"),
    **dict.fromkeys(["mode", "median", "mean"], "rank probabilities"),
    "interval": "a latent with learned thresholds",
    "bce": "a logit for each question y > k",
}


class Pairing(Head.Config):
    """Says why a head cannot take a loss or decoder that other heads do."""

    @field_validator("loss", "decoder", mode="before", check_fields=False)
    @classmethod
    def _explain_refusal(cls, written: Any, info: ValidationInfo) -> Any:
        allowed = listed_values(cls.model_fields[info.field_name or ""].annotation)
        is_loss = info.field_name == "loss"
        if not allowed or written in allowed:
            return written
        name = name_and_options(written)[0] if is_loss and isinstance(written, dict) else written
        needs = _NEEDS.get(name) if isinstance(name, str) else None
        if is_loss and (names_code(name) or isinstance(name, type | Component)):
            name, needs = getattr(name, "__name__", name), "rank probabilities"
        if is_loss and cls.takes_any_loss():
            allowed = (*dict.fromkeys((*allowed, *LOSSES.entries)),)
            needs = needs if name == "bce" else None
        if needs and name not in allowed:
            raise ValueError(
                f"{name!r} needs {needs}, which this head lacks. Choose from: {', '.join(allowed)}"
            )
        return written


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
        """Say yes unless the head has narrowed `loss` to fewer than the four plain losses."""
        declared = cls.model_fields["loss"].annotation
        listed = set(listed_values(declared))
        return declared in (str, Any) or listed >= set(typing.get_args(LossName))
