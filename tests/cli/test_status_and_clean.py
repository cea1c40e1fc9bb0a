import json

import pytest

from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Failure
from ordbench.bench.store.leases import claim
from ordbench.bench.store.paths import CHECKPOINT
from tests.support import announce, free_port, made_up_result, run_in_process, write_sweep


@pytest.fixture
def trials(tmp_path, dataset, store):
    store.save_plan(plan := plan_sweep(write_sweep(tmp_path, dataset.folder, seeds=[0, 1, 2])))
    return [placed.trial.id for placed in plan.placed()]


def test_status_counts_each_trial_once(cli, store, trials):
    store.save(trials[0], made_up_result(0.5))
    store.save(trials[1], made_up_result(None))
    for trial in trials[2:4]:
        store.save(trial, Failure(reason="a [bold]bad disk", traceback="", finished=0))
    announce(store, running={trials[3]: 0.25, trials[0]: 1}, seconds_left=754)
    assert cli("status", "sweep.yaml")[:2] == (
        0,
        "tiny: 6 trials, 2 done (1 diverged), 1 running, 1 failed, 2 waiting, 0:12:34 left\n"
        "  failed: grey / softmax / seed 2: a [bold]bad disk\n"
        "  running: grey / clm / seed 0: 25%\n",
    )
    shown = json.loads(cli("status", "tiny", "--json")[1])
    assert shown["done"] == 2
    assert shown["seconds_left"] == 754
    assert shown["job"] is None


def test_status_of_a_sweep_that_never_ran_writes_nothing(cli, tmp_path, dataset):
    output = cli("status", write_sweep(tmp_path, dataset.folder))[1]
    assert "4 trials, 0 done, 0 running, 0 failed, 4 waiting\nNothing is running it" in output
    assert not (tmp_path / "ordbench-store").exists()


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("logs tiny", 2, "knows no job of tiny"),
        ("stop tiny", 2, "knows no job of tiny"),
        ("status tniy", 2, "Did you mean 'tiny'"),
        ("run sweep.yaml --mlflow head:5000", 2, "--mlflow takes a server's URL"),
        ("run sweep.yaml --mlflow http://me:secret@127.0.0.1", 2, "cannot hold credentials"),
        ("submit sweep.yaml --address http://me:secret@127.0.0.1", 2, "cannot hold credentials"),
        ("submit sweep.yaml --address ray://127.0.0.1:10001", 2, "--address takes a server's URL"),
        ("submit sweep.yaml --address 127.0.0.1:PORT", 1, "no Ray dashboard answers"),
        ("submit nothing.yaml", 2, "does not exist"),
        ("clean --store typo", 2, "holds no sweep"),
    ],
)
def test_mistakes_get_one_message(cli, store, trials, command, status, message, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    before = store.files.sizes("sweeps")
    code, _, errors = cli(*command.replace("PORT", str(free_port())).split())
    assert message in errors, errors
    assert "secret" not in errors, errors
    assert code == status, errors
    assert store.files.sizes("sweeps") == before


def test_clean_frees_only_what_no_unfinished_sweep_needs(cli, store, trials, cold_cache, dataset):
    store.save(trials[0], made_up_result(0.5))
    held, dropped = "a" * 20, "b" * 20
    claim(store, held, announce(store))
    announce(store, host="another")
    kept = [
        f"{trials[1]}/{CHECKPOINT}",
        f"{held}/{CHECKPOINT}",
        f"{held}/.x.part",
        f"{dropped}/result.json",
    ]
    freed = [f"{trials[0]}/{CHECKPOINT}", f"{dropped}/{CHECKPOINT}", f"{trials[1]}/.x.part"]
    for name in (*kept, *freed):
        store.files.write(f"trials/{name}", b"12345")
    (cold_cache / "pixels-v1").mkdir(parents=True)
    for name in (dataset.manifest.digest, "other"):
        (cold_cache / f"pixels-v1/{name}.u8").write_bytes(b"123")

    before = store.files.sizes("trials")
    assert "Checkpoints: would free 10 bytes in 2 files" in cli("clean", "--dry-run")[1]
    assert store.files.sizes("trials") == before
    assert "Caches: freed 3 bytes in 1 file." in cli("clean")[1]
    assert before.keys() - store.files.sizes("trials").keys() == set(freed)
    assert [path.stem for path in cold_cache.glob("*/*.u8")] == [dataset.manifest.digest]
    assert len(store.files.names("drivers")) == 2
    assert len(store.files.names("claims")) == 1


def test_a_finished_sweep_needs_no_cache(cli, tmp_path, store, dataset, cold_cache):
    run_in_process(write_sweep(tmp_path, dataset.folder, seeds=[0]), store)
    before = store.files.sizes("trials")
    assert list(cold_cache.glob("*/*.u8"))
    assert cli("clean")[0] == 0
    assert list(cold_cache.glob("*/*.u8")) == []
    assert store.files.sizes("trials") == before
