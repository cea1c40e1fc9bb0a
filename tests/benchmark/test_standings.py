"""A leaderboard's intervals, verdicts and places, from made-up scores by task."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ordbench.benchmark.standings import Contestant, standings

BASE = np.linspace(0.5, 0.9, 9)


def rows(**gaps):
    def by_task(scores):
        results = (SimpleNamespace(mean=lambda metric, s=s: s) for s in scores)
        return dict(enumerate(results))

    return [
        Contestant(name, by_task(BASE + gap), by_task(BASE), False, True, ())
        for name, gap in ({"softmax": 0} | gaps).items()
    ]


def by_name(found):
    return {standing.contestant.name: standing for standing in found}


def random_gaps(seed):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(rng.normal(0, 0.02), rng.uniform(0.002, 0.03), 9) for name in "abcde"}


@given(st.integers(0, 10**6))
def test_intervals_and_p_values_are_those_of_a_t_test_over_tasks_with_holm(seed):
    gaps = random_gaps(seed)
    found = by_name(standings(rows(**gaps), "qwk"))
    tests = [stats.ttest_1samp(gap, 0) for gap in gaps.values()]
    ours = [found[name].comparison for name in gaps]
    ends = [(c.difference.lo, c.difference.hi) for c in ours]
    np.testing.assert_allclose(ends, [test.confidence_interval() for test in tests], atol=1e-9)
    adjusted = np.sort([test.pvalue for test in tests]) * np.arange(5, 0, -1)
    expected = np.minimum(np.maximum.accumulate(adjusted), 1)
    np.testing.assert_allclose(sorted(c.p_holm for c in ours), expected, rtol=1e-5)


@given(st.integers(0, 10**6), st.sampled_from(["qwk", "mae"]))
def test_places_follow_the_differences_and_agree_with_the_verdicts(seed, metric):
    found = standings(rows(**random_gaps(seed)), metric)
    gains = [s.comparison.difference.diff * (1 if metric == "qwk" else -1) for s in found]
    assert gains == sorted(gains, reverse=True)
    places = [standing.place for standing in found]
    assert places == [places.index(place) + 1 for place in places]
    softmax = by_name(found)["softmax"].place
    assert all(s.place < softmax for s in found if s.verdict == "better")
    assert all(s.place > softmax for s in found if s.verdict == "worse")


def test_methods_that_cannot_be_told_apart_share_a_place():
    noise = np.array([1, -1, 2, -2, 0, 1, -1, 2, -2]) / 1000
    gaps = {"good": 0.05 + noise, "as_good": 0.0501 - noise, "level": noise, "bad": noise - 0.05}
    found = by_name(standings(rows(**gaps), "qwk"))
    places = {name: standing.place for name, standing in found.items()}
    assert places == {"as_good": 1, "good": 1, "softmax": 3, "level": 3, "bad": 5}
    assert [found[name].verdict for name in gaps] == ["better", "better", "equivalent", "worse"]


def test_a_method_that_has_lost_a_run_gets_no_mean_and_no_place():
    lost = np.append(np.full(8, 0.1), np.nan)
    standing = by_name(standings(rows(lost=lost), "qwk"))["lost"]
    assert standing.mean == pytest.approx(np.nan, nan_ok=True)
    assert (standing.place, standing.verdict) == (None, "untested")
