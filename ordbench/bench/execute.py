"""Runs one trial from Python, without a sweep around it."""

from collections.abc import Callable

from ordbench.bench.store import Result, Store
from ordbench.bench.training.options import GpuMode, TrainerOptions
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.training.trainer import Trainer
from ordbench.bench.trial import Trial
from ordbench.data.manifest import Dataset


def run_trial(
    trial: Trial,
    dataset: Dataset,
    store: Store,
    device: str = "cpu",
    threads: int = 1,
    on_progress: Callable[[float], None] = lambda fraction: None,
    loader_workers: int = TrainerOptions.loader_workers,
    checkpoint_seconds: float = TrainerOptions.checkpoint_seconds,
    before_saving: Callable[[], None] = lambda: None,
    gpu_mode: GpuMode = "plain",
    shares_features: bool = False,
    watch: Stopwatch | None = None,
) -> Result:
    """Train, score and store a trial. `Trainer`, `Trainer.run` and `TrainerOptions` say more."""
    options = TrainerOptions(
        device, threads, loader_workers, checkpoint_seconds, gpu_mode, shares_features
    )
    return Trainer(trial, dataset, store, options, watch).run(on_progress, before_saving)
