"""What a report says of how good a model is: intervals, the floor, referral and its errors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem, t
from sklearn import metrics

import ordbench
from ordbench.bench.results.from_store import gather
from ordbench.errors import InputError
from ordbench.reports.analysis import intervals
from ordbench.reports.render import build_report
from ordbench.reports.settings import ReportSettings
from ordbench.scoring.metrics import score_all
from perf.made_up import MadeUp, Spec

METHODS = {"softmax": Spec("softmax", 1.0), "clm": Spec("clm", 0.2), "plain": Spec("regression")}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return MadeUp(METHODS, seeds=3, images=300).write(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    methods = {"clm": Spec()}
    return MadeUp(methods, seeds=2, images=100, folds=3).write(tmp_path_factory.mktemp("folds"))


@pytest.fixture(scope="module")
def report(stored):
    return report_of(stored)


def report_of(stored, **flags):
    return ordbench.report("made-up", stored[1].location, figures=False, **{"refer": 2} | flags)


def predictions(stored, method, split="test"):
    return ordbench.load_predictions("made-up", stored[1].location, method=method, split=split)


def referral_score(run):
    if "log_p_0" not in run:
        return run.score.astype(float)
    return np.exp(run[["log_p_2", "log_p_3", "log_p_4"]].astype(float)).sum(axis=1)


def referral_by_scikit_learn(val, test):
    _, reached, thresholds = metrics.roc_curve(
        val["rank"] >= 2, referral_score(val), drop_intermediate=False
    )
    threshold = thresholds[np.argmax(reached >= 0.9)]
    positive, score = test["rank"] >= 2, referral_score(test)
    (npv, ppv), (specificity, sensitivity), *_ = metrics.precision_recall_fscore_support(
        positive, score >= threshold
    )
    return threshold, sensitivity, specificity, ppv, npv, metrics.roc_auc_score(positive, score)


def test_every_mean_lies_inside_its_interval(report):
    varied = report.summary.dropna(subset="mean").query("metric != 'unimodality'")
    assert (varied.lo < varied["mean"]).all()
    assert (varied["mean"] < varied.hi).all()
    assert set(varied.covers) == {"seeds and test groups"}


@pytest.mark.parametrize("most_blocks", [1000, 100])
def test_an_interval_is_as_wide_as_a_bootstraps_of_patients(stored, monkeypatch, most_blocks):
    monkeypatch.setattr(intervals, "MOST_BLOCKS", most_blocks)
    row = report_of(stored).summary.query("method == 'clm' and metric == 'mae'").iloc[0]
    rows = predictions(stored, "clm")
    by_patient = (rows["rank"] - rows.predicted).abs().groupby(rows.group).mean().to_numpy()
    draws = np.random.default_rng(0).choice(by_patient, (2000, len(by_patient))).mean(1)
    assert row.hi - row.lo == pytest.approx(np.ptp(np.quantile(draws, [0.025, 0.975])), rel=0.2)


def test_a_single_runs_interval_covers_the_test_groups(stored):
    rows = predictions(stored, "clm").query("seed == 0").assign(group=lambda rows: rows.image)
    row = ordbench.compare(rows, figures=False).summary.query("metric == 'mae'").iloc[0]
    errors = (rows["rank"] - rows.predicted).abs()
    assert (row.lo, row.hi) == pytest.approx(t.interval(0.95, 299, errors.mean(), sem(errors)))
    assert row.covers == "test groups"


@pytest.mark.parametrize("scores", [[0.71, 0.74, 0.78], [71.0, 74.0, 78.0]])
def test_bare_scores_get_a_t_interval_that_says_what_it_leaves_out(scores):
    table = pd.DataFrame({"method": "a", "seed": range(3), "accuracy": scores})
    report = ordbench.compare(table, metric="accuracy", figures=False)
    row = report.summary.iloc[0]
    assert (row.lo, row.hi) == pytest.approx(t.interval(0.95, 2, np.mean(scores), sem(scores)))
    assert "over the seeds, for this test set only" in report.built.texts["report.md"]


def test_folds_get_the_corrected_t_interval_and_each_their_own_thresholds(folded):
    report = report_of(folded)
    row = report.summary.query("metric == 'mae'").iloc[0]
    by_fold = report.runs.groupby("fold").test_mae.mean()
    se = by_fold.std() * np.sqrt(1 / 3 + 1 / 4)
    assert (row.lo, row.hi) == pytest.approx(t.interval(0.95, 2, by_fold.mean(), se))
    val, test = (predictions(folded, "clm", split).groupby("trial") for split in ("val", "test"))
    expected = [referral_by_scikit_learn(val.get_group(trial), rows) for trial, rows in test]
    found = report.table("referral").loc[0, "threshold":"auc"]
    assert found.tolist() == pytest.approx(np.mean(expected, 0), abs=1e-6)
    assert "Counts of 300 test images, summed over the folds" in report.built.texts["report.md"]


@pytest.mark.parametrize("method", METHODS)
def test_referral_is_the_mean_over_runs_of_what_scikit_learn_gives(stored, report, method):
    val, test = (predictions(stored, method, split).groupby("seed") for split in ("val", "test"))
    expected = [referral_by_scikit_learn(val.get_group(seed), rows) for seed, rows in test]
    row = report.table("referral").set_index("method").loc[method]
    assert row["threshold":"auc"].tolist() == pytest.approx(np.mean(expected, 0), abs=1e-6)
    for name in ("sensitivity", "specificity", "ppv", "npv", "auc"):
        assert 0 < row[f"{name}_lo"] < row[name] < row[f"{name}_hi"] <= 1


def test_the_findings_give_the_chosen_methods_sensitivity(report):
    row = report.table("referral").set_index("method").loc["clm"]
    page = report.built.texts["report.md"]
    assert "Referring rank 2 (“moderate”) or higher" in page
    assert f"0.9, clm has a test sensitivity of {row.sensitivity:.3f} (95% interval" in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"refer": 0}, "--refer: should be a rank from 1 to 4"),
        ({"refer": 5}, "--refer: should be a rank from 1 to 4"),
        ({"sensitivity": 90}, "--sensitivity: should be less than or equal to 1"),
        ({"refer": None, "sensitivity": 0.8}, "--sensitivity: applies only with refer"),
    ],
)
def test_a_referral_that_makes_no_sense_is_refused(stored, flags, message):
    with pytest.raises(InputError, match=message):
        report_of(stored, **flags)


def changed(stored, change):
    """Gather the results, with `change(predictions, split)` in place of each run's predictions."""

    def of_run(run):
        new = {split: change(run.predictions(split), split) for split in ("val", "test")}
        return replace(run, predictions=new.get, test=score_all(new["test"]))

    return replace(gather(*stored).with_runs(of_run), settings=ReportSettings(refer=4))


@pytest.mark.parametrize(
    ("without", "finding"),
    [("val", "No threshold can be set for softmax, clm and plain"), ("test", "No test image has")],
)
def test_a_split_without_the_rank_to_refer_is_named(stored, without, finding):
    def change(p, split):
        return replace(p, rank=p.rank.clip(0, 3)) if split == without else p

    assert finding in build_report(changed(stored, change), False).files["report.md"]


def test_a_best_score_below_the_floor_is_said_and_not_bold(stored, report):
    def one_off(p, split):
        return replace(p, predicted=np.where(p.rank < 4, p.rank + 1, 4))

    results = changed(stored, one_off)
    page = build_report(results, False).files["report.md"]
    accuracy = results.tasks[0].methods[0].headline[0].test["accuracy"]
    by_mode = report.table("derived").set_index(["method", "variant", "metric"])["mean"]
    assert f"floor in accuracy: the best, softmax, has {accuracy:.3f}, and the floor 0." in page
    for name in ("softmax", "clm"):  # The first of the best, and the one that validation chooses.
        assert f"{name} would have {by_mode[name, 'mode', 'accuracy']:.3f}" in page
    assert "floor in qwk" not in page
    assert "than the constant floor" not in report.built.texts["report.md"]

    def one_is_less_bad(run):
        return replace(run, test=run.test | {"accuracy": 0.1 + (run.recipe.head == "clm") / 10})

    page = build_report(results.with_runs(one_is_less_bad), False).files["report.md"]
    assert "| 0.200 ± 0.000" in page


def test_the_confusion_matrix_is_that_of_the_run_which_validation_chooses(stored):
    def favoured(run):
        is_favoured = run.recipe.head == "softmax"
        return replace(run, val=run.val | {"qwk": is_favoured * (0.9 + (run.seed == 1) / 20)})

    page = build_report(gather(*stored).with_runs(favoured), False).files["report.md"]
    rows = predictions(stored, "softmax").query("seed == 1")
    opening = page.partition("\n## eyes")[0]
    lines = opening.partition("### Confusion matrix of softmax")[2].splitlines()[4:9]
    counts = [[int(cell.strip(" *")) for cell in line.split("|")[2:-1]] for line in lines]
    assert counts == metrics.confusion_matrix(rows["rank"], rows.predicted).tolist()


def test_the_worst_images_are_those_that_all_runs_miss_on_one_side(stored, report):
    rows = predictions(stored, "clm")
    errors = (rows.predicted - rows["rank"]).groupby(rows.image)
    least = np.maximum(errors.min(), -errors.max())
    worst = report.table("worst_images")
    assert set(worst.method) == {"clm"}
    assert worst.set_index("image").least_error.to_dict() == least[least > 0].to_dict()
    assert worst.least_error.is_monotonic_decreasing
    assert worst.image[0] not in report.built.texts["report.html"]


def test_a_wrong_label_comes_first_and_is_shown_with_the_images(stored):
    rows = predictions(stored, "clm")
    easiest = rows.groupby("image").score.mean().idxmin()

    def mislabelled(p, split):
        return replace(p, rank=np.where(p.image == easiest, 4, p.rank))

    results = changed(stored, mislabelled)
    clm = replace(
        results.tasks[0],
        methods=results.tasks[0].methods[1:2],
        pictures=lambda names: {name: np.zeros((8, 8, 3), np.uint8) for name in names[:2]},
    )
    files = build_report(replace(results, tasks=[clm])).files
    assert files["worst_images.csv"].splitlines()[1].split(",")[3] == easiest
    assert easiest.encode() in files["figures/eyes-worst-images.svg"]
    assert b"label: proliferative" in files["figures/eyes-worst-images.svg"]
    assert b"sensitivity" in files["figures/eyes-roc.svg"]


def test_a_long_scale_is_counted_in_bands():
    truth = np.arange(100) % 25
    page = ordbench.compare({"a": truth.clip(0, 23)}, truth=truth, figures=False).built.texts
    assert "| 0–2 | **12** | 0 |" in page["report.md"]
    assert "| 0 | 4 | **0** |" in page["report.md"]
