"""Stand-ins for the released names that have no direct successor."""

import itertools
from collections import namedtuple
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from ordbench import api
from ordbench.bench.cluster.executor import RayExecutor
from ordbench.bench.cluster.launch import launch
from ordbench.bench.cluster.local_ray import LocalRay
from ordbench.bench.results.report import ReportRequest, report_of_sweep
from ordbench.bench.running.costs import outlook
from ordbench.bench.running.driver import Driver
from ordbench.bench.running.resources import RunOptions
from ordbench.bench.store import Store
from ordbench.bench.training.checkpoints import Checkpoints
from ordbench.bench.training.optimiser import torch_optimiser
from ordbench.bench.training.options import TrainerOptions
from ordbench.bench.training.stopwatch import Stopwatch
from ordbench.bench.training.trainer import Trainer
from ordbench.cli.showing import TerminalObserver, show_outlook, show_report
from ordbench.scoring.metrics import METRICS

T = TypeVar("T")
SweepFile = StoredSweep = Path
StoreLocation = Python = str
Baseline = Pairs = Mlflow = JobAddress = str | None
Margin = Gpus = WaitForNodes = CheckpointSeconds = float | None
Cpus = LoaderWorkers = int | None
Figures = bool | None
READERS = 1
State = dict[str, Any]
COMMANDS = (api.report, api.compare)
Group = namedtuple("Group", "tensors full_rate rate decay")
Outcome = namedtuple("Outcome", "trained failures mirror_problem", defaults=[None])
show_standing = TerminalObserver().planned


def share(axes: Any, which: str) -> None:
    for axis, panel in itertools.product(which, axes[1:]):
        getattr(panel, f"share{axis}")(axes[0])


def initial_state(tensor: Any, settings: Any) -> Any:
    return dict(torch_optimiser([{"params": [tensor], "lr": 1}], settings).state[tensor])


def step(group: Any, states: Any, settings: Any) -> None:
    tensors = {"params": group.tensors, "lr": group.rate, "weight_decay": group.decay}
    optimiser = torch_optimiser([tensors], settings)
    optimiser.state.update(states)
    optimiser.step()


def fit(
    model: Any,
    trial: Any,
    train: Any,
    val: Any,
    on_epoch: Any,
    checkpoints: Any = None,
    watch: Any = None,
    graphs: Any = False,
) -> Any:
    trainer: Any = Trainer.__new__(Trainer)
    trainer.model, trainer.trial, trainer.train, trainer.val = model, trial, train, val
    trainer.settings = SimpleNamespace(train=trial.train)
    trainer.metric, trainer._scorers = METRICS[trial.metric], METRICS
    trainer.watch = watch or Stopwatch()
    trainer.options = TrainerOptions(gpu_mode="graphs" if graphs else "plain")
    trainer.checkpoints = checkpoints or Checkpoints(Store("memory://"), trial.id, 1, float("inf"))
    return trainer.fit(on_epoch)


def run_sweep(
    planner: Any,
    ledger: Any,
    machine: Any,
    observer: Any,
    mlflow: Any = None,
    on_trained: Any = None,
    private_ray: Any = None,
) -> Any:
    driver = Driver(planner, ledger.store, replace(machine, mlflow=mlflow), observer)
    with driver.mirror:
        driver.train(RayExecutor(machine.address or private_ray or LocalRay(), observer))
        outcome = Outcome(driver.scheduler.trained, driver.scheduler.failures)
        if on_trained:
            on_trained(planner.plan, ledger.store, outcome)
    return outcome._replace(mirror_problem=driver.mirror.problem)


def drive(planner: Any, store: Any, machine: Any, mlflow: Any, private_ray: Any = None) -> None:
    executor = RayExecutor(machine.address or private_ray or LocalRay(), TerminalObserver())
    Driver(planner, store, replace(machine, mlflow=mlflow), TerminalObserver()).run(executor)


def run_attached(sweep: Any, store: Any, machine: Any, mlflow: Any, python: Any) -> None:
    launch(sweep, store, replace(machine, mlflow=mlflow, python=python), TerminalObserver())


def write_report(planned: Any, store: Any, out: Any = None, needs_images: Any = False) -> None:
    show_report(report_of_sweep(planned, store, ReportRequest(out, needs_images)))


def show_forecast(plan: Any, results: Any, cpus_per_trial: Any) -> None:
    show_outlook(outlook(plan, results, RunOptions(cpus_per_trial=cpus_per_trial)))
