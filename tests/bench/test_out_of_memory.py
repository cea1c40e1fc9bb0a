"""A trial counts as too large only if it ran out of memory with a whole, empty GPU."""

import json
import os
import subprocess
import sys
import traceback
import weakref

import pytest
import torch

from ordbench.bench.planning.planner import Planner
from ordbench.bench.resources.run_options import RunOptions, TrialResources
from ordbench.bench.running.driver import Driver
from ordbench.bench.running.executor import Executor
from ordbench.bench.running.failures import failure_from
from ordbench.bench.store import Failure
from ordbench.bench.store.selection import load_results
from ordbench.bench.store.status import status_of
from ordbench.bench.training.stage import StageTrainer
from tests.support import Recorder, made_up_result, write_sweep

FULL = failure_from(torch.OutOfMemoryError("CUDA out of memory"))
GRID = {"m": {"head": {"name": "softmax"}, "grid": {"train.batch_size": [32, 16]}}}


@pytest.fixture
def sweep(tmp_path, dataset):
    return write_sweep(tmp_path, dataset.folder, methods=GRID, seeds=[0])


def driver_of(sweep, store, **options):
    driver = Driver(Planner.read(sweep), store, RunOptions(**options), Recorder())
    driver.planner.save(store)
    return driver


def finish(scheduler, store, trial, score):
    store.save(trial, made_up_result(score))
    scheduler.returned(trial)


def test_a_trial_that_fits_alone_can_still_win_its_grid(sweep, store):
    scheduler = driver_of(sweep, store, gpus_per_trial=0.5).scheduler
    large = scheduler.next().trial
    scheduler.crashed(large, FULL, "error")
    assert scheduler.alone == {large}
    finish(scheduler, store, scheduler.next().trial, 0.1)
    assert scheduler.next() is None  # No winner is chosen meanwhile.
    assert not scheduler.is_over
    assert store.load(large, Failure) is None
    assert scheduler.next(alone=True).trial == large
    finish(scheduler, store, large, 0.9)
    assert scheduler.next(alone=True) is None
    fresh = store.plan("tiny").by_id()[scheduler.next().trial].trial
    assert fresh.train.batch_size == 32


@pytest.mark.parametrize(
    ("options", "alone"),
    [
        ({"gpus_per_trial": 0.5}, [False, True, True]),
        ({"gpus_per_trial": 0.5, "in_process": True}, [False, False]),
        ({"gpus_per_trial": 1}, [False, False]),
        ({}, [False, False]),
    ],
)
def test_a_trial_is_too_large_after_two_attempts_without_neighbours(sweep, store, options, alone):
    scheduler = driver_of(sweep, store, **options).scheduler
    by_id = store.plan("tiny").by_id()
    attempts = []
    for held in scheduler.claims():
        if by_id[held.trial].trial.train.batch_size == 32:
            attempts.append(held.trial in scheduler.alone)
            scheduler.crashed(held.trial, FULL, "error")
        else:
            finish(scheduler, store, held.trial, 0.5)
    assert attempts == alone
    assert [failure.out_of_memory for failure in scheduler.failures.values()] == [True]
    assert status_of(store.plan("tiny"), store).waiting == 0


@pytest.mark.parametrize(("gpus", "cpus"), [(None, 4), (1, 4), (0.25, 1)])
def test_a_part_of_a_gpu_does_not_inherit_a_whole_ones_cores(sweep, store, gpus, cpus):
    first = next(Planner.read(sweep).plan.placed()).trial
    store.save(first.id, made_up_result(0.5).model_copy(update={"threads": 4}))
    options = driver_of(sweep, store, gpus_per_trial=gpus).options
    assert options.per_trial([{"CPU": 4, "GPU": 1}]) == TrialResources(cpus, gpus or 1)


def train_failing(sweep, store, monkeypatch, errors):
    """Raise these errors in turn. Return the executor, and how many models lived at each one."""
    step = StageTrainer.step
    weights = weakref.WeakValueDictionary()
    alive = []

    def failing(training, batch):
        if len(alive) == len(errors):
            return step(training, batch)
        weights[len(alive)] = next(training.model.parameters())
        alive.append(len(weights))
        raise errors[len(alive) - 1]

    monkeypatch.setattr(StageTrainer, "step", failing)
    driver_of(sweep, store, in_process=True).train(executor := Executor())
    return executor, alive, len(weights)


def test_running_out_of_memory_leaves_a_traceback_but_no_tensors(sweep, store, monkeypatch):
    errors = [torch.OutOfMemoryError] * 3
    executor, alive, left = train_failing(sweep, store, monkeypatch, errors)
    assert alive == [1, 1, 1]
    assert left == 0
    assert traceback.extract_tb(executor.first_error.__traceback__)[-1].name == "failing"


def test_another_error_keeps_its_variables_for_a_debugger(sweep, store, monkeypatch):
    executor, _, _ = train_failing(sweep, store, monkeypatch, [ZeroDivisionError])
    *_, (frame, _) = traceback.walk_tb(executor.first_error.__traceback__)
    assert "batch" in frame.f_locals


def test_memory_that_an_earlier_error_holds_makes_no_trial_too_large(sweep, store, monkeypatch):
    errors = [ZeroDivisionError, torch.OutOfMemoryError, ZeroDivisionError]
    _, alive, _ = train_failing(sweep, store, monkeypatch, errors)
    assert alive == [1, 2, 1]
    (failure,) = store.load_all(store.plan("tiny").by_id(), Failure).values()
    assert not failure.out_of_memory


# Ray's GPU is only declared, so this head decides by the part of it that its trial holds.
NEEDS_A_WHOLE_GPU = """
import sys

import torch

from ordbench.heads.softmax import Softmax


class Large(Softmax):
    def loss(self, features, ranks):
        if tune := sys.modules.get("ray.tune"):
            held = tune.get_context().get_trial_resources().required_resources
            if len(ranks) == 32 and held["GPU"] < 1:
                raise torch.OutOfMemoryError("CUDA out of memory")
        return super().loss(features, ranks)
"""
WITH_A_GPU = """
from ordbench.bench.resources import gpus
gpus.gpus_here = lambda: gpus.Gpus(("declared",))
from ordbench.cli import main
main()
"""


@pytest.mark.slow
def test_ray_gives_a_whole_gpu_to_a_trial_that_ran_out_of_memory(tmp_path, dataset, store):
    (tmp_path / "large.py").write_text(NEEDS_A_WHOLE_GPU)
    methods = {"m": GRID["m"] | {"head": {"name": "large.py:Large"}}}
    sweep = write_sweep(tmp_path, dataset.folder, methods=methods, seeds=[0])
    done = subprocess.run(
        [sys.executable, "-c", WITH_A_GPU, "run", sweep, "--gpus-per-trial", "0.5"],
        cwd=tmp_path,
        env=os.environ | {"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": 2, "GPU": 1})},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert "ran out of memory on a shared GPU" in done.stdout
    results = load_results(store.plan("tiny"), store)
    assert len(results) == 3  # Both settings, and the winner's fresh seed.
