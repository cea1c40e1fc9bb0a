"""A trial: one model to train, fully described, and named by a hash of that description."""

import hashlib
import json
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from ordbench.files import Record
from ordbench.settings import Settings

TRAINING_REVISION = 1
"""Raise it when the training loop gives other numbers for the same settings."""


class TrainSettings(Settings):
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 64
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    sampling: Literal["auto", "plain", "balanced", "every_rank"] = "auto"
    """`auto` is what the head asks for."""


class Trial(Record):
    id: str
    dataset: str
    """The data set's digest."""
    fold: int
    seed: int
    metric: str
    """Picks the best epoch."""
    head: str
    backbone: str
    options: dict[str, dict[str, Any]]
    """All settings of `augment`, `backbone`, `head` and `train`, defaults too."""
    revisions: dict[str, int]

    @classmethod
    def identify(cls, options: dict[str, Settings], **fields: Any) -> Self:
        """The id leaves defaults out, so that a new option does not rename stored trials."""
        changed = {section: settings.changed() for section, settings in options.items()}
        described = json.dumps({**fields, "options": changed}, sort_keys=True)
        return cls(
            id=hashlib.sha256(described.encode()).hexdigest()[:20],
            options={name: settings.model_dump(mode="json") for name, settings in options.items()},
            **fields,
        )
