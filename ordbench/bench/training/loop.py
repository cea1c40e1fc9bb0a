"""The training loop: stages of epochs, of which each keeps its best epoch or its last."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ordbench.bench.model import Model, snapshot
from ordbench.bench.model.stages import epochs_by_stage, stage_settings
from ordbench.bench.store import Epoch
from ordbench.bench.training.checkpoints import Checkpoints, Position
from ordbench.bench.training.scoring import TrialScorer
from ordbench.bench.training.stage import StageTrainer
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.trial import TrainSettings, Trial
from ordbench.data.loading.batches import SplitImages
from ordbench.scoring.predictions import Predictions
from ordbench.seeds import derive_seed


@dataclass(frozen=True)
class TrainingOutcome:
    """How training ended."""

    epoch: int | None = None
    """The epoch that was kept, if there was anything to train."""
    pruned: bool = False
    val: Predictions | None = None
    """That epoch's predictions, if they are at hand and the model has not changed since."""


@dataclass
class TrainingLoop:
    """Trains a model from its trial's checkpoint on. It names no head, and has no test split."""

    trial: Trial
    settings: TrainSettings
    model: Model
    train: SplitImages
    val: SplitImages
    scorer: TrialScorer
    checkpoints: Checkpoints
    watch: Stopwatch
    on_epoch: Callable[[Epoch], None]
    graphs: bool
    """Whether to replay the steps as CUDA graphs."""
    graph_problem: str = field(default="", init=False)
    """What has kept a stage's step from being replayed."""
    _position: Position = field(init=False)

    def run(self) -> TrainingOutcome:
        """Train each stage in turn, and leave the model at the epoch that the last one keeps."""
        self._position = self.checkpoints.start.position
        outcome = TrainingOutcome()
        stages = self.model.stages()
        epochs = epochs_by_stage(stages, self.settings.epochs)
        for index, stage in enumerate(stages):
            settings = stage_settings(stage, epochs[index], self.settings)
            training = StageTrainer(self.model, stage, self.train, settings, self.graphs)
            training.prepare(derive_seed(self.trial.seed, "prepare", index))
            if index < self._position.stage:  # The checkpoint is from a later stage.
                continue
            if index > self._position.stage:
                self._position = Position(stage=index, number=self._position.number)
            is_last = index == len(stages) - 1
            outcome = self._train_stage(training, self.trial.prune_below if is_last else ())
            self.graph_problem = training.graph_problem or self.graph_problem
        return outcome

    def _train_stage(
        self, training: StageTrainer, prune_below: Sequence[float | None]
    ) -> TrainingOutcome:
        model, checkpoints, position = self.model, self.checkpoints, self._position
        best_weights = checkpoints.restore(model, training.resumables)
        best_val = None
        self.watch.lap("start-up")
        while not (position.is_over(training.settings) or position.is_pruned(prune_below)):
            number = position.number + 1
            loss = self._train_epoch(training, number)
            with training.as_scored():
                epoch, val = self._score_epoch(training, number, loss)
                position = position.after(self.scorer.sort_key(epoch.val), training.stage)
                if position.kept == number:
                    best_weights = snapshot(model)
                    best_val = None if training.stage.stand_in else val
            checkpoints.record(epoch)
            self.on_epoch(epoch)
            checkpoints.save_if_due(position, model, training.resumables, best_weights)
            self.watch.lap("saving")
        model.load_state_dict(best_weights)
        self._position = position
        return TrainingOutcome(position.kept, not position.is_over(training.settings), best_val)

    def _train_epoch(self, training: StageTrainer, number: int) -> float:
        loss = training.epoch(derive_seed(self.trial.seed, "epoch", number), self.watch)
        self.watch.lap("model")
        if not math.isfinite(loss):
            raise FloatingPointError(f"the loss was {loss} in epoch {number}")
        return loss

    def _score_epoch(
        self, training: StageTrainer, number: int, loss: float
    ) -> tuple[Epoch, Predictions | None]:
        val = None
        if training.stage.is_scored:
            val = training.model.predict(self.val, self.settings.batch_size)
        scores = self.scorer.score_epoch(val, training.stage) if val else {}
        self.watch.lap("evaluation")
        epoch = Epoch(
            number=number,
            loss=loss,
            val=scores,
            time=time.time(),
            lr=training.settings.lr * training.optimisers[0].rate_factor,
            stage=self._position.stage,
            terms=training.logged_terms(),
        )
        return epoch, val
