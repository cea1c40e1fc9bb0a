import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from ordbench.bench.execute import run_trial
from ordbench.bench.model import Model
from ordbench.bench.planning import plan_sweep
from ordbench.bench.records import History, Result
from ordbench.bench.store import Store
from ordbench.bench.training import fit
from ordbench.data.loading import SplitImages
from ordbench.heads import HEADS
from ordbench.heads.base import Parameters, Stage, Update
from tests.support import FIXTURES, write_sweep

CPU = torch.device("cpu")
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def trial(tmp_path, dataset):
    def planned(head="clm", select="qwk", **layer):
        methods = {"m": {"head": {"name": head}, "data": {"augment": "mild"}, **layer}}
        sweep = write_sweep(tmp_path, dataset.folder, methods=methods, select={"metric": select})
        return next(plan_sweep(sweep).placed()).trial

    return planned


def splits(dataset):
    return [SplitImages.load(dataset, 0, split, CPU) for split in ("train", "val")]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("head", HEADS.entries)
def test_every_head_trains_and_its_stored_weights_give_its_stored_predictions(
    trial, dataset, store, head, device
):
    planned = trial(head, train={"epochs": 8})
    result = run_trial(planned, dataset, store, device)
    assert result == store.load(planned.id, Result)
    assert result.collapsed if head == "constant" else result.val["qwk"] > 0.5

    model = Model.build(planned, dataset.manifest)
    weights = f"{store.location}/trials/{planned.id}/weights.safetensors"
    model.load_state_dict(safetensors.torch.load_file(weights))
    stored = store.predictions(planned.id, "test")
    again = model.to(device).predict(SplitImages.load(dataset, 0, "test", torch.device(device)), 7)
    assert stored.same_images(again)
    assert np.allclose(stored.log_probs, again.log_probs, atol=1e-4 if device == "cpu" else 1e-2)
    assert [image[:-1] for image in stored.image] == list(stored.group)


@pytest.mark.parametrize("head", HEADS.entries)
def test_other_numbers_need_a_new_revision(trial, dataset, store, head):
    """If this fails on purpose, raise the revision of what changed and record the new values."""
    planned = trial(head, train={"epochs": 2, "lr": 1e-3})
    result = run_trial(planned, dataset, store)
    values = [epoch.loss for epoch in store.load(planned.id, History).epochs] + [result.val["nll"]]
    recorded = json.loads((FIXTURES / "losses.json").read_text())[head]
    assert planned.revisions == recorded["revisions"]
    assert values == pytest.approx(recorded["losses"], rel=2e-3)


@pytest.mark.parametrize(("metric", "best"), [("qwk", np.argmax), ("nll", np.argmin)])
def test_the_best_validation_epoch_is_kept(trial, dataset, store, metric, best):
    planned = trial(select=metric, train={"epochs": 12, "lr": 0.1})
    result = run_trial(planned, dataset, store)
    epochs = store.load(planned.id, History).epochs
    kept = epochs[best([epoch.val[metric] for epoch in epochs])]
    assert (result.epoch, result.val) == (kept.number, kept.val)


def test_a_rerun_is_identical_whatever_ran_before_it(trial, dataset, store):
    planned, runs = trial("gp"), []
    for other in ("softmax", "cnnpor"):
        run_trial(trial(other), dataset, store)
        run_trial(planned, dataset, store)
        runs.append(store.predictions(planned.id, "test").to_parquet())
    assert runs[0] == runs[1]


def test_with_one_seed_heads_start_from_the_same_backbone_and_see_the_same_batches(trial, dataset):
    def seen(head):
        planned, calls = trial(head), []
        model = Model.build(planned, dataset.manifest)
        model.backbone.register_forward_hook(
            lambda _, inputs, features: (
                calls.append((inputs[0], features)) if features.requires_grad else None
            )
        )
        fit(model, planned, *splits(dataset), lambda epoch: None)
        return torch.cat([images for images, _ in calls]), calls[0][1]

    assert all(map(torch.equal, seen("softmax"), seen("gp")))


def test_training_never_reads_a_test_image(trial, dataset, store, monkeypatch):
    fetched, fetch = [], SplitImages._fetch
    monkeypatch.setattr(
        SplitImages, "_fetch", lambda s, rows: fetched.extend(rows) or fetch(s, rows)
    )
    run_trial(trial("gp"), dataset, store)
    test = list(dataset.index().rows(0, "test"))
    assert fetched[-len(test) :] == test
    assert not set(fetched[: -len(test)]) & set(test)


def test_stages_and_updates_train_only_what_they_list(trial, dataset):
    planned = trial(train={"epochs": 1})
    model = Model.build(planned, dataset.manifest)
    network = Update([Parameters([model.head.projection.weight])])
    thresholds = Update(Parameters.by_shape(model.head.thresholds), backbone=False)
    model.head.stages = lambda: [Stage([network, thresholds]), Stage([thresholds], "balanced")]
    states = [model.snapshot()]
    fit(model, planned, *splits(dataset), lambda epoch: states.append(model.snapshot()))

    def changed(a, b):
        return {name.split(".")[1] for name in a if not torch.equal(a[name], b[name])}

    assert changed(*states[:2]) == {"layers", "projection", "thresholds"}
    assert changed(*states[1:]) == {"thresholds"}


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_a_frozen_backbone_stays_as_it_was(trial, dataset, optimizer):
    planned = trial(backbone={"frozen": True}, train={"optimizer": optimizer, "weight_decay": 0.1})
    model = Model.build(planned, dataset.manifest)
    before = model.snapshot()
    fit(model, planned, *splits(dataset), lambda epoch: None)
    for name, value in model.snapshot().items():
        assert torch.equal(value, before[name]) == name.startswith("backbone"), name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("head", [name for name in HEADS.entries if name != "constant"])
def test_divergence_is_a_result_without_scores(trial, dataset, store, head):
    result = run_trial(trial(head, train={"optimizer": "sgd", "lr": 1e30}), dataset, store)
    assert (result.state, result.test) == ("diverged", {})
    assert "train.lr" in result.reason


@pytest.mark.slow
def test_a_trial_runs_where_ray_and_mlflow_cannot_be_imported(tmp_path, dataset):
    script = f"""
import sys; sys.modules.update(ray=None, mlflow=None, optuna=None)
from pathlib import Path
from ordbench.bench import execute, planning, store
trial = next(planning.plan_sweep(Path("sweep.yaml")).placed()).trial
dataset = execute.Dataset.open(Path({str(dataset.folder)!r}))
print(execute.run_trial(trial, dataset, store.Store("store")).state)
"""
    write_sweep(tmp_path, dataset.folder)
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"done\n"
