"""What each format wrote has to open in every later release. Never regenerate these fixtures."""

import io
import json
import shutil

import fsspec
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
import yaml

import ordbench
from ordbench import load_model
from ordbench.bench.cluster.submission import stored_job
from ordbench.bench.execute import run_trial
from ordbench.bench.planning import plan_sweep
from ordbench.bench.planning.planner import Planner
from ordbench.bench.planning.yaml_file import Document
from ordbench.bench.results.from_store import gather
from ordbench.bench.store import Failure, History, Result, Store
from ordbench.bench.store.leases import claim
from ordbench.bench.store.selection import ResultCache, trials_left
from ordbench.bench.trial import Trial
from ordbench.data.loading.batches import SplitImages
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, StepError
from ordbench.reports.render import build_report
from tests.servers import http_server
from tests.support import FIXTURES, Recorder, run_in_process, stored_model

FORMAT_1 = FIXTURES / "format1"
CPU = torch.device("cpu")


def as_released(fixture, folder, data=FORMAT_1 / "shards"):
    """Write a fixture's sweep file again with the keys that CHANGELOG.md gives for old defaults."""
    sweep = Document.read(fixture / "sweep.yaml").content
    sweep["select"] = {"decoder": "own"} | sweep.get("select", {})
    sweep["train"]["sampling"] = "auto"
    sweep["data"] = {"standardise_features": False}
    if "space" in sweep:
        sweep["search"]["defaults"] = False
    sweep["tasks"]["grey"]["data"]["path"] = str(data)
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
    return folder / "sweep.yaml"


def report(store):
    return build_report(gather(store.plan("tiny"), store), with_figures=False).files


def test_a_stored_sweep_gives_its_stored_summary():
    stored = pd.read_csv(FORMAT_1 / "store/sweeps/tiny/report/summary.csv")
    rebuilt = pd.read_csv(io.StringIO(report(Store(FORMAT_1 / "store"))["summary.csv"]))
    rebuilt = rebuilt[rebuilt.metric.isin(stored.metric)].reset_index(drop=True)
    assert rebuilt[stored.columns].equals(stored)


def test_its_sweep_file_still_names_the_same_trials(tmp_path):
    """Raising a built-in's revision fails this, as it must: released sweeps would train again."""
    stored = [placed.trial.id for placed in Store(FORMAT_1 / "store").plan("tiny").placed()]
    planned = [placed.trial.id for placed in plan_sweep(as_released(FORMAT_1, tmp_path)).placed()]
    assert planned == stored


def test_stored_weights_and_shards_give_the_stored_predictions():
    store, dataset = Store(FORMAT_1 / "store"), Dataset.open(FORMAT_1 / "shards")
    test = SplitImages.load(dataset, 0, "test", CPU)
    trials = store.plan("tiny").by_id()
    finished = [trial for trial in trials if store.load(trial, Failure) is None]
    assert 0 < len(finished) < len(trials)
    for trial in finished:
        model = stored_model(store.load(trial, Trial), dataset.manifest, store)
        stored = store.predictions(trial, "test").log_probs
        assert np.allclose(model.predict(test, 8).log_probs, stored, atol=1e-4)
        assert store.load(trial, History).started > 0


def test_a_store_behind_an_fsspec_url_reads_and_writes():
    fsspec.filesystem("memory").put(str(FORMAT_1 / "store"), "/remote", recursive=True)
    store = Store("memory://remote")
    files = report(store)
    assert files == report(Store(FORMAT_1 / "store"))
    with fsspec.open(
        f"{store.save_report('tiny', files)}/report.md", encoding="utf-8", mode="r"
    ) as f:
        assert f.read() == files["report.md"]


@pytest.mark.parametrize(
    ("status", "kind", "message"),
    [(403, InputError, "was refused"), (503, StepError, "could not be reached in 1 attempt ")],
)
def test_a_store_that_fails_is_named_at_once(status, kind, message):
    with (
        http_server(FORMAT_1 / "store", {"plan.json": [status]}) as url,
        pytest.raises(kind, match=f"the store {url} {message}"),
    ):
        Store(url).plan("tiny")


@pytest.mark.parametrize("name", ["result.json", "test.parquet", "plan.json"])
def test_a_damaged_file_is_named(tmp_path, name):
    damaged = next(shutil.copytree(FORMAT_1 / "store", tmp_path / "store").rglob(name))
    damaged.write_bytes(damaged.read_bytes()[:50])
    with pytest.raises(InputError, match=f"{damaged} is .*damaged"):
        report(Store(tmp_path / "store"))


def rewrite_predictions(tmp_path, version):
    """Copy the fixture, and give one predictions file this format and one more column."""
    path = next(shutil.copytree(FORMAT_1 / "store", tmp_path / "store").rglob("test.parquet"))
    table = pq.read_table(path)
    table = table.append_column("later", table["rank"])
    pq.write_table(
        table.replace_schema_metadata(table.schema.metadata | {b"format": version}), path
    )
    return Store(tmp_path / "store")


def test_a_newer_predictions_file_asks_for_an_upgrade(tmp_path):
    with pytest.raises(InputError, match=r"test\.parquet has format 99.*Upgrade ordbench"):
        report(rewrite_predictions(tmp_path, "99"))


def test_an_unknown_column_of_predictions_is_ignored(tmp_path):
    assert report(rewrite_predictions(tmp_path, "1")) == report(Store(FORMAT_1 / "store"))


@pytest.mark.parametrize("method", ["adamw", "sgd", "alternating"])
def test_a_released_checkpoint_resumes_to_the_releases_own_losses(tmp_path, method):
    fixture = FIXTURES / "format1-checkpoints"
    store = Store(shutil.copytree(fixture / "store", tmp_path / "store"))
    plan = plan_sweep(as_released(fixture, tmp_path))
    (trial,) = (p.trial for p in plan.placed() if p.method == method)
    assert run_trial(trial, Dataset.open(FORMAT_1 / "shards"), store).resumed_after == 2
    losses = [epoch.loss for epoch in store.load(trial.id, History).epochs]
    expected = json.loads((fixture / "losses.json").read_text())[trial.id]
    assert losses == pytest.approx(expected, rel=1e-4)


def without_options(entry):
    """Ids stand for them: a later release spells out the defaults of options that it has added."""

    def strip(value):
        if isinstance(value, dict):
            added = ("options", "sampling", "budget")
            return {key: strip(item) for key, item in value.items() if key not in added}
        return [strip(item) for item in value] if isinstance(value, list | tuple) else value

    return strip(entry.model_dump())


def test_a_search_that_was_cut_off_opens_and_goes_on_from_its_checkpoint(tmp_path):
    fixture, dataset = FIXTURES / "format1-search", Dataset.open(FORMAT_1 / "shards")
    store = Store(shutil.copytree(fixture / "store", tmp_path / "store"))
    (before,) = store.plan("cut").entries
    (cut_off,) = trials_left(store.plan("cut"), store).ready
    assert stored_job(store, "cut").address == "http://127.0.0.1:8265"
    assert claim(store, cut_off.id, "another").number == 1
    assert run_trial(cut_off, dataset, store).resumed_after == 2

    proposal, val = before.candidates[0].trials[0], SplitImages.load(dataset, 0, "val", CPU)
    again = stored_model(proposal, dataset.manifest, store).predict(val, 8)
    assert np.allclose(again.log_probs, store.predictions(proposal.id, "val").log_probs, atol=1e-4)

    (planner := Planner.read(as_released(fixture, tmp_path))).advance(ResultCache(store))
    (after,) = planner.plan.entries
    assert without_options(after) == without_options(before)


FORMAT_2 = FIXTURES / "format2"


def test_a_store_of_format_2_keeps_its_ids_and_its_fitted_rule(tmp_path, dataset):
    sweep = as_released(FORMAT_2, tmp_path, dataset.folder)
    store = Store(FORMAT_2 / "store")
    trials = store.plan("tiny").by_id()
    assert trials.keys() == plan_sweep(sweep).by_id().keys()
    assert "decoded by the kappa rule" in report(store)["report.md"]
    for trial in trials:
        test, decode = store.predictions(trial, "test"), store.load(trial, Result).decoder
        assert decode(test).predicted.tolist() == test.predicted.tolist()


def test_a_model_of_format_2_predicts_by_its_fitted_rule(dataset):
    test = SplitImages.load(dataset, 0, "test", CPU)
    graded = load_model(FORMAT_2 / "model").predict(test.source.pixels[test.source.rows])
    trial = json.loads((FORMAT_2 / "model/model.json").read_text())["members"][0]["trial"]["id"]
    stored = Store(FORMAT_2 / "store").predictions(trial, "test")
    assert graded.predicted.tolist() == stored.predicted.tolist()
    assert graded.predicted.tolist() != stored.probs.argmax(1).tolist()


RELEASED_FROZEN = ["format1-frozen", "format2-frozen"]
DIMMING = np.array([1, 2, 3, 4], np.uint8)[:, None, None, None]
PIXELS = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8) // DIMMING


@pytest.fixture
def frozen(request, tmp_path, monkeypatch):
    """A copy of a fixture with a frozen backbone, as the working folder."""
    shutil.copytree(FORMAT_1 / "shards", tmp_path / "format1/shards")
    monkeypatch.chdir(folder := shutil.copytree(FIXTURES / request.param, tmp_path / "copy"))
    return folder


@pytest.mark.parametrize("frozen", [*RELEASED_FROZEN, "format3"], indirect=True)
def test_a_frozen_backbones_store_and_model_give_what_they_gave(frozen):
    flags = {"figures": False, "observer": Recorder()}
    summary = ordbench.report("frozen", "store", **flags).summary.set_index(["method", "metric"])
    stored = pd.read_csv("summary.csv").set_index(["method", "metric"])["mean"]
    assert summary["mean"][stored.index].tolist() == pytest.approx(stored.tolist(), nan_ok=True)

    cohort = ordbench.evaluate("frozen", "../format1/shards", "store", in_process=True, **flags)
    again = cohort.summary.query("metric == 'nll'")["mean"]
    assert again.tolist() == pytest.approx(stored[:, "nll"].tolist(), rel=1e-4)

    ordbench.export("frozen", "again", "store", method="cached", ensemble=True, observer=Recorder())
    expected = pd.read_csv("grades.csv")[["predicted", "p_0", "p_1", "p_2"]]
    for model in ("model", "again"):
        graded = load_model(model).predict(list(PIXELS))
        assert np.allclose(graded[expected.columns], expected, atol=1e-5)


@pytest.mark.parametrize("frozen", RELEASED_FROZEN, indirect=True)
def test_no_old_trial_passes_for_a_new_one_and_the_old_keys_train_nothing(frozen):
    assert ordbench.plan("sweep.yaml", "store").left.done == []
    with pytest.raises(InputError, match="run it first"):
        ordbench.report("sweep.yaml", "store")
    assert run_in_process(as_released(frozen, frozen), Store("store"))[0].trained == 0
