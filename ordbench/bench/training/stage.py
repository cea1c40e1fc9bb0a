"""Makes the steps of one stage of training. They name no head."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor

from ordbench.bench.model import Model
from ordbench.bench.model.stages import sampling
from ordbench.bench.training.averaging import WeightAverage
from ordbench.bench.training.checkpoints import Resumable
from ordbench.bench.training.cuda_graphs import GraphedStep
from ordbench.bench.training.optimiser import Optimiser
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.trial import TrainSettings
from ordbench.data.loading.batches import Batch, SplitImages
from ordbench.data.loading.sampling import steps_per_epoch
from ordbench.data.loading.user_augmentation import Augmentation, call_seeded
from ordbench.heads import base
from ordbench.heads.base import Stage
from ordbench.heads.monitored import share_progress
from ordbench.seeds import derive_seed


class StageTrainer:
    """Trains one of a head's stages on a training split, an epoch or a step at a time.

    `settings` are the stage's own, with its share of the epochs.
    """

    def __init__(
        self,
        model: Model,
        stage: Stage,
        train: SplitImages,
        settings: TrainSettings,
        graphs: bool = False,
    ) -> None:
        self.stage = stage
        self.settings = settings
        self.model = model.with_head(stage.stand_in or model.head)
        head = self.model.head
        self._augment = model.augment.for_stage(stage.augment)
        custom = self._augment.custom
        self._user_augmentation = custom.kind(head.num_ranks, custom.config) if custom else None
        # A data set's ranks were checked when it was imported, but a plug-in may change them.
        head.checks_ranks = custom is not None or head.defines("training_step")
        steps = steps_per_epoch(len(train.ranks), settings.batch_size)
        self.optimisers = [
            Optimiser(update, model.trainable, settings, steps, graphs) for update in stage.updates
        ]
        self._embeddings = [model.embedding(update.backbone) for update in stage.updates]
        self._total_steps = steps * settings.epochs
        self._progress = torch.ones((), device=train.device)
        self._monitored = share_progress(model, self._progress)
        self._average = None
        if settings.ema_decay:
            fixed = ("backbone.", "scaler.") if model.backbone.frozen else ()
            self._average = WeightAverage(self.model, settings.ema_decay, fixed)
        self._train = train
        self._batches = partial(
            train.drawn, settings.batch_size, self._augment, sampling(stage, settings)
        )
        # Storing `self.step` would be a cycle of references, which keeps the model in memory.
        self._graphed = GraphedStep(self.step) if graphs else None
        self._watch = Stopwatch()

    @property
    def graph_problem(self) -> str:
        """Why the step could not be recorded as a CUDA graph, or empty text."""
        return self._graphed.problem if self._graphed else ""

    @property
    def resumables(self) -> list[Resumable]:
        """All that a checkpoint has to hold beside the model."""
        return [*self.optimisers, self._average] if self._average else [*self.optimisers]

    def as_scored(self) -> AbstractContextManager[None]:
        """Give the model the weights that are scored and kept: their average, if there is one."""
        return self._average.in_place() if self._average else nullcontext()

    def logged_terms(self) -> dict[str, float | None]:
        """Return the mean of each term that has been logged since the last call."""
        terms = (term for part in self._monitored for term in part.take_logged().items())
        return {name: value if math.isfinite(value) else None for name, value in terms}

    @torch.no_grad()
    def prepare(self, seed: int) -> None:
        """Show the head some features as training will, and keep the backbone's statistics."""
        model = self._in_training_mode()
        if not (model.head.prepare_images and self.stage.calls_prepare):
            return
        saved = [buffer.clone() for buffer in model.backbone.buffers()]
        features: list[Tensor] = []
        for batch in self._batches(seed):
            features += self._embeddings[0](self._train.augmented(batch, self._augment))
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
        for number, batch in enumerate(self._batches(seed, self.stage.views)):
            self._progress.fill_(self.optimisers[0].steps / self._total_steps)
            for optimiser in self.optimisers:
                optimiser.set_next_rates()
            if augmentation := self._user_augmentation:
                batch = self._finished_by(augmentation, batch, derive_seed(seed, "custom", number))
            losses = (self._graphed or self.step)(batch)
            if self._average:
                self._average.update()
            yield losses
            self._watch.lap("model")

    def step(self, batch: Batch) -> Tensor:
        """Make each update on one batch and return their losses, without waiting for the device."""
        is_augmented = self._user_augmentation is not None
        inputs = batch.values if is_augmented else self._train.augmented(batch, self._augment)
        self._watch.lap("input")
        losses = []
        for optimiser, embed in zip(self.optimisers, self._embeddings, strict=True):
            given = base.Batch(inputs, batch.ranks, embed, self.stage.views)
            loss = self.stage.loss(self.model.head, given)
            optimiser.step(loss)
            losses.append(loss.detach())
        return torch.stack(losses)

    def _finished_by(self, augmentation: Augmentation, batch: Batch, seed: int) -> Batch:
        """Apply a user's augmentation after the others, outside any CUDA graph."""
        images = self._train.augmented(batch, self._augment)
        images, ranks = call_seeded(augmentation, images, batch.ranks, seed)
        return Batch(images, ranks, batch.draws)

    def _in_training_mode(self) -> Model:
        self.model.train()
        self.model.backbone.train(self.stage.trains_backbone)
        return self.model
