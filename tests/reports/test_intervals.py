"""The intervals of mean scores, and the rates of referral, against independent references."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, t
from sklearn import metrics

from ordbench.reports.analysis.intervals import resample_all
from ordbench.reports.stats import referral
from ordbench.reports.stats.means import mean_score
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.predictions import Predictions
from perf import coverage

CUTS = np.array([-1.0, 0.5, 2.0])


def graded(seed, images=300, per_group=1, run=0):
    """Make one run's predictions. Runs with the same seed share their images."""
    rng = np.random.default_rng(seed)
    group = np.arange(images) // per_group
    severity = 2 * rng.normal(size=images)[group]
    seen = severity + rng.normal(size=images)[group]
    seen += 0.3 * np.random.default_rng([seed, run + 1]).normal(size=images)
    probs = np.diff(expit(CUTS - seen[:, None]), prepend=0, append=1)
    ranks = np.digitize(severity, CUTS), np.digitize(seen, CUTS)
    return Predictions(4, np.arange(images), group, *ranks, np.log(probs))


def test_one_runs_mae_has_the_t_interval_of_its_errors():
    run = graded(0)
    errors = np.abs(run.rank - run.predicted)
    expected = t.interval(0.95, 299, errors.mean(), errors.std(ddof=1) / np.sqrt(300))
    found = mean_score(METRICS["mae"], [run])
    assert (found.lo, found.hi) == pytest.approx(expected)


def test_an_interval_stays_within_the_range_of_its_score():
    run = graded(0, images=40)
    nearly_right = replace(run, predicted=np.append(3 - run.rank[:1], run.rank[1:]))
    assert mean_score(METRICS["accuracy"], [nearly_right]).hi == 1
    assert mean_score(METRICS["qwk"], [nearly_right]).hi == 1
    assert mean_score(METRICS["mae"], [nearly_right]).lo == 0


@pytest.mark.parametrize("seed", range(4))
def test_resampling_by_confusion_cells_equals_resampling_by_images(seed):
    run = graded(seed, images=12 + 30 * seed, per_group=1 + seed)
    for name, values in resample_all(METRICS, run).items():
        np.testing.assert_allclose(values, METRICS[name].resampled(run), atol=1e-8, err_msg=name)


def test_the_intervals_hold_the_true_value_about_95_times_in_100():
    rates = coverage.coverage("5 seeds, 400 images", ["qwk", "accuracy"], repeats=200)
    assert all(0.9 <= rate < 1 for rate in rates.values()), rates


@pytest.mark.parametrize("seed", range(6))
def test_referral_agrees_with_scikit_learn(seed):
    cut, wanted = 1 + seed % 3, (0.9, 0.75)[seed % 2]
    val, test = graded(seed, images=120), graded(seed + 100)
    if seed >= 4:  # Ranks alone make many ties.
        val, test = replace(val, log_probs=None), replace(test, log_probs=None)
    on_val, on_test = (referral.referral_score(p, cut) for p in (val, test))
    _, reached, thresholds = metrics.roc_curve(val.rank >= cut, on_val, drop_intermediate=False)
    threshold = referral.referral_threshold(val, cut, wanted)
    assert threshold == thresholds[np.argmax(reached >= wanted)]

    positive, referred = test.rank >= cut, on_test >= threshold
    (npv, ppv), (specificity, sensitivity), *_ = metrics.precision_recall_fscore_support(
        positive, referred
    )
    rates = referral.referral_rates([test], cut, [threshold])
    assert [rate.mean for rate in rates.values()] == pytest.approx(
        [sensitivity, specificity, ppv, npv]
    )
    wilson = binomtest((positive & referred).sum(), positive.sum()).proportion_ci(method="wilson")
    assert (rates["sensitivity"].lo, rates["sensitivity"].hi) == pytest.approx(wilson, abs=0.005)
    curve = metrics.roc_curve(positive, on_test, drop_intermediate=False)[:2]
    np.testing.assert_allclose(referral.roc_curve(on_test, positive), curve)


def test_referring_everyone_has_a_sensitivity_with_an_interval_and_no_npv():
    rates = referral.referral_rates([graded(0, per_group=2)], 2, [0.0])
    assert 0.9 < rates["sensitivity"].lo < rates["sensitivity"].hi == 1
    assert np.isnan(rates["npv"].mean)


def test_no_threshold_is_chosen_without_an_image_to_refer():
    val = graded(0)
    threshold = referral.referral_threshold(replace(val, rank=val.rank.clip(0, 1)), 2)
    assert np.isnan(threshold)
    assert np.isnan(referral.referral_rates([val], 2, [threshold])["specificity"].mean)
