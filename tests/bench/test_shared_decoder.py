"""`select.decoder`, from the plan through training to the report and the exported model."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ordbench
from ordbench.bench.planning import plan_sweep
from ordbench.bench.results.from_store import gather
from ordbench.bench.store import History, Result, Store
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.reports.render import build_report
from ordbench.scoring.decoders import Decoder
from ordbench.scoring.metrics import METRICS
from tests.support import run_in_process, write_sweep

QUANTILE = """\
from dataclasses import replace
from ordbench.heads.softmax import Softmax

class Quantile(Softmax):
    def predict(self, features):
        plain = super().predict(features)
        return replace(plain, rank=(plain.log_probs.exp().cumsum(1)[:, :-1] < 0.9).sum(1))
"""
METHODS = {
    "mode": {"head": {"name": "softmax"}},
    "mean": {"head": {"name": "softmax", "decoder": "mean"}},
    "regression": {"head": {"name": "regression"}},
    "own": {"head": {"name": "quantile.py:Quantile"}},
}


def noisy_items():
    """Five uneven ranks that overlap so much that the rules disagree."""
    rng = np.random.default_rng(0)
    items = []
    for number, split in enumerate(["train"] * 160 + ["val"] * 60 + ["test"] * 80):
        rank = rng.choice(5, p=[0.4, 0.1, 0.25, 0.1, 0.15])
        pixels = 60 + 30 * rank + rng.normal(0, 30) + rng.normal(0, 10, (8, 8, 3))
        items.append(Item(f"i{number}", pixels.clip(0, 255).astype("u1"), str(rank), split=split))
    return items


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return import_dataset(Listing(noisy_items()), tmp_path_factory.mktemp("noisy") / "shards")


def train(folder, dataset, methods=METHODS, **changes):
    (folder / "quantile.py").write_text(QUANTILE)
    store = Store(folder / "store")
    run_in_process(write_sweep(folder, dataset.folder, methods=methods, **changes), store)
    return store


def report_of(store):
    files = build_report(gather(store.plan("tiny"), store), with_figures=False).files
    return files["report.md"], lambda name: pd.read_csv(io.StringIO(files[f"{name}.csv"]))


@pytest.fixture(scope="module")
def under_auto(tmp_path_factory, noisy):
    return train(tmp_path_factory.mktemp("auto"), noisy, select={"decoder": "auto"})


@pytest.fixture(scope="module")
def under_own(tmp_path_factory, noisy):
    return train(tmp_path_factory.mktemp("own"), noisy, select={"decoder": "own"})


def ranks_of(store, method):
    return ordbench.load_predictions("tiny", store.location, method=method).predicted.tolist()


def test_heads_that_differ_only_in_their_decoder_predict_alike_under_auto(under_auto):
    assert ranks_of(under_auto, "mean") == ranks_of(under_auto, "mode")
    assert ranks_of(under_auto, "own") == ranks_of(under_auto, "mode")
    page, table = report_of(under_auto)
    assert table("pairwise").set_index("a").note["mean"] == "identical predictions"
    assert "Every head's ranks are decoded by the kappa rule." in page
    assert "different decoders" not in page


def test_under_own_their_gap_is_marked_as_the_decoders(under_own):
    assert ranks_of(under_own, "mean") != ranks_of(under_own, "mode")
    page, table = report_of(under_own)
    assert "the gap is the decoder's" in table("pairwise").set_index("a").note["mean"]
    findings = page.split("\n## ")[1]
    assert "> - The gap is the decoder's between mean and mode" in findings


def test_the_rule_chooses_the_epoch_and_gives_the_stored_ranks_and_scores(under_auto):
    for trial in under_auto.plan("tiny").by_id():
        result = under_auto.load(trial, Result)
        val, test = (under_auto.predictions(trial, split) for split in ("val", "test"))
        by_epoch = [epoch.val["qwk"] for epoch in under_auto.load(trial, History).epochs]
        assert result.decoder == Decoder(rule="kappa").fitted(val)
        assert test.predicted.tolist() == result.decoder(test).predicted.tolist()
        assert result.test["qwk"] == METRICS["qwk"](test)
        assert result.val["qwk"] == max(by_epoch)


def ids(folder, dataset, head, **select):
    sweep = write_sweep(folder, dataset.folder, methods={"m": {"head": head}}, select=select)
    return set(plan_sweep(sweep).by_id())


def test_an_id_covers_the_rule_that_applies_and_nothing_else(tmp_path, noisy):
    def of(name, **select):
        return ids(tmp_path, noisy, {"name": name}, **select)

    assert of("clm") == of("clm", decoder="auto") == of("clm", decoder="kappa")
    assert of("clm") != of("clm", decoder="own")
    assert of("regression", decoder="median") == of("regression", decoder="own")
    assert of("regression") != of("regression", decoder="own")


def test_a_heads_decoder_is_never_passed_over_unasked(tmp_path, noisy):
    head = {"name": "softmax", "decoder": "median"}
    with pytest.raises(ordbench.InputError, match=r"head\.decoder: has no effect.*select\.decoder"):
        ids(tmp_path, noisy, head)
    assert ids(tmp_path, noisy, head, decoder="auto") == ids(tmp_path, noisy, {"name": "softmax"})


@pytest.mark.parametrize(("sampling", "divides"), [("plain", True), ("balanced", False)])
def test_a_balanced_rule_divides_by_the_frequencies_that_training_saw(
    tmp_path, noisy, sampling, divides
):
    methods = {"m": {"head": {"name": "softmax"}, "train": {"sampling": sampling}}}
    store = train(tmp_path, noisy, methods, seeds=[0], select={"metric": "amae", "decoder": "auto"})
    (trial,) = store.plan("tiny").by_id()
    counts = np.array(noisy.manifest.folds[0].counts["train"])
    frequencies = tuple(counts / counts.sum()) if divides else ()
    assert store.load(trial, Result).decoder == Decoder(
        rule="balanced median", frequencies=frequencies
    )


def graded(store, folder, method, **options):
    ordbench.export("tiny", folder / "model", store.location, method=method, **options)
    items = {item.image: item for item in noisy_items()}
    test = ordbench.load_predictions("tiny", store.location, method=method).query("seed == 1")
    model = ordbench.load_model(folder / "model", trust_code=True)
    return test, model.predict([items[image].source for image in test.image]).predicted.to_numpy()


@pytest.mark.parametrize("method", ["mode", "regression", "own"])
def test_an_exported_run_keeps_its_fitted_rule(under_auto, tmp_path, method):
    test, predicted = graded(under_auto, tmp_path, method, seed=1)
    assert predicted.tolist() == test.predicted.tolist()


@pytest.mark.parametrize("method", ["mode", "regression", "own"])
@pytest.mark.parametrize("sweep", ["under_auto", "under_own"])
def test_an_exported_ensemble_is_the_reports(request, tmp_path, sweep, method):
    store = request.getfixturevalue(sweep)
    test, predicted = graded(store, tmp_path, method, ensemble=True)
    derived = report_of(store)[1]("derived").set_index(["method", "variant", "metric"])["mean"]
    assert abs(predicted - test["rank"]).mean() == pytest.approx(derived[method, "ensemble", "mae"])


def choices(folder, items):
    """Run a tuned sweep, and collect all that it chose or fitted."""
    dataset = import_dataset(Listing(items), folder / "shards")
    methods = {"softmax": {"head": {"name": "softmax"}}, "regression": METHODS["regression"]}
    changes = {"seeds": [0], "grid": {"train.lr": [0.003, 0.03]}, "select": {"decoder": "auto"}}
    store = train(folder, dataset, methods, train={"epochs": 3, "batch_size": 32}, **changes)
    (task,) = gather(store.plan("tiny"), store).tasks
    card = ordbench.export("tiny", folder / "model", store.location)
    runs = [
        (r.setting, r.headline, r.epoch, r.decoder, r.val) for m in task.methods for r in m.runs
    ]
    return runs, card.method, card.decoder, card.conformal_threshold


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    return choices(tmp_path_factory.mktemp("unchanged"), noisy_items())


@pytest.mark.parametrize("changed", [1, 80])
def test_changing_test_images_or_labels_changes_no_choice_and_no_fitted_rule(
    tmp_path, unchanged, changed
):
    rng, items = np.random.default_rng(1), noisy_items()
    for row in rng.choice(range(220, 300), changed, replace=False):
        pixels = rng.integers(256, size=(8, 8, 3), dtype="u1")
        items[row] = replace(items[row], source=pixels, label=str(rng.integers(5)))
    assert choices(tmp_path, items) == unchanged
