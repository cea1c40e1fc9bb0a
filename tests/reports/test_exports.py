"""`compare` takes trackers' exports as they come, and counts only finished runs and test rows."""

import numpy as np
import pandas as pd
import pytest

import ordbench
from ordbench.bench.comparing.from_table import read_results
from ordbench.bench.comparing.options import CompareOptions
from ordbench.errors import InputError
from tests.support import FIXTURES

CASES = FIXTURES / "cases"
RUNS = pd.read_csv(CASES / "wide-results/results.csv").melt("seed", None, "method", "qwk")


def compared(table, **flags):
    return ordbench.compare(table, figures=False, **flags)


def text(report):
    return report.built.texts["report.md"]


def means(report, metric):
    return report.summary.query("metric == @metric").set_index("method")["mean"].to_dict()


def assert_is_the_usual_test(report):
    (row,) = report.pairwise.itertuples()
    assert (row.a, row.b, row.n) == ("clm", "softmax", 6)
    assert [row.diff, row.lo, row.hi] == pytest.approx([0.0302, 0.0268, 0.0335], abs=1e-4)
    assert row.p == pytest.approx(2.8e-6, rel=0.02)


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("search_runs.csv", {}),
        ("search_runs.csv", {"metric": "metrics.test_qwk", "factors": "params.method"}),
        ("tune.csv", {}),
        ("tune.csv", {"factors": "config/method"}),
        ("optuna.csv", {"higher_is_better": True, "metric": "value"}),
        ("optuna.csv", {"higher_is_better": True, "metric": "value", "factors": "params_method"}),
        ("../wide-results/results.csv", {}),
    ],
)
def test_each_trackers_export_and_a_column_per_method_give_one_test(file, flags):
    assert_is_the_usual_test(compared(CASES / "prefixed-columns" / file, **flags))


def test_a_baseline_may_still_be_spelt_with_its_factor():
    flags = {"factors": "params.method", "baseline": "params.method=softmax"}
    report = compared(CASES / "prefixed-columns/search_runs.csv", **flags)
    assert report.pairwise.a.tolist() == ["params.method=clm"]


def test_flags_name_any_column():
    renamed = RUNS.rename(columns={"method": "arm", "seed": "try"}).assign(end="ok", method="x")
    assert_is_the_usual_test(compared(renamed, method_col="arm", seed_col="try", state_col="end"))


@pytest.mark.parametrize("save", ["to_parquet", "to_json"])
def test_parquet_and_json_lines_are_read(tmp_path, save):
    options = {"orient": "records", "lines": True} if save == "to_json" else {}
    getattr(RUNS, save)(tmp_path / "runs", **options)
    assert_is_the_usual_test(compared(tmp_path / "runs"))


def test_a_crashed_run_is_named_and_its_score_is_not_used():
    report = compared(CASES / "unfinished-wandb/runs.csv", baseline="softmax")
    (row,) = report.pairwise.itertuples()
    assert (row.n, row.verdict) == (5, "inconclusive")
    assert row.note == "some runs of clm have no score"
    assert "1 of 6 runs failed (its state is crashed)" in text(report)
    assert report.runs.state.value_counts().to_dict() == {"done": 11, "failed": 1}


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("status", "FINISHED", "KILLED"),
        ("Status", "FINISHED", "RUNNING"),
        ("state", "COMPLETE", "PRUNED"),
        ("state", "TrialState.COMPLETE", "TrialState.FAIL"),
        ("status", "TERMINATED", "ERROR"),
        ("lifecycle_stage", "active", "deleted"),
        ("done", True, False),
    ],
)
def test_an_unfinished_run_never_counts_and_its_rerun_does(column, good, bad):
    lost = RUNS[-1:].assign(qwk=0.1, **{column: bad})
    finished = RUNS.assign(**{column: good})
    assert compared(pd.concat([finished[:-1], lost])).pairwise.n.item() == 5
    assert_is_the_usual_test(compared(pd.concat([lost, finished])))


def test_a_parent_run_is_pointed_out():
    parent = pd.DataFrame({"status": ["FINISHED"]})
    report = compared(pd.concat([parent, RUNS.assign(status="FINISHED")]))
    assert_is_the_usual_test(report)
    assert "neither a result nor a full name of its run: line 2" in text(report)


def test_an_unknown_state_is_refused_until_a_flag_says_that_it_means_finished():
    runs = RUNS.assign(status="Early stop")
    with pytest.raises(InputError, match=r"line 2: status 'Early stop'.* --finished 'early stop'"):
        compared(runs)
    assert_is_the_usual_test(compared(runs, finished="early stop"))


def test_an_empty_state_counts_as_finished_only_where_just_the_failures_are_marked():
    assert_is_the_usual_test(compared(RUNS.assign(status="")))
    with pytest.raises(InputError, match="line 13: status is empty"):
        compared(RUNS.assign(status=["done"] * 11 + [""]))


def test_only_test_rows_count():
    report = compared(CASES / "predictions-with-split/predictions.csv", metric="mae")
    assert means(report, "mae") == pytest.approx({"clm": 1 / 6, "softmax": 1})
    by_split = pd.concat([RUNS.assign(phase="train", qwk=0.99), RUNS.assign(phase="test_set")])
    assert_is_the_usual_test(compared(by_split))
    with pytest.raises(InputError, match=r"has no test rows.*--split val"):
        compared(by_split.replace("test_set", "valid"))
    report = compared(pd.concat([by_split.assign(qwk=0.5), RUNS.assign(phase="val")]), split="val")
    assert_is_the_usual_test(report)
    assert "those of the validation rows" in text(report)


def test_columns_that_mean_something_else_change_nothing():
    assert_is_the_usual_test(compared(RUNS.assign(subset="train_10%", phase="pretrain")))
    wide = pd.read_csv(CASES / "wide-results/results.csv")
    assert_is_the_usual_test(compared(wide.assign(Remarks="fine")))


def test_a_dataset_column_gives_tasks():
    report = compared(CASES / "dataset-column/results.csv", metric="accuracy")
    ranks = report.table("friedman").set_index("method").mean_rank.to_dict()
    assert ranks == {"net_b": 1, "net_a": 2, "net_c": 3}
    assert report.summary.task.nunique() == 4


@pytest.mark.parametrize("name", ["metrics.test_ece", "test/ECE"])
def test_a_metric_keeps_its_direction_under_any_prefix(name):
    frame = pd.read_csv(CASES / "prefixed-metric-direction/runs.csv")
    frame.columns = ["method", "seed", name]
    assert compared(frame, metric=name, baseline="softmax").pairwise.verdict.item() == "worse"


@pytest.mark.parametrize("later", ["node 1", '"another', '5" wide', 'size 5"'])
def test_a_quote_that_is_never_closed_is_refused_by_its_line(tmp_path, later):
    lines = (CASES / "unclosed-quote/results.csv").read_text().splitlines()
    lines[10] = lines[10].replace("run on node 1", later)
    (tmp_path / "runs.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match="line 8: a quote is never closed"):
        compared(tmp_path / "runs.csv")


def test_a_quoted_note_may_have_several_lines():
    assert_is_the_usual_test(compared(RUNS.assign(note='first, "best"\nsecond, a, b, c')))


def predictions(names, **truth):
    """Eight images, graded as `predict` writes them."""
    predicted = [0, 0, 2, 1, 2, 1, 0, 2]
    ranks = np.array(names)[predicted]
    columns = {"image": [*"abcdefgh"], "rank": ranks, "predicted": predicted, "lowest": ranks}
    return pd.DataFrame(columns | {"highest": ranks, "method": "m"} | truth)


@pytest.mark.parametrize("names", [["0", "1", "2"], ["1", "2", "3"], ["none", "mild", "severe"]])
def test_the_rank_that_predict_writes_is_never_the_truth(names):
    truth = np.array(names)[[0, 1, 2, 2, 0, 1, 0, 2]]
    labels = pd.DataFrame({"image": [*"abcdefgh"], "rank": truth})
    tables = [
        predictions(names, label=truth),
        predictions(names, grade=truth).drop(columns=["lowest", "highest"]),
        predictions(names).merge(labels, on="image"),
        labels.merge(predictions(names), on="image"),
    ]
    for table in tables:
        assert means(compared(table, metric="mae"), "mae") == {"m": 0.5}
    named = compared(predictions(names, kl=truth), metric="mae", label_col="kl")
    assert means(named, "mae") == {"m": 0.5}
    with pytest.raises(InputError, match=r"output of `predict`.*--label-col"):
        compared(predictions(names, kl=truth))


def test_predictions_may_have_a_column_per_method():
    wide = pd.DataFrame({"image": [*"abcd"], "label": [0, 1, 2, 2], "x": [0, 1, 2, 1], "y": 0})
    assert means(compared(wide, metric="mae"), "mae") == {"x": 0.25, "y": 1.25}


def test_a_column_per_metric_is_not_taken_for_methods():
    with pytest.raises(InputError, match="unknown column 'method'"):
        compared(pd.DataFrame({"seed": [0, 1], "accuracy": [0.5, 0.6], "mae": [1, 2]}))


def test_methods_with_seeds_of_their_own_lack_no_runs():
    frame = pd.DataFrame({"method": np.arange(900) // 3, "seed": range(900), "qwk": 0.5})
    (task,) = read_results(frame, CompareOptions(metric="qwk")).tasks
    assert {len(method.runs) for method in task.methods} == {3}
    page = text(compared(RUNS.assign(seed=range(12))))
    assert "Unfinished" not in page
    assert "| clm | 6 of 6 |" in page
    assert "Each method has seeds of its own" in page


@pytest.mark.parametrize("name", ["mape", "fpr", "val_loss", "auc", "eval/rps_mean"])
def test_the_direction_of_another_metric_is_never_guessed(name):
    runs = RUNS.rename(columns={"qwk": name})
    with pytest.raises(InputError, match="--higher-is-better or --lower-is-better"):
        compared(runs, metric=name)
    report = compared(runs, metric=name, baseline="softmax", higher_is_better=False)
    assert report.pairwise.verdict.item() == "worse"


def test_folds_that_share_test_images_are_not_taken_for_a_cross_validation():
    rows = [
        (method, fold, n + fold, (n + fold) % 3, (n * (1 + fold)) % 3)
        for method in "ab"
        for fold in range(3)
        for n in range(9)
    ]
    table = pd.DataFrame(rows, columns=["method", "fold", "image", "rank", "predicted"])
    with pytest.raises(InputError, match="--test-over-train"):
        compared(table)
    assert compared(table, test_over_train=0.25).pairwise.n.item() == 3
