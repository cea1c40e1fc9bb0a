"""Folds from the plan to the report, with real training and without Ray."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ordbench.bench.execute import run_trial
from ordbench.bench.planning import plan_sweep
from ordbench.bench.results.from_store import gather
from ordbench.bench.results.pictures import with_pictures
from ordbench.bench.store import Result, Store
from ordbench.bench.store.selection import trials_left
from ordbench.data.shards import decode, read_rows
from ordbench.reports.analysis.analysis import analyse
from ordbench.reports.content.topics.latent import samples
from ordbench.reports.render import build_report
from tests.support import write_sweep

METHODS = {
    "softmax": {"head": {"name": "softmax"}},
    "clm": {"head": {"name": "clm"}, "grid": {"train.lr": [0.003, 0.03]}},
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, folded):
    folder = tmp_path_factory.mktemp("folds")
    plan, store = plan_sweep(write_sweep(folder, folded.folder, methods=METHODS)), Store(folder)
    while ready := trials_left(plan, store).ready:
        for trial in ready:
            run_trial(trial, folded, store)
    return plan, store


def report(plan, store):
    files = build_report(gather(plan, store), with_figures=False).files
    names = ("runs", "summary", "pairwise")
    return files["report.md"], *(pd.read_csv(io.StringIO(files[f"{n}.csv"])) for n in names)


@pytest.mark.slow
def test_each_image_is_tested_once_over_the_folds(finished, folded):
    plan, store = finished
    trials = [entry.candidates[0].trials[0] for entry in plan.entries if entry.method == "softmax"]
    tested = np.concatenate([store.predictions(trial.id, "test").image for trial in trials])
    assert sorted(tested) == sorted(folded.index().images)


def test_each_fold_chooses_on_its_own_validation_split(finished):
    _, runs, _, _ = report(*finished)
    for _, own in runs.query("method == 'clm'").groupby("fold"):
        winner = own.query("seed < 1000").groupby("train.lr").val_qwk.mean().idxmax()
        assert own.query("headline")["train.lr"].tolist() == [winner] * 2


def test_the_report_averages_seeds_and_tests_over_folds(finished, folded):
    page, runs, summary, pairwise = report(*finished)
    means = runs.query("headline").groupby(["method", "fold"]).test_qwk.mean()
    row = summary.set_index(["method", "metric"]).loc["clm", "qwk"]
    expected = [means["clm"].mean(), means["clm"].std(), 3, 6]
    assert row[["mean", "sd", "n", "runs"]].tolist() == pytest.approx(expected)

    d, folds = means["clm"] - means["softmax"], folded.manifest.folds
    test, train = (sum(sum(fold.counts[s]) for fold in folds) for s in ("test", "train"))
    t = d.mean() / np.sqrt((1 / 3 + test / train) * d.var())
    row = pairwise.iloc[0]
    assert row.test == "corrected t"
    assert row.n == 3
    assert [row["diff"], row.p] == pytest.approx([d.mean(), 2 * stats.t.sf(abs(t), 2)])
    assert "3-fold cross-validation" in page
    assert "Obuchowski" not in page


def test_a_lost_run_in_one_fold_leaves_its_method_without_a_mean(finished):
    plan, store = finished
    lost = plan.entries[0].candidates[0].trials[0].id
    result = store.load(lost, Result)
    store.forget(lost, Result)
    page, runs, summary, _ = report(plan, store)
    store.save(lost, result)
    assert runs.query("method == 'softmax'").test_qwk.count() == 5
    assert summary.iloc[0][["mean", "sd"]].isna().all()
    assert summary.iloc[0][["n", "runs"]].tolist() == [3, 5]
    assert "5 of 6" in page


def test_one_named_fold_gets_the_test_for_one_split(finished, folded, tmp_path):
    plan = plan_sweep(write_sweep(tmp_path, folded.folder, methods=METHODS, folds=[2]))
    page, runs, summary, pairwise = report(plan, finished[1])
    assert set(runs.fold) == {2}
    assert set(runs.state) == {"done"}
    assert set(summary.over) == {"seeds"}
    assert pairwise.test.tolist() == ["seeds-and-groups"]
    assert "Folds used, counting from 0: 2." in page


def test_a_grids_anova_takes_each_seeds_mean_over_the_folds(finished):
    files = build_report(gather(*finished), with_figures=False).files
    runs, anova = (pd.read_csv(io.StringIO(files[name])) for name in ("runs.csv", "anova.csv"))
    means = (
        runs.query("method == 'clm' and not fresh").groupby(["train.lr", "seed"]).test_qwk.mean()
    )
    expected = stats.f_oneway(*means.unstack().to_numpy())
    assert anova.loc[0, ["term", "df"]].tolist() == ["lr", 1]
    assert anova.loc[0, ["F", "p"]].tolist() == pytest.approx(list(expected))


def test_images_are_drawn_only_on_request_and_are_the_test_images(finished, folded):
    results = gather(*finished)
    assert list(samples(analyse(results).tasks[0])) == []
    results = with_pictures(results, finished[0], required=True)
    (drawing,) = samples(analyse(results).tasks[0])
    rows = folded.index().rows(0, "test")
    pixels = {decode(folded, *pair).tobytes() for pair in read_rows(folded, rows, 0).items()}
    drawn = [image.get_array().tobytes() for image in drawing.figure.axes[0].images]
    assert len(drawn) >= 3
    assert set(drawn) <= pixels
