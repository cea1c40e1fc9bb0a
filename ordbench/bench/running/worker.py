"""Does a node's part of a run: trains a claimed trial, or scores a finished one on a cohort."""

import gc
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from ordbench.bench.resources.gpus import BUILD_REMEDY, has_gpu_hardware
from ordbench.bench.resources.run_options import RunOptions, TrialResources
from ordbench.bench.store import Result, Store
from ordbench.bench.store.leases import Claim
from ordbench.bench.training.options import TrainerOptions
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.trial import Trial
from ordbench.data.manifest import Dataset
from ordbench.errors import StepError
from ordbench.files import user_path
from ordbench.remote import locate
from ordbench.versions import Versions, differences, versions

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

    @classmethod
    def for_run(
        cls, store: Store, data: Mapping[str, str], options: RunOptions, resources: TrialResources
    ) -> Self:
        """Add what the workers need to know of this process, which depends on where they run."""
        if options.address is not None:
            return cls(store.location, data, options, resources, versions=versions())
        home = None if options.in_process else str(user_path("~").absolute())
        return cls(store.location, data, options, resources, home=home)


class _SupersededError(Exception):
    """Another driver has taken the trial over."""


def work(config: WorkerConfig, claim: Claim, on_progress: Callable[[float], None]) -> None:
    """Train a claimed trial, unless another driver has taken it over."""
    watch = Stopwatch()
    _prepare_process(config)
    from ordbench.bench.training.trainer import Trainer

    store = Store(config.store).waiting_out_outages()

    def require_claim() -> None:
        if claim.is_superseded(store) or store.load(claim.trial, Result):
            raise _SupersededError

    with suppress(_SupersededError):
        require_claim()
        if (trial := store.load(claim.trial, Trial)) is None:
            raise StepError(f"a node that cannot see the store {store.location}")
        with _trainer_options(config) as options:
            dataset = Dataset.open(locate(config.data[trial.dataset]))
            Trainer(trial, dataset, store, options, watch).run(on_progress, require_claim)


def score(config: WorkerConfig, job: "CohortJob") -> None:
    """Score a finished trial on a cohort."""
    _prepare_process(config)
    from ordbench.bench.training.on_cohort import score_on_cohort

    with _trainer_options(config) as options:
        score_on_cohort(job, Store(config.store).waiting_out_outages(), options)


def _prepare_process(config: WorkerConfig) -> None:
    """Restore the user's home folder, and check this node's versions.

    Call this before importing torch or timm, which look for their caches when imported.
    """
    if config.home is not None:
        os.environ["HOME"] = config.home
    if found := differences(config.versions):  # This node may have joined after the check.
        raise StepError(f"a node that {found}")


@contextmanager
def _trainer_options(config: WorkerConfig) -> Iterator[TrainerOptions]:
    """Choose the device, and afterwards free what the trial has left on it."""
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
            free_memory()
        else:  # Only among recent objects, as a whole search would outlast a short trial.
            gc.collect(1)


def free_memory() -> None:
    """Free the tensors that only cycles of references hold, and return the GPU's cached memory."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()
