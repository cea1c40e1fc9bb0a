"""No verdict between different decoders stands alone, and an author's method meets its rivals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ordbench
from ordbench.scoring.decoders import decoded
from perf.false_positives import draw
from perf.made_up import MadeUp, Spec
from tests.support import FIXTURES


def predictions(methods, validation=0):
    """Tabulate methods, each given as its rule and the log of its errors' factor."""
    frames = []
    for name, (rule, effect) in methods.items():
        runs = draw(np.random.default_rng(0), 3000, 5, "steady", effect)[0]
        for seed, run in enumerate(runs):
            flat = run.probs**0.25  # Underconfident, so that the mean is a poor rule for kappa.
            run = decoded(replace(run, log_probs=np.log(flat / flat.sum(1)[:, None])), rule)
            frames.append(pd.DataFrame(run.columns()).assign(method=name, seed=seed))
    frame = pd.concat(frames, ignore_index=True)
    return frame.assign(split=np.where(frame.image < validation, "val", "test"))


METHODS = {"base": ("mean", 0), "decoded": ("mode", 0), "sharp": ("mode", -4)}


def findings(report):
    return report.built.texts["report.md"].split("\n## ")[1]


def compared(frame, **options):
    return ordbench.compare(frame, **{"baseline": "base", "figures": False} | options)


def test_the_first_lines_say_which_verdicts_survive_one_decoder():
    frame = predictions(METHODS | {"lucky": ("mode", 0.01)}, validation=600)
    report = compared(frame)
    pairs = report.pairwise.set_index("a")
    assert pairs.verdict.to_dict() == dict.fromkeys(["decoded", "sharp", "lucky"], "better")
    assert pairs.verdict_shared_decoder["sharp"] == "better"
    assert pairs.verdict_shared_decoder["lucky"] == "equivalent"
    assert pairs.note["decoded"] == "the gap is the decoder's"
    first, survive, fall, same = findings(report).split("\n> - ")[1:]
    assert "(mean for base; mode for decoded, sharp and lucky)" in first
    assert "with the kappa rule for all" in first
    assert survive.startswith("These verdicts survive: sharp is better than base")
    assert fall.startswith("These verdicts do not survive: lucky is better than base (now equiv")
    assert same.startswith("The gap is the decoder's between decoded and base")
    assert "A mark in brackets does not hold with one decoder" in report.built.texts["tables.tex"]


def test_without_validation_rows_the_shared_rule_for_kappa_is_the_mean():
    report = compared(predictions(METHODS))
    by_mean = compared(predictions({name: ("mean", e) for name, (_, e) in METHODS.items()}))
    assert "with the mean rule for all" in findings(report)
    assert report.pairwise.diff_shared_decoder.tolist() == by_mean.pairwise["diff"].tolist()
    assert report.pairwise.verdict_shared_decoder.tolist() == by_mean.pairwise.verdict.tolist()


def test_without_probabilities_the_shared_verdict_is_empty_and_the_findings_say_why():
    report = compared(predictions(METHODS).filter(regex="^(?!log_p)"))
    assert report.pairwise.verdict_shared_decoder.isna().all()
    assert "cannot tell whether a gap comes from the rule" in findings(report)


def test_only_the_test_rows_of_a_split_column_are_scored():
    frame = predictions(METHODS, validation=600)
    frame.loc[frame.image < 200, ["split", "predicted"]] = ["Training", np.nan]
    only_test = frame.query("split == 'test'").drop(columns="split")
    assert compared(frame).summary.equals(compared(only_test).summary)
    frame.loc[0, "split"] = "holdout"
    with pytest.raises(ordbench.InputError, match="line 2: split 'holdout' is not a split"):
        compared(frame)


def test_a_released_store_gets_the_verdicts_that_decoding_it_again_gives(tmp_path):
    def report(**options):
        store = FIXTURES / "format1/store"
        return ordbench.report("tiny", store, out=tmp_path, figures=False, **options)

    own, again = report(), report(decoder="auto")
    assert "The methods use different decoders" in findings(own)
    np.testing.assert_array_equal(
        own.pairwise.diff_shared_decoder.astype(float), again.pairwise["diff"]
    )
    assert "the epochs and settings were chosen by another rule" in findings(again)
    assert "different decoders" not in findings(again)


def scores(val, test, folds=1):
    rng = np.random.default_rng(0)
    rows = [
        (name, fold, seed, np.resize(val[name], folds)[fold], test[name] + rng.normal(0, 0.005))
        for name in test
        for fold in range(folds)
        for seed in range(5)
    ]
    return pd.DataFrame(rows, columns=["method", "fold", "seed", "val_qwk", "qwk"])


TEST = {"base": 0.6, "ours": 0.7, "tuned": 0.65, "lucky": 0.8}


def test_the_focus_meets_each_rival_and_the_best_of_them_on_validation():
    val = {"base": 0.5, "ours": 0.9, "tuned": 0.8, "lucky": 0.6}
    report = compared(scores(val, TEST), focus="ours")
    page = report.built.texts["report.md"]
    verdicts = report.pairwise.query("a == 'ours'").set_index("b").verdict.to_dict()
    assert verdicts == {"base": "better", "tuned": "better", "lucky": "worse"}
    assert len(report.pairwise) == 5
    assert "Against tuned, its best rival on validation, it is better (+0.0" in page
    assert "It is worse than lucky (-0." in page


def test_each_fold_chooses_its_own_best_rival():
    val = {"base": 0.5, "ours": 0.9, "tuned": [0.8, 0.1], "lucky": 0.6}
    pairs = compared(scores(val, TEST, folds=4), focus="ours").pairwise.set_index("b")
    assert pairs["diff"]["each fold's best rival"] == pytest.approx(0.7 - 0.725, abs=0.005)


@pytest.mark.parametrize("options", [{"pairs": "all"}, {"baseline": "ours"}, {}])
def test_a_pair_has_one_row_whatever_the_focus(options):
    frame = scores(dict.fromkeys(TEST, np.nan), TEST)
    report = compared(frame, focus="ours", **options)
    pairs = [frozenset(pair) for pair in report.pairwise[["a", "b"]].to_numpy()]
    assert len(set(pairs)) == len(pairs)
    assert sum("ours" in pair for pair in pairs) == 3
    assert "No rival is named the best" in report.built.texts["report.md"]


def test_an_unknown_focus_is_named(tmp_path):
    _, store = MadeUp({"ours": Spec(), "clm": Spec()}, seeds=2, images=50).write(tmp_path)
    with pytest.raises(ordbench.InputError, match="--focus: unknown method 'our'"):
        ordbench.report("made-up", store.location, focus="our")
