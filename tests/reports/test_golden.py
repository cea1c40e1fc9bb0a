"""`compare` against the answers from R."""

import json

import pandas as pd
import pytest
from scipy import stats

from ordbench.reports.stats.differences import Difference
from ordbench.reports.stats.power import seeds_needed
from tests.support import FIXTURES

GOLDEN = FIXTURES / "golden"
EXPECTED = json.loads((GOLDEN / "statistics.json").read_text())
FACTORS = ("--factors", "link,lr,batch")


def matches(row, expected, *names):
    """R's studentized range stops at about 1e-9."""
    return [row[n] for n in names] == pytest.approx([expected[n] for n in names], 1e-6, 1e-8)


def tukey_of(table, factor, a, b):
    rows = table.query("factor == @factor").set_index(["a", "b"])
    if (a, b) in rows.index:
        return rows.loc[a, b]
    row = rows.loc[b, a]
    return {"diff": -row["diff"], "lo": -row.hi, "hi": -row.lo, "p": row.p}


@pytest.mark.parametrize(
    "name", ["factorial_balanced", "factorial_unbalanced", "vargas_adience_rebuilt"]
)
def test_anova_with_hc3_and_tukey(compare, name):
    table, expected = compare(GOLDEN / f"{name}.csv", *FACTORS), EXPECTED[name]
    anova = table("anova").set_index("term")
    robust = anova[["F_hc3", "p_hc3"]].set_axis(["F", "p"], axis=1)
    assert list(anova.index) == [term["term"] for term in expected["anova3"][1:]]
    for plain, hc3 in zip(expected["anova3"][1:-1], expected["anova3_hc3"][1:-1], strict=True):
        assert matches(anova.loc[plain["term"]], plain, "ss", "df", "F", "p")
        assert matches(robust.loc[hc3["term"]], hc3, "F", "p")
    assert matches(anova.iloc[-1], expected["anova3"][-1], "ss", "df")

    tukey = table("tukey")
    assert len(tukey) == 9
    for factor, pairs in expected["tukey_marginal_means"].items():
        for pair in pairs:
            a, b = pair["pair"].replace("e-", "e~").split("-")
            row = tukey_of(tukey, factor, a.replace("~", "-"), b.replace("~", "-"))
            assert matches(row, pair, "diff", "lo", "hi", "p")


def test_the_rebuilt_table_gives_vargas_et_als_nine_tukey_differences(compare):
    """Table 4's column headed DR, which is Adience's, with its link and batch blocks swapped."""
    printed = {
        ("batch", "64", "128"): 0.046,
        ("batch", "64", "256"): 0.084,
        ("batch", "128", "256"): 0.038,
        ("lr", "1e-2", "1e-3"): -0.046,
        ("lr", "1e-2", "1e-4"): 0.148,
        ("lr", "1e-3", "1e-4"): 0.194,
        ("link", "logit", "probit"): -0.041,
        ("link", "logit", "cloglog"): -0.027,
        ("link", "probit", "cloglog"): 0.014,
    }
    tukey = compare(GOLDEN / "vargas_adience_rebuilt.csv", *FACTORS)("tukey")
    found = {pair: tukey_of(tukey, *pair)["diff"] for pair in printed}
    assert found == pytest.approx(printed, abs=0.0011)


def test_an_empty_cell_is_refused_by_name(cli, tmp_path):
    status, _, errors = cli("compare", GOLDEN / "factorial_empty_cell.csv", *FACTORS, "--out", "o")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "(link=logit, lr=1e-2, batch=256)" in errors


def test_paired_t_with_holm_and_equivalence(compare):
    pairs = compare(GOLDEN / "heads_seeds.csv", "--margin", 0.02)("pairwise").set_index(["a", "b"])
    expected = EXPECTED["heads_seeds"]
    assert len(pairs) == len(expected["paired"])
    for pair in expected["paired"]:
        assert matches(pairs.loc[pair["a"], pair["b"]], pair, "diff", "lo", "hi", "p", "p_holm")
    assert pairs.p_equivalent["clm", "gp"] == pytest.approx(expected["tost_clm_gp"]["p"])
    assert (set(pairs.test), set(pairs.note)) == ({"paired t"}, {"holds for this test set only"})
    verdicts = pairs.verdict["clm"][["softmax", "unimodal", "gp"]].tolist()
    assert verdicts == ["better", "equivalent", "inconclusive"]


@pytest.mark.parametrize("flags", [(), ("--test-over-train", 0.25)])
def test_the_corrected_t_test(compare, flags):
    scores = pd.read_csv(GOLDEN / "heads_seeds.csv").rename(columns={"seed": "fold"})
    row = compare(scores, *flags)("pairwise").set_index(["a", "b"]).loc["clm", "gp"]
    expected = EXPECTED["heads_seeds"]["corrected_t_clm_gp"]
    assert (row.test, row.p) == ("corrected t", pytest.approx(expected["p"]))
    radius = stats.t.ppf(0.975, 4) * row["diff"] / expected["t"]
    assert row.hi - row["diff"] == pytest.approx(radius)


@pytest.mark.parametrize("metric", ["qwk", "mae"])
def test_the_seeds_and_groups_test_and_the_seed_only_test(compare, metric):
    flags, expected = ("--metric", metric, "--baseline", "softmax"), EXPECTED["predictions"][metric]
    table = compare(GOLDEN / "predictions.csv", *flags, "--ranks", 5)
    row = table("pairwise").iloc[0]
    assert matches(row, expected, "diff", "var_seed", "var_test")
    assert [row.lo, row.hi] == pytest.approx(expected["cochran_cox"]["ci"])
    assert row.p == pytest.approx(expected["cochran_cox"]["p"])
    assert (row.a, row.b, row.test, row.verdict) == ("clm", "softmax", "seeds-and-groups", "better")

    scores_only = compare(table("runs"), *flags)("pairwise").iloc[0]
    assert scores_only.p == pytest.approx(expected["p_seed_only"])


def test_friedman_with_ties(compare):
    table = compare(GOLDEN / "datasets_ties.csv")("friedman").set_index("method")
    expected, row = EXPECTED["datasets_ties"], table.iloc[0]
    assert table.mean_rank.to_dict() == pytest.approx(expected["mean_rank"])
    assert matches(row, expected, "chi2", "df", "p")
    assert matches({"F": row.F, "p": row.p_F}, expected["iman_davenport"], "F", "p")
    assert row.critical_difference == pytest.approx(expected["nemenyi_cd"])


def test_the_seeds_needed():
    case = EXPECTED["power"]
    from_five_seeds = Difference(0, case["sd"] ** 2 / 5, 0, 4, 4)
    assert 0 <= seeds_needed(from_five_seeds, case["delta"]) - case["n_paired"] < 1
