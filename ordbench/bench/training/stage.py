"""Makes the steps of one stage of training. They name no head."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor

from ordbench.bench.model import Model
from ordbench.bench.training.averaging import WeightAverage
from ordbench.bench.training.checkpoints import Resumable
from ordbench.bench.training.cuda_graphs import GraphedStep
from ordbench.bench.training.optimiser import Optimiser
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.trial import TrainSettings
from ordbench.data.loading.batches import Batch, SplitImages
from ordbench.data.loading.sampling import Sampling, steps_per_epoch
from ordbench.data.loading.user_augmentation import call_seeded
from ordbench.heads.base import Stage
from ordbench.heads.losses.base import OrdinalLoss
from ordbench.seeds import derive_seed


def sampling(stage: Stage, settings: TrainSettings) -> Sampling:
    """Return how a stage's batches are drawn."""
    return stage.batches if settings.sampling == "auto" else settings.sampling


class StageTrainer:
    """Trains one of a head's stages on a training split, an epoch or a step at a time."""

    def __init__(
        self,
        model: Model,
        stage: Stage,
        train: SplitImages,
        settings: TrainSettings,
        graphs: bool = False,
    ) -> None:
        self.stage = stage
        head = stage.stand_in or model.head
        custom = model.augment.custom
        self._user_augmentation = custom.kind(head.num_ranks, custom.config) if custom else None
        # A data set's ranks were checked when it was imported, but a plug-in may change them.
        head.checks_ranks = custom is not None
        self.model = Model(model.backbone, head, model.augment, model.precision, model.scaler)
        steps = steps_per_epoch(len(train.ranks), settings.batch_size)
        self.optimisers = [
            Optimiser(update, model.backbone, settings, steps, graphs) for update in stage.updates
        ]
        self._total_steps = steps * settings.epochs
        self._losses = [module for module in head.modules() if isinstance(module, OrdinalLoss)]
        self._average = None
        if settings.ema_decay:
            fixed = ("backbone.", "scaler.") if model.backbone.frozen else ()
            self._average = WeightAverage(self.model, settings.ema_decay, fixed)
        self._train = train
        self._batches = partial(
            train.drawn, settings.batch_size, model.augment, sampling(stage, settings)
        )
        self._step = GraphedStep(self.step) if graphs else self.step
        self._watch = Stopwatch()

    @property
    def graph_problem(self) -> str:
        """Why the step could not be recorded as a CUDA graph, or empty text."""
        return self._step.problem if isinstance(self._step, GraphedStep) else ""

    @property
    def resumables(self) -> list[Resumable]:
        """All that a checkpoint has to hold beside the model."""
        return [*self.optimisers, self._average] if self._average else [*self.optimisers]

    def as_scored(self) -> AbstractContextManager[None]:
        """Give the model the weights that are scored and kept: their average, if there is one."""
        return self._average.in_place() if self._average else nullcontext()

    def logged_terms(self) -> dict[str, float | None]:
        """Return the mean of each term that the loss has logged since the last call."""
        terms = (term for loss in self._losses for term in loss.take_logged().items())
        return {name: value if math.isfinite(value) else None for name, value in terms}

    @torch.no_grad()
    def prepare(self, seed: int) -> None:
        """Show the head some features as training will, and keep the backbone's statistics."""
        model = self._in_training_mode()
        if not model.head.prepare_images:
            return
        saved = [buffer.clone() for buffer in model.backbone.buffers()]
        features: list[Tensor] = []
        for batch in self._batches(seed):
            images = self._train.augmented(batch, model.augment)
            features += model.training_features(images)
            if len(features) >= model.head.prepare_images:
                break
        for buffer, value in zip(model.backbone.buffers(), saved, strict=True):
            buffer.copy_(value)
        model.head.prepare(torch.stack(features))

    def epoch(self, seed: int, watch: Stopwatch) -> float:
        """Train for one epoch, which follows from `seed` alone, and return its mean loss."""
        self._watch = watch
        return torch.cat(list(self.steps(seed))).mean().item()  # The only wait for the device.

    def steps(self, seed: int) -> Iterator[Tensor]:
        """Make one epoch's steps, and yield the losses of each."""
        # For dropout. `torch.manual_seed` would spend a millisecond on devices that are not used.
        torch.default_generator.manual_seed(seed)
        if self._train.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
        self._in_training_mode()
        for number, batch in enumerate(self._batches(seed)):
            for loss in self._losses:
                loss.progress.fill_(self.optimisers[0].steps / self._total_steps)
            for optimiser in self.optimisers:
                optimiser.set_next_rates()
            batch = self._with_user_augmentation(batch, derive_seed(seed, "custom", number))
            losses = self._step(batch)
            if self._average:
                self._average.update()
            yield losses
            self._watch.lap("model")

    def step(self, batch: Batch) -> Tensor:
        """Make each update on one batch and return their losses, without waiting for the device."""
        model = self.model
        is_augmented = self._user_augmentation is not None
        images = batch.values if is_augmented else self._train.augmented(batch, model.augment)
        self._watch.lap("input")
        losses = []
        for optimiser in self.optimisers:
            with torch.set_grad_enabled(optimiser.trains_backbone):
                features = model.training_features(images)
            loss = model.head.loss(features, batch.ranks)
            optimiser.step(loss)
            losses.append(loss.detach())
        return torch.stack(losses)

    def _with_user_augmentation(self, batch: Batch, seed: int) -> Batch:
        """With a user's augmentation, finish the images here, outside any CUDA graph."""
        if self._user_augmentation is None:
            return batch
        images = self._train.augmented(batch, self.model.augment)
        images, ranks = call_seeded(self._user_augmentation, images, batch.ranks, seed)
        return Batch(images, ranks, batch.draws)

    def _in_training_mode(self) -> Model:
        self.model.train()
        self.model.backbone.train(any(update.backbone for update in self.stage.updates))
        return self.model
