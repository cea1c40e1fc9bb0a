"""`evaluate` scores finished runs on other images, and fits nothing on them."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ordbench
from ordbench.bench.store import Result, Store
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.options import ImportOptions
from tests.support import Recorder, graded_listing, graded_pixels, run_in_process, write_sweep

FLIPS = {"augment": {"hflip": True, "vflip": True, "tta": True}}
FROZEN = {"name": "small_cnn", "width": 4, "frozen": True}
METHODS = {
    "softmax": {"head": {"name": "softmax"}},
    "gp": {"head": {"name": "gp", "inducing_points": 8}},
    "flipped": {"head": {"name": "clm"}, "data": FLIPS},
    "frozen": {"head": {"name": "regression"}, "backbone": FROZEN, "data": FLIPS | {"views": 2}},
}
PLUGIN = """
from ordbench.heads.softmax import Softmax

class Mine(Softmax):
    pass
"""


def train(folder, data, **changes):
    sweep = write_sweep(folder, data.folder, **{"select": {"decoder": "auto"}} | changes)
    run_in_process(sweep, store := Store(folder / "store"))
    return store


def evaluate(store, cohort, sweep="tiny", **flags):
    flags = {"figures": False, "observer": Recorder()} | flags
    return ordbench.evaluate(sweep, cohort.folder, store.location, in_process=True, **flags)


def others(patients=30, size=8, label=str):
    rng = np.random.default_rng(7)
    return [
        Item(f"q{n}{side}", graded_pixels(n % 3, rng, size), label(n % 3), f"q{n}")
        for n in range(patients)
        for side in "LR"
    ]


def cohort_of(folder, items, **options):
    listing = Listing(items, origin="a test")
    return import_dataset(listing, folder / "cohort", ImportOptions(test_only=True, **options))


def assert_repeats_the_test_predictions(store, count):
    files = list(store_files(store, "trials/*/cohort-*.parquet"))
    assert len(files) == count
    for file in files:
        stored = pd.read_parquet(file.with_name("test.parquet"))
        pd.testing.assert_frame_equal(pd.read_parquet(file), stored, atol=1e-5)


def store_files(store, pattern):
    return sorted(Path(store.location).glob(pattern))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, dataset):
    return train(tmp_path_factory.mktemp("cohorts"), dataset, methods=METHODS)


@pytest.fixture
def store(trained, tmp_path):
    return Store(shutil.copytree(trained.location, tmp_path / "store"))


def test_a_sweeps_own_test_images_repeat_its_predictions_and_its_tables(store, dataset):
    again = evaluate(store, dataset)
    assert_repeats_the_test_predictions(store, 8)
    usual = ordbench.report("tiny", store.location, figures=False)
    pd.testing.assert_frame_equal(again.summary, usual.summary, atol=1e-5)
    pd.testing.assert_frame_equal(again.pairwise, usual.pairwise, atol=1e-5)
    assert pd.read_csv(Path(again.folder, "overlap.csv")).empty


@pytest.mark.slow
def test_each_fold_repeats_its_own_test_images_and_counts_as_seeds_elsewhere(tmp_path, folded):
    store = train(tmp_path, folded, train={"epochs": 1, "batch_size": 32})
    assert set(evaluate(store, folded).summary.over) == {"folds"}
    assert_repeats_the_test_predictions(store, 12)
    elsewhere = evaluate(store, cohort_of(tmp_path, others()))
    assert set(elsewhere.summary.n) == {6}
    assert set(elsewhere.pairwise.test) == {"seeds-and-groups"}


def test_a_cohort_is_scored_once_and_leaves_the_sweep_as_it_was(store, tmp_path):
    ordbench.report("tiny", store.location, figures=False)
    before = {file: file.read_bytes() for file in store_files(store, "**/*.*")}
    cohort, told = cohort_of(tmp_path, others()), Recorder()
    first = evaluate(store, cohort, out=tmp_path / "external")
    assert before == {file: file.read_bytes() for file in before}
    assert first.summary.query("method == 'softmax' and metric == 'qwk'")["mean"].item() > 0.5
    assert "60 test images in 30 groups" in (tmp_path / "external/report.md").read_text()
    assert evaluate(store, cohort, observer=told).summary.equals(first.summary)
    assert "8 already scored" in told.notes[0]


def test_the_cohorts_labels_change_no_prediction(store, tmp_path):
    backwards = others(label=lambda rank: str(2 - rank))
    for name, items in (("a", others()), ("b", backwards)):
        evaluate(store, cohort_of(tmp_path / name, items))
    for trial in store_files(store, "trials/*"):
        assert store.load(trial.name, Result).decoder.rule == "kappa"
        a, b = (pd.read_parquet(f).set_index("image") for f in trial.glob("cohort-*.parquet"))
        assert a.predicted.to_dict() == b.predicted.to_dict()


def test_larger_images_are_framed_as_in_training(store, dataset, tmp_path):
    as_they_came = cohort_of(tmp_path / "a", others(size=24))
    resized = cohort_of(tmp_path / "b", others(size=24), size=dataset.manifest.size)
    assert evaluate(store, as_they_came).summary.equals(evaluate(store, resized).summary)


def test_images_and_patients_that_training_has_seen_are_left_out(store, dataset, tmp_path):
    index = dataset.index()
    seen = index.images[index.rows(0, "train")[0]]
    original = next(item for item in graded_listing().items if item.image == seen)
    copy = replace(original, image="copy", group="new")
    other_eye = replace(others(31)[-2], image="other eye", group="new")
    relative = replace(others(31)[-1], image="relative", group=original.group)
    cohort = cohort_of(tmp_path, [*others(), copy, other_eye, relative])
    report = evaluate(store, cohort)
    assert sorted(pd.read_csv(Path(report.folder, "overlap.csv")).values.tolist()) == [
        ["grey", "copy", "image", seen],
        ["grey", "other eye", "group", "new"],
        ["grey", "relative", "group", original.group],
    ]
    page = Path(report.folder, "report.md").read_text()
    assert "The scores leave out 3 images" in page
    assert "gives 60 test images in 30 groups" in page
    clean = evaluate(store, cohort_of(tmp_path / "clean", others()))
    assert report.runs.test_mae.tolist() == pytest.approx(clean.runs.test_mae.tolist())

    leaky = evaluate(store, cohort, allow_leakage=True)
    assert "gives 63 test images" in leaky.built.texts["report.md"]
    assert leaky.runs.test_mae.tolist() != pytest.approx(clean.runs.test_mae.tolist())


def test_a_cohort_of_training_patients_alone_is_refused(store, dataset, tmp_path):
    index = dataset.index()
    trained_on = set(index.groups[index.rows(0, "train")])
    cohort = cohort_of(tmp_path, [i for i in graded_listing().items if i.group in trained_on])
    with pytest.raises(ordbench.InputError, match=r"no image .* is left.*--allow-leakage"):
        evaluate(store, cohort)


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (others(label=lambda rank: str(rank + 1)), {}, "has the ranks 1, 2, 3, but the models"),
        (others(label=lambda rank: str(rank % 2)), {}, "has the ranks 0, 1, but the models"),
        (others(size=24), {"size": (8, 16), "fit": "crop"}, "resized by --fit crop to 8 × 16"),
    ],
    ids=["other names", "fewer ranks", "cut"],
)
def test_a_cohort_that_does_not_fit_is_refused(store, tmp_path, items, options, message):
    with pytest.raises(ordbench.InputError, match=f"{message}.*--test-only --like"):
        evaluate(store, cohort_of(tmp_path, items, **options))
    assert store_files(store, "trials/*/cohort-*") == []


def test_like_declares_the_ranks_that_a_cohort_lacks(store, dataset, tmp_path):
    for item in others(size=24, label=lambda rank: str(rank % 2)):
        (tmp_path / "in" / item.label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(item.source).save(tmp_path / "in" / item.label / f"{item.image}.png")
    flags = {"test_only": True, "like": dataset.folder, "observer": Recorder()}
    cohort = ordbench.shard(tmp_path / "in", tmp_path / "out", **flags)
    assert cohort.manifest.ranks == dataset.manifest.ranks
    assert cohort.manifest.size == dataset.manifest.size
    assert set(evaluate(store, cohort).summary.query("metric == 'qwk'").n) == {2}


def test_nothing_trains_on_a_cohort(tmp_path):
    sweep = write_sweep(tmp_path, cohort_of(tmp_path, others()).folder)
    with pytest.raises(ordbench.InputError, match="has only test images"):
        ordbench.plan(sweep, tmp_path / "store")


def test_a_stores_plug_in_runs_only_if_trusted(tmp_path, dataset):
    (tmp_path / "mine.py").write_text(PLUGIN)
    store = train(tmp_path, dataset, seeds=[0], methods={"m": {"head": {"name": "mine.py:Mine"}}})
    with pytest.raises(ordbench.InputError, match="--trust-code"):
        evaluate(store, dataset)
    by_file = evaluate(store, dataset, tmp_path / "sweep.yaml")
    assert by_file.summary.equals(evaluate(store, dataset, trust_code=True).summary)
