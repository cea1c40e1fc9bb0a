"""One checked combination of a sweep's options, and the trials that it makes."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.trial import FEATURES_REVISION, TRAINING_REVISION, Trial
from ordbench.data.loading import batches as loading
from ordbench.data.loading.augment import Augment
from ordbench.data.manifest import Dataset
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
    sampling: tuple[str, ...]
    """How each stage of training draws its batches."""
    spares_tokens: bool
    """Whether weight decay leaves out some of the backbone's tables, as it once did not."""

    @property
    def key(self) -> str:
        """A text that is equal for settings that train the same models."""
        return self.trials([0], 0)[0].id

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
        if self._caches_features:
            revisions["features"] = FEATURES_REVISION
        if self.spares_tokens:
            revisions["weight_decay"] = 2
        caches_views = self._caches_features and self.data.augment.is_random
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
    def _caches_features(self) -> bool:
        # A user's augmentation may mix a batch's images, and the cache's batches span all splits.
        if self.data.augment.custom or not self.settings.backbone.config.frozen:
            return False
        return self.data.read == "cache" and self.data.views > 0
