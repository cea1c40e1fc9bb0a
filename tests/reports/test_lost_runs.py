"""A failed, diverged or missing run never improves its method's mean or verdict."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ordbench
from ordbench.bench.comparing.from_table import read_results
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.store import Result
from ordbench.reports.analysis.analysis import analyse
from perf.made_up import MadeUp, Spec
from tests.support import Recorder, made_up_result


def scores(means, tasks="t", seed=0, metric="qwk"):
    rng = np.random.default_rng(seed)
    rows = [
        (task, method, run, "finished", mean + rng.normal(0, 0.002))
        for task in tasks
        for method, mean in means.items()
        for run in range(5)
    ]
    return pd.DataFrame(rows, columns=["task", "method", "seed", "state", metric])


def lose(table, how, method, seeds=(0, 1), task="t"):
    rows = (table.method == method) & table.seed.isin(seeds) & (table.task == task)
    if how == "missing":
        return table[~rows]
    column, value = ("state", "crashed") if how == "failed" else (table.columns[-1], np.nan)
    return table.assign(**{column: table[column].mask(rows, value)})


@settings(max_examples=60)
@given(
    st.sampled_from(["missing", "failed", "diverged"]),
    st.sampled_from(["qwk", "mae"]),
    st.sampled_from([-0.1, 0, 0.1]),
    st.sampled_from("ab"),
    st.sets(st.integers(0, 4), min_size=1, max_size=3),
)
def test_only_a_verdict_against_the_method_that_lost_runs_stands(how, metric, lead, loser, seeds):
    table = lose(scores({"a": 0.5 + lead, "b": 0.5}, metric=metric), how, loser, seeds)
    (task,) = analyse(read_results(table, CompareOptions(metric=metric, baseline="b"))).tasks
    (comparison,) = task.comparisons
    a_is_ahead = (lead > 0) == (metric == "qwk")
    against_loser = "worse" if loser == "a" else "better"
    assert comparison.verdict in (against_loser, "inconclusive")
    if lead and a_is_ahead == (loser == "b") and len(seeds) < 3:
        assert comparison.verdict == against_loser
    for method in task.methods:
        mean = task.summarise(method.headline, "test", metric).mean
        assert np.isnan(mean) == (method.name == loser)


def test_the_report_names_no_leader_and_prints_no_gap_for_such_a_method():
    table = lose(scores({"softmax": 0.5, "clm": 0.52, "lucky": 0.9}), "diverged", "lucky")
    page = ordbench.compare(table, baseline="softmax", figures=False).built.texts["report.md"]
    assert "clm has the highest mean" in page
    assert "No test of lucky against softmax: some runs of lucky have no score." in page
    assert "0.90" not in page
    assert "+0.40" not in page


@pytest.mark.parametrize("how", ["failed", "missing"])
@pytest.mark.parametrize("seeds", [(0, 1), range(5)])
def test_leaving_out_a_bad_data_set_wins_nothing_over_the_data_sets(seeds, how):
    table = scores({"softmax": 0.5, "clm": 0.52, "lucky": 0.9}, tasks="tuvw")
    report = ordbench.compare(lose(table, how, "lucky", seeds), baseline="softmax", figures=False)
    pooled = report.table("pooled").set_index("a")
    assert pooled.verdict.to_dict() == {"clm": "better", "lucky": "inconclusive"}
    assert np.isnan(pooled["diff"]["lucky"])
    assert report.table("friedman").method.tolist() == ["clm", "softmax"]


def test_a_lost_run_counts_as_the_worst_of_its_grid():
    table = scores({"a": 0.5, "b": 0.6})
    lost = lose(table, "diverged", "b")
    tukey = [
        ordbench.compare(t, factors="method", figures=False).table("tukey")["diff"].item()
        for t in (lost, lost.fillna(table.qwk.min()))
    ]
    assert tukey[0] == pytest.approx(tukey[1])


def test_a_fold_that_no_method_can_be_scored_on_is_nobodys_loss():
    rows = [
        (method, fold, seed, f"{fold} {n}", n % 3 if fold else 0, (n + (n < seed + errors)) % 3)
        for method, errors in (("a", 1), ("b", 5))
        for fold in range(3)
        for seed in range(2)
        for n in range(12)
    ]
    table = pd.DataFrame(rows, columns=["method", "fold", "seed", "image", "rank", "predicted"])
    summary = ordbench.compare(table, metric="spearman", figures=False).summary
    found = summary.query("metric == 'spearman'")
    assert found["mean"].notna().all()
    assert found.n.tolist() == [2, 2]


def test_a_stored_sweep_with_diverged_runs_has_no_score_of_that_method_anywhere(tmp_path):
    methods = {"softmax": Spec("softmax", noise=2), "lucky": Spec(noise=0.1)}
    plan, store = MadeUp(methods, seeds=5, images=200).write(tmp_path)
    images = store.predictions(next(plan.placed()).trial.id, "test").image
    sites = pd.DataFrame({"image": images, "site": ["a", "b"] * 100})
    flags = {"by": "site", "metadata": sites, "focus": "lucky", "observer": Recorder()}
    before = ordbench.report("made-up", store.location, figures=False, **flags)
    assert before.pairwise.verdict.item() == "better"

    for placed in [placed for placed in plan.placed() if placed.method == "lucky"][:2]:
        store.save(placed.trial.id, made_up_result(None))
        assert store.load(placed.trial.id, Result).state == "diverged"
    report = ordbench.report("made-up", store.location, **flags)
    assert report.pairwise.verdict.item() == "inconclusive"
    for name in ("summary", "derived", "subgroups"):
        assert report.table(name).query("method == 'lucky'")["mean"].isna().all(), name
