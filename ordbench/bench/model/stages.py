"""Which of a method's stages run, and how they divide the epochs."""

import itertools
from collections.abc import Sequence

from ordbench.bench.trial import TrainSettings
from ordbench.data.loading.sampling import Sampling
from ordbench.heads import FeatureMethod, Head, Stage


def stages_of(head: Head, method: FeatureMethod | None, features_train: bool) -> list[Stage]:
    """List the stages. Pretraining is left out where neither a backbone nor a neck can train."""
    stages = head.stages() if method is None else method.stages(head)
    return [stage for stage in stages if features_train or stage.stand_in is None]


def epochs_by_stage(stages: Sequence[Stage], epochs: int) -> list[int]:
    """Round the stages' shares so that their sum is kept. Each stage gets at least one epoch."""
    ends = [round(epochs * share) for share in itertools.accumulate(s.share for s in stages)]
    done = 0
    counts = []
    for index, end in enumerate(ends):
        later_stages = len(ends) - 1 - index
        counts.append(max(min(end, ends[-1] - later_stages) - done, 1))
        done += counts[-1]
    return counts


def stage_settings(stage: Stage, epochs: int, whole: TrainSettings) -> TrainSettings:
    """Return the settings of a stage that runs for `epochs`. Its warm-up shrinks with them."""
    changes = {
        "epochs": epochs,
        "warmup_epochs": whole.warmup_epochs * (epochs / whole.epochs),
        "lr": whole.lr * stage.rate_factor,
        "head_lr": whole.head_lr and whole.head_lr * stage.rate_factor,
    }
    return whole.model_copy(update=changes)


def sampling(stage: Stage, settings: TrainSettings) -> Sampling:
    """Return how a stage's batches are drawn."""
    return stage.batches if settings.sampling == "auto" else settings.sampling
