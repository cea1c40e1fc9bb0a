from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ordbench.heads import create_head, decoders
from ordbench.reports.analysis import rescoring
from ordbench.reports.content.topics.latent import rank_probabilities
from ordbench.reports.results import Run
from ordbench.reports.stats import conformal
from ordbench.scoring.decoders import decoded
from ordbench.scoring.ensembles import averaged
from tests.support import make_predictions

SEEDS, RANKS = st.integers(0, 999), st.integers(2, 8)


def drawn(rng, images, ranks):
    """Ranks that have nothing to do with the probabilities."""
    rank, predicted = rng.integers(ranks, size=(2, images))
    return make_predictions(rank, predicted, ranks, probs=rng.dirichlet([0.5] * ranks, images))


@given(SEEDS, RANKS)
def test_the_decoders_are_the_heads(seed, ranks):
    predictions = drawn(np.random.default_rng(seed), 50, ranks)
    for name, decode in decoders.DECODERS.items():
        expected = decode(torch.tensor(predictions.log_probs)).tolist()
        assert decoded(predictions, name).predicted.tolist() == expected


def test_an_ensemble_averages_probabilities_or_else_takes_the_median_rank():
    probs = ([0.9, 0.1, 0], [0.3, 0.7, 0], [0.4, 0.6, 0])
    joined = decoded(averaged([make_predictions([0], [1], 3, probs=[p]) for p in probs]), "mode")
    assert joined.probs[0] == pytest.approx([1.6 / 3, 1.4 / 3, 0])
    assert joined.predicted[0] == 0
    bare = [make_predictions([0], [rank], 5) for rank in (4, 0, 1)]
    assert decoded(averaged(bare), "mode").predicted.tolist() == [1]


def test_an_interval_grows_from_the_likeliest_rank_towards_the_likelier_neighbour():
    before = conformal.mass_before(np.array([[0.3, 0.05, 0.4, 0.15, 0.1]]))
    assert before[0] == pytest.approx([0.7, 0.65, 0, 0.4, 0.55])


@given(SEEDS, RANKS, st.floats(0.05, 0.99))
def test_intervals_are_unbroken_and_hold_the_likeliest_rank(seed, ranks, coverage):
    rng = np.random.default_rng(seed)
    val, test = drawn(rng, 30, ranks), drawn(rng, 30, ranks)
    inside = rescoring.rank_intervals(val, test, coverage)
    assert (np.diff(inside, prepend=False, append=False).sum(1) == 2).all()
    assert inside[np.arange(30), test.probs.argmax(1)].all()


def test_intervals_cover_as_asked_even_for_a_useless_model():
    rng = np.random.default_rng(0)
    pairs = [(drawn(rng, 19, 5), drawn(rng, 50, 5)) for _ in range(400)]
    scores = [
        rescoring.score_intervals(rescoring.rank_intervals(*p, 0.9), p[1].rank) for p in pairs
    ]
    assert np.mean([score["coverage"] for score in scores]) == pytest.approx(0.9, abs=0.012)


def test_without_probabilities_an_interval_is_a_distance_and_too_few_images_give_every_rank():
    val, test = make_predictions([0] * 9, [0] * 5 + [1] * 4, 5), make_predictions([2], [3], 5)
    assert rescoring.rank_intervals(val, test, 0.9).tolist() == [[False, False, True, True, True]]
    assert rescoring.rank_intervals(val, test, 0.91).all()


def test_the_floor_takes_its_rank_from_the_images_it_knows():
    known, scored = make_predictions([2, 2, 0], [0] * 3, 3), make_predictions([1, 1], [1, 1], 3)
    assert rescoring.constant(known, scored).predicted.tolist() == [2, 2]


def run_with(score, probs, thresholds=(0.0,)):
    ranks = np.zeros(len(score), int)
    saved = replace(make_predictions(ranks, ranks, len(thresholds) + 1, probs=probs), score=score)
    learned = {"thresholds": thresholds}
    return Run("", 0, 0, 0, {}, "done", learned=learned, predictions={"test": saved}.get)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("clm", {"link": link}) for link in ("logit", "probit", "cloglog", "aranda_ordaz")),
        ("coral", {}),
    ],
)
@torch.no_grad()
def test_the_drawn_rank_probabilities_are_the_heads_also_for_other_images(name, options):
    torch.manual_seed(0)
    head = create_head(name, 4, [5, 3, 4, 2], **options)
    for parameter in head.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    saved, other = (head.predict(3 * torch.randn(images, 4)) for images in (2000, 20))
    thresholds = head.learned()["thresholds"].tolist()
    run = run_with(saved.score.numpy(), saved.log_probs.exp().numpy(), thresholds)
    expected = other.log_probs.exp().numpy()
    assert rank_probabilities(run, other.score.numpy()) == pytest.approx(expected, abs=2e-3)


def test_images_with_one_latent_mean_and_different_variances_are_averaged():
    run = run_with(np.array([-1.0, -1, 1]), [[0.9, 0.1], [0.7, 0.3], [0.2, 0.8]])
    assert rank_probabilities(run, np.array([-1.0, 0, 1]))[:, 0] == pytest.approx([0.8, 0.5, 0.2])


def test_a_head_without_probabilities_has_no_curves():
    assert rank_probabilities(run_with(np.zeros(3), None), np.zeros(1)) is None


@given(SEEDS, RANKS)
def test_the_auc_for_finding_errors_is_the_fraction_of_pairs_in_order(seed, ranks):
    rng = np.random.default_rng(seed)
    p = replace(drawn(rng, 80, ranks), variance=rng.integers(4, size=80) / 2)
    wrong = p.rank != p.predicted
    scores = rescoring.score_error_detection(p)
    doubts = {"auc_variance": p.variance, "auc_probability": 1 - p.probs[range(80), p.predicted]}
    for name, doubt in doubts.items():
        signs = np.sign(doubt[wrong, None] - doubt[~wrong])
        assert scores[name] == pytest.approx((1 + signs.mean()) / 2)
    assert rescoring.score_error_detection(replace(p, predicted=p.rank)) == dict.fromkeys(doubts)
