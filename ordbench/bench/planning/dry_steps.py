"""Tries a method's stages on made-up batches, so that planning refuses what cannot train."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ordbench.bench.model.stages import stages_of
from ordbench.bench.planning.dry_runs import WIDTH, ChosenHead
from ordbench.bench.planning.loss_terms import has_idle_term
from ordbench.data.loading.augment import Augment
from ordbench.errors import SettingError, describe_error
from ordbench.heads import FeatureLoss, FeatureMethod, Head, Stage
from ordbench.heads.losses import Loss
from ordbench.heads.made_up_steps import Step, made_up_steps, stray_stand_in
from ordbench.registry import Component

ChosenMethod = Component[FeatureMethod, FeatureMethod.Config]
_NAME = ("name",)
_ADD_A_NECK = (
    "has nothing to train on a frozen backbone. Add a trainable layer with backbone.neck: [256], "
    "or leave out backbone.frozen"
)


@dataclass(frozen=True)
class DryRun:
    """A small copy of a head with any feature method. Its errors are about the key `name`."""

    name: str
    """The feature method's name, or else the head's."""
    head: Head
    stages: Sequence[Stage]
    features_train: bool
    is_built_in: bool

    @classmethod
    def build(
        cls,
        head: ChosenHead,
        method: ChosenMethod | None,
        rank_counts: Sequence[int],
        features_train: bool,
    ) -> "DryRun":
        """Build the stages. Refuse a loss on features that no trainable layer comes before."""
        name = (method or head).name
        try:
            built = head.kind(WIDTH, rank_counts, head.config)
            added = method.kind(WIDTH, rank_counts, method.config) if method else None
            all_stages = stages_of(built, added, features_train=True)
            stages = stages_of(built, added, features_train)
        except Exception as error:  # A plug-in may fail in any way.
            raise SettingError(_NAME, f"{name} fails ({describe_error(error)})") from None
        if method and not built.stages():
            raise SettingError(_NAME, f"{name} has no effect, as {head.name} trains nothing")
        if added and built.defines("training_step") and not added.calls_heads_step:
            problem = f"{name} would pass over the training_step of {head.name}"
            raise SettingError(_NAME, f"{problem}. Use another head, or combine them in that step")
        shapes_features = isinstance(added, FeatureLoss) or not all(s.is_scored for s in all_stages)
        if shapes_features and not features_train:
            raise SettingError(_NAME, f"the loss on features of {name} {_ADD_A_NECK}")
        if not method and (problem := stray_stand_in(built, stages)):
            raise SettingError(_NAME, problem)
        is_built_in = not (head.plugin or (method and method.plugin))
        return cls(name, built, stages, features_train, is_built_in)

    def check_augmentations(self, augment: Augment) -> None:
        for stage in self.stages:
            try:
                augment.for_stage(stage.augment)
            except SettingError as error:
                problem = f"a stage of {self.name} has a wrong augment: {error}"
                raise SettingError(_NAME, problem) from None

    def check_steps(self, image_size: tuple[int, int] | None) -> None:
        """Try the steps of a plug-in on images, or without their size on cached features."""
        if self.is_built_in or (self._is_plain and self.features_train):
            return
        try:
            steps = self._steps(image_size)
        except Exception as error:
            if self._is_plain:
                return  # A head's plain `loss` may need real features, so it is not judged here.
            raise self._failure(error, on_features=image_size is None) from None
        if not self.features_train and any(has_idle_term(self.head, step) for step in steps):
            raise SettingError(_NAME, f"a term on the features in {self.name}'s loss {_ADD_A_NECK}")

    def check_use_of_loss(self, image_size: tuple[int, int] | None) -> None:
        """Refuse a head whose own step leaves out `loss`, for a sweep that sets how that works."""
        if not self.head.defines("training_step"):
            return
        called = []
        losses = [module for module in self.head.modules() if isinstance(module, Loss)]
        hooks = [loss.register_forward_hook(lambda *_: called.append(True)) for loss in losses]
        self._steps(image_size)
        for hook in hooks:
            hook.remove()
        if losses and not called:
            raise SettingError(
                _NAME,
                f"the training_step of {self.name} never calls self.loss, so head.loss, soft "
                "labels and train.class_weights would have no effect",
            )

    @property
    def _is_plain(self) -> bool:
        """Whether every step only calls `loss`, which planning has already tried."""
        has_usual_stages = all(stage.is_scored and not stage.step for stage in self.stages)
        return has_usual_stages and not self.head.defines("training_step")

    def _steps(self, image_size: tuple[int, int] | None) -> list[Step]:
        torch.manual_seed(0)
        shape = (WIDTH,) if image_size is None else (3, *image_size)
        ranks = torch.arange(16) // 2 % self.head.num_ranks
        # In eval mode, a head that counts or reports its steps does not take these for real ones.
        return list(made_up_steps(self.head.eval(), self.stages, WIDTH, ranks, shape))

    def _failure(self, error: Exception, on_features: bool) -> SettingError:
        problem = f"a training step of {self.name} fails ({describe_error(error)})"
        if on_features:
            problem += (
                ". On a frozen backbone, batch.inputs are cached (N, D) features. If the step "
                "needs images, set data.views: 0"
            )
        return SettingError(_NAME, f"{problem}. `ordbench check` says more")
