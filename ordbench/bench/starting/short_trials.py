"""Chooses the backbone for `ordbench init`, by one short trial of each on validation."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.executor import resources_here
from ordbench.bench.running.progress import Observer
from ordbench.bench.starting.sizing import MOST_SECONDS, TimedRecipe, one_run_each
from ordbench.bench.store import Epoch, Store
from ordbench.bench.training.options import TrainerOptions
from ordbench.bench.training.trainer import Trainer
from ordbench.bench.trial import Trial
from ordbench.data.listing import Split
from ordbench.data.loading.batches import SplitImages
from ordbench.data.loading.cache import CachedPixels
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, count, describe_error
from ordbench.reports.wording import duration

TRIAL_SECONDS = 45
FEWEST_TRIAL_EPOCHS = 2
FEWEST_TRIAL_IMAGES = 500
MOST_VALIDATION_IMAGES = 1000
ALLOWANCE_PER_DOUBLING, LARGEST_ALLOWANCE = 0.02, 0.06
"""The kappa that a model is expected to gain from twice the epochs or images, and at most."""


@dataclass(frozen=True)
class ShortTrial:
    """As much of one of the sweep's runs as fits into `TRIAL_SECONDS`."""

    epochs: int
    images: int
    allowance: float
    """What is added to its kappa, since a short trial favours whatever learns fast."""

    @classmethod
    def of(cls, timed: TimedRecipe, all_images: int) -> "ShortTrial":
        epoch_seconds = timed.epoch_seconds["softmax"]
        all_epochs = timed.size.epochs
        epochs = all_epochs
        if not timed.recipe.is_frozen:
            affordable = int(TRIAL_SECONDS / epoch_seconds)
            epochs = min(max(affordable, FEWEST_TRIAL_EPOCHS), all_epochs)
        share = TRIAL_SECONDS / (timed.features_seconds + epochs * epoch_seconds)
        images = min(max(round(share * all_images), FEWEST_TRIAL_IMAGES), all_images)
        doublings = math.log2(all_epochs * all_images / (epochs * images))
        allowance = min(ALLOWANCE_PER_DOUBLING * doublings, LARGEST_ALLOWANCE)
        return cls(epochs, images, allowance)


def choose_recipe(
    dataset: Dataset, candidates: Sequence[TimedRecipe], device: torch.device, observer: Observer
) -> tuple[TimedRecipe, list[str]]:
    """Return the best candidate of those that end in time, and the sentences that say why."""
    reasons: list[str] = []

    def say(reason: str) -> None:
        reasons.append(reason)
        observer.note(reason)

    quickest = min(candidates, key=lambda timed: timed.sweep_seconds)
    in_time = []
    for timed in candidates:
        if timed is quickest or timed.sweep_seconds <= MOST_SECONDS:
            in_time.append(timed)
        else:
            say(f"With {timed.recipe.title}, a sweep would take {duration(timed.sweep_seconds)}.")
    if len(in_time) == 1:
        say(f"The backbone is {quickest.recipe.title}.")
        return quickest, reasons

    observer.note(f"Trying {len(in_time)} backbones with softmax. No test image is scored.")
    scores = []
    for timed in in_time:
        trial = ShortTrial.of(timed, sum(dataset.manifest.folds[0].counts["train"]))
        title = timed.recipe.title
        try:
            kappa = _validation_kappa(dataset, timed, trial, device, observer)
        except (FloatingPointError, InputError, torch.OutOfMemoryError) as error:
            observer.note(f"Warning: the trial of {title} failed ({describe_error(error)}).")
            kappa = None
        if kappa is None:
            say(f"No validation kappa for {title}.")
            scores.append(-math.inf)
            continue
        length = f"{count(trial.epochs, 'epoch')} on {count(trial.images, 'image')}"
        plus = f", plus {trial.allowance:.3f} as the sweep trains more" if trial.allowance else ""
        say(f"Validation kappa {kappa:.3f} for {title} after {length}{plus}.")
        scores.append(kappa + trial.allowance)
    best = in_time[scores.index(max(scores))]
    why = "which scored highest" if math.isfinite(max(scores)) else "as no trial has a score"
    say(f"The backbone is {best.recipe.title}, {why}.")
    return best, reasons


def _validation_kappa(
    dataset: Dataset,
    timed: TimedRecipe,
    short: ShortTrial,
    device: torch.device,
    observer: Observer,
) -> float | None:
    """Train in a store that is thrown away, and return the best epoch's kappa, if it has one."""
    plan = one_run_each(dataset, timed.recipe, short.epochs)
    trial = next(placed.trial for placed in plan.placed() if placed.trial.head == "softmax")
    # With the sweep's own thread count, the sweep finds a frozen backbone's features in the cache.
    options = TrainerOptions(device.type, threads=resources_here(RunOptions())[0].cpus)
    kappas: list[float | None] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        observer.counting(f"Trying {timed.recipe.title}", short.epochs) as advance,
    ):

        def record(epoch: Epoch) -> None:
            kappas.append(epoch.val["qwk"])
            advance()

        _SampleTrainer(trial, dataset, Store(folder), options, short.images).fit(record)
    return max((kappa for kappa in kappas if kappa is not None), default=None)


class _SampleTrainer(Trainer):
    """Takes only the first images of each split. They are a random sample, as importing shuffles.

    Unlike with `data.share`, a frozen backbone then skips most of a large data set.
    """

    def __init__(
        self, trial: Trial, dataset: Dataset, store: Store, options: TrainerOptions, images: int
    ) -> None:
        self._most_images = {"train": images, "val": MOST_VALIDATION_IMAGES}
        super().__init__(trial, dataset, store, options)

    def _images(self, split: Split) -> SplitImages:
        whole = super()._images(split)
        assert isinstance(whole.source, CachedPixels)
        first = slice(self._most_images[split])
        return replace(
            whole,
            source=replace(whole.source, rows=whole.source.rows[first]),
            images=whole.images[first],
            groups=whole.groups[first],
            ranks=whole.ranks[first],
        )
