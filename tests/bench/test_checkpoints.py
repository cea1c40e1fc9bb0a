from contextlib import suppress
from types import SimpleNamespace

import pytest
import torch

from ordbench.bench.execute import run_trial
from ordbench.bench.store import History, Store
from ordbench.bench.store.paths import CHECKPOINT
from ordbench.bench.training import checkpoints
from ordbench.heads import HEADS
from tests.support import first_trial

FEW_STEPS = {"epochs": 3, "batch_size": 48, "lr": 0.01}
STREAMED_FLIPS = {"read": "stream", "augment": "flips"}
VARIANTS = {
    **{name: {"head": {"name": name}} for name in HEADS.entries if name != "constant"},
    "two stages": {"head": {"name": "gp", "training": "separate", "updates": "alternating"}},
    "sgd": {"train": {"optimizer": "sgd", "schedule": "cosine", "warmup_epochs": 1}},
    "plain sgd": {"train": {"optimizer": "sgd", "momentum": 0}},
    "patience": {"train": {"patience": 1, "epochs": 6}, "head": {"name": "red_svm"}},
    "calibrated": {"head": {"name": "regression", "decoder": "cut_points"}},
    "averaged": {"train": {"ema_decay": 0.9}, "head": {"name": "gp", "training": "separate"}},
    "last blocks": {"train": {"tuned_blocks": 2, "layer_decay": 0.5, "class_weights": True}},
    "frozen": {"backbone": {"frozen": True}},
    "a neck": {"backbone": {"frozen": True, "neck": [8]}, "feature_method": {"name": "cloc"}},
    "two views": {"feature_method": {"name": "rank_n_contrast"}, "data": STREAMED_FLIPS},
    "random draws": {"feature_method": {"name": "poe", "draws": 2}, "train": {"ema_decay": 0.9}},
    "streamed": {"data": {"read": "stream"}},
}


class CutOffError(Exception):
    pass


def attempt(trial, dataset, store, epochs, **options):
    """Dies with that many epochs' checkpoints written, in the next epoch or while saving."""
    calls = []

    def step(*_):
        calls.append(None)
        if len(calls) > epochs + 1:
            raise CutOffError

    with suppress(CutOffError):
        options = {"checkpoint_seconds": 0, "on_progress": step, "before_saving": step} | options
        return run_trial(trial, dataset, store, **options)


def outcome(store, trial):
    names = ("weights.safetensors", "val.parquet", "test.parquet")
    curve = [(e.number, e.stage, e.loss, e.lr) for e in store.load(trial.id, History).epochs]
    return curve, [store.files.read(f"trials/{trial.id}/{name}") for name in names]


@pytest.mark.slow
@pytest.mark.parametrize("layer", VARIANTS.values(), ids=VARIANTS)
def test_a_trial_cut_off_after_every_epoch_ends_as_an_undisturbed_one(tmp_path, dataset, layer):
    trial = first_trial(tmp_path, dataset, layer, train=FEW_STEPS)
    calm, rough = Store(tmp_path / "a"), Store(tmp_path / "b")
    expected = run_trial(trial, dataset, calm)
    epochs = len(calm.load(trial.id, History).epochs)
    for _ in range(epochs):
        assert attempt(trial, dataset, rough, epochs=1) is None
        torch.rand(3)
    result = attempt(trial, dataset, rough, epochs=1)
    assert result.resumed_after == epochs
    assert result.epoch == expected.epoch
    assert result.test == expected.test
    assert outcome(rough, trial) == outcome(calm, trial)
    assert not rough.files.exists(f"trials/{trial.id}/{CHECKPOINT}")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("first", ["cpu", "cuda"])
def test_a_trial_goes_on_on_a_gpu(tmp_path, dataset, first):
    trial, store = first_trial(tmp_path, dataset, {"train": {"epochs": 8}}), Store(tmp_path)
    attempt(trial, dataset, store, epochs=2, device=first)
    result = run_trial(trial, dataset, store, "cuda")
    assert result.resumed_after == 2
    assert result.val["qwk"] > 0.5


def test_a_resumed_trial_keeps_its_thread_count(tmp_path, dataset):
    trial, store = first_trial(tmp_path, dataset), Store(tmp_path)
    attempt(trial, dataset, store, epochs=1, threads=1)
    assert run_trial(trial, dataset, store, threads=2).threads == 1
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize("keep", [0, 5, 300, -1])
def test_a_damaged_checkpoint_costs_only_time(tmp_path, dataset, keep):
    trial, store = first_trial(tmp_path, dataset), Store(tmp_path)
    attempt(trial, dataset, store, epochs=1)
    file = tmp_path / "trials" / trial.id / CHECKPOINT
    file.write_bytes(file.read_bytes()[:keep])
    result = run_trial(trial, dataset, store)
    assert result.state == "done"
    assert result.resumed_after is None


@pytest.mark.parametrize(("epoch", "saves"), [(4, 1), (11, 4), (16, 8), (100, 8)])
def test_at_most_an_epoch_or_half_a_minute_is_at_risk(tmp_path, dataset, monkeypatch, epoch, saves):
    trial = first_trial(tmp_path, dataset, train=FEW_STEPS | {"epochs": 8})
    store = Store(tmp_path)
    clock, saved, write = [-epoch], [0], store.files.write

    def tick(share):
        clock[0] += epoch
        assert clock[0] - saved[-1] <= max(epoch, 30)

    def watch(name, content):
        saved.extend(clock if name.endswith(CHECKPOINT) else [])
        write(name, content)

    class Time:
        time = checkpoints.time.time
        monotonic = staticmethod(lambda: max(clock[0], 0))

    monkeypatch.setattr(checkpoints, "time", Time)
    monkeypatch.setattr(store.files, "write", watch)
    assert run_trial(trial, dataset, store, on_progress=tick).seconds == 8 * epoch
    assert len(saved) - 1 == saves


@pytest.mark.parametrize(("epoch", "write"), [(1, 31), (5, 40), (20, 25), (31, 4), (40, 60)])
def test_slow_checkpoints_take_at_most_a_tenth_of_the_time(tmp_path, monkeypatch, epoch, write):
    clock, writes = [0.0], []

    def slowly(name, content):
        clock[0] += write
        writes.append(clock[0])

    store = Store(tmp_path)
    monkeypatch.setattr(store.files, "write", slowly)
    monkeypatch.setattr(
        checkpoints, "time", SimpleNamespace(time=lambda: 0, monotonic=lambda: clock[0])
    )
    saver = checkpoints.Checkpoints(store, "t", threads=1)
    for _ in range(1000):
        clock[0] += epoch
        saver.save_if_due(checkpoints.Position(), torch.nn.Linear(1, 1), [], {})
        # Nothing tells how long the first write will take.
        assert len(writes) < 2 or len(writes) * write <= 0.1 * clock[0]
    assert len(writes) * write >= 0.05 * clock[0]


def test_a_checkpoint_whose_layers_were_renamed_starts_afresh(tmp_path, dataset):
    trial = first_trial(tmp_path, dataset, {}, train=FEW_STEPS)
    calm, rough = Store(tmp_path / "a"), Store(tmp_path / "b")
    run_trial(trial, dataset, calm)
    attempt(trial, dataset, rough, epochs=2)
    name = f"trials/{trial.id}/{CHECKPOINT}"
    rough.files.write(name, rough.files.read(name).replace(b"backbone.layers", b"backbone.blocks"))
    assert run_trial(trial, dataset, rough).resumed_after is None
    assert outcome(rough, trial) == outcome(calm, trial)
