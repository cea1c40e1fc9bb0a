"""An exported ensemble over folds, and what is fitted for it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import save_file

import ordbench
from ordbench.backbones import create_backbone
from ordbench.bench.model.tensors import snapshot
from ordbench.bench.store import Result, Store
from ordbench.data.loading.cache import cached_pixels
from ordbench.errors import InputError
from ordbench.scoring.decoders import Decoder
from ordbench.scoring.predictions import Predictions
from tests.support import Recorder, graded_pixels, run_in_process, write_sweep

METHODS = {
    "softmax": {"head": {"name": "softmax"}},
    "regression": {
        "head": {"name": "regression"},
        "backbone": {"frozen": True, "weights": "start.safetensors"},
    },
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, folded):
    folder = tmp_path_factory.mktemp("export-folds")
    backbone = create_backbone("small_cnn", (8, 8), width=4)
    save_file(snapshot(backbone), folder / "start.safetensors")
    run_in_process(write_sweep(folder, folded.folder, methods=METHODS), Store(folder / "store"))
    return folder / "store"


def export(store, out, **options):
    return ordbench.export("tiny", out, store, observer=Recorder(), **options)


@pytest.fixture(scope="module")
def ensemble(trained):
    export(trained, trained.parent / "model", method="softmax", refer=2)
    return trained.parent / "model"


def own_predictions(trained, card, split):
    return [Store(trained).predictions(member.trial.id, split) for member in card.members]


def test_it_takes_the_best_run_of_each_fold_from_the_best_method_on_validation(trained, tmp_path):
    store = Store(shutil.copytree(trained, tmp_path / "store"))
    for placed in store.plan("tiny").placed():
        trial = placed.trial
        wins = (placed.method == "regression") == (trial.fold > 0)
        score = wins / 2 + (trial.seed == trial.fold % 2) / 10
        scores = {"val": {"qwk": score}, "test": {"qwk": -score}}
        store.save(trial.id, store.load(trial.id, Result).model_copy(update=scores))
    card = export(store.location, tmp_path / "model")
    assert card.method == "regression"
    assert [(m.trial.fold, m.trial.seed) for m in card.members] == [(0, 0), (1, 1), (2, 0)]
    assert card.val["qwk"] == pytest.approx((0.1 + 0.6 + 0.6) / 3)
    assert "an ensemble of 3 runs from 3 folds" in card.summary("model")


def test_its_probabilities_are_the_mean_of_each_folds_own_model(
    trained, ensemble, folded, tmp_path
):
    model, images = ordbench.load_model(ensemble), cached_pixels(folded)[:20]
    each = []
    for member in model.card.members:
        trial, out = member.trial, tmp_path / member.file
        export(trained, out, method="softmax", fold=trial.fold, seed=trial.seed)
        each.append(ordbench.load_model(out).predict(images).filter(regex="^p_"))
    assert np.allclose(model.predict(images).filter(regex="^p_"), np.mean(each, 0), atol=1e-6)


def test_its_intervals_and_referrals_hold_for_new_images(ensemble):
    rng, ranks = np.random.default_rng(7), np.arange(300) % 3
    graded = ordbench.load_model(ensemble).predict([graded_pixels(k, rng, 8) for k in ranks])
    low, high = (graded[end].astype(int) for end in ("lowest", "highest"))
    assert ((low <= ranks) & (ranks <= high)).mean() >= 0.87
    assert (high - low).mean() < 1.5
    assert graded.refer[ranks == 2].mean() >= 0.8
    assert graded.refer[ranks == 0].mean() <= 0.2


def test_the_threshold_for_referral_comes_from_each_members_own_validation(trained, ensemble):
    card = ordbench.load_model(ensemble).card
    val = Predictions.joined(own_predictions(trained, card, "val"))
    scores = val.probs[val.rank == 2, 2]
    assert (scores >= card.referral.threshold - 1e-6).mean() >= 0.9
    assert (scores > card.referral.threshold + 1e-6).mean() < 0.9


def test_other_test_predictions_change_its_readme_and_nothing_else(trained, ensemble, tmp_path):
    store = Store(shutil.copytree(trained, tmp_path / "store"))
    for trial in store.plan("tiny").by_id():
        test = store.predictions(trial, "test")
        store.save_predictions(trial, "test", replace(test, rank=2 - test.rank))
    export(store.location, again := tmp_path / "model", method="softmax", refer=2)
    changed = [
        f.name for f in again.iterdir() if f.read_bytes() != (ensemble / f.name).read_bytes()
    ]
    assert changed == ["README.md"]


def test_its_readme_gives_the_members_mean_and_says_so(trained, ensemble):
    tests = own_predictions(trained, ordbench.load_model(ensemble).card, "test")
    accuracy = np.mean([(test.predicted == test.rank).mean() for test in tests])
    page = (ensemble / "README.md").read_text()
    (row,) = (line for line in page.splitlines() if line.startswith("| accuracy"))
    assert f"| {accuracy:.3f} |" in row
    assert "The ensemble itself has no test score" in page


def test_members_share_one_copy_of_a_frozen_backbone(trained, folded, tmp_path):
    card = export(trained, out := tmp_path / "model", method="regression", ensemble=True)
    holders = [
        file.name for file in out.glob("*.safetensors") if b'"backbone.' in file.read_bytes()
    ]
    assert len(card.members) == 6
    assert holders == ["backbone.safetensors"]

    last = Store(trained).predictions(card.members[-1].trial.id, "test")
    alone = card.model_copy(update={"members": card.members[-1:]})
    (out / "model.json").write_bytes(alone.to_bytes())
    images = cached_pixels(folded)[folded.index().rows(2, "test")]
    assert np.allclose(ordbench.load_model(out).predict(images).score, last.score, atol=1e-4)


def test_a_fold_without_a_finished_run_is_named(trained, tmp_path):
    store = Store(shutil.copytree(trained, tmp_path / "store"))
    for placed in store.plan("tiny").placed():
        if placed.trial.fold == 1:
            store.forget(placed.trial.id, Result)
    with pytest.raises(InputError, match=r"no finished final run on fold 1 .*--fold"):
        export(store.location, tmp_path / "model", method="softmax")


@pytest.mark.parametrize("seed", range(5))
def test_the_kappa_rule_for_an_average_ignores_each_members_shift_and_scale(seed):
    rng = np.random.default_rng(seed)
    ranks = rng.integers(5, size=200)
    names = np.arange(len(ranks))
    scores = [rng.uniform(0.2, 5) * ranks + rng.normal(0, 10) for _ in range(4)]
    members = [Predictions(5, names, names, ranks, 0 * ranks, score=score) for score in scores]
    decoder = Decoder(rule="kappa").fitted(*members)
    average = replace(members[0], score=np.mean(scores, 0))
    assert decoder(average).predicted.tolist() == ranks.tolist()
