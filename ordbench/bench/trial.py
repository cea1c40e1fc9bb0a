"""A trial: one model to train, fully described, and named by a hash of that description.

An id leaves out what equals a default in this file. So a default here never changes its meaning:
to change what a sweep gets by default, let the planner write the new value out.
"""

import hashlib
import json
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from ordbench.errors import SettingError
from ordbench.files import Record
from ordbench.plugins import Plugin
from ordbench.scoring.decoders import OWN
from ordbench.settings import Settings

TRAINING_REVISION = 1
"""Raise it when the training loop gives other numbers for the same settings."""
FEATURES_REVISION = 1
"""Raise it when a frozen backbone's cached features change."""
Precision = Literal["float32", "bfloat16"]


class TrainSettings(Settings):
    epochs: PositiveInt = 20
    """The epochs of each stage, unless it asks for only a share of them."""
    batch_size: PositiveInt = 64
    sampling: Literal["auto", "plain", "balanced", "every_rank"] = "plain"
    """`auto` is what the head asks for."""
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    momentum: float = Field(0.9, ge=0, lt=1)
    lr: PositiveFloat = 1e-3
    head_lr: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "exponential", "cosine"] = "constant"
    lr_decay: PositiveFloat = 0.025
    """An exponential schedule multiplies the rate by exp(−lr_decay · epoch)."""
    warmup_epochs: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None
    patience: PositiveInt | None = None
    """Stop after this many epochs without a better validation score."""
    class_weights: bool = False
    """Whether an image weighs N / (K n_y) in the loss, so that every rank weighs the same."""
    ema_decay: float | None = Field(None, gt=0, lt=1)
    """Score and keep a moving average of the weights, which decays by this factor per step."""
    tuned_blocks: PositiveInt | None = None
    """Train only this many of the backbone's blocks, counting from its output."""
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Each block of the backbone trains at this factor times the rate of the block after it."""
    precision: Precision = "float32"
    """The backbone's precision. Weights, optimiser and head stay in float32."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.only_with("momentum", optimizer="sgd")
        self.only_with("lr_decay", schedule="exponential")
        if self.warmup_epochs >= self.epochs:
            raise SettingError(("warmup_epochs",), f"has to be below epochs, {self.epochs}")
        return self


class Trial(Record):
    """The stored form of a trial. `TrialSettings.of` turns its options back into typed settings."""

    id: str
    dataset: str
    """The data set's digest."""
    fold: int
    seed: int
    metric: str
    """The validation metric that picks the best epoch."""
    head: str
    backbone: str
    feature_method: str | None = None
    """These three are built-in names, or the names of plug-in classes."""
    options: dict[str, dict[str, Any]]
    """All settings of `augment`, `train` and each component, defaults too."""
    revisions: dict[str, int]
    read: Literal["cache", "stream"] = "cache"
    """Part of the id, since streaming gives other batches."""
    share: float = 1.0
    """The fraction of the training groups that is used."""
    views: int = 0
    """How many augmented copies of each training image have their features cached."""
    plugins: dict[str, Plugin] = Field(default_factory=dict)
    """The user's classes by their kind, such as `head`, `loss` or `feature_method`."""
    weights_digest: str | None = None
    """The digest of the file that the backbone starts from."""
    final: bool = True
    """False for a search's trials, which never see the test split."""
    prune_below: tuple[float | None, ...] = ()
    """For each epoch of the last stage, the `Scorer.sort_key` that it must reach to go on."""
    decoder: str = OWN
    """The rule that `select.decoder` stands for, or `own` if the head keeps its own."""
    standardised: bool = False
    """Whether a frozen backbone's features are standardised by the training split's moments."""

    @property
    def train(self) -> TrainSettings:
        return TrainSettings.parse(self.options["train"])

    @property
    def built_in_rule(self) -> str:
        """The `decoder` option of a built-in head. It is empty for a plug-in."""
        return "" if "head" in self.plugins else self.options["head"].get("decoder", "")

    @property
    def caches_features(self) -> bool:
        return "features" in self.revisions

    def for_prediction(self) -> Self:
        """Leave out the parts that only training calls, so that predicting runs less code."""
        for_training = ("metric", "augmentation", "feature_method")
        plugins = {k: p for k, p in self.plugins.items() if k not in for_training}
        options = self.options | {"augment": self.options["augment"] | {"custom": None}}
        if "head" not in plugins and "loss" in plugins:
            del plugins["loss"]
            options["head"] = {k: v for k, v in options["head"].items() if k != "loss"}
        return self.model_copy(
            update={"plugins": plugins, "options": options, "feature_method": None}
        )

    @classmethod
    def identify(cls, options: dict[str, Settings], **fields: Any) -> Self:
        """Make a trial, with an id that hashes all that changes its result.

        The id leaves defaults out, so that a new option does not rename stored trials.
        The user's own files count by their content, and not by their paths.
        """
        complete = {name: settings.model_dump(mode="json") for name, settings in options.items()}
        trial = cls(id="", options=complete, **fields)
        described = trial.model_dump(exclude={"id", "options"}, exclude_defaults=True)
        described["options"] = {name: settings.changed() for name, settings in options.items()}
        # An id without `sampling` has always meant `auto`, whatever the default is.
        train = described["options"]["train"]
        train["sampling"] = complete["train"]["sampling"]
        if train["sampling"] == "auto":
            del train["sampling"]
        if trial.plugins:
            described["plugins"] = {kind: plugin.digest for kind, plugin in trial.plugins.items()}
        if trial.weights_digest:
            del described["options"]["backbone"]["weights"]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        return trial.model_copy(update={"id": digest.hexdigest()[:20]})
