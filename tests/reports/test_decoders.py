"""The rules that turn outputs into ranks, and ensembles of them."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ordbench.scoring.decoders import DECODERS, Decoder, decoded, recognised_rule, rule_for
from ordbench.scoring.ensembles import averaged, fit_ensemble
from ordbench.scoring.metrics import METRICS
from tests.support import make_predictions

SEEDS, RANKS = st.integers(0, 999), st.integers(2, 8)


def calibrated(rng, images, ranks=5):
    """Predictions whose true ranks are drawn from their own probabilities."""
    centres = rng.beta(1.2, 2.5, (images, 1)) * (ranks - 1)
    probs = np.exp(-abs(np.arange(ranks) - centres)) * rng.uniform(0.5, 1, (images, ranks))
    probs /= probs.sum(1, keepdims=True)
    truth = (probs.cumsum(1)[:, :-1] < rng.uniform(size=(images, 1))).sum(1)
    return make_predictions(truth, probs.argmax(1), ranks, probs=probs)


@given(SEEDS, RANKS)
def test_the_kappa_rule_gives_the_expected_rank_the_mean_and_sd_of_validation(seed, ranks):
    rng = np.random.default_rng(seed)
    val, test = calibrated(rng, 40, ranks), calibrated(rng, 60, ranks)
    on_val, on_test = (p.probs @ np.arange(ranks) for p in (val, test))
    scaled = val.rank.mean() + (on_test - on_val.mean()) * val.rank.std() / on_val.std()
    expected = np.clip(np.round(scaled), 0, ranks - 1)
    assert Decoder(rule="kappa").fitted(val)(test).predicted.tolist() == expected.tolist()


def test_without_spread_the_kappa_rule_predicts_the_mean_rank():
    val = make_predictions([1, 2, 2], [0] * 3, 4, probs=[[0.7, 0.1, 0.1, 0.1]] * 3)
    test = make_predictions([0], [0], 4, probs=[[0.1, 0.1, 0.1, 0.7]])
    assert Decoder(rule="kappa").fitted(val)(test).predicted.tolist() == [2]


def test_a_score_stands_in_under_the_kappa_rule_and_under_no_other():
    bare = make_predictions([0, 1, 2], [1, 1, 1], 3)
    scored = replace(bare, score=np.array([-70.0, 0, 70]))
    assert Decoder(rule="kappa").fitted(scored)(scored).predicted.tolist() == [0, 1, 2]
    assert decoded(scored, "median").predicted.tolist() == [1, 1, 1]
    assert Decoder(rule="kappa").fitted(bare)(bare).predicted.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "metric",
    [
        "qwk",
        "mae",
        "accuracy",
        "one_off",
        "amae",
        "rmse",
        "balanced_accuracy",
        "macro_f1",
        "linear_kappa",
        "spearman",
        "kendall",
    ],
)
def test_auto_is_the_best_rule_for_its_metric_when_the_probabilities_are_right(metric):
    rng = np.random.default_rng(0)
    val, test = calibrated(rng, 5000), calibrated(rng, 40_000)
    frequencies = tuple(test.probs.mean(0))
    rules = [*DECODERS, "kappa", "window", "balanced mode", "balanced median"]
    decoders = {rule: Decoder(rule=rule, frequencies=frequencies).fitted(val) for rule in rules}
    scores = {rule: METRICS[metric](decode(test)) for rule, decode in decoders.items()}
    assert max(scores, key=lambda r: METRICS[metric].sort_key(scores[r])) == rule_for(
        "auto", METRICS[metric]
    )


def test_a_balanced_rule_does_not_favour_a_rank_that_training_never_saw():
    p = make_predictions([0], [0], 3, probs=[[0.6, 0.399, 0.001]])
    assert Decoder(rule="balanced mode", frequencies=(0.8, 0.2, 0))(p).predicted.tolist() == [1]


@pytest.mark.parametrize("rule", DECODERS)
def test_a_plug_ins_ensemble_is_decoded_by_the_rule_that_its_runs_show(rule):
    rng = np.random.default_rng(0)
    members = [decoded(calibrated(rng, 200), rule) for _ in range(3)]
    assert recognised_rule(members) == rule
    joined = fit_ensemble(Decoder(), "", members)(averaged(members))
    expected = DECODERS[rule](np.mean([member.probs for member in members], 0))
    assert joined.predicted.tolist() == expected.tolist()


def test_an_ensemble_of_an_unknown_rule_keeps_the_rank_that_its_runs_agree_on():
    run = calibrated(np.random.default_rng(0), 200)
    cautious = replace(run, predicted=(run.probs.cumsum(1) < 0.8).sum(1))
    members = list(itertools.repeat(cautious, 3))
    joined = fit_ensemble(Decoder(), "", members)(averaged(members))
    assert joined.predicted.tolist() == cautious.predicted.tolist()
