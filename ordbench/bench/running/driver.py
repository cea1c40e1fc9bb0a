"""Runs a sweep: trains the trials that the store lacks, mirrors them, and writes the report."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec

from ordbench.bench.model.frozen.repair import repair_backbones
from ordbench.bench.planning.lookup import replacement_warnings
from ordbench.bench.planning.planner import Planner
from ordbench.bench.resources.gpus import for_gpus_here, gpus_here
from ordbench.bench.resources.run_options import (
    RunOptions,
    TrialResources,
    device_words,
    idle_warning,
)
from ordbench.bench.results.report import Report, ReportRequest, report_of_sweep
from ordbench.bench.running.executor import Executor
from ordbench.bench.running.preflight import backbone_checks, preflight
from ordbench.bench.running.progress import Observer
from ordbench.bench.running.scheduler import Scheduler
from ordbench.bench.running.worker import WorkerConfig
from ordbench.bench.store import Failure, Store
from ordbench.bench.store.leases import writing_heartbeats
from ordbench.bench.store.selection import ResultCache
from ordbench.bench.store.store import PATIENCE_SECONDS
from ordbench.bench.tracking.processes import MirrorProcess
from ordbench.errors import StepError, count
from ordbench.torch_state import default_torch_state


class Driver:
    """Drives one run of a sweep, in the process that the user or a cluster's job started."""

    def __init__(
        self, planner: Planner, store: Store, options: RunOptions, observer: Observer
    ) -> None:
        self.planner, self.store, self.observer = planner, store, observer
        self._known = ResultCache(store)
        self.left = planner.advance(self._known)
        # A resumed sweep keeps its thread count, since another would change the numbers.
        # On a shared GPU it does not, as a whole GPU's cores would leave no room for neighbours.
        shares_gpus = 0 < (options.gpus_per_trial or 0) < 1
        results = self._known.results.values()
        latest = max(results, key=lambda result: result.finished, default=None)
        if latest and not (options.cpus_per_trial or shares_gpus):
            options = replace(options, cpus_per_trial=latest.threads)
        self.options = options
        # From here on the store is known to work, so an outage is worth waiting for.
        waiting = f"Trying again for up to {PATIENCE_SECONDS} s."
        self._known.store = self._patient_store = store.waiting_out_outages(
            lambda why: observer.note(f"The store fails ({why}). {waiting}")
        )
        self.mirror = MirrorProcess(store, planner.plan.name, options.mlflow, observer.note)
        self.scheduler = Scheduler(planner, self._known, observer, self.mirror.changed)
        self.scheduler.shares_gpus = shares_gpus and not options.in_process

    def run(self, executor: Executor) -> Report:
        """Train and report. If a trial or MLflow failed, raise StepError after the report."""
        self.observer.planned(self.planner.plan, self.left)
        for warning in replacement_warnings(self.planner.plan, self.store):
            self.observer.note(warning)
        is_mirrored = self.options.mlflow or find_spec("mlflow")
        if not is_mirrored:
            self.observer.note(
                "MLflow is not installed. Where it is, `ordbench ui` shows the runs."
            )
        # The mirror closes last, when no trial can write any more.
        with self.mirror if is_mirrored else nullcontext():
            self.train(executor)
            request = ReportRequest(trust_code=True)  # Planning has run that code already.
            report = report_of_sweep(self.planner.plan, self._patient_store, request)
            report = replace(report, trained=self.scheduler.trained)
            self.observer.reported(report)
        if problems := list(self._problems()):
            raise StepError("\n".join(problems)) from executor.first_error
        return report

    def train(self, executor: Executor) -> None:
        """Train the missing trials, and close the executor."""
        with executor, default_torch_state():
            config = self._prepare(executor) if self.left.ready else None
            if config is None:
                self.planner.share_files(self.store, weights=False)
            self._repair_backbones()
            self.planner.save(self.store)
            self.mirror.begin()
            if config:
                executor.train(self.scheduler, config)
                self.planner.save(self._patient_store)  # Another driver may have saved its plan.

    def _problems(self) -> Iterator[str]:
        if self.mirror.problem:
            yield self.mirror.problem
        if failures := self.scheduler.failures:
            trial, failure = next(iter(failures.items()))
            yield (
                f"{count(len(failures), 'trial')} failed, the first with {failure.reason}\n"
                f"Its traceback is in {self.store.location_of(trial, Failure)}. "
                "The same command tries the failed trials again."
            )

    def _repair_backbones(self) -> None:
        trained = (t for t in self.left.done if self._known.results[t.id].state != "diverged")
        repair_backbones(self.planner.plan, trained, self.store, self.observer.note)

    def _prepare(self, executor: Executor) -> WorkerConfig:
        """Check all that can be checked before training. Bad input leaves the store untouched."""
        plan, store, options = self.planner.plan, self.store, self.options
        on_cluster = options.address is not None
        if not on_cluster:
            options = for_gpus_here(options, self.observer.note)
        preflight(plan, self.left.ready, store, options)
        places = {digest: data.path for digest, data in plan.data.items()}
        config = WorkerConfig.for_run(store, places, options, executor.connect(options))
        executor.enter_context(writing_heartbeats(store, lambda: self.scheduler.heartbeat))
        self.planner.share_files(store, weights=on_cluster)
        if on_cluster:
            checks = backbone_checks(plan, self.left.ready)
            devices = executor.check_nodes(config, self.scheduler.heartbeat.driver, checks)
        else:
            devices = set(gpus_here().names) if config.resources.gpus else {"cpu"}
        self._announce(config.resources, devices, executor.at_once(config.resources))
        return config

    def _announce(self, held: TrialResources, devices: set[str], at_once: int) -> None:
        """Say what a trial holds and where it trains. A cluster's executor names idle GPUs."""
        self.scheduler.devices |= devices
        self.observer.note(
            f"Each trial holds {held}, and trains on {device_words(devices)}. "
            f"There is room for {at_once} at once."
        )
        gpus = 0 if self.options.address else len(gpus_here().names)
        if (idle := held.idle_gpus(gpus, at_once)) > 0:
            self.observer.note(idle_warning(idle, "this machine", held, self.options.in_process))
