"""What happens after training: temperature scaling, and averaging over flips."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

import ordbench
from ordbench.bench.store import Store
from ordbench.data.loading.augment import Augment
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.temperature import BOUNDS, fit_temperature, scaled
from tests.support import Recorder, graded_listing, make_predictions, run_in_process, write_sweep

FLIPS = {"augment": {"hflip": True, "tta": True}}
METHODS = {
    "plain": {"head": {"name": "softmax"}, "data": {"augment": "hflip"}},
    "flipped": {"head": {"name": "softmax"}, "data": FLIPS},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory, dataset):
    folder = tmp_path_factory.mktemp("test-time")
    run_in_process(write_sweep(folder, dataset.folder, methods=METHODS), Store(folder / "store"))
    return Store(folder / "store")


def exported(store, folder, **flags):
    card = ordbench.export("tiny", folder, store.location, observer=Recorder(), **flags)
    return card, ordbench.load_model(folder)


@pytest.mark.parametrize("temperature", [0.5, 3])
def test_the_temperature_that_spoiled_calibrated_outputs_is_found(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 4))
    rank = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    spoiled = replace(
        make_predictions(rank, rank, 4), log_probs=log_softmax(temperature * logits, 1)
    )
    assert fit_temperature(spoiled) == pytest.approx(temperature, rel=0.03)
    assert METRICS["ece"](scaled(spoiled, fit_temperature(spoiled))) < METRICS["ece"](spoiled) / 4


def test_the_temperature_stays_in_bounds_without_errors_or_with_a_zero_probability():
    for probs in ([[0.9, 0.1], [0.1, 0.9]], [[0.0, 1.0], [0.1, 0.9]]):
        fitted = fit_temperature(make_predictions([0, 1], [0, 1], 2, probs=probs))
        assert BOUNDS[0] <= fitted <= BOUNDS[1]


def test_the_report_scales_the_test_split_by_the_temperature_of_validation(store):
    trials = [p.trial.id for p in store.plan("tiny").placed() if p.method == "plain"]
    runs = [(store.predictions(t, "val"), store.predictions(t, "test")) for t in trials]
    expected = np.mean([METRICS["nll"](scaled(test, fit_temperature(val))) for val, test in runs])
    done = ordbench.report("tiny", store.location, figures=False, observer=Recorder())
    derived = done.table("derived").set_index(["method", "variant", "metric"])["mean"]
    assert derived["plain", "temperature", "nll"] == pytest.approx(expected)
    assert Path(done.folder, "tables/grey-calibration.tex").exists()


def test_an_exported_model_keeps_its_temperature(store, tmp_path):
    card, model = exported(store, tmp_path / "model", method="plain", seed=0)
    trial = next(p.trial.id for p in store.plan("tiny").placed() if p.method == "plain")
    assert card.temperature == pytest.approx(fit_temperature(store.predictions(trial, "val")))
    grades = model.predict([item.source for item in graded_listing(3).items])
    raw, calibrated = grades.filter(regex="^p_").values, grades.filter(like="calibrated_").values
    assert calibrated == pytest.approx(np.exp(log_softmax(np.log(raw) / card.temperature, 1)))


@pytest.mark.parametrize("method", METHODS)
def test_only_with_tta_is_a_mirrored_image_graded_alike(store, tmp_path, method):
    image = graded_listing(1).items[0].source
    model = exported(store, tmp_path / "model", method=method)[1]
    probs = model.predict([image, image[:, ::-1].copy(), image[::-1].copy()]).filter(regex="^p_")
    assert np.allclose(probs.iloc[0], probs.iloc[1], atol=1e-6) == (method == "flipped")
    assert not np.allclose(probs.iloc[0], probs.iloc[2], atol=1e-6)


def test_tta_takes_each_combination_of_the_flips_of_training():
    image = torch.arange(4.0).view(1, 1, 2, 2)
    copies = Augment(hflip=True, vflip=True, tta=True).flipped(image)
    assert sorted(copy[0, 0, 0, 0].item() for copy in copies) == [0, 1, 2, 3]


def test_tta_without_a_flip_is_refused(tmp_path, dataset):
    sweep = write_sweep(tmp_path, dataset.folder, data={"augment": {"tta": True}})
    with pytest.raises(ordbench.InputError, match=r"tta.*applies only with hflip or vflip"):
        ordbench.plan(sweep, tmp_path / "store")
