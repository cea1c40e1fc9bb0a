"""A store on NFS, whose client remembers for a while that a file was missing."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from fsspec.implementations.local import LocalFileSystem

from ordbench.bench.running import scheduler as scheduling
from ordbench.bench.running.failures import failure_from_death
from ordbench.bench.store import Failure, Result, Store
from tests.support import made_up_result, run_in_process, scheduler_of, write_sweep

REMEMBERED_SECONDS = 60


@pytest.fixture
def nfs(monkeypatch):
    """The driver's mount. A clock runs only while the scheduler sleeps."""
    mount = SimpleNamespace(clock=0.0, missing={}, listing_forgets=False)
    read, listing = LocalFileSystem.cat_file, LocalFileSystem.ls

    def cached_read(files, path):
        if mount.missing.get(path, 0) > mount.clock:
            raise FileNotFoundError(path)
        if path.endswith("result.json") and not Path(path).exists():
            mount.missing[path] = mount.clock + REMEMBERED_SECONDS
        return read(files, path)

    def refreshing_listing(files, path, **options):
        if mount.listing_forgets:
            mount.missing = {k: v for k, v in mount.missing.items() if Path(k).parent != Path(path)}
        return listing(files, path, **options)

    def sleep(seconds):
        mount.clock += seconds

    monkeypatch.setattr(LocalFileSystem, "cat_file", cached_read)
    monkeypatch.setattr(LocalFileSystem, "ls", refreshing_listing)
    clock = SimpleNamespace(monotonic=lambda: mount.clock, time=lambda: mount.clock, sleep=sleep)
    monkeypatch.setattr(scheduling, "time", clock)
    return mount


@pytest.mark.parametrize(("listing_forgets", "waited"), [(True, 0), (False, REMEMBERED_SECONDS)])
def test_a_finished_trial_is_trained_once_and_never_fails(
    tmp_path, dataset, store, nfs, listing_forgets, waited
):
    nfs.listing_forgets, trained = listing_forgets, []

    def on_another_node(store, held):
        trained.append(held.trial)
        store.save(held.trial, made_up_result(0.5))

    scheduler, _ = run_in_process(write_sweep(tmp_path, dataset.folder), store, on_another_node)
    assert scheduler.failures == {}
    assert scheduler.trained == len(trained) == 4
    assert store.load_all(trained, Failure) == {}
    assert len(store.load_all(trained, Result)) == 4
    assert waited <= nfs.clock <= waited + 1


def test_a_trial_that_dies_with_its_work_done_is_seen_to_be_done(tmp_path, dataset, store, nfs):
    nfs.listing_forgets = True
    scheduler = scheduler_of(write_sweep(tmp_path, dataset.folder), store)
    trial = scheduler.next().trial
    store.save(trial, made_up_result(0.5))
    scheduler.crashed(trial, failure_from_death(""), "node")
    assert scheduler.trained == 1


def test_a_result_that_never_shows_fails_its_trial_in_the_end(tmp_path, dataset, store, nfs):
    def into_another_store(_, held):
        Store(tmp_path / "elsewhere").save(held.trial, made_up_result(0.5))

    scheduler, _ = run_in_process(write_sweep(tmp_path, dataset.folder), store, into_another_store)
    assert [f.reason[:22] for f in scheduler.failures.values()] == ["no result in the store"] * 4
    assert nfs.clock > 2 * REMEMBERED_SECONDS
