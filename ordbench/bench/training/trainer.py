"""Takes one trial from its settings to its stored result, in any process and without Ray or MLflow.

The trainer builds the model and loads its data. `loop.py` then trains it, `scoring.py` scores it
and `saving.py` stores it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from ordbench.bench.model import Model, TrialSettings, require_precision
from ordbench.bench.model.frozen.backbone import FrozenBackbone
from ordbench.bench.model.frozen.features import Precomputed, cached_features
from ordbench.bench.model.stages import epochs_by_stage
from ordbench.bench.store import Epoch, Failure, Result, Store
from ordbench.bench.training.checkpoints import Checkpoints
from ordbench.bench.training.gpu_modes import FAST_MODES, fastest_mode, passed_over
from ordbench.bench.training.loop import TrainingLoop, TrainingOutcome
from ordbench.bench.training.memory import PeakMemory
from ordbench.bench.training.options import TrainerOptions
from ordbench.bench.training.saving import TrialSaver
from ordbench.bench.training.scoring import TrialScorer
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.trial import Trial
from ordbench.data.listing import Split
from ordbench.data.loading.batches import Reading, SplitImages
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, TestSplitError, describe_error
from ordbench.scoring.predictions import Predictions
from ordbench.torch_state import default_torch_state


class Trainer:
    """Builds a trial's model and loads its data. `run` then trains, scores and stores it.

    Args:
        trial: What to train. If the store has a checkpoint of it, training resumes from there.
        dataset: The data set that the trial was planned for.
        store: Where the history, checkpoints and results go.
        options: The device, the thread count and other matters of the machine.
        watch: A stopwatch that is already running, so that imports count as start-up.
    """

    frozen: FrozenBackbone | None = None
    """The backbone whose cached features the model takes in place of images, if it does."""
    notes: tuple[str, ...] = ()
    """Why the trial does not train in a faster GPU mode."""
    _peak_megabytes: int | None = None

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
        with default_torch_state(self.checkpoints.start.threads):
            self._build()
            self._random_state = torch.get_rng_state()
        self.checkpoints.require_layers_of(self.model)
        self.checkpoints.save_history()

    def fit(self, on_epoch: Callable[[Epoch], None] = lambda epoch: None) -> TrainingOutcome:
        """Leave the model at its best validation epoch. Raise FloatingPointError if it diverges."""
        with self._own_torch_state():
            return self._fit(on_epoch)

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
            epochs = max(sum(epochs_by_stage(self.model.stages(), self.settings.train.epochs)), 1)
            on_progress(self.checkpoints.start.position.number / epochs)
            try:
                outcome = self._fit(lambda epoch: on_progress(epoch.number / epochs))
                val = outcome.val or self.model.predict(self.val, self.settings.train.batch_size)
            except FloatingPointError as error:
                before_saving()
                return self._saver().save_diverged(error)
            test = self._predict_test() if self.trial.final else None
            scores = self._scorer.score_model(self.model, val, test)
            self.watch.lap("evaluation")
            before_saving()
            return self._saver().save_trained(outcome, scores)

    def _build(self) -> None:
        trial, manifest = self.trial, self.dataset.manifest
        here = self.store.on_this_node(trial)
        self.settings = TrialSettings.of(here)
        self._index = self.dataset.index()
        images = self._images("train")
        self._scorer = TrialScorer(here, images.ranks)
        precomputed = None
        if trial.caches_features:
            self.frozen = FrozenBackbone.build(trial, self.settings, manifest.size, images)
            precomputed = Precomputed(self.frozen.module.out_features)
        rank_counts = np.bincount(images.ranks, minlength=len(manifest.ranks)).tolist()
        model = Model.of(self.settings, trial.seed, manifest.size, rank_counts, precomputed)
        self.model = model.to(self.device)
        self.watch.lap("start-up")
        self.train = self._inputs(images, trial.views)
        self.val = self._inputs(self._images("val"))

    @contextmanager
    def _own_torch_state(self) -> Iterator[None]:
        """Go on from where building the model left off, whatever the caller has done since."""
        with default_torch_state(self.checkpoints.start.threads):
            torch.set_rng_state(self._random_state)
            yield

    def _fit(self, on_epoch: Callable[[Epoch], None]) -> TrainingOutcome:
        model, settings = self.model, self.settings.train
        if self.trial.weights_digest is None:
            model.backbone.prepare(self.train.in_order(settings.batch_size))
        model.fit_scaler(self.train, settings.batch_size)
        if self.options.gpu_mode == "auto":
            mode, self.notes = fastest_mode(model, self.train, settings)
            self.options = replace(self.options, gpu_mode=mode)
            self.train = self._for_gpu_mode(self.train)
            self.val = self._for_gpu_mode(self.val)
        loop = TrainingLoop(
            self.trial,
            settings,
            model,
            self.train,
            self.val,
            self._scorer,
            self.checkpoints,
            self.watch,
            on_epoch,
            graphs=self.options.gpu_mode == "graphs",
        )
        memory = PeakMemory(self.device)
        try:
            outcome = loop.run()
        finally:
            self._peak_megabytes = memory.megabytes()
            self.checkpoints.save_history()
            if loop.graph_problem:  # Such steps ran as they do in the resident mode.
                self.options = replace(self.options, gpu_mode="resident")
                self.notes = (passed_over("graphs", loop.graph_problem),)
        if model.head.solves:
            model.solve_head(self.train, settings.batch_size)
            outcome = replace(outcome, val=None)
            self.watch.lap("model")
        if model.head.calibrates:
            self._scorer.calibrate(model, self.val)
            return replace(outcome, val=None)
        return outcome

    def _predict_test(self) -> Predictions | None:
        """Predict the test split, which is loaded here and nowhere else."""
        try:
            test = self._inputs(self._images("test"))
            return self.model.predict(test, self.settings.train.batch_size)
        except FloatingPointError:  # The trial still competes, by its validation scores.
            return None
        except (MemoryError, RuntimeError) as error:
            raise TestSplitError(f"an error on the test split, {describe_error(error)}") from error

    def _saver(self) -> TrialSaver:
        return TrialSaver(
            self.trial,
            self.store,
            self.model,
            self.frozen,
            self.checkpoints,
            self.watch,
            self.options,
            self.notes,
            self._peak_megabytes,
        )

    def _images(self, split: Split) -> SplitImages:
        trial = self.trial
        reading = Reading(trial.read, self.options.loader_workers, trial.share, trial.seed)
        return SplitImages.load(self.dataset, trial.fold, split, self.device, reading, self._index)

    def _inputs(self, split: SplitImages, views: int = 0) -> SplitImages:
        """Return what the model takes for a split: its images, or their cached features."""
        if self.frozen:
            shared = self.store if self.options.shares_features else None
            split = cached_features(
                self.frozen, split, self.trial, self.settings, views=views, store=shared
            )
            self.watch.lap("features")
        return self._for_gpu_mode(split)

    def _for_gpu_mode(self, split: SplitImages) -> SplitImages:
        return split.without_waiting() if self.options.gpu_mode in FAST_MODES else split
