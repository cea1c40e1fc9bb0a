"""What a node does with a claimed trial, or with a finished one and a cohort."""

import gc
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ordbench.bench.resources.gpus import BUILD_REMEDY, has_gpu_hardware
from ordbench.bench.resources.run_options import RunOptions, TrialResources
from ordbench.bench.store import Result, Store
from ordbench.bench.store.leases import Claim
from ordbench.bench.training.options import TrainerOptions
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.training.versions import Versions, differences
from ordbench.bench.trial import Trial
from ordbench.data.manifest import Dataset
from ordbench.errors import StepError
from ordbench.remote import locate

if TYPE_CHECKING:
    from ordbench.bench.store.cohort_job import CohortJob


@dataclass(frozen=True)
class WorkerConfig:
    """What all of a run's trials have in common."""

    store: str
    data: Mapping[str, str]
    """Where each data set is, by its digest."""
    options: RunOptions
    resources: TrialResources
    versions: Versions = ()
    """The driver's versions, which a cluster's nodes must have too."""
    home: str | None = None
    """The user's home folder. The local Ray runs with another one, and its trials restore this."""


class _SupersededError(Exception):
    """Another driver has taken the trial over."""


def work(config: WorkerConfig, claim: Claim, on_progress: Callable[[float], None]) -> None:
    """Train a claimed trial, unless another driver has taken it over."""
    watch = Stopwatch()
    _settle_in(config)
    from ordbench.bench.training.trainer import Trainer

    store = Store(config.store).patient()

    def confirm() -> None:
        if claim.is_superseded(store) or store.load(claim.trial, Result):
            raise _SupersededError

    with suppress(_SupersededError):
        confirm()
        if (trial := store.load(claim.trial, Trial)) is None:
            raise StepError(f"a node that cannot see the store {store.location}")
        with _on_its_device(config) as options:
            dataset = Dataset.open(locate(config.data[trial.dataset]))
            Trainer(trial, dataset, store, options, watch).run(on_progress, before_saving=confirm)


def score(config: WorkerConfig, job: "CohortJob") -> None:
    """Score a finished trial on a cohort."""
    _settle_in(config)
    from ordbench.bench.training.on_cohort import score_on_cohort

    with _on_its_device(config) as options:
        score_on_cohort(job, Store(config.store).patient(), options)


def _settle_in(config: WorkerConfig) -> None:
    """Call this before importing torch or timm, which look for their caches when imported."""
    if config.home is not None:
        os.environ["HOME"] = config.home
    if found := differences(config.versions):  # This node may have joined after the check.
        raise StepError(f"a node that {found}")


@contextmanager
def _on_its_device(config: WorkerConfig) -> Iterator[TrainerOptions]:
    import torch

    from ordbench.bench.resources.gpu_probe import kernel_problem

    on_gpu = config.resources.gpus and (has_gpu_hardware() or torch.cuda.is_available())
    if on_gpu and (problem := kernel_problem(0)):
        raise StepError(f"a node whose GPU torch cannot use ({problem}). {BUILD_REMEDY}")
    try:
        yield TrainerOptions(
            device="cuda" if on_gpu else "cpu",
            threads=config.resources.cpus,
            loader_workers=config.options.loader_workers,
            checkpoint_seconds=config.options.checkpoint_seconds,
            gpu_mode=config.options.gpu_mode if on_gpu else "plain",
            shares_features=config.options.address is not None,
        )
    finally:
        if torch.cuda.is_initialized():  # The next trial here may share the GPU with others.
            gc.collect()
            torch.cuda.empty_cache()
