"""Several drivers on one store, crashes, and a store that fails."""

import errno
import subprocess
import sys
import time

import pytest
import torch

from ordbench.bench.execute import run_trial
from ordbench.bench.resources.run_options import RunOptions, TrialResources
from ordbench.bench.running import scheduler as scheduling
from ordbench.bench.running.failures import failure_from, failure_from_death
from ordbench.bench.running.worker import WorkerConfig, work
from ordbench.bench.store import Failure, Result, Store
from ordbench.bench.store import filesystem as storage
from ordbench.bench.store.leases import SILENT_SECONDS, claim, live_drivers, writing_heartbeats
from ordbench.bench.store.status import status_of
from ordbench.bench.trial import Trial
from ordbench.errors import InputError, StepError
from tests.support import (
    announce,
    made_up_result,
    run_in_process,
    scheduler_of,
    winners_of_races,
    write_sweep,
)


@pytest.fixture
def sweep(tmp_path, dataset, monkeypatch):
    monkeypatch.setattr(scheduling, "POLL_SECONDS", 0)
    return write_sweep(tmp_path, dataset.folder)


def test_of_drivers_that_claim_at_once_one_wins(store):
    assert winners_of_races(store, 50) == [1] * 50


def test_a_claim_lapses_with_its_driver(store):
    gone = subprocess.Popen([sys.executable, "-c", ""])
    gone.wait()
    dead = [
        announce(store, pid=gone.pid),
        announce(store, host="another", time=time.time() - SILENT_SECONDS),
        "onethatleft",
    ]
    far, mine = announce(store, host="another", pid=gone.pid), announce(store)
    assert {driver.driver for driver in live_drivers(store)} == {far, mine}
    claims = [claim(store, "t", driver) for driver in (*dead, far, mine)]
    assert [held and held.is_superseded(store) for held in claims] == [
        True,
        True,
        True,
        False,
        None,
    ]
    claims[-2].release(store)
    assert store.files.names("claims") == []


def test_two_drivers_share_the_work_and_both_see_it_done(sweep, store):
    drivers, trained = [scheduler_of(sweep, store) for _ in "ab"], []
    first, second = drivers
    with (
        writing_heartbeats(store, lambda: first.heartbeat),
        writing_heartbeats(store, lambda: second.heartbeat),
    ):
        while not all(driver.is_over for driver in drivers):
            for driver, held in [(driver, driver.next()) for driver in drivers]:
                if held:
                    trained.append(held.trial)
                    store.save(held.trial, made_up_result(0.5))
                    driver.returned(held.trial)
    assert sorted(trained) == sorted(store.plan("tiny").by_id())
    assert [driver.trained for driver in drivers] == [2, 2]
    assert store.files.names("claims") == store.files.names("drivers") == []


def test_a_worker_whose_trial_was_taken_over_stores_nothing(sweep, store, dataset):
    slow = scheduler_of(sweep, store)
    held, data = slow.next(), {dataset.manifest.digest: str(dataset.folder)}
    rival = announce(store)
    config = WorkerConfig(store.location, data, RunOptions(), TrialResources(1, 0), (), None)
    work(config, held, lambda share: claim(store, held.trial, rival))
    assert store.files.names(f"trials/{held.trial}") == ["history.json", "settings.json"]
    slow.returned(held.trial)
    assert slow.trained == 0
    assert slow.failures == {}
    assert not slow.is_over


def test_a_late_node_with_other_versions_trains_nothing(sweep, store):
    held = scheduler_of(sweep, store).next()
    config = WorkerConfig(
        store.location, {}, RunOptions(), TrialResources(1, 0), (("torch", "1.0"),), None
    )
    with pytest.raises(StepError, match=r"has torch 2\.\S+ where the driver has 1\.0"):
        work(config, held, print)


@pytest.mark.parametrize(("cause", "attempts"), [("error", 2), ("death", 4), ("node", 50)])
def test_a_crash_is_retried_by_its_cause(sweep, store, cause, attempts):
    schedule = scheduler_of(sweep, store)
    tried = []
    while not schedule.failures:
        tried.append(schedule.next().trial)
        schedule.crashed(tried[-1], failure_from_death("signal 9"), cause)
    assert tried == tried[:1] * attempts
    assert "death of its process" in store.load(tried[0], Failure).reason


def test_deaths_do_not_add_up_while_a_trial_gets_on(sweep, store):
    schedule = scheduler_of(sweep, store)
    for share in range(10):
        schedule.advanced(trial := schedule.next().trial, share / 10)
        schedule.crashed(trial, failure_from_death(""), "death")
    assert schedule.failures == {}


def test_a_trial_that_dies_with_its_work_done_is_not_trained_again(sweep, store):
    schedule = scheduler_of(sweep, store)
    store.save(first := schedule.next().trial, made_up_result(0.5))
    schedule.crashed(first, failure_from_death(""), "node")
    assert schedule.trained == 1
    assert schedule.next().trial != first


def test_a_trial_too_large_for_memory_gets_a_remedy_and_its_grid_a_winner(tmp_path, dataset, store):
    def train(store, held):
        trial = store.load(held.trial, Trial)
        if trial.train.batch_size == 32:
            torch.empty(2**50)
        run_trial(trial, dataset, store)

    methods = {"m": {"head": {"name": "softmax"}, "grid": {"train.batch_size": [32, 16]}}}
    run_in_process(write_sweep(tmp_path, dataset.folder, methods=methods), store, train)
    status = status_of(store.plan("tiny"), store)
    assert status.trials == 6
    assert status.done == 4
    assert len(status.failed) == 2
    assert status.waiting == 0
    assert all(r.startswith("running out of memory; lower train.b") for r in status.failed.values())


def test_every_kind_of_memory_error_is_known():
    errors = [
        MemoryError(),
        torch.OutOfMemoryError("CUDA"),
        RuntimeError("CUDA error: out of memory"),
    ]
    assert all(failure_from(error).out_of_memory for error in errors)
    assert failure_from_death(
        "Task was killed due to the node running low on memory."
    ).out_of_memory


def test_a_full_disk_is_waited_out_and_then_named(store, monkeypatch):
    faults, write, told = [3], storage.write_atomically, []

    def faulty(path, content):
        if faults[0]:
            faults[0] -= 1
            raise OSError(errno.ENOSPC, "")
        write(path, content)

    monkeypatch.setattr(storage, "write_atomically", faulty)
    monkeypatch.setattr(storage, "LONGEST_PAUSE", 0.01)
    store.waiting_out_outages(told.append).save("t", made_up_result(0.5))
    assert told == ["No space left on device"]
    assert store.load("t", Result).state == "done"
    faults[0] = 1000
    with pytest.raises(StepError, match=r"failed for 0.05 s \(No space left on device\)"):
        storage.Storage(store.location, patience=0.05).write("x", b"")


@pytest.mark.parametrize("url", ["s3://key:secret@bucket/x", "s3://b/x?token=secret"])
def test_a_store_holds_no_secret(url):
    with pytest.raises(InputError, match="cannot hold") as error:
        Store(url)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("options", "nodes", "held", "slots"),
    [
        ({}, [{"CPU": 8}], (1, 0), [8]),
        ({}, [{}, {"CPU": 4, "GPU": 1}], (4, 1), [0, 1]),
        ({}, [{"CPU": 96, "GPU": 8}, {"CPU": 4, "GPU": 2}], (2, 1), [8, 2]),
        ({"gpus_per_trial": 0.25}, [{"CPU": 8, "GPU": 1}], (2, 0.25), [4]),
        ({"gpus_per_trial": 0.4}, [{"CPU": 64, "GPU": 2}], (4, 0.4), [4]),
        ({"gpus_per_trial": 0.1}, [{"CPU": 4, "GPU": 1}], (1, 0.1), [4]),
        ({"gpus_per_trial": 0}, [{"CPU": 4, "GPU": 1}], (1, 0), [4]),
        ({"gpus_per_trial": 0.5}, [{"CPU": 4}, {"GPU": 1}], (1, 0.5), [0, 0]),
    ],
)
def test_what_a_trial_holds_of_a_node(options, nodes, held, slots):
    found = RunOptions(**options).per_trial(nodes)
    assert found == TrialResources(*held)
    assert list(map(found.slots, nodes)) == slots
