import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ordbench.reports.significance import corrected_t, holm, seeds_and_groups
from scipy import stats

from ordbench.reports.comparison import compare_to_baseline
from ordbench.reports.metrics import score_all
from ordbench.reports.results import Method, Run, Task
from tests.support import FIXTURES, make_predictions

EXPECTED = json.loads((FIXTURES / "golden" / "statistics.json").read_text())
TABLE = pd.read_csv(FIXTURES / "golden" / "predictions.csv")


def method(name, seeds=range(5), images=None):
    runs = []
    for seed in seeds:
        rows = TABLE[(TABLE.method == name) & (TABLE.seed == seed)][:images]
        predictions = make_predictions(rows["rank"], rows.predicted, 5, rows.group)
        scores = score_all(predictions)
        runs.append(Run("", seed, 0, seed, {}, "done", test=scores, predictions=predictions))
    return Method(name, runs, runs, settings=1, reseeded=False)


def compare(*methods, metric="qwk"):
    return compare_to_baseline(Task("", [], [method("softmax"), *methods]), "softmax", metric)


@pytest.mark.parametrize("metric", ["qwk", "mae"])
def test_the_seeds_and_groups_test_equals_the_reference_from_r(metric):
    (comparison,) = compare(method("clm"), metric=metric)
    d, expected = comparison.difference, EXPECTED["predictions"][metric]
    names = ("diff", "var_seed", "var_test")
    assert [getattr(d, name) for name in names] == pytest.approx([expected[n] for n in names])
    assert [d.lo, d.hi] == pytest.approx(expected["cochran_cox"]["ci"])
    assert d.p == pytest.approx(expected["cochran_cox"]["p"])
    assert comparison.verdict == "better"


def test_holm_equals_the_reference_from_r():
    pairs = EXPECTED["heads_seeds"]["paired"]
    assert holm([pair["p"] for pair in pairs]) == pytest.approx([pair["p_holm"] for pair in pairs])


def test_a_comparison_without_a_test_counts_in_the_family():
    tested, untested = compare(method("clm"), replace(method("softmax"), name="copy"))
    assert tested.p_holm == pytest.approx(2 * tested.difference.p)
    assert tested.verdict == untested.verdict == "inconclusive"
    assert untested.note == "identical predictions"


def test_runs_are_paired_by_seed():
    (comparison,) = compare(method("clm", seeds=[4, 1, 2]))
    differences = np.array(EXPECTED["predictions"]["qwk"]["clm_minus_softmax"])[[1, 2, 4]]
    assert (comparison.pairs, comparison.difference.diff) == (3, pytest.approx(differences.mean()))


@pytest.mark.parametrize(
    ("options", "metric", "note"),
    [
        ({"seeds": [0]}, "qwk", "two seeds"),
        ({"seeds": []}, "qwk", "no seed"),
        ({"images": 50}, "qwk", "images differ"),
        ({}, "ms", "not smooth"),
    ],
)
def test_where_the_test_does_not_apply_there_is_no_p_value(options, metric, note):
    (comparison,) = compare(method("clm", **options), metric=metric)
    assert math.isnan(comparison.p_holm)
    assert note in comparison.note


def test_without_test_variance_it_is_the_paired_t_test():
    d = [0.1, 0.3, 0.2, 0.5]
    assert seeds_and_groups(d, np.zeros((4, 50))).p == pytest.approx(stats.ttest_1samp(d, 0).pvalue)
    assert math.isnan(seeds_and_groups([0.1 + 0.2, 0.3], np.zeros((2, 50))).p)


@given(st.integers(0, 999), st.sampled_from([0, 1, 3, 1e4]), st.integers(2, 6), st.integers(2, 400))
def test_the_interval_leaves_out_zero_exactly_when_p_is_below_five_percent(
    seed, gap, seeds, groups
):
    rng = np.random.default_rng(seed)
    left_out = np.tile(rng.normal(size=groups) / groups**0.5, (seeds, 1))
    d = seeds_and_groups(gap + rng.normal(size=seeds), left_out)
    assert 0 <= d.p <= 1
    assert (d.p < 0.05) == (d.lo > 0 or d.hi < 0)


def test_the_corrected_t_test_equals_the_reference_from_r():
    scores = pd.read_csv(FIXTURES / "golden" / "heads_seeds.csv").pivot(
        index="seed", columns="method"
    )
    expected = EXPECTED["heads_seeds"]["corrected_t_clm_gp"]
    d = corrected_t(scores.qwk.clm - scores.qwk.gp, expected["test_over_train"])
    assert d.p == pytest.approx(expected["p"])
    assert d.hi - d.diff == pytest.approx(stats.t.ppf(0.975, 4) * d.diff / expected["t"])
    assert math.isnan(corrected_t([0.1 + 0.2, 0.3], 0.25).p)
