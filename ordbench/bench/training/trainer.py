"""Trains one trial and stores its result. This works in any process, without Ray or MLflow."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors.torch
import torch

from ordbench.bench.model import Model, TrialSettings, require_precision, snapshot
from ordbench.bench.model.settings import selection_metric
from ordbench.bench.store import Epoch, Failure, Result, Store
from ordbench.bench.store.records import Bootstrap, Scores
from ordbench.bench.training.checkpoints import Checkpoints, Position
from ordbench.bench.training.features import FrozenBackbone, Precomputed
from ordbench.bench.training.gpu_modes import FAST_MODES, fastest_mode
from ordbench.bench.training.options import TrainerOptions
from ordbench.bench.training.stage import StageTrainer, sampling
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.training.versions import result_versions
from ordbench.bench.trial import Trial
from ordbench.data.listing import Split
from ordbench.data.loading.batches import Reading, SplitImages
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, TestSplitError, describe_error
from ordbench.heads.base import Stage
from ordbench.scoring.decoders import Decoder, rank_frequencies
from ordbench.scoring.metrics import METRICS, score_all
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.user_metrics import MetricError
from ordbench.seeds import derive_seed
from ordbench.torch_state import default_torch_state


@dataclass(frozen=True)
class Fitted:
    epoch: int | None
    """The best epoch on validation."""
    pruned: bool
    val: Predictions | None = None
    """That epoch's predictions, if they are at hand and the model has not changed since."""


class Trainer:
    """Builds a trial's model and loads its data. `run` then trains, scores and stores it.

    Args:
        trial: What to train. If the store has a checkpoint of it, training resumes from there.
        dataset: The data set that the trial was planned for.
        store: Where the history, checkpoints and results go.
        options: The device, the thread count and other matters of the machine.
        watch: A stopwatch that is already running, so that imports count as start-up.
    """

    notes: tuple[str, ...] = ()
    """Why the trial does not train in a faster GPU mode."""

    def __init__(
        self,
        trial: Trial,
        dataset: Dataset,
        store: Store,
        options: TrainerOptions | None = None,
        watch: Stopwatch | None = None,
    ) -> None:
        if dataset.manifest.digest != trial.dataset:
            raise InputError(f"{dataset.folder} changed after planning. Run the sweep again.")
        self.trial, self.dataset, self.store = trial, dataset, store
        self.options = options = options or TrainerOptions()
        self.watch = watch or Stopwatch()
        self.device = torch.device(options.device)
        require_precision(trial, self.device)
        self.checkpoints = Checkpoints(store, trial.id, options.threads, options.checkpoint_seconds)
        store.forget(trial.id, Failure)
        store.save(trial.id, trial)
        store.save(trial.id, self.checkpoints.history)
        with default_torch_state(self.checkpoints.start.threads):
            self._build()
            self._random_state = torch.get_rng_state()

    def _build(self) -> None:
        trial, manifest = self.trial, self.dataset.manifest
        here = self.store.on_this_node(trial)
        self.settings = settings = TrialSettings.of(here)
        self.metric = selection_metric(here).scorer
        self._scorers = METRICS | {trial.metric: self.metric}
        self._index = self.dataset.index()
        images = self._images("train")
        self.frozen, stand_in = None, None
        if trial.caches_features:
            self.frozen = FrozenBackbone.of(trial, settings, manifest.size, images)
            stand_in = Precomputed(self.frozen.backbone.out_features)
        rank_counts = np.bincount(images.ranks, minlength=len(manifest.ranks)).tolist()
        model = Model.of(settings, trial.seed, manifest.size, rank_counts, stand_in)
        self.model = model.to(self.device)
        self.watch.lap("start-up")
        self.train = self._inputs(images, training=True)
        self.val = self._inputs(self._images("val"))

    @contextmanager
    def _own_torch_state(self) -> Iterator[None]:
        """Go on from where building the model left off, whatever the caller has done since."""
        with default_torch_state(self.checkpoints.start.threads):
            torch.set_rng_state(self._random_state)
            yield

    def run(
        self,
        on_progress: Callable[[float], None] = lambda fraction: None,
        before_saving: Callable[[], None] = lambda: None,
    ) -> Result:
        """Train, score and store the trial.

        Args:
            on_progress: Is told the fraction of the epochs that is done, at first and after each.
            before_saving: May raise, to keep the result out of the store.
        """
        with self._own_torch_state():
            return self._run(on_progress, before_saving)

    def _run(
        self, on_progress: Callable[[float], None], before_saving: Callable[[], None]
    ) -> Result:
        epochs = max(self.settings.train.epochs * len(self.model.stages()), 1)
        batch_size = self.settings.train.batch_size
        on_progress(self.checkpoints.start.position.number / epochs)
        try:
            fitted = self._fit(lambda epoch: on_progress(epoch.number / epochs))
            predictions = {"val": fitted.val or self.model.predict(self.val, batch_size)}
        except FloatingPointError as error:
            before_saving()
            return self._finish(state="diverged", reason=f"{error}; try a lower train.lr")
        reason = ""
        try:
            predictions |= {"test": self._predict_test()} if self.trial.final else {}
        except FloatingPointError:  # The trial still competes, by its validation scores.
            reason = "its test predictions hold NaN"
        decoder = self._decoder(predictions["val"], self.model.stages()[-1:])
        predictions = {split: decoder(predicted) for split, predicted in predictions.items()}
        scores = {"val": score_all(predictions["val"], self._scorers)}
        bootstrap = None
        if "test" in predictions:
            scores["test"], bootstrap = self._score_test(predictions["test"])
        self.watch.lap("evaluation")
        before_saving()
        self._save_outputs(predictions, bootstrap)
        return self._finish(
            state="pruned" if fitted.pruned else "done",
            epoch=fitted.epoch,
            reason=reason,
            collapsed="test" in predictions and predictions["test"].collapsed,
            learned={name: value.tolist() for name, value in self.model.head.learned().items()},
            decoder=decoder,
            **scores,
        )

    def _predict_test(self) -> Predictions:
        """Predict the test split, which is loaded here and nowhere else."""
        try:
            test = self._inputs(self._images("test"))
            return self.model.predict(test, self.settings.train.batch_size)
        except (MemoryError, RuntimeError) as error:
            raise TestSplitError(f"an error on the test split, {describe_error(error)}") from error

    def _score_test(self, test: Predictions) -> tuple[Scores, Bootstrap | None]:
        """Score the test split. A user's metric is resampled too, while its code is at hand."""
        try:
            scores = score_all(test, self._scorers)
        except MetricError as error:
            raise TestSplitError(f"an error on the test split, {error}") from error
        if "metric" not in self.trial.plugins:
            return scores, None
        values = (v if math.isfinite(v) else None for v in self.metric.resampled(test).tolist())
        return scores, Bootstrap(metric=self.trial.metric, values=tuple(values))

    def fit(self, on_epoch: Callable[[Epoch], None] = lambda epoch: None) -> Fitted:
        """Leave the model at its best validation epoch. Raise FloatingPointError if it diverges."""
        with self._own_torch_state():
            return self._fit(on_epoch)

    def _fit(self, on_epoch: Callable[[Epoch], None]) -> Fitted:
        model, trial, settings = self.model, self.trial, self.settings.train
        if trial.weights_digest is None:
            model.backbone.prepare(self.train.in_order(settings.batch_size))
        model.fit_scaler(self.train, settings.batch_size)
        stages = model.stages()
        if self.options.gpu_mode == "auto":
            self._choose_gpu_mode()
        graphs = self.options.gpu_mode == "graphs"
        position = self.checkpoints.start.position
        best_val = None
        for index, stage in enumerate(stages):
            training = StageTrainer(model, stage, self.train, settings, graphs)
            training.prepare(derive_seed(trial.seed, "prepare", index))
            if index < position.stage:  # The checkpoint is from a later stage.
                continue
            best_weights = self.checkpoints.restore(model, training.resumables)
            if index > position.stage:
                position = Position(stage=index, number=position.number)
            thresholds = trial.prune_below if index == len(stages) - 1 else ()
            self.watch.lap("start-up")
            while not (position.is_over(settings) or _is_pruned(position, thresholds)):
                loss = self._train_epoch(training, position.number + 1)
                with training.as_scored():
                    epoch, val = self._score_epoch(training, position, loss)
                    position = position.after(self.metric.sort_key(epoch.val[trial.metric]))
                    if position.kept == epoch.number:
                        best_weights = snapshot(model)
                        best_val = None if stage.stand_in else val
                self.checkpoints.record(epoch)
                on_epoch(epoch)
                self.checkpoints.save_if_due(position, model, training.resumables, best_weights)
                self.watch.lap("saving")
            model.load_state_dict(best_weights)
            if training.host_waits:
                self._note_unrecorded(training.host_waits)
        if model.head.calibrates:
            self._calibrate()
            best_val = None
        pruned = bool(stages) and not position.is_over(settings)
        return Fitted(position.kept or None, pruned, best_val)

    def _choose_gpu_mode(self) -> None:
        mode, notes = fastest_mode(self.model, self.train, self.settings.train)
        self.options, self.notes = replace(self.options, gpu_mode=mode), tuple(notes)
        self.train, self.val = self._placed(self.train), self._placed(self.val)

    def _note_unrecorded(self, waits: set[str]) -> None:
        """Record that steps which wait for the device ran as they do in the resident mode."""
        self.options = replace(self.options, gpu_mode="resident")
        why = f"a step waits for the GPU (in {', '.join(sorted(waits))})"
        self.notes = (f"--gpu-mode graphs is not used, since {why}.",)

    def _train_epoch(self, training: StageTrainer, number: int) -> float:
        loss = training.epoch(derive_seed(self.trial.seed, "epoch", number), self.watch)
        self.watch.lap("model")
        if not math.isfinite(loss):
            raise FloatingPointError(f"the loss was {loss} in epoch {number}")
        return loss

    def _score_epoch(
        self, training: StageTrainer, position: Position, loss: float
    ) -> tuple[Epoch, Predictions]:
        """Score the validation split after the epoch that follows `position`."""
        val = training.model.predict(self.val, self.settings.train.batch_size)
        scores = score_all(self._decoder(val, [training.stage])(val), self._scorers)
        self.watch.lap("evaluation")
        epoch = Epoch(
            number=position.number + 1,
            loss=loss,
            val=scores,
            time=time.time(),
            lr=self.settings.train.lr * training.optimisers[0].rate_factor,
            stage=position.stage,
            terms=training.logged_terms(),
        )
        return epoch, val

    def _decoder(self, val: Predictions, stages: Sequence[Stage]) -> Decoder:
        """Fit the trial's rule on validation, for a model that `stages` have trained."""
        rule, train = self.trial.decoder, self.settings.train
        is_plain = all(sampling(stage, train) == "plain" for stage in stages)
        if rule.startswith("balanced") and is_plain and not train.class_weights:
            return Decoder(rule=rule, frequencies=rank_frequencies(self.train.ranks, val.num_ranks))
        return Decoder(rule=rule).fitted(val)

    @torch.no_grad()
    def _calibrate(self) -> None:
        model, batch_size = self.model, self.settings.train.batch_size
        metric = self.metric
        before = model.predict(self.val, batch_size)

        def score(ranks: torch.Tensor) -> float:
            return metric.sort_key(metric(replace(before, predicted=ranks.cpu().numpy())))

        features = [model.features(images) for images in self.val.in_order(batch_size)]
        model.head.calibrate(torch.cat(features), score)

    def _images(self, split: Split) -> SplitImages:
        trial = self.trial
        reading = Reading(trial.read, self.options.loader_workers, trial.share, trial.seed)
        return SplitImages.load(self.dataset, trial.fold, split, self.device, reading, self._index)

    def _inputs(self, split: SplitImages, training: bool = False) -> SplitImages:
        """Return what the model takes for a split: its images, or their cached features."""
        if self.frozen:
            shared = self.store if self.options.shares_features else None
            split = self.frozen.features(self.trial, self.settings, split, training, shared)
            self.watch.lap("features")
        return self._placed(split)

    def _placed(self, split: SplitImages) -> SplitImages:
        return split.without_waiting() if self.options.gpu_mode in FAST_MODES else split

    def _save_outputs(self, predictions: dict[str, Predictions], draws: Bootstrap | None) -> None:
        if draws:
            self.store.save(self.trial.id, draws)
        for split, predicted in predictions.items():
            self.store.save_predictions(self.trial.id, split, predicted)
        described = "1"  # It all goes under one key, as safetensors writes several in any order.
        if self.frozen:
            self.store.save_backbone(self.frozen.digest, self.frozen.weights)
            described = json.dumps({"format": 1, "backbone": self.frozen.digest})
        weights = safetensors.torch.save(snapshot(self.model), {"ordbench": described})
        self.store.save_weights(self.trial.id, weights)

    def _finish(self, **outcome: Any) -> Result:
        self.watch.lap("saving")
        modules = [self.model, self.frozen.backbone] if self.frozen else [self.model]
        is_cuda = self.device.type == "cuda"
        result = Result(
            **outcome,
            finished=time.time(),
            seconds=round(self.checkpoints.seconds, 3),
            phases={phase: round(seconds, 3) for phase, seconds in self.watch.seconds.items()},
            resumed_after=self.checkpoints.start.position.number or None,
            parameters=sum(p.numel() for module in modules for p in module.parameters()),
            threads=self.checkpoints.start.threads,
            device=torch.cuda.get_device_name(self.device) if is_cuda else self.options.device,
            gpu_mode=self.options.gpu_mode,
            notes=self.notes,
            versions=result_versions(self.trial.backbone),
        )
        self.store.save(self.trial.id, result)
        self.checkpoints.discard()
        return result


def _is_pruned(position: Position, thresholds: Sequence[float | None]) -> bool:
    threshold = thresholds[position.epochs - 1] if 0 < position.epochs <= len(thresholds) else None
    return threshold is not None and (position.best is None or position.best < threshold)
