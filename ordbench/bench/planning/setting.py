"""One checked combination of a sweep's options, and the trials that it makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.model.stages import epochs_by_stage, sampling
from ordbench.bench.store.plan import Candidate
from ordbench.bench.trial import FEATURES_REVISION, TRAINING_REVISION, Trial
from ordbench.data.loading import batches as loading
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.sampling import Sampling, images_per_step, steps_per_epoch
from ordbench.data.manifest import Dataset
from ordbench.heads import Stage
from ordbench.reports.budget import Budget
from ordbench.scoring.user_metrics import ChosenMetric
from ordbench.settings import Settings


class DataSettings(Settings):
    path: str = Field(coerce_numbers_to_str=True)
    augment: Augment = Augment()
    read: loading.Read = "cache"
    share: float = Field(1.0, gt=0, le=1)
    views: int = Field(8, ge=0, le=1000)
    """How many augmented copies of a training image a frozen backbone caches. 0 caches nothing."""
    standardise_features: bool = True
    """Whether a frozen backbone's features reach the head with mean 0 and SD 1."""


@dataclass(frozen=True)
class Setting:
    """One checked combination of a method's options on a task, not yet for any seed or fold."""

    varied: dict[str, object]
    dataset: Dataset
    data: DataSettings
    metric: ChosenMetric
    settings: TrialSettings
    decoder: str
    stages: Sequence[Stage]
    """The stages that run, as a small copy of the head has listed them."""
    spares_tokens: bool
    """Whether weight decay leaves out some of the backbone's tables, as it once did not."""

    @property
    def key(self) -> str:
        """A text that is equal for settings that train the same models."""
        return self.trials([0], 0)[0].id

    @property
    def sampling(self) -> tuple[Sampling, ...]:
        """How each stage draws its batches."""
        return tuple(sampling(stage, self.settings.train) for stage in self.stages)

    @property
    def epochs(self) -> list[int]:
        """The epochs of each stage."""
        return epochs_by_stage(self.stages, self.settings.train.epochs)

    def candidate(self, trials: tuple[Trial, ...], fresh: tuple[Trial, ...] = ()) -> Candidate:
        """Describe this setting with its trials on one fold, for the plan."""
        budget = self._budget(trials[0].fold)
        return Candidate(
            varied=self.varied, trials=trials, fresh=fresh, sampling=self.sampling, budget=budget
        )

    def _budget(self, fold: int) -> Budget:
        """Count what training takes without early stopping. For a `data.share` it is a mean."""
        whole = self.dataset.manifest.folds[fold].counts["train"]
        counts = [math.ceil(self.data.share * count) for count in whole]
        batch_size = self.settings.train.batch_size
        images = steps = 0
        for stage, epochs, way in zip(self.stages, self.epochs, self.sampling, strict=True):
            batches = epochs * steps_per_epoch(sum(counts), batch_size)
            images += batches * stage.views * images_per_step(counts, batch_size, way)
            steps += batches * len(stage.updates)
        views = tuple(stage.views for stage in self.stages)
        return Budget(epochs=tuple(self.epochs), views=views, images=images, steps=steps)

    def trials(
        self,
        seeds: Sequence[int],
        fold: int,
        final: bool = True,
        prune_below: tuple[float | None, ...] = (),
    ) -> tuple[Trial, ...]:
        """Make a trial for each seed. `Trial` explains the other arguments."""
        revisions = {
            "backbone": self.settings.backbone.kind.revision,
            "head": self.settings.head.kind.revision,
            "loading": loading.REVISION,
            "training": TRAINING_REVISION,
        }
        if self.caches_features:
            revisions["features"] = FEATURES_REVISION
        if self.spares_tokens:
            revisions["weight_decay"] = 2
        if any(stage.stand_in for stage in self.stages):  # A tie once kept the earlier epoch.
            revisions["pretraining"] = 2
        caches_views = self.caches_features and self.data.augment.is_random
        return tuple(
            self.settings.as_trial(
                dataset=self.dataset.manifest.digest,
                fold=fold,
                seed=seed,
                metric=self.metric,
                decoder=self.decoder,
                revisions=revisions,
                read=self.data.read,
                share=self.data.share,
                views=self.data.views if caches_views else 0,
                final=final,
                prune_below=prune_below,
            )
            for seed in seeds
        )

    @property
    def caches_features(self) -> bool:
        # A user's augmentation may mix a batch's images, and the cache's batches span all splits.
        if self.data.augment.custom or not self.settings.backbone.config.frozen:
            return False
        if any(stage.augment is not None for stage in self.stages):
            return False
        return self.data.read == "cache" and self.data.views > 0
