"""Differences over several data sets, tasks that are one data set, and advice on seeds."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.regression.linear_model import WLS

import ordbench
from ordbench.bench.results.from_store import gather
from ordbench.reports.analysis.analysis import analyse
from ordbench.reports.content.topics import data_shares
from ordbench.reports.content.topics.pooled import forest
from ordbench.reports.stats.differences import Difference
from ordbench.reports.stats.pooling import random_effects
from ordbench.reports.stats.power import detectable_limit
from perf.false_positives import KAPPA_RULE, false_positives, over_data_sets
from perf.made_up import MadeUp, Spec
from tests.support import run_in_process, write_sweep


@given(st.integers(0, 999), st.integers(2, 12), st.sampled_from([0, 0.01, 0.1]))
def test_the_mean_is_paule_and_mandels_with_the_wider_of_two_intervals(seed, sets, spread):
    rng = np.random.default_rng(seed)
    v = rng.uniform(0.003, 0.04, sets) ** 2
    d = rng.normal(0.01, np.sqrt(v + spread**2))

    def excess(between):
        w = 1 / (v + between)
        return w @ (d - np.average(d, weights=w)) ** 2 - (sets - 1)

    between = optimize.brentq(excess, 0, 10, xtol=1e-15) if excess(0) > 0 else 0
    weights = 1 / (v + between)
    mean, sd = random_effects(d, v)
    assert sd == pytest.approx(math.sqrt(between), abs=1e-4)
    assert mean.diff == pytest.approx(np.average(d, weights=weights), abs=1e-6)
    sandwich = WLS(d, np.ones(sets), weights).fit().HC2_se[0]
    half = stats.t.isf(0.025, sets - 1) * max(weights.sum() ** -0.5, sandwich)
    assert mean.hi - mean.diff == pytest.approx(half, rel=1e-3)


def test_without_variances_it_is_the_t_test_over_the_data_sets():
    d = [0.02, 0.01, 0.04, 0.0]
    mean, sd = random_effects(d, [math.nan, 1e-4, 1e-4, 1e-4])
    assert mean.p == pytest.approx(stats.ttest_1samp(d, 0).pvalue)
    assert math.isnan(sd)


def test_the_kappa_rule_and_the_mean_over_data_sets_keep_their_level():
    """A short run of the simulation, whose standard error is 1.3 points."""
    assert false_positives([KAPPA_RULE], 400, "steady", 300)[KAPPA_RULE][0] < 0.075
    rates, spread = over_data_sets([3, 5, 9], 0.8, 300)
    assert max(rates) < 0.075
    assert spread > 0.01


def scores(gaps, **columns):
    rng = np.random.default_rng(0)
    rows = [
        (f"t{task}", method, seed, 0.6 + (method == "b") * gap + rng.normal(0, 0.004))
        for task, gap in enumerate(gaps)
        for method in "abcde"
        for seed in range(5)
    ]
    return pd.DataFrame(rows, columns=["task", "method", "seed", "qwk"]).assign(**columns)


def test_identical_predictions_are_not_called_too_close_to_tell():
    rows = [
        (task, method, seed, f"{task}{image}", image % 3, (image + (image % 7 == seed)) % 3)
        for task in "xy"
        for method in "ab"
        for seed in range(3)
        for image in range(30)
    ]
    columns = ["task", "method", "seed", "image", "rank", "predicted"]
    report = ordbench.compare(pd.DataFrame(rows, columns=columns), baseline="a", figures=False)
    assert report.table("pooled").note.tolist() == ["identical predictions"]
    findings = report.built.files["report.md"]
    assert "b cannot be tested against a: identical predictions." in findings
    assert "too close to tell from" not in findings


def test_the_mean_over_data_sets_settles_what_wilcoxon_on_nine_cannot():
    report = ordbench.compare(scores([-0.005, *[0.02] * 8]), baseline="a", figures=False)
    pooled = report.table("pooled").set_index("a")
    assert not report.table("wilcoxon").query("a == 'b' and b == 'a'").differ.item()
    assert pooled.verdict["b"] == "better"
    assert pooled.data_sets["b"] == 9
    assert pooled.lo["b"] < 0.017 < pooled.hi["b"]
    assert "On average over 9 data sets, b (+0.01" in report.built.texts["report.md"]


def test_a_dataset_column_joins_tasks():
    frame = scores(
        [0.02] * 12, dataset=lambda f: "set" + (f.task.str[1:].astype(int) % 3).astype(str)
    )
    report = ordbench.compare(frame, baseline="a", figures=False)
    assert set(report.table("pooled").data_sets) == {3}
    assert set(report.table("friedman").tasks) == {3}
    assert report.table("wilcoxon").empty


def test_the_same_test_images_join_tasks_and_the_same_ids_alone_do_not(tmp_path):
    made_up = MadeUp({"a": Spec(), "b": Spec("gp")}, ("x", "y", "z"), seeds=2, images=100)
    plan, store = made_up.write(tmp_path)
    analysis = analyse(gather(plan, store))
    assert list(analysis.data_sets) == ["x", "y", "z"]
    (drawing,) = forest(analysis)
    rows = [label.get_text() for label in drawing.figure.axes[0].get_yticklabels()]
    assert rows == ["x", "y", "z", "mean"]
    frame = ordbench.load_predictions("made-up", store.location)
    frame = pd.concat([frame, frame.query("task == 'x' and image > 'test3'").assign(task="part")])
    joined = ordbench.compare(frame, figures=False).built.analysis.data_sets
    assert list(joined.values()) == [["x", "part"], ["y"], ["z"]]


def test_shares_of_one_set_get_a_learning_curve_and_no_test_over_tasks(tmp_path, dataset, store):
    shares = [0.2, 0.3, 0.4, 0.6, 0.8, 1]
    tasks = {f"s{n}": {"data": {"share": share}} for n, share in enumerate(shares)}
    common = {"backbone": {"name": "small_cnn", "width": 2}, "train": {"epochs": 1}}
    sweep = write_sweep(tmp_path, None, tasks=tasks, **common)
    sweep.write_text(sweep.read_text() + f"data: {{path: {dataset.folder}}}\n")
    run_in_process(sweep, store)
    report = ordbench.report("tiny", store.location, figures=False)
    analysis = report.built.analysis
    assert "They count as one data set." in report.built.texts["report.md"]
    assert report.table("friedman").empty
    assert report.table("pooled").empty
    (drawing,) = data_shares.scores_by_share(analysis)
    x, y = drawing.figure.axes[0].containers[0].lines[0].get_data()
    assert list(x) == pytest.approx([100 * share for share in shares])
    assert (
        list(y) == report.summary.query("method == 'softmax' and metric == 'qwk'")["mean"].tolist()
    )


def test_no_number_of_seeds_is_promised_to_detect_every_gap():
    assert math.isnan(detectable_limit(Difference(0.01, 1e-4, 0, 4, 99)))
    assert detectable_limit(Difference(0.01, 1e-4, 1e-4, 4, 99)) == pytest.approx(0.028, abs=1e-3)
    assert ordbench.compare(scores([0.02]), figures=False).pairwise.detectable_limit.isna().all()


def test_each_method_gets_its_own_advice_on_seeds():
    noise = np.array([-0.02, -0.01, 0, 0.01, 0.02])
    means = {"base": 0.5 + 0 * noise, "near": 0.515 + noise, "far": 0.508 + noise}
    frame = (
        pd.DataFrame(means)
        .rename_axis("seed")
        .melt(var_name="method", value_name="qwk", ignore_index=False)
    )
    report = ordbench.compare(frame, baseline="base", figures=False)
    advice = re.findall(r"about (\d+) for (\w+)", report.built.texts["report.md"])
    assert advice == [(str(row.seeds_needed), row.a) for row in report.pairwise.itertuples()]
    assert len(set(report.pairwise.seeds_needed)) == 2


def test_an_inconclusive_mean_whose_interval_excludes_zero_is_put_down_to_holms_correction():
    gaps = {"a": [0] * 4, "b": [0.02, 0.04, 0.06, 0.08], "c": [0.1, -0.1, 0.05, -0.05]}
    rows = [(t, m, 0.5 + gap) for m, each in gaps.items() for t, gap in enumerate(each)]
    table = pd.DataFrame(rows, columns=["task", "method", "qwk"])
    report = ordbench.compare(table, baseline="a", figures=False)
    assert report.table("pooled").set_index("a").lo["b"] > 0
    assert "from a, after Holm's correction for" in report.built.texts["report.md"]
