"""Trains a sweep's trials in the calling process. `cluster` has a subclass that uses Ray."""

from bdb import BdbQuit
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from ordbench.bench.resources.gpus import gpus_here
from ordbench.bench.resources.run_options import RunOptions, TrialResources, no_node_fits
from ordbench.bench.running.failures import drop_variables, failure_from, lacks_memory
from ordbench.bench.running.preflight import BackboneCheck
from ordbench.bench.running.scheduler import Scheduler
from ordbench.bench.running.worker import WorkerConfig, free_memory, score, work
from ordbench.bench.store.cohort_job import CohortJob
from ordbench.plugins.plugin import using_live_classes


class Executor(ExitStack):
    """Trains one trial after another in this process, where a debugger can stop in them.

    A subclass trains them elsewhere. Whatever it starts for that ends when it is closed.
    """

    first_error: Exception | None = None
    """The first exception of a trial, if that was raised in this process.

    Its frames keep their variables for a debugger, until some trial runs out of memory.
    """

    def connect(self, options: RunOptions) -> TrialResources:
        """Get ready to train, and return what each trial holds."""
        return resources_here(options)[0]

    def at_once(self, resources: TrialResources) -> int:
        """Count the trials that can run at the same time."""
        return 1

    def check_nodes(
        self, config: WorkerConfig, driver: str, checks: list[BackboneCheck]
    ) -> set[str]:
        """Return the devices of other machines, or raise InputError if one cannot train."""
        return set()

    def train(self, scheduler: Scheduler, config: WorkerConfig) -> None:
        """Train until the scheduler has nothing left."""
        for claim in scheduler.claims():
            try:
                with using_live_classes():
                    work(config, claim, partial(scheduler.advanced, claim.trial))
            except BdbQuit:  # The user has quit the debugger.
                raise
            except Exception as error:
                self.first_error = self.first_error or error
                if lacks_memory(error):
                    drop_variables(error)
                    drop_variables(self.first_error)
                    free_memory()
                scheduler.crashed(claim.trial, failure_from(error), "error")
            else:
                scheduler.returned(claim.trial)

    def score(self, jobs: Sequence[CohortJob], config: WorkerConfig) -> Iterator[None]:
        """Score finished trials on a cohort, and yield after each."""
        for job in jobs:
            score(config, job)
            yield


def resources_here(options: RunOptions) -> tuple[TrialResources, int]:
    """Return what a trial holds on this machine, and how many trials fit at once."""
    node = {"CPU": options.usable_cores, "GPU": len(gpus_here().names)}
    resources = options.per_trial([node])
    if not (slots := resources.slots(node)):
        raise no_node_fits(resources, [node], on_cluster=False)
    return resources, slots
