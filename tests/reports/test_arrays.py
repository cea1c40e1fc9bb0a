"""`compare` on arrays, NumPy's files, and tables that have outputs in place of ranks."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score

import ordbench
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.comparing.report import read
from ordbench.errors import InputError
from ordbench.reports.analysis.analysis import analyse
from tests.support import ROOT

N, K = 120, 4
RNG = np.random.default_rng(0)
TRUTH, VAL_TRUTH = np.arange(N) // 2 % K, np.arange(40) % K
PATIENTS = np.array([f"p{image // 2}" for image in range(N)])
SEX = np.array(["female", "male"])[np.arange(N) // 8 % 2]


def logits_of(truth, noise):
    seen = truth + RNG.normal(0, noise, len(truth))
    return -0.5 * (seen[:, None] - np.arange(K)) ** 2


LOGITS, VAL_LOGITS = logits_of(TRUTH, 0.5), logits_of(VAL_TRUTH, 0.5)
PROBS, VAL_PROBS = softmax(LOGITS, 1), softmax(VAL_LOGITS, 1)
RUNS = [softmax(logits_of(TRUTH, 1.2), 1) for _ in range(3)]
READER = logits_of(TRUTH, 1.8).argmax(1)
SCORES = TRUTH + RNG.normal(0, 0.6, N)
BOTH = {"mine": PROBS, "reader": READER}
VAL = {"val": {"mine": VAL_PROBS}, "val_truth": VAL_TRUTH}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(given, **keywords):
    return read(given, CompareOptions(**keywords))


def ranks_of(given, **keywords):
    """Give each method's test ranks, with one row per run."""
    (task,) = results(given, **keywords).tasks
    return {
        method.name: [run.predictions("test").predicted.tolist() for run in method.runs]
        for method in task.methods
    }


def comparison(given, **keywords):
    (task,) = analyse(results(given, baseline="reader", **keywords)).tasks
    return task.comparisons[0]


def by_mean(probs):
    return (probs @ np.arange(K)).round().astype(int).tolist()


def kappa(truth, predicted):
    return cohen_kappa_score(truth, predicted, weights="quadratic")


def table(**columns):
    return pd.DataFrame({"image": range(N), "label": TRUTH, "group": PATIENTS} | columns)


def per_rank(prefix, values):
    return {f"{prefix}_{rank}": column for rank, column in enumerate(values.T)}


EXPECTED = {"mine": [by_mean(PROBS)], "reader": [READER.tolist()]}


def test_one_run_each_gets_the_jackknife_of_scikit_learns_kappa_and_says_what_it_is_about():
    report = ordbench.compare(BOTH, truth=TRUTH, groups=PATIENTS, baseline="reader", figures=False)
    mine = np.array(by_mean(PROBS))
    kept = [patient != PATIENTS for patient in np.unique(PATIENTS)]
    gaps = [kappa(TRUTH[rows], mine[rows]) - kappa(TRUTH[rows], READER[rows]) for rows in kept]
    (row,) = report.pairwise.itertuples()
    assert row.diff == pytest.approx(kappa(TRUTH, mine) - kappa(TRUTH, READER))
    assert row.var_test == pytest.approx(59 * np.var(gaps))
    assert (row.test, row.verdict) == ("groups", "better")
    assert row.note == "holds for these fitted models only"
    assert row.seeds_needed is None
    assert "mine were turned into ranks by the mean rule" in report.built.texts["report.md"]
    assert "the verdicts are about these fitted models" in report.built.texts["report.md"]


def test_the_guides_worked_example_prints_what_it_shows(capsys):
    guide = (ROOT / "docs/guides/compare.md").read_text()
    example, _, saving = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    exec(example.replace('out="study"', "figures=False") + saving, names := {})
    assert f"```text\n{capsys.readouterr().out}```" in guide
    from_files = comparison(["mine.npz", "reader.npy"])
    assert from_files.difference.lo == pytest.approx(names["report"].pairwise.lo[0])


@pytest.mark.parametrize(
    ("mine", "theirs", "test"),
    [(3, 1, "groups"), (3, 2, "unpaired seeds-and-groups"), (2, 2, "seeds-and-groups")],
)
def test_every_run_counts_whatever_their_numbers(mine, theirs, test):
    others = [READER, TRUTH[::-1]][:theirs]
    c = comparison({"mine": RUNS[:mine], "reader": others}, truth=TRUTH)
    means = [
        np.mean([kappa(TRUTH, r) for r in runs]) for runs in (map(by_mean, RUNS[:mine]), others)
    ]
    assert c.difference.diff == pytest.approx(means[0] - means[1])
    assert (c.test, c.incomplete, c.difference.tested) == (test, (), True)


def test_a_reader_in_a_table_with_folds_is_compared_with_all_seeds():
    runs = [table(method="mine", seed=s, predicted=by_mean(run)) for s, run in enumerate(RUNS)]
    frame = pd.concat([*runs, table(method="reader", seed="a", predicted=READER)])
    c = comparison(frame.assign(fold=frame.image // 40), metric="mae")
    errors = [np.abs(TRUTH - ranks).mean() for ranks in (*map(by_mean, RUNS), READER)]
    assert c.difference.diff == pytest.approx(np.mean(errors[:3]) - errors[3])
    assert (c.test, c.pairs, c.incomplete) == ("corrected t", 3, ())


def test_a_method_whose_other_runs_failed_is_not_taken_for_a_reader():
    runs = [
        table(method=m, seed=s, predicted=READER[::s]) for m in ("mine", "reader") for s in (1, -1)
    ]
    frame = pd.concat(
        [*(run.assign(state="done") for run in runs[1:]), runs[0].assign(state="failed")]
    )
    c = comparison(frame)
    assert (c.incomplete, c.difference.tested) == (("mine",), False)


@pytest.mark.parametrize("form", [np.ndarray.tolist, lambda a: pd.DataFrame(a).squeeze(axis=1)])
def test_lists_and_pandas_read_like_arrays(form):
    assert ranks_of({name: form(a) for name, a in BOTH.items()}, truth=form(TRUTH)) == EXPECTED


def test_tensors_read_like_arrays_even_with_gradients():
    import torch

    probs = torch.tensor(PROBS, requires_grad=True)
    given = {"mine": list(probs), "reader": [torch.tensor(READER, dtype=torch.bfloat16)]}
    assert ranks_of(given, truth=torch.tensor(TRUTH), groups=torch.arange(N)) == EXPECTED


@pytest.mark.parametrize("stack", [list, np.array])
def test_runs_may_be_a_list_or_a_first_axis(stack):
    ranks = [by_mean(run) for run in RUNS]
    assert ranks_of({"a": stack(RUNS), "b": stack(ranks)}, truth=TRUTH) == {"a": ranks, "b": ranks}


def test_a_methods_runs_may_be_of_different_kinds():
    found = ranks_of({"a": [PROBS, READER]}, truth=TRUTH)
    assert found == {"a": [by_mean(PROBS), READER.tolist()]}


@pytest.mark.parametrize("everyone", [False, True])
def test_logits_and_scores_are_read_when_the_caller_says_so(everyone):
    given = {"mine": LOGITS, "reader": READER, "line": SCORES[:, None]}
    found = ranks_of(given, truth=TRUTH, logits=everyone or ["mine"], scores=everyone or ["line"])
    assert found == EXPECTED | {"line": [SCORES.round().clip(0, K - 1).tolist()]}


def test_ranks_from_one_are_read_once_their_number_is_given():
    given = {"mine": PROBS, "reader": READER + 1, "line": READER + 1.2}
    found = ranks_of(given, truth=TRUTH + 1, ranks=K, scores=["line"])
    assert found == EXPECTED | {"line": EXPECTED["reader"]}


@pytest.mark.parametrize("keywords", [{"decoder": "mode"}, {"metric": "accuracy"}])
def test_the_decoder_is_the_one_asked_for_or_the_best_for_the_metric(keywords):
    assert ranks_of(BOTH, truth=TRUTH, **keywords)["mine"] == [PROBS.argmax(1).tolist()]


def test_the_kappa_rule_is_fitted_on_validation_and_leaves_a_reader_alone():
    on_val, on_test = VAL_PROBS @ np.arange(K), PROBS @ np.arange(K)
    ranks = VAL_TRUTH.mean() + (on_test - on_val.mean()) * VAL_TRUTH.std() / on_val.std()
    found = ranks_of(BOTH, truth=TRUTH, **VAL)
    assert found == EXPECTED | {"mine": [ranks.round().clip(0, K - 1).tolist()]}
    assert found != EXPECTED


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(["qwk", "amae", "ms"]), st.sampled_from([{}, VAL]))
def test_no_predicted_rank_depends_on_the_test_truth(seed, metric, val):
    other = np.random.default_rng(seed).choice(K, N, p=[0.7, 0.1, 0.1, 0.1])
    first, second = (ranks_of(BOTH, truth=truth, metric=metric, **val) for truth in (TRUTH, other))
    assert first == second


def test_one_rule_decodes_all_even_if_only_some_have_validation():
    assert ranks_of(BOTH | {"other": RUNS[0]}, truth=TRUTH, **VAL)["mine"] == EXPECTED["mine"]


def test_a_model_refers_by_a_threshold_from_validation_and_a_reader_by_grade():
    report = ordbench.compare(BOTH, truth=TRUTH, refer=2, sensitivity=1, figures=False, **VAL)
    mine, reader = report.table("referral").itertuples()
    assert mine.threshold == pytest.approx(VAL_PROBS[VAL_TRUTH >= 2, 2:].sum(1).min())
    assert reader.sensitivity == pytest.approx(np.mean(READER[TRUTH >= 2] >= 2))


def test_identical_predictions_are_called_identical():
    given = {"mine": [READER, READER], "reader": READER}
    report = ordbench.compare(given, truth=TRUTH, baseline="reader", figures=False)
    assert report.pairwise.note.tolist() == ["identical predictions"]
    assert "| mine | 1 | 0.000 | n/a | n/a | n/a | identical |" in report.built.texts["report.md"]


def test_rounded_probabilities_are_no_other_model():
    c = comparison({"mine": PROBS.astype(np.float32), "reader": PROBS}, truth=TRUTH, metric="nll")
    assert (c.note, c.verdict) == ("their scores differ only by rounding", "inconclusive")


@pytest.mark.parametrize("form", ["dict", "series", "npz", "column", "metadata"])
def test_subgroups_are_scored_and_tested_with_one_run(form):
    np.savez("a.npz", reader=READER, truth=TRUTH, sex=SEX)
    frame = table(method="reader", predicted=READER, sex=SEX)
    given, keywords = {
        "dict": ({"reader": READER}, {"truth": TRUTH, "by": {"sex": SEX}}),
        "series": ({"reader": READER}, {"truth": TRUTH, "by": frame.sex}),
        "npz": ("a.npz", {"by": "sex"}),
        "column": (frame, {"by": "sex"}),
        "metadata": (frame.drop(columns="sex"), {"by": "sex", "metadata": frame[::-1]}),
    }[form]
    (gap,) = ordbench.compare(given, figures=False, **keywords).table("subgroup_gaps").itertuples()
    female, male = (kappa(TRUTH[sex == SEX], READER[sex == SEX]) for sex in ("female", "male"))
    assert gap.diff == pytest.approx(female - male)
    assert gap.lo < gap.diff < gap.hi


def test_every_layout_of_files_gives_the_same_ranks():
    np.savez("all.npz", y_true=TRUTH, patients=PATIENTS, **BOTH)
    np.savez("mine.npz", logits=LOGITS, labels=TRUTH, epoch=7)
    np.save("reader.npy", READER)
    np.savez("lr=1.npz", PROBS)
    np.save("truth.npy", TRUTH)
    table(**per_rank("logit", LOGITS)).to_csv("mine.csv", index=False)
    reader = table(pred=READER).rename(columns={"label": "Grade", "group": "patient"})
    reader[::-1].to_csv("reader.csv", index=False, sep=";")
    assert ranks_of("all.npz") == EXPECTED
    assert ranks_of(["mine.npz", "reader.npy"]) == EXPECTED
    assert ranks_of(["mine=lr=1.npz", "reader.npy"], truth="truth.npy") == EXPECTED
    assert ranks_of({"mine": "lr=1.npz", "reader": READER}, truth="mine.npz") == EXPECTED
    assert comparison(["mine.csv", "reader.csv"]).difference.p == pytest.approx(
        comparison("all.npz").difference.p
    )


def test_a_file_keeps_its_own_ranks_and_brings_its_validation():
    arrays = {"probs": PROBS, "y_test": TRUTH, "val_probs": VAL_PROBS, "y_val": VAL_TRUTH}
    np.savez("mine.npz", predicted=READER, **arrays)
    with pytest.raises(InputError, match="own predicted ranks on test, but not on validation"):
        ranks_of("mine.npz")
    np.savez("mine.npz", predicted=READER, val_predicted=VAL_TRUTH, **arrays)
    assert ranks_of("mine.npz") == {"mine": EXPECTED["reader"]}
    assert ranks_of("mine.npz", decoder="kappa") == ranks_of({"mine": PROBS}, truth=TRUTH, **VAL)


def test_files_under_one_name_are_its_runs_and_none_is_missing():
    for index, run in enumerate([*RUNS, PROBS, PROBS[::-1]]):
        table(**per_rank("p", run)).to_csv(f"{index}.csv", index=False)
    c = comparison(["mine=0.csv", "mine=1.csv", "mine=2.csv", "reader=3.csv", "reader=4.csv"])
    arrays = comparison(
        {"mine": RUNS, "reader": [PROBS, PROBS[::-1]]}, truth=TRUTH, groups=PATIENTS
    )
    assert c.test == "unpaired seeds-and-groups"
    assert c.difference.p == pytest.approx(arrays.difference.p)


def test_the_output_of_predict_joins_a_readers_table():
    table(rank=READER + 1, predicted=READER, lowest=0, label=TRUTH + 1).to_csv("model.csv")
    table(predicted=READER).to_csv("reader.csv")
    assert comparison(["model.csv", "reader.csv"]).note == "identical predictions"


def test_a_table_reads_like_the_same_arrays():
    on_val = pd.DataFrame({"image": range(40), "label": VAL_TRUTH, "group": 0, "split": "val"})
    val_scores = VAL_TRUTH + RNG.normal(0, 0.6, 40)
    frame = pd.concat(
        [
            table(method="mine", split="test", **per_rank("p", LOGITS)),
            table(method="line", split="test", predicted=SCORES),
            table(method="reader", split="test", predicted=READER),
            on_val.assign(method="mine", **per_rank("p", VAL_LOGITS)),
            on_val.assign(method="line", predicted=val_scores),
        ]
    )
    said = {"logits": ["mine"], "scores": ["line"]}
    given = {"mine": LOGITS, "line": SCORES, "reader": READER}
    val = {"val": {"mine": VAL_LOGITS, "line": val_scores}, "val_truth": VAL_TRUTH}
    (ours,), (theirs,) = (
        results(frame, **said).tasks,
        results(given, truth=TRUTH, **said, **val).tasks,
    )
    assert [m.runs[0].decoder.rule for m in ours.methods] == ["kappa", "kappa", "own"]
    for a, b in zip(ours.methods, theirs.methods, strict=True):
        assert a.runs[0].test == pytest.approx(b.runs[0].test)


def with_value(array, value, dtype=float):
    changed = array.astype(dtype)
    changed[7] = value
    return changed


@pytest.mark.parametrize(
    ("mine", "keywords", "message"),
    [
        (LOGITS, {}, r"mine, row 0: .* not probabilities that sum to 1.*logits=\['mine'\]"),
        (np.log(PROBS), {}, "If they are logits or log-probabilities"),
        (PROBS, {"logits": True}, "holds probabilities, and not logits"),
        (READER, {"logits": "mine"}, "logits have one per rank"),
        (LOGITS, {"logits": "mnie"}, "--logits: unknown method 'mnie'"),
        (with_value(LOGITS, np.inf), {"logits": True}, "row 7: .* not finite logits"),
        (SCORES, {}, r"is no rank. If these are a regression's scores.*scores=\['mine'\]"),
        (PROBS, {"scores": "mine"}, "has 4 columns, but a regression gives one score"),
        (SCORES * 50, {"scores": True}, "cannot be rounded to 4 ranks"),
        (np.column_stack([READER] * K), {}, "If each of the 4 columns is a run"),
        (PROBS.T, {}, r"mine\[0\], row 0: .* Probabilities need one row per image"),
        (PROBS[1:], {}, r"mine has the shape \(119, 4\), but the truth has 120 images"),
        ([PROBS, PROBS[1:]], {}, r"mine\[1\] has the shape \(119, 4\)"),
        ([PROBS, np.full((N, 5), 0.2)], {}, r"mine\[1\] has 5 columns, and not 4"),
        ([], {}, r"mine has the shape \(0,\)"),
        (None, {}, r"mine has the shape \(\)"),
        (with_value(PROBS, np.nan), {}, "mine, row 7: .* is no prediction"),
        (with_value(READER, None, object), {}, "mine, row 7: nan is no prediction"),
        (np.ma.masked_equal(READER, READER[0]), {}, "mine, row 0: nan is no prediction"),
        (["mild"] * N, {}, "not only numbers"),
        (READER + 1, {}, "If it counts from 1, subtract 1"),
        (READER + 1, {"ranks": K}, "is not on the scale from 0 to 3"),
        (PROBS, {"truth": TRUTH + 1}, r"count from 1, give --ranks 4\.$"),
        (
            READER + 1,
            {"truth": TRUTH + 1},
            "give --ranks 4. If no image has rank 0, give --ranks 5",
        ),
        (READER, {"truth": TRUTH + 1, "ranks": K}, "0 is not on the scale from 1 to 4"),
        (PROBS, {"truth": with_value(TRUTH, np.nan)}, "truth, row 7: nan is no rank"),
        (PROBS, {"truth": with_value(TRUTH, -1)}, "truth, row 7: -1 is not a whole number"),
        (PROBS, {"truth": np.eye(K)[TRUTH]}, "needs one value per image"),
        (PROBS, {"truth": None}, "the true ranks of the test images are missing"),
        (PROBS, {"groups": PATIENTS[1:]}, r"groups has the shape \(119,\)"),
        (PROBS, {"groups": with_value(PATIENTS, None, object)}, "groups, row 7: None is no id"),
        (pd.Series(READER)[::-1], {"truth": pd.Series(TRUTH)}, "are in different orders"),
        (READER, {"metric": "nll"}, "nll needs probabilities"),
        (READER, {"decoder": "mode"}, "--decoder needs probabilities or scores"),
        (PROBS, {"decoder": "kappa"}, "fitted on validation and never on the test images"),
        (PROBS, {"val": {"mine": PROBS[::-1]}, "val_truth": TRUTH[::-1]}, "on the test truth"),
        (PROBS, {"val": VAL["val"]}, "the true ranks of the val images are missing"),
        (PROBS, {"val_truth": VAL_TRUTH}, "--val-truth needs --val"),
        (RUNS, VAL, "mine has 3 runs on test"),
        (PROBS, {"by": "sex"}, "give each image's level"),
        (PROBS, {"by": SEX}, "--by takes the names of columns"),
        (PROBS, {"by": {"sex": SEX[1:]}}, r"by sex has the shape \(119,\)"),
        (PROBS, {"refer": K}, "--refer: should be a rank from 1 to 3"),
        (PROBS, {"seed_col": "seed"}, "--seed-col is for tables"),
    ],
)
def test_arrays_without_one_clear_reading_are_refused(mine, keywords, message):
    with pytest.raises(InputError, match=message):
        ordbench.compare({"mine": mine}, **{"truth": TRUTH} | keywords)


@pytest.mark.parametrize(
    ("given", "keywords", "message"),
    [
        (["a.npz", "shuffled.npz"], {}, "shuffled.npz, truth, row 0: 3 differs from a.npz, truth"),
        (["a.npz", "b/a.npz"], {}, "both give a method 'a'"),
        (["x=a.npz", "x=./a.npz"], {}, "is given twice"),
        ("x=two.npz", {}, "has the arrays mine, reader"),
        ("objects.npz", {}, "holds Python objects"),
        ("text.npz", {}, "is no file of NumPy's"),
        ("cut.npz", {}, "cannot be read"),
        ("none.npz", {}, "none.npz is not a file"),
        (["a.npz", "a.csv"], {}, "Give every method as a table, or every method as arrays"),
        ("a.csv", {"truth": TRUTH}, "--truth with arrays is for a dict"),
        (["a.csv", "b/a.csv"], {}, "would both be the method 'a'"),
        (["a.csv", "x=b/a.csv"], {}, "line 9 of b/a.csv: predicted '0.5' is not a whole number"),
        (["a.csv", "x=b/a.csv"], {"seed_col": "run"}, "no table has a column 'run'"),
        ("x=a.csv", {"by": "sxe"}, "unknown column 'sxe'"),
        (PROBS, {"truth": TRUTH}, "compare takes a dict"),
        ({}, {}, "got no predictions"),
    ],
)
def test_files_without_one_clear_reading_are_refused(tmp_path, given, keywords, message):
    (tmp_path / "b").mkdir()
    for name in ("a.npz", "b/a.npz"):
        np.savez(name, probs=PROBS, truth=TRUTH)
    np.savez("shuffled.npz", probs=PROBS[::-1], truth=TRUTH[::-1])
    np.savez("two.npz", truth=TRUTH, **BOTH)
    np.savez("objects.npz", groups=PATIENTS.astype(object))
    (tmp_path / "text.npz").write_text("image,label")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:500])
    table(predicted=READER).to_csv("a.csv", index=False)
    table(predicted=with_value(READER, 0.5)).to_csv("b/a.csv", index=False)
    with pytest.raises(InputError, match=message):
        ordbench.compare(given, **keywords)
