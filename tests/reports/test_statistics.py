import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from ordbench.reports.analysis.comparison import without_pairs
from ordbench.reports.analysis.outcomes import Outcome
from ordbench.reports.analysis.ranking import PostHoc, Ranking
from ordbench.reports.stats.differences import (
    Difference,
    corrected_t,
    holm,
    seeds_and_bootstrap,
    seeds_and_groups,
)
from ordbench.reports.stats.factorial import Cells, anova, tukey
from ordbench.reports.stats.power import detectable_gap, seeds_needed
from ordbench.reports.stats.ranking import friedman, tasks_needed, wilcoxon
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.scorers import bootstrap_draws
from perf.false_positives import draw, false_positives, unpaired_false_positives

SEEDS = st.integers(0, 999)
DIFFERENCES = st.builds(
    Difference,
    st.floats(-5, 5),
    st.floats(1e-4, 1),
    st.sampled_from([0, 1e-20]) | st.floats(1e-4, 1),
    st.integers(1, 9),
    st.integers(29, 4000),
)


def test_without_test_variance_it_is_the_paired_t_test():
    for d in np.random.default_rng(0).normal(size=(300, 5)):
        p = seeds_and_groups(d, np.zeros((5, 2000))).p
        assert p == pytest.approx(2 * stats.t.sf(abs(d.mean()) / d.std(ddof=1) * 5**0.5, 4))


def test_rounding_noise_is_no_variance():
    assert math.isnan(seeds_and_groups([0.1 + 0.2, 0.3], np.zeros((2, 50))).p)
    assert math.isnan(corrected_t([0.1 + 0.2, 0.3], 0.25).p)


@given(DIFFERENCES, st.floats(0.01, 8))
def test_p_values_agree_with_their_intervals(d, margin):
    assert 0 <= d.p <= 1
    assert (d.p < 0.05) == (d.lo > 0 or d.hi < 0)
    assert (d.p_equivalent(margin) < 0.05) == (abs(d.diff) + d.half_width(0.1) < margin)


@given(DIFFERENCES, st.floats(0.05, 5))
def test_more_seeds_shrink_the_detectable_gap_down_to_the_test_sets_limit(d, gap):
    gaps = [detectable_gap(d, seeds) for seeds in (2, 5, 20, 1000, math.inf)]
    assert gaps == sorted(gaps, reverse=True)
    assert detectable_gap(d, d.df_seed + 1) == pytest.approx(detectable_gap(d))
    if (seeds := seeds_needed(d, gap)) == math.inf:
        assert gaps[-2] > gap
    else:
        assert detectable_gap(d, seeds) <= gap
        assert seeds == 2 or detectable_gap(d, seeds - 1) > gap


def test_the_detectable_gap_is_found_four_times_in_five():
    gap = detectable_gap(Difference(0, 1 / 8, 0, 7, 7))
    found = stats.ttest_1samp(np.random.default_rng(0).normal(gap, 1, (4000, 8)), 0, axis=1)
    assert (found.pvalue < 0.05).mean() == pytest.approx(0.8, abs=0.025)


def test_a_nan_counts_in_holms_family_and_stays_nan():
    assert holm([0.02, math.nan, 0.01]) == pytest.approx([0.04, math.nan, 0.03], nan_ok=True)


@pytest.mark.parametrize("p", [[], [0.02], [math.nan, math.nan]])
def test_holm_changes_nothing_where_there_is_nothing_to_adjust(p):
    assert holm(p) == pytest.approx(p, nan_ok=True)


def test_holm_equals_statsmodels_with_ties_and_nans():
    rng = np.random.default_rng(0)
    for size in (2, 3, 7, 26, 100):
        p = rng.choice([*rng.random(size) ** 4, 0, 1, math.nan], size)
        expected = multipletests(np.nan_to_num(p, nan=1), method="holm")[1]
        assert holm(p) == pytest.approx(np.where(np.isnan(p), np.nan, expected), nan_ok=True)


def test_the_test_keeps_its_level_where_the_seed_only_test_does_not():
    """A short run of the simulation, whose standard error is 1.3 points."""
    for ours, seeds_only in false_positives(["qwk", "mae"], 400, "steady", 300).values():
        assert 0.015 < ours < 0.075
        assert seeds_only > 0.15


def test_the_tests_without_pairs_keep_their_level():
    """A short run of the simulation, whose standard error is 1.5 points."""
    rates = unpaired_false_positives(["qwk"], 200, "steady", 200)["qwk"]
    assert rates.mean() > 0.02
    assert rates.max() < 0.09


def outcomes(metric, runs):
    return [Outcome(metric(run), resampled=metric.resampled(run)) for run in runs]


@pytest.mark.parametrize("runs", [1, 4])
def test_one_run_against_any_number_is_the_t_test_over_the_groups_errors(runs):
    a, b = draw(np.random.default_rng(0), 80, runs, "noisy")
    mae = METRICS["mae"]
    found = without_pairs(mae, outcomes(mae, a[:1]), outcomes(mae, b), 40)
    errors = [np.mean([abs(p.rank - p.predicted) for p in side], 0) for side in (a[:1], b)]
    expected = stats.ttest_rel(*(each.reshape(40, 2).mean(1) for each in errors))
    assert found.p == pytest.approx(expected.pvalue)
    assert [found.lo, found.hi] == pytest.approx(list(expected.confidence_interval()))


def test_without_pairs_the_variance_is_that_of_the_runs_covariances():
    a, b = draw(np.random.default_rng(0), 400, 5, "steady")
    mae = METRICS["mae"]
    found = without_pairs(mae, outcomes(mae, a[:3]), outcomes(mae, b), 200)
    errors = np.array([abs(p.rank - p.predicted).reshape(200, 2).mean(1) for p in (*a[:3], *b)])
    cov = np.cov(errors) / 200
    np.fill_diagonal(cov, np.nan)
    shared = np.nanmean(cov[:3, :3]) + np.nanmean(cov[3:, 3:]) - 2 * cov[:3, 3:].mean()
    scores = errors.mean(1)
    assert found.var_test == pytest.approx(shared)
    assert found.var_seed == pytest.approx(scores[:3].var(ddof=1) / 3 + scores[3:].var(ddof=1) / 5)
    assert found.df_seed == 2


@pytest.mark.parametrize("shape", [(4,), (2, 3), (2, 2, 3, 2)])
def test_an_unbalanced_anova_equals_that_of_the_real_runs_with_a_formula(shape):
    import pandas as pd
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    rng, names = np.random.default_rng(0), "abcd"[: len(shape)]
    cells = [tuple(map(str, c)) for c in np.ndindex(shape) for _ in range(rng.integers(2, 5))]
    frame = pd.DataFrame(cells, columns=list(names)).assign(y=rng.normal(size=len(cells)))
    model = ols("y ~ " + "*".join(f"C({name}, Sum)" for name in names), frame).fit()
    plain, robust = (anova_lm(model, typ=3, robust=kind) for kind in (None, "hc3"))
    levels = {name: sorted(set(frame[name])) for name in names}
    for term in anova(Cells.of(levels, zip(cells, frame.y, strict=True)))[:-1]:
        row = ":".join(f"C({name}, Sum)" for name in term.name.split(":"))
        expected = [*plain.loc[row], *robust.loc[row, ["F", "PR(>F)"]]]
        assert [term.ss, term.df, term.F, term.p, term.F_hc3, term.p_hc3] == pytest.approx(expected)


def test_tukeys_interval_for_two_levels_equals_scipys():
    x, y = [0.1, 0.3, 0.2], [0.5, 0.4]
    cells = Cells.of({"a": "xy"}, zip(map(tuple, "xxxyy"), x + y, strict=True))
    (contrast,) = tukey(cells, "a")
    expected = stats.tukey_hsd(y, x).confidence_interval()
    assert [contrast.lo, contrast.hi] == pytest.approx([expected.low[0, 1], expected.high[0, 1]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scores", [[0.1, 0.9], [0.1 + 0.2, 0.3, 0.9, 0.9]])
def test_a_grid_without_spread_in_its_cells_gets_no_p_value(scores):
    levels = [(level,) for level in sorted("xy" * (len(scores) // 2))]
    cells = Cells.of({"a": "xy"}, zip(levels, scores, strict=True))
    (term, _), (contrast,) = anova(cells), tukey(cells, "a")
    assert np.isnan([term.p, term.p_hc3, contrast.p]).all()
    assert contrast.diff == pytest.approx(0.9 - scores[0])
    assert term.ss == pytest.approx(len(scores) * np.var(scores))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scores", [([1], [2, 3], [5, 7]), ([1, 1], [2, 2], [5, 7])])
def test_a_cell_of_one_run_or_two_without_spread_cost_only_the_hc3_test(scores):
    runs = [((level,), x) for level, cell in zip("xyz", scores, strict=True) for x in cell]
    term, _ = anova(Cells.of({"not a ~ formula)": "xyz"}, runs))
    assert term.p == pytest.approx(stats.f_oneway(*scores).pvalue)
    assert math.isnan(term.F_hc3)


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=7).filter(any))
def test_wilcoxon_is_exact_and_float_noise_splits_no_tie(steps):
    bases = np.linspace(0.3, 0.8, len(steps))
    noisy = (bases + np.array(steps) / 100) - bases
    expected = stats.wilcoxon([*steps, 0], method=stats.PermutationMethod()).pvalue
    assert wilcoxon(noisy) == pytest.approx(expected)


def test_wilcoxon_stays_exact_with_ties_on_many_tasks():
    """This is the sign test. p is 0.115; SciPy's "exact" gives 0.123, "auto" 0.074."""
    assert wilcoxon([1] * 14 + [-1] * 6) == pytest.approx(stats.binomtest(14, 20).pvalue)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("methods", [2, 3, 7])
def test_friedman_on_a_clean_sweep_and_on_nothing_but_ties(methods):
    for tasks in range(2, 12):
        clean = friedman(np.tile(np.arange(methods), (tasks, 1)))
        assert clean.chi2 == pytest.approx(tasks * (methods - 1))
        assert clean.p_F == 0
    assert math.isnan(friedman(np.ones((9, methods))).p)


def test_friedman_on_two_methods_leaves_out_their_ties():
    assert friedman([[1, 0]] * 7 + [[0, 1], [1, 1]]).chi2 == pytest.approx((7 - 1) ** 2 / 8)


@given(SEEDS)
def test_friedman_equals_scipys(seed):
    merits = np.random.default_rng(seed).integers(4, size=(8, 4)) / 10
    assert friedman(merits).p == pytest.approx(stats.friedmanchisquare(*merits.T).pvalue)


@pytest.mark.parametrize(("methods", "tasks"), [(2, 6), (5, 9), (15, 13)])
def test_with_fewer_tasks_not_even_a_clean_sweep_is_significant(methods, tasks):
    enough, fewer = (wilcoxon(np.arange(n) + 1) * math.comb(methods, 2) for n in (tasks, tasks - 1))
    assert tasks_needed(methods) == tasks
    assert enough < 0.05 <= fewer


@pytest.mark.parametrize(
    ("apart", "cliques"),
    [
        ("", [(0, 3)]),
        ("ac ad", [(0, 1), (1, 3)]),
        ("ab ac ad bd", [(1, 2), (2, 3)]),
        ("ab bc cd", []),
    ],
)
def test_a_bar_joins_the_longest_stretches_that_do_not_differ(apart, cliques):
    pairs = [PostHoc(a, b, 0, 0, 0, 0, True) for a, b in apart.split()]
    assert Ranking([], dict.fromkeys("abcd", 0), None, pairs).cliques() == cliques


@pytest.mark.parametrize("name", ["ms", "mmae", "ece"])
def test_a_bootstrap_draw_is_the_metric_of_the_groups_drawn(name):
    (run,), _ = draw(np.random.default_rng(0), 60, 1, "noisy")
    counts = bootstrap_draws(30)[:, 7].astype(int)
    drawn = run.take(np.repeat(np.arange(60), counts[run.group]))
    assert METRICS[name].bootstrap(run)[7] == pytest.approx(METRICS[name](drawn), abs=1e-8)


def test_a_bootstraps_bias_widens_the_interval_on_both_sides():
    d, noise = np.linspace(0.1, 0.2, 5), np.tile([-0.05, 0.05], 250)
    fair, biased = (seeds_and_bootstrap(d, d[:, None] + noise + shift, 99) for shift in (0, -0.03))
    assert fair.var_test == pytest.approx(noise.var(ddof=1))
    assert [biased.lo, biased.hi] == pytest.approx([fair.lo - 0.03, fair.hi + 0.03])
    assert biased.p > fair.p
