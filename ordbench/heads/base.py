"""The base class of heads. N is the number of images, D of features and K of ranks."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from ordbench.errors import InputError
from ordbench.heads.config import HeadConfig
from ordbench.heads.guards import at_least_float32, guard
from ordbench.heads.losses import Loss
from ordbench.heads.monitored import Monitored
from ordbench.settings import Settings
from ordbench.settings import Space as Space


@dataclass(frozen=True)
class Prediction:
    """What a head predicts for N images. Only `rank` is required."""

    rank: Tensor
    """The (N,) predicted ranks, as integers from 0 to K − 1."""
    log_probs: Tensor | None = None
    """The (N, K) log-probabilities of the ranks."""
    score: Tensor | None = None
    """An (N,) latent value that grows with the rank."""
    variance: Tensor | None = None
    """The (N,) variance of that latent value."""

    def credible_interval(self, level: float = 0.95) -> tuple[Tensor, Tensor]:
        """Return the (N,) ends of the interval that holds the latent with probability `level`."""
        if self.score is None or self.variance is None:
            raise InputError("a credible interval needs a head with a latent variance, such as gp")
        if not 0 < level < 1:
            raise InputError(f"a credible level lies between 0 and 1 (got {level})")
        radius = NormalDist().inv_cdf((1 + level) / 2) * self.variance.sqrt()
        return self.score - radius, self.score + radius


@dataclass(frozen=True)
class Parameters:
    """A group of `tensors` that train at `rate_factor` times the head's learning rate.

    `decay` says whether weight decay applies to them.
    """

    tensors: Sequence[Tensor]
    rate_factor: float = 1.0
    decay: bool = True

    @classmethod
    def by_shape(cls, module: nn.Module) -> list["Parameters"]:
        """Decay only the matrices of `module`. Decay would drag thresholds and biases to zero."""
        tensors = list(module.parameters())
        return [
            cls([tensor for tensor in tensors if tensor.ndim > 1]),
            cls([tensor for tensor in tensors if tensor.ndim <= 1], decay=False),
        ]


@dataclass(frozen=True)
class Update:
    """One forward pass and optimiser step for `parameters`, and for the `backbone` if true."""

    parameters: Sequence[Parameters]
    backbone: bool = True


@dataclass(frozen=True)
class Batch:
    """What a training step gets. With V views, it has V · N rows, one view after another."""

    inputs: Tensor
    """The augmented (N, 3, H, W) images, or a frozen backbone's cached features."""
    ranks: Tensor
    embed: nn.Module
    """Takes inputs to the head's features. It has no gradient where the backbone is not updated."""
    views: int = 1


@dataclass(frozen=True)
class Stage:
    """A run of epochs in which each batch gets all `updates` in turn."""

    updates: Sequence[Update]
    batches: Literal["plain", "balanced", "every_rank"] = "plain"
    """How batches are drawn when `train.sampling` is `auto`."""
    stand_in: "Head | None" = None
    """A submodule that gives this stage's loss and any predictions, only to train the backbone."""
    views: int = 1
    """How many times a batch holds each image, augmented afresh each time."""
    share: float = 1.0
    """The fraction of `train.epochs` that the stage runs for."""
    rate_factor: float = 1.0
    """Multiplies all learning rates."""
    augment: str | Mapping[str, Any] | None = None
    """Takes the place of `data.augment`, apart from that key's `resize` and `crop`."""
    keep: Literal["best", "last"] = "best"
    """Which epoch's weights go on. A stage that is not scored keeps its last."""
    is_scored: bool = True
    """Whether each epoch is scored on validation. A stand-in without `predict` turns this off."""
    calls_prepare: bool = True
    """Whether the head's `prepare` runs before the stage."""
    step: "Callable[[Head, Batch], Tensor] | None" = None
    """Takes the place of the head's `training_step`, as a feature method's step does."""

    def __post_init__(self) -> None:
        if not isinstance(self.views, int) or self.views < 1:
            raise InputError(f"a stage needs a whole number of views from 1 (got {self.views!r})")
        if not (0 < self.share < math.inf and 0 < self.rate_factor < math.inf):
            raise InputError("a stage's share and rate_factor have to be above 0")
        if self.keep not in ("best", "last"):
            raise InputError(f"a stage keeps its 'best' or its 'last' epoch (got {self.keep!r})")
        if self.stand_in is not None and not self.stand_in.defines("predict"):
            object.__setattr__(self, "is_scored", False)
        if not self.is_scored:
            object.__setattr__(self, "keep", "last")

    @classmethod
    def pretraining(cls, stand_in: "Head", **options: Any) -> Self:
        """Make a stage that trains the backbone under `stand_in`. `options` are other fields."""
        return cls([Update(stand_in.parameter_groups())], stand_in=stand_in, **options)

    @property
    def trains_backbone(self) -> bool:
        return any(update.backbone for update in self.updates)

    def loss(self, head: "Head", batch: Batch) -> Tensor:
        """Return the scalar loss that this stage of `head` has on a batch."""
        trained = head if self.stand_in is None else self.stand_in
        return self.step(trained, batch) if self.step else trained.training_step(batch)


class Head(Monitored, ABC):
    """Turns a backbone's features into a loss and a prediction.

    Subclasses define `loss` and `predict`, though a stand-in may leave out `predict`. The other
    members are hooks with defaults. In every subclass, the methods that take features run in
    float32 or better with autocast off, and `loss` refuses a rank outside the scale.
    """

    revision: ClassVar[int] = 1
    """Part of every trial's id. Raise it when the same settings give other numbers."""
    search_space: ClassVar[Space] = {
        "train.lr": {"log": [1e-4, 3e-2]},
        "train.weight_decay": {"log": [1e-6, 1e-2]},
    }
    """What a search tunes, for the keys that the sweep file leaves open."""
    prepare_images: int = 0
    """How many training images to pass to `prepare`. With 0, the trainer does not call it."""
    solves: bool = False
    """Whether the trainer calls `solve`."""
    calibrates: bool = False
    """Whether the trainer calls `calibrate`."""
    checks_ranks: bool = True
    """Whether `loss` checks the true ranks. A loop with trusted ranks may turn this off."""
    _class_weights: Tensor | None

    class Config(HeadConfig):
        """The head's options in a sweep file."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        guard(cls)

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Settings) -> None:
        """Take the arguments of `create_head`, with the options parsed into `config`."""
        super().__init__()
        if len(rank_counts) < 2 or min(rank_counts) < 0 or sum(rank_counts) == 0:
            raise InputError(
                "rank_counts needs the number of training images in each of two or more ranks "
                f"(got {list(rank_counts)})"
            )
        self.rank_counts = tuple(int(count) for count in rank_counts)
        self.num_ranks = len(rank_counts)
        self.config: Any = config
        self.register_buffer("_class_weights", None, persistent=False)
        self._chosen_loss: Loss | None = None
        """Takes the place of the `loss` method, in a head that has no `loss` option of its own."""
        if isinstance(config, HeadConfig) and config.loss and not config.declares_loss():
            self._chosen_loss = Loss(config, self.num_ranks, self.rank_counts)

    @abstractmethod
    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        """Return the scalar loss for (N, D) `features` and their (N,) true `ranks`."""

    def predict(self, features: Tensor) -> Prediction:
        """Predict a rank for each row of the (N, D) `features`."""
        raise NotImplementedError(f"{type(self).__name__} has to define predict")

    def training_step(self, batch: Batch) -> Tensor:
        """Return the scalar loss of a batch. The trainer then updates the weights."""
        return self.loss(batch.embed(batch.inputs), batch.ranks)

    @classmethod
    def defines(cls, method: str) -> bool:
        """Say whether this class has a method of its own in place of `Head`'s."""
        return inspect.unwrap(getattr(cls, method)) is not getattr(Head, method)

    def forward(self, features: Tensor) -> Prediction:
        return self.predict(features)

    def use_class_weights(self) -> Self:
        """Give an image the weight N / (K n_y) in `loss`, where K counts the ranks with images."""
        counts = torch.tensor(self.rank_counts, dtype=torch.float64)
        weights = (counts.sum() / (counts.count_nonzero() * counts)).where(counts > 0, 0).float()
        weights = weights.to(next(self.parameters(), weights).device)
        for module in self.modules():
            if isinstance(module, Head):
                module._class_weights = weights
            elif isinstance(module, Loss):
                module.class_weights = weights
        return self

    def class_weighted(self, losses: Tensor, ranks: Tensor) -> Tensor:
        """Multiply the (N,) `losses` of images by their class weights, if any are used."""
        return losses if self._class_weights is None else self._class_weights[ranks] * losses

    def prepare(self, features: Tensor) -> None:
        """Initialise the head from the (N, D) `features` of some training images."""

    def solve(self, features: Tensor, ranks: Tensor) -> None:
        """Fit the head to the (N, D) `features` of all training images, after the last stage."""

    def calibrate(self, features: Tensor, merit: Callable[[Tensor], float]) -> None:
        """Adapt the trained head to the validation images.

        Args:
            features: Their (N, D) features.
            merit: Scores (N,) predicted ranks by the selection metric. Higher is better.
        """

    def parameter_groups(self) -> Sequence[Parameters]:
        """Group all the parameters that `loss` depends on, for the optimiser."""
        return Parameters.by_shape(self)

    def stages(self) -> Sequence[Stage]:
        """List the stages of training, in order."""
        return (Stage([Update(self.parameter_groups())]),)

    def learned(self) -> Mapping[str, Tensor]:
        """Return a few values for the trial's result to record, such as thresholds."""
        return {}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Stay in float32 when a whole model is cast to half precision."""
        return super()._apply(at_least_float32(fn), recurse)  # type: ignore[no-untyped-call]
