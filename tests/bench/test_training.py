import json
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from ordbench.bench.execute import run_trial
from ordbench.bench.model import Model, snapshot
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import History, Result
from ordbench.bench.training.trainer import Trainer
from ordbench.data.loading import batches as loading
from ordbench.data.loading.batches import SplitImages
from ordbench.errors import InputError
from ordbench.heads import HEADS, create_head
from ordbench.heads.base import Parameters, Stage, Update
from tests.support import DEVICES, FIXTURES, first_trial, same_images, write_sweep

CPU = torch.device("cpu")


@pytest.fixture
def trial(tmp_path, dataset):
    def planned(head="clm", select="qwk", options=None, decoder="auto", **layer):
        layer = {"head": {"name": head, **(options or {})}} | layer
        return first_trial(tmp_path, dataset, layer, select={"metric": select, "decoder": decoder})

    return planned


@pytest.fixture
def trainer(trial, dataset, store):
    return lambda *arguments, **layer: Trainer(trial(*arguments, **layer), dataset, store)


@pytest.mark.slow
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
    assert same_images(stored, again)
    output = "score" if stored.log_probs is None else "log_probs"
    tolerance = 1e-4 if device == "cpu" else 1e-2
    assert np.allclose(getattr(stored, output), getattr(again, output), atol=tolerance)
    assert [image[:-1] for image in stored.image] == list(stored.group)


@pytest.mark.parametrize("head", HEADS.entries)
def test_other_numbers_need_a_new_revision(trial, dataset, store, head):
    """If this fails on purpose, raise the revision of what changed and record the new values."""
    planned = trial(head, decoder="own", train={"epochs": 2, "lr": 1e-3, "sampling": "auto"})
    result = run_trial(planned, dataset, store)
    values = [epoch.loss for epoch in store.load(planned.id, History).epochs]
    values.append(result.val["nll"] or store.predictions(planned.id, "val").score.mean())
    recorded = json.loads((FIXTURES / "losses.json").read_text())[head]
    assert planned.revisions == recorded["revisions"]
    assert values == pytest.approx(recorded["losses"], rel=2e-3)


@pytest.mark.parametrize(("metric", "best"), [("qwk", np.argmax), ("nll", np.argmin)])
def test_the_best_validation_epoch_is_kept(trial, dataset, store, metric, best):
    planned = trial(select=metric, train={"epochs": 12, "lr": 0.1})
    result = run_trial(planned, dataset, store)
    epochs = store.load(planned.id, History).epochs
    kept = epochs[best([epoch.val[metric] for epoch in epochs])]
    assert result.epoch == kept.number
    assert result.val == kept.val


def test_a_rerun_is_identical_whatever_ran_before_it(trial, dataset, store):
    planned, runs = trial("gp"), []
    for other in ("softmax", "cnnpor"):
        run_trial(trial(other), dataset, store)
        run_trial(planned, dataset, store)
        runs.append(store.predictions(planned.id, "test").to_parquet())
    assert runs[0] == runs[1]


def test_with_one_seed_heads_start_from_the_same_backbone_and_see_the_same_batches(trainer):
    def seen(head):
        training, calls = trainer(head), []
        training.model.backbone.register_forward_hook(
            lambda _, inputs, features: (
                calls.append((inputs[0], features)) if features.requires_grad else None
            )
        )
        training.fit()
        return torch.cat([images for images, _ in calls]), calls[0][1]

    assert all(map(torch.equal, seen("softmax"), seen("gp")))


def test_training_never_reads_a_test_image(trial, dataset, store, monkeypatch):
    fetched, pixels = [], loading.cached_pixels(dataset)

    class Watched:
        def __getitem__(self, rows):
            fetched.extend(rows)
            return pixels[rows]

    monkeypatch.setattr(loading, "cached_pixels", lambda _: Watched())
    run_trial(trial("gp"), dataset, store)
    test = list(dataset.index().rows(0, "test"))
    assert fetched[-len(test) :] == test
    assert not set(fetched[: -len(test)]) & set(test)


def test_a_share_of_the_groups_trains_and_sets_the_rank_counts(trainer):
    counts = [trainer(data={"share": share}).model.head.rank_counts for share in (1, 1 / 3)]
    assert counts == [(42, 42, 42), (14, 14, 14)]


@pytest.mark.parametrize("head", ["gp", "cnnpor"])
def test_a_streamed_trial_learns_without_the_cache_and_alike_with_any_workers(
    tmp_path, folded, store, cold_cache, head
):
    methods = {"m": {"head": {"name": head}, "data": {"read": "stream"}, "train": {"epochs": 6}}}
    planned = next(plan_sweep(write_sweep(tmp_path, folded.folder, methods=methods)).placed()).trial
    runs = []
    for workers in (0, 3):
        assert run_trial(planned, folded, store, loader_workers=workers).val["qwk"] > 0.5
        runs.append(store.predictions(planned.id, "test").to_parquet())
    assert runs[0] == runs[1]
    assert not cold_cache.exists()


def test_stages_and_updates_train_only_what_they_list(trainer):
    training = trainer(train={"epochs": 1})
    model = training.model
    network = Update([Parameters([model.head.projection.weight])])
    thresholds = Update(Parameters.by_shape(model.head.thresholds), backbone=False)
    model.head.stages = lambda: [Stage([network, thresholds]), Stage([thresholds], "balanced")]
    states = [snapshot(model)]
    training.fit(lambda epoch: states.append(snapshot(model)))

    def changed(a, b):
        return {name.split(".")[1] for name in a if not torch.equal(a[name], b[name])}

    assert changed(*states[:2]) == {"layers", "projection", "thresholds"}
    assert changed(*states[1:]) == {"thresholds"}


def test_alternating_updates_move_the_thresholds_in_a_pass_of_their_own(trainer):
    training = trainer("gp", options={"updates": "alternating"}, train={"epochs": 1})
    model, states = training.model, []
    watched = (
        model.head.likelihood.thresholds.steps,
        model.head.projection.weight,
        next(model.backbone.parameters()),
    )
    model.head.criterion.register_forward_hook(
        lambda *_: states.append([t.clone() for t in watched])
    )
    training.fit()
    moved = [
        [not torch.equal(*both) for both in zip(a, b, strict=True)] for a, b in pairwise(states)
    ]
    assert moved[:4] == [[False, True, True], [True, False, False]] * 2


@pytest.mark.parametrize("head", ["gp", "red_svm"])
def test_separate_training_fits_on_the_backbone_that_softmax_leaves(trial, dataset, store, head):
    def backbone(planned):
        run_trial(planned, dataset, store)
        weights = f"{store.location}/trials/{planned.id}/weights.safetensors"
        return [v for k, v in safetensors.torch.load_file(weights).items() if "backbone" in k]

    separate = trial(head, options={"training": "separate"})
    assert all(map(torch.equal, backbone(separate), backbone(trial("softmax"))))
    assert len(store.load(separate.id, History).epochs) == 6
    assert store.load(separate.id, Result).epoch > 3

    frozen = trial(head, options={"training": "separate"}, backbone={"frozen": True})
    run_trial(frozen, dataset, store)
    assert len(store.load(frozen.id, History).epochs) == 3


def test_the_papers_gp_trains_on_two_ranks_where_no_threshold_can_move(trainer):
    options = {"updates": "alternating", "first_threshold": "fixed"}
    training = trainer("gp", options=options)
    model = training.model
    model.head = create_head("gp", model.backbone.out_features, [9, 9], **options)
    training.train = replace(training.train, ranks=training.train.ranks // 2)
    training.val = replace(training.val, ranks=training.val.ranks // 2)
    assert training.fit().epoch > 0
    assert model.head.learned()["thresholds"].tolist() == [-1]


def test_early_stopping_waits_for_its_patience_and_the_rate_is_recorded(trial, dataset, store):
    planned = trial(train={"epochs": 500, "patience": 3, "schedule": "exponential"})
    result = run_trial(planned, dataset, store)
    epochs = store.load(planned.id, History).epochs
    assert len(epochs) == result.epoch + 3
    assert [epoch.lr for epoch in epochs] == pytest.approx(
        0.01 * np.exp(-0.025 * np.arange(len(epochs)))
    )


def test_cut_points_are_fitted_on_validation_and_stored(trial, dataset, store):
    short = {"epochs": 1, "lr": 1e-3}
    rounded, cut = (
        trial("regression", options={"decoder": decoder}, decoder="own", train=short)
        for decoder in ("round", "cut_points")
    )
    results = [run_trial(planned, dataset, store) for planned in (rounded, cut)]
    assert results[1].val["qwk"] > results[0].val["qwk"]
    assert results[0].learned == {"thresholds": [0.5, 1.5]}
    test = store.predictions(cut.id, "test")
    assert (test.predicted == np.searchsorted(results[1].learned["thresholds"], test.score)).all()


def test_a_backbone_is_built_for_the_crop_and_standardised_on_training_images(trainer):
    layers = {
        "backbone": {"name": "vargas_resnet"},
        "data": {"augment": {"resize": 12, "crop": 10}},
    }
    training, sizes = trainer(train={"epochs": 1}, **layers), set()
    model, train = training.model, training.train
    model.backbone.register_forward_pre_hook(lambda _, inputs: sizes.add(inputs[0].shape[2:]))
    training.fit()
    assert sizes == {(10, 10)}
    assert model.backbone.standardise.mean.item() == pytest.approx(
        next(train.in_order(1000)).mean().item()
    )


def test_a_backbone_starts_from_another_trials_weights(trial, dataset, store):
    source = trial()
    run_trial(source, dataset, store)
    path = Path(store.location, "trials", source.id, "weights.safetensors")
    planned = trial("softmax", backbone={"weights": str(path)})
    state, stored = (
        snapshot(Model.build(planned, dataset.manifest)),
        safetensors.torch.load_file(path),
    )
    assert all(torch.equal(state[name], stored[name]) for name in state if "backbone" in name)
    path.write_bytes(safetensors.torch.save(state))
    with pytest.raises(InputError, match="changed after planning"):
        run_trial(planned, dataset, store)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_a_frozen_backbone_stays_as_it_was(trainer, optimizer):
    train = {"optimizer": optimizer, "weight_decay": 0.1}
    training = trainer(backbone={"frozen": True}, data={"views": 0}, train=train)
    model = training.model
    before = snapshot(model)
    training.fit()
    for name, value in snapshot(model).items():
        assert torch.equal(value, before[name]) == name.startswith("backbone"), name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("head", [name for name in HEADS.entries if name != "constant"])
def test_divergence_is_a_result_without_scores(trial, dataset, store, head):
    result = run_trial(trial(head, train={"optimizer": "sgd", "lr": 1e30}), dataset, store)
    assert result.state == "diverged"
    assert result.test == {}
    assert "train.lr" in result.reason


@pytest.mark.slow
def test_a_trial_runs_where_ray_and_mlflow_cannot_be_imported(tmp_path, dataset):
    script = f"""
import sys; sys.modules.update(ray=None, mlflow=None, optuna=None)
from pathlib import Path
from ordbench.bench.execute import run_trial
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Store
from ordbench.data.manifest import Dataset
trial = next(plan_sweep(Path("sweep.yaml")).placed()).trial
dataset = Dataset.open(Path({str(dataset.folder)!r}))
print(run_trial(trial, dataset, Store("store")).state)
"""
    write_sweep(tmp_path, dataset.folder)
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"done\n"
