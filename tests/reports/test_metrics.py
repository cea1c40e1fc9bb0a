import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sklearn
from sklearn.metrics import cohen_kappa_score

from ordbench.scoring import confusion
from ordbench.scoring.metrics import METRICS, built_in_metric, score_all
from tests.support import golden, make_predictions


@pytest.mark.parametrize("case", golden("label_metrics"), ids=lambda case: case["name"])
def test_metrics_of_ranks(case):
    scores = score_all(make_predictions(case["y_true"], case["y_pred"], case["K"]))
    for name in ("qwk", "mae", "amae", "mmae", "ms", "one_off", "accuracy"):
        assert scores[name] == pytest.approx(case["ccr" if name == "accuracy" else name])
    assert scores["nll"] is None


@pytest.mark.parametrize("case", golden("probability_metrics"), ids=lambda case: case["name"])
def test_metrics_of_probabilities(case):
    scores = score_all(
        make_predictions(case["y"], case["mode"], len(case["p"][0]), probs=case["p"])
    )
    assert [scores[name] for name in ("accuracy", "top2", "top3")] == case["top_k"]
    assert scores["nll"] == pytest.approx(case["nll"])
    assert scores["rps"] == pytest.approx(case["rps_normalised"])


def test_calibration_and_unimodality():
    probs = [[0.9, 0.05, 0.05], [0.9, 0.0, 0.1], [0.25, 0.5, 0.25], [0.5, 0.2, 0.3]]
    scores = score_all(make_predictions([0, 2, 1, 0], [0, 0, 1, 0], 3, probs=probs))
    assert scores["ece"] == pytest.approx(0.5 * abs(0.9 - 0.5) + 0.5 * abs(0.5 - 1))
    assert scores["unimodality"] == 0.5


@given(st.integers(0, 1000))
def test_kappa_equals_scikit_learns(seed):
    rank, predicted = np.random.default_rng(seed).choice([0, 1, 5], (2, 30))
    expected = cohen_kappa_score(rank, predicted, labels=range(7), weights="quadratic")
    assert METRICS["qwk"](make_predictions(rank, predicted, 7)) == pytest.approx(expected)


ORACLES = {
    "balanced_accuracy": sklearn.balanced_accuracy_score,
    "macro_f1": lambda *ranks: sklearn.f1_score(*ranks, average="macro"),
    "rmse": sklearn.root_mean_squared_error,
    "linear_kappa": lambda *ranks: cohen_kappa_score(*ranks, labels=range(7), weights="linear"),
    "spearman": lambda *ranks: stats.spearmanr(*ranks).statistic,
    "kendall": lambda *ranks: stats.kendalltau(*ranks).statistic,
}
SOME_RANKS = st.lists(st.integers(0, 6), min_size=1, max_size=7, unique=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ORACLES)
@given(st.integers(0, 1000), SOME_RANKS, SOME_RANKS)
def test_a_metric_equals_scikit_learns_or_scipys_with_any_ranks_absent(name, seed, true, said):
    rng = np.random.default_rng(seed)
    rank, predicted = rng.choice(true, 30), rng.choice(said, 30)
    value = METRICS[name](make_predictions(rank, predicted, 7))
    assert value == pytest.approx(ORACLES[name](rank, predicted), nan_ok=True)


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 1000), SOME_RANKS, st.integers(1, 6))
def test_the_auc_at_a_cut_equals_scikit_learns_with_ties(seed, true, cut):
    rng = np.random.default_rng(seed)
    rank, probs = rng.choice(true, 30), rng.dirichlet(np.ones(7), 8)[rng.integers(8, size=30)]
    value = built_in_metric(f"auc_{cut}")(make_predictions(rank, rank, 7, probs=probs))
    expected = sklearn.roc_auc_score(rank >= cut, probs[:, cut:].sum(1))
    assert value == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("name", [*METRICS, "auc_1", "auc_4"])
@given(st.integers(0, 1000))
def test_leaving_a_group_out_equals_scoring_without_it(name, seed):
    rng = np.random.default_rng(seed)
    rank, predicted = rng.integers(5, size=(2, 12))
    group, probs = np.arange(12) % 5, rng.dirichlet(np.ones(5), 6)[rng.integers(6, size=12)]
    metric = built_in_metric(name)
    expected = [
        metric(make_predictions(rank[kept], predicted[kept], 5, probs=probs[kept]))
        for kept in (group != g for g in range(5))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(confusion, "CELLS_AT_ONCE", 2 * 25)
        values = metric.leave_one_group_out(make_predictions(rank, predicted, 5, group, probs))
    assert values == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("name", ["qwk", "mae"])
def test_an_undefined_value_never_wins(name):
    assert max([None, math.nan, 9.0], key=METRICS[name].sort_key) == 9.0


# Six ranks, of which the truth has 0, 1 and 4, and no prediction is 2 or 5.
ABSENT = {
    "qwk": 1 - 4 * 11 / (4 * (17 + 26) - 2 * 5 * 8),
    "mae": 5 / 4,
    "accuracy": 1 / 4,
    "one_off": 3 / 4,
    "ms": 0,
    "amae": (1 / 2 + 3 + 1) / 3,
    "mmae": 3,
    "top2": 2 / 4,
    "top3": 3 / 4,
    "nll": -math.log(0.5 * 0.3 * 0.1 * 0.15) / 4,
    "rps": (0.33 + 0.57 + (0.15**2 + 2 * 0.75**2 + 0.55**2) + (0.2**2 + 0.85**2)) / 5 / 4,
    "ece": (abs(0.5 + 0.5 - 1) + 0.55 + 0.65) / 4,
    "unimodality": 1 / 4,
}


@pytest.mark.parametrize("name", [name for name in METRICS if name not in ORACLES])
def test_every_metric_with_ranks_absent(name):
    probs = [
        [0.5, 0.3, 0, 0.2, 0, 0],
        [0.3, 0.5, 0, 0.2, 0, 0],
        [0.15, 0.1, 0, 0.2, 0.55, 0],
        [0, 0, 0.2, 0.65, 0.15, 0],
    ]
    predictions = make_predictions([0, 0, 1, 4], [0, 1, 4, 3], 6, probs=probs)
    assert METRICS[name](predictions) == pytest.approx(ABSENT[name])
