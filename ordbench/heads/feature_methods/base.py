"""The base classes of feature methods. N is the number of images and D of features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from torch import Tensor

from ordbench.heads.base import Batch, Head, Parameters, Stage
from ordbench.heads.monitored import Monitored
from ordbench.settings import Settings, Space


class FeatureMethod(Monitored, ABC):
    """Changes how any head is trained, and has no part in prediction."""

    revision: ClassVar[int] = 1
    """Part of every trial's id. Raise it when the same settings give other numbers."""
    search_space: ClassVar[Space] = {}
    """What a search tunes beside the head's space, with keys such as `feature_method.weight`."""
    calls_heads_step: ClassVar[bool] = False
    """Whether it calls a head's own `training_step`. If not, planning refuses a head with one."""

    class Config(Settings):
        """The method's options in a sweep file."""

        def smallest_batch(self) -> int:
            """Return the smallest batch that the method can learn from. Planning refuses less."""
            return 2

        def without_augmentation(self) -> Self:
            """Return the options for a sweep in which all views of an image would be the same."""
            return self

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Settings) -> None:
        """Take the arguments of `create_feature_method`, with the options parsed into `config`."""
        super().__init__()
        self.config: Any = config
        self.rank_counts = tuple(rank_counts)
        self.num_ranks = len(rank_counts)

    @abstractmethod
    def training_step(self, head: Head, batch: Batch) -> Tensor:
        """Return the scalar loss of a batch, in place of the head's own `training_step`."""

    def parameter_groups(self) -> Sequence[Parameters]:
        """Group the method's own parameters, for the optimiser."""
        return Parameters.by_shape(self)

    def stages(self, head: Head) -> Sequence[Stage]:
        """List the stages that train `head`. By default this method takes part in all of its."""
        return [self.joined_to(stage) for stage in head.stages()]

    def joined_to(self, stage: Stage) -> Stage:
        """Give a stage this method's step, and its first update this method's parameters."""
        first, *others = stage.updates
        first = replace(first, parameters=[*first.parameters, *self.parameter_groups()])
        return replace(stage, updates=[first, *others], step=self.training_step)


class FeatureLoss(FeatureMethod):
    """A loss on the features, which is added to the head's. Subclasses define `forward`."""

    calls_heads_step = True

    @abstractmethod
    def forward(self, features: Tensor, ranks: Tensor) -> Tensor:
        """Return the scalar loss, with its weight, for (N, D) `features` and their (N,) `ranks`."""

    def training_step(self, head: Head, batch: Batch) -> Tensor:
        features = batch.embed(batch.inputs)
        if head.defines("training_step"):
            of_head = head.training_step(batch)
        else:  # This saves a second pass through the backbone.
            of_head = head.loss(features, batch.ranks)
        of_features = self(features, batch.ranks)
        self.log(head=of_head, features=of_features)
        return of_head + of_features

    def stages(self, head: Head) -> Sequence[Stage]:
        """Take part in those of the head's stages that train the backbone."""
        return [self.joined_to(s) if s.trains_backbone else s for s in head.stages()]
