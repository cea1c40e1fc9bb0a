"""A frozen backbone's features are computed once, and give what computing them each time gives."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from ordbench.backbones import create_backbone
from ordbench.bench.execute import run_trial
from ordbench.bench.model import TrialSettings
from ordbench.bench.model.frozen import features
from ordbench.bench.model.frozen.backbone import FrozenBackbone
from ordbench.bench.model.frozen.scaler import FeatureScaler
from ordbench.bench.results.from_store import gather
from ordbench.bench.store.cleaning import find_unused
from ordbench.bench.training.trainer import Trainer
from ordbench.data.loading import shared_rows
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.batches import SplitImages
from ordbench.errors import InputError
from ordbench.reports.render import build_report
from tests.support import DEVICES, epoch_of, first_trial, run_in_process, same_images, stored_model

CPU = torch.device("cpu")
pytestmark = pytest.mark.usefixtures("cold_cache")


@pytest.fixture
def frozen(tmp_path, dataset):
    torch.manual_seed(0)
    weights = create_backbone("small_cnn", (8, 8), width=4).state_dict()
    safetensors.torch.save_file(weights, tmp_path / "start.safetensors")

    def planned(head="softmax", seed=0, weights="start.safetensors", **data):
        backbone = {"frozen": True, "weights": weights}
        layer = {"head": {"name": head}, "backbone": backbone, "data": {"augment": "none"} | data}
        return first_trial(tmp_path, dataset, layer, seeds=[seed])

    return planned


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch that went through the backbone."""
    sizes, embed = [], features.embed_over_flips
    monkeypatch.setattr(shared_rows, "PART_ROWS", 32)
    monkeypatch.setattr(
        features, "embed_over_flips", lambda *given: sizes.append(len(given[1])) or embed(*given)
    )
    return sizes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("head", ["softmax", "cnnpor", "regression"])
@pytest.mark.parametrize("weights", ["start.safetensors", None])
def test_they_train_as_the_backbone_does_and_the_stored_model_takes_images(
    frozen, dataset, store, head, weights, device
):
    trials = [frozen(head, weights=weights, views=n, augment={"resize": 6}) for n in (8, 0)]
    results = [run_trial(trial, dataset, store, device) for trial in trials]
    cached, plain = (store.predictions(trial.id, "test") for trial in trials)
    test = SplitImages.load(dataset, 0, "test", CPU)
    loaded = stored_model(trials[0], dataset.manifest, store).predict(test, 7)
    output, tolerance = "score" if plain.log_probs is None else "log_probs", 1e-4
    for other in (plain, loaded):
        assert same_images(cached, other)
        expected = pytest.approx(getattr(other, output), abs=tolerance if device == "cpu" else 1e-2)
        assert getattr(cached, output) == expected
    assert results[0].parameters == results[1].parameters


def test_every_head_seed_and_share_uses_one_pass_and_one_copy_of_the_weights(
    frozen, dataset, store, embedded
):
    for trial in (frozen(), frozen("gp", 1), frozen("clm", 2, share=0.5)):
        run_trial(trial, dataset, store)
    assert sum(embedded) == 180
    assert len(store.files.names("backbones")) == 1
    run_trial(frozen(augment="mild", views=3), dataset, store)
    run_trial(frozen("clm", 1, augment="mild", views=3), dataset, store)
    assert sum(embedded) == 180 + 3 * 128  # The parts that hold the 126 training images.


def test_whatever_changes_them_is_computed_anew(frozen, dataset, store, embedded, tmp_path):
    trials = [frozen(), frozen(weights=None), frozen(weights=None, seed=1)]
    for trial in (*trials, frozen(augment={"resize": 6})):
        run_trial(trial, dataset, store)
    other = create_backbone("small_cnn", (8, 8), width=4).state_dict()
    safetensors.torch.save_file(other, tmp_path / "start.safetensors")
    run_trial(frozen(), dataset, store)
    assert sum(embedded) == 5 * 180


def test_an_epoch_draws_among_an_images_own_views(frozen, dataset):
    trial, images = frozen(augment="hflip", views=6), SplitImages.load(dataset, 0, "train", CPU)
    settings = TrialSettings.of(trial)
    backbone = FrozenBackbone.build(trial, settings, (8, 8), images)
    split = features.cached_features(backbone, images, trial, settings, views=trial.views)
    seen = []
    for epoch in range(2):
        (pixels, ranks), (drawn, own) = (
            next(epoch_of(s, 126, Augment(), "plain", epoch)) for s in (images, split)
        )
        both = torch.stack([backbone.module(pixels), backbone.module(pixels.flip(3))])
        distance, flipped = (both - drawn).norm(dim=2).min(0)
        assert distance.max() < 1e-5
        assert torch.equal(ranks, own)
        seen.append(flipped.float().mean())
    assert seen == pytest.approx([0.5, 0.5], abs=0.15)


def test_views_are_part_of_the_id_only_where_they_matter(frozen, tmp_path, dataset):
    assert frozen(views=2).id == frozen(views=5).id != frozen(views=0).id
    assert frozen(views=2, augment="mild").id != frozen(views=5, augment="mild").id
    assert not frozen(read="stream").caches_features
    assert not first_trial(tmp_path, dataset).caches_features


def test_workers_split_the_parts_and_none_is_done_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_rows, "PART_ROWS", 4)
    expected, both, done = np.arange(60, dtype=np.float32).reshape(30, 2), Barrier(2), []

    def worker(name):
        def compute(part):
            done.append((name, part.start))
            if [who for who, _ in done].count(name) == 1:
                both.wait(60)  # So neither can have waited for the other's part.
            return expected[part]

        return shared_rows.shared_rows(tmp_path / "a.f32", (30, 2), np.arange(5, 30), compute)

    with ThreadPoolExecutor(2) as pool:
        assert all(np.array_equal(got[4:], expected[4:]) for got in pool.map(worker, "ab"))
    assert sorted(start for _, start in done) == list(range(4, 30, 4))


def test_another_node_takes_them_from_the_store_until_it_is_cleaned(
    frozen, dataset, store, embedded, cold_cache
):
    trial, runs = frozen(), []
    for _ in range(2):
        run_trial(trial, dataset, store, shares_features=True)
        runs.append(store.predictions(trial.id, "test").to_parquet())
        shutil.rmtree(cold_cache)
    assert sum(embedded) == 180
    assert runs[0] == runs[1]

    store.files.write(f"features/{store.files.names('features')[0]}", b"damaged")
    run_trial(trial, dataset, store, shares_features=True)
    assert sum(embedded) == 180 + 32
    for waste in find_unused([store]):
        waste.remove()
    assert store.files.names("features") == []
    assert [*cold_cache.rglob("*.f32")] == []
    assert stored_model(trial, dataset.manifest, store).backbone.frozen


def test_features_beyond_the_caches_limit_are_refused(frozen, dataset, store, monkeypatch):
    monkeypatch.setenv("ORDBENCH_CACHE_GB", "0.0001")
    with pytest.raises(InputError, match=r"features would take .* lower data\.views"):
        run_trial(frozen(augment="mild", views=100), dataset, store)


def test_the_report_states_the_views(frozen, store, tmp_path):
    frozen(augment="mild", views=3)
    run_in_process(tmp_path / "sweep.yaml", store)
    report = build_report(gather(store.plan("tiny"), store), with_figures=False)
    assert "drawn once as 3 fixed views of each training image" in report.files["report.md"]


@pytest.mark.parametrize("views", [8, 0])
def test_the_head_gets_features_standardised_by_the_training_split(frozen, dataset, store, views):
    trainer = Trainer(frozen(views=views), dataset, store)
    trainer.fit()
    train, val = (
        trainer.model.features(next(split.in_order(1000))) for split in (trainer.train, trainer.val)
    )
    varies = train.std(0) > 0
    assert varies.any()
    assert train.mean(0).abs().max() < 1e-2
    assert train.std(0, correction=0)[varies].tolist() == pytest.approx([1] * varies.sum(), 1e-2)
    assert val.mean(0).abs().max() > 1e-2


@given(st.integers(0, 1000), st.integers(1, 30))
def test_the_scaler_is_scikit_learns_in_batches_of_any_size(seed, batch_size):
    values = np.random.default_rng(seed).normal([0, 1e3, 5, 0], [1e-4, 10, 0, 0], (30, 4))
    features, scaler = torch.tensor(values, dtype=torch.float32), FeatureScaler(4)
    scaler.fit(features.split(batch_size))
    assert np.allclose(scaler(features), StandardScaler().fit_transform(features), atol=1e-4)
