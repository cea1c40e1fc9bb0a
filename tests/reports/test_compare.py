"""`compare` on tables as other tools and people write them, and the rules for awkward runs."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

from ordbench import load_predictions, load_runs
from ordbench.bench.comparing.from_table import read_results
from ordbench.bench.comparing.options import CompareOptions
from ordbench.errors import InputError
from ordbench.reports.content.topics.training import run_rows
from ordbench.reports.csv_files import as_csv
from ordbench.scoring.metrics import METRICS
from tests.support import FIXTURES, make_predictions

SCORES = pd.read_csv(FIXTURES / "golden" / "heads_seeds.csv")
PREDICTIONS = pd.read_csv(FIXTURES / "golden" / "predictions.csv")
BASELINE = ("--baseline", "softmax")
ROWS = "method,seed,image,group,rank,predicted\n"


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def workbook(frame):
    frame.to_excel(content := io.BytesIO(), index=False, startrow=2)
    return content.getvalue()


FORMS = {
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=",").encode(),
    "tabs in UTF-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "a mark, CRLF and capitals": lambda f: csv(
        f.rename(columns=str.upper), lineterminator="\r\n"
    ).encode("utf-8-sig"),
    "a title and empty rows": lambda f: f"Results\n\n{csv(f)},,\n\n".encode(),
    "spaces": lambda f: csv(f).replace(",", " , ").encode(),
    "an index and float seeds": lambda f: f.astype({"seed": float}).to_csv().encode(),
    "shuffled": lambda f: csv(f.sample(frac=1, random_state=0)).encode(),
    "two files joined": lambda f: (csv(f[:9]) + csv(f[9:])).encode(),
    "old Macintosh line ends": lambda f: csv(f, lineterminator="\r").encode(),
    "a workbook": workbook,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("frame", "p"), [(SCORES, 0.0012061), (PREDICTIONS, 0.037657)])
def test_every_form_of_a_table_gives_the_same_test(compare, tmp_path, form, frame, p):
    (tmp_path / "saved").write_bytes(FORMS[form](frame))
    row = compare("saved", *BASELINE)("pairwise").set_index("a").loc["clm"]
    assert row.p == pytest.approx(p, rel=1e-4)
    assert row.n == 5


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", "", "is empty"),
        ("method,seed,qwk\n", "", "no rows"),
        ("arm,seed,qwk\na,0,1", "", "unknown column 'method'"),
        ("arm,seed,qwk\na,0,1", "--method-col amr", "Check --method-col"),
        ("method,split,qwk\na,train,1", "", "has only training rows"),
        ("method,seed,qwk\na,0,#DIV/0!", "", "line 2: qwk '#DIV/0!' is not a plain number"),
        ("method,seed,qwk\na,0,1", "--metric qkw", "Did you mean 'qwk'"),
        ("method,seed,qwk,qwk\na,0,1,2", "", "2 columns 'qwk'"),
        (
            "method,seed,qwk\na,0,1\n\na,1,0.5 ± 0.1",
            "",
            "line 4: qwk '0.5 ± 0.1' is not a plain number",
        ),
        ('method,seed,qwk\na,0,"1,234"', "", "line 2: qwk '1,234' is not a plain number"),
        ("method,seed,qwk\na,0,0,5", "", "line 2 has more cells"),
        ("method,seed,qwk\na,0,nan", "", "holds no score"),
        ("method,seed,qwk\na,0,1\n,1,1", "", "line 3: method is empty"),
        ("method,seed,qwk\na,0,1\nb,0,1\na,0.0,2", "", "line 4 is the same run as line 2"),
        ("method,seed,qwk\nclm,0,1\nCLM,1,1", "", "line 3: method 'CLM' is nearly 'clm'"),
        ("method,seed,qwk\na,0,1\na,Mean,1", "", "line 3: seed 'Mean' names no run"),
        ("method,seed,qwk\na\x1b[0m,0,1", "", "has a control character"),
        ("method,seed,qwk\nclm,0,1", "--baseline cml", "Did you mean 'clm'"),
        ("link,seed,qwk\na,0,1", "--factors lnik", "Did you mean 'link'"),
        ("link,seed,qwk\na,0,1", "--factors link,link", "twice"),
        ("link,seed,qwk\na,0,1\na,1,2", "--factors link", "link has only one level"),
        ("method,seed,qwk\na,0,1", "--margin 0", "--margin: should be greater than 0"),
        ("method,seed,qwk\na,0,1", "--pairs al", "Did you mean 'all'"),
        ("method,seed,qwk\na,0,1", "--test-over-train nan", "should be a finite number"),
        ("method,seed,qwk\na,0,1", "--out runs.csv", "is a file"),
        ("method,seed,qwk\na,0,1", "--out .", "would overwrite runs.csv"),
        (ROWS + "a,0,x,g,0,1", "--metric auc", "unknown metric 'auc'"),
        (ROWS + "a,0,x,g,0,1", "--metric nll", "needs probabilities, in columns p_0 to p_1"),
        (
            ROWS + "a,0,x,g,0,1\na,0,y,g,1,3",
            "--ranks 3",
            "line 3: predicted '3' is not a whole number",
        ),
        (ROWS + "a,0,x,g,0,1.5", "", "line 2: predicted '1.5' is not a whole number"),
        (ROWS + "a,0,x,g,-1,1", "", "line 2: rank '-1' is not a whole number"),
        (ROWS + "a,0,x,g,mild,1", "", "line 2: rank 'mild' is not a plain number"),
        (ROWS + "a,0,x,g,0,1\na,0,y,g,0,", "", "line 3: predicted is empty"),
        (
            ROWS + "a,0,x,g,0,1\na,0,x,g,0,1",
            "",
            "line 3: image 'x' is in the same run as on line 2",
        ),
        (ROWS + "a,0,x,g,0,1\nb,0,y,g,0,1", "", "line 2: image 'x' is not in the run (b, seed 0)"),
        (
            ROWS + "a,0,x,g,0,1\nb,0,x,g,1,1",
            "",
            "line 3: rank '1' differs from this image's on line 2",
        ),
        (ROWS + "a,0,x,g,0,1\nb,0,x,h,0,1", "", "line 3: group 'h' differs from this image's"),
        (ROWS[:-1] + ",p_0,p_1\na,0,x,g,0,1,2,-3", "", "line 2: p_0 and the columns after it"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(cli, tmp_path, text, flags, message):
    (tmp_path / "runs.csv").write_text(text)
    status, _, errors = cli("compare", "runs.csv", "--out", "out", "--no-figures", *flags.split())
    assert message in errors
    assert errors.count("Error") == 1
    assert status == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("runs.csv", text)]


def runs_csv(source):
    return as_csv(run_rows(read_results(source, CompareOptions(metric="qwk"))))


@pytest.mark.parametrize("frame", [SCORES.assign(qwk=SCORES.qwk.shift() / 3), PREDICTIONS])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda f: f,
        lambda f: f.set_index(["method", "seed"]),
        lambda f: f.set_index("seed", append=True),
        lambda f: f.set_index("method", drop=False),
        lambda f: f.convert_dtypes().astype({"method": "category"}),
    ],
)
def test_a_dataframe_reads_like_its_csv_file(tmp_path, frame, arrange):
    frame.to_csv(tmp_path / "results.csv", index=False)
    assert runs_csv(arrange(frame)) == runs_csv(tmp_path / "results.csv")


def test_a_dataframe_keeps_every_digit_and_is_named_in_the_report():
    frame = pd.DataFrame({"method": "a", "seed": [0, 1], "qwk": [0.1 + 0.2, np.nan]})
    results = read_results(frame, CompareOptions(metric="qwk"))
    done, lost = results.tasks[0].methods[0].runs
    assert done.test == {"qwk": 0.1 + 0.2}
    assert lost.state == "diverged"
    assert results.name == "results"
    assert results.provenance["Source"] == "the DataFrame, with 2 rows used"


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame(), "the DataFrame is empty"),
        (SCORES[:0], "the DataFrame has a header but no rows"),
        (SCORES.drop(columns="method"), "the DataFrame: unknown column 'method'"),
        (SCORES.assign(qwk="high"), "the DataFrame, line 2: qwk 'high' is not a plain number"),
    ],
)
def test_a_bad_dataframe_is_named(frame, message):
    with pytest.raises(InputError, match=f"^{message}"):
        read_results(frame, CompareOptions(metric="qwk"))


@pytest.mark.parametrize("load", [load_runs, load_predictions])
def test_the_frames_of_a_stored_sweep_give_its_scores(tmp_path, load):
    store = shutil.copytree(FIXTURES / "format1" / "store", tmp_path / "store")
    (sweep,) = (path.name for path in (store / "sweeps").iterdir())
    stored = load_runs(sweep, store).set_index("method").test_mae.dropna()
    (task,) = read_results(load(sweep, store), CompareOptions(metric="mae")).tasks
    scores = {m.name: run.test["mae"] for m in task.methods for run in m.runs if run.test}
    assert len(scores) == 6
    assert scores == pytest.approx(stored.to_dict())


def test_runs_are_paired_by_seed_and_lost_ones_are_counted(compare, tmp_path):
    scores = SCORES.query("not (method == 'clm' and seed == 0)").copy()
    scores.loc[(scores.method == "softmax") & (scores.seed == 3), "qwk"] = np.nan
    row = compare(scores, *BASELINE)("pairwise").set_index("a").loc["gp"]
    wide = scores.pivot(index="seed", columns="method").qwk
    assert row.n == 4
    assert row["diff"] == pytest.approx((wide.gp - wide.softmax).mean())
    page = (tmp_path / "out/report.md").read_text()
    assert "| clm | 4 of 5 |" in page
    assert "clm: 1 of 5 runs missing (not in the file): seed 0." in page
    assert "softmax: 1 of 5 runs diverged (no finite score in the file): seed 3." in page


def test_identical_predictions_get_no_p_value_but_count_in_the_family(compare):
    copy = PREDICTIONS.query("method == 'softmax'").assign(method="copy")
    tested, untested = compare(pd.concat([PREDICTIONS, copy]), *BASELINE)("pairwise").itertuples()
    assert tested.p_holm == pytest.approx(2 * tested.p)
    assert tested.verdict == untested.verdict == "inconclusive"
    assert untested.note == "identical predictions"
    assert untested.test == "none"


@pytest.mark.parametrize(
    ("frame", "note"),
    [
        (SCORES.query("seed == 0"), "a test needs two seeds"),
        (SCORES.query("(seed < 2) == (method == 'softmax')"), "no seed has a score for both"),
        (PREDICTIONS.assign(group="one"), "a test needs two groups of test images"),
        (SCORES.assign(qwk=SCORES.seed / 10 + (SCORES.method == "clm") * 0.3), "zero variance"),
    ],
)
def test_where_no_test_applies_there_is_a_reason_and_no_verdict(compare, frame, note):
    row = compare(frame, *BASELINE)("pairwise").iloc[0]
    assert row.note == note
    assert row.verdict == "inconclusive"
    assert row[["p", "p_holm", "lo", "hi", "p_equivalent"]].isna().all()


def test_a_collapsed_run_is_kept_flagged_and_counted(compare, tmp_path):
    frame = PREDICTIONS.copy()
    frame.loc[(frame.method == "clm") & (frame.seed == 2), "predicted"] = 1
    table = compare(frame, *BASELINE)
    assert table("runs").query("collapsed")[["method", "seed"]].to_numpy().tolist() == [["clm", 2]]
    assert table("pairwise").n.tolist() == [5]
    assert "1 of 5 runs predicted one rank" in (tmp_path / "out/report.md").read_text()


def test_a_metric_of_the_users_own_is_read_as_its_flag_says(compare):
    scores = SCORES.rename(columns={"qwk": "Val Error"})
    verdicts = [
        compare(scores, "--metric", "val error", *BASELINE, *flags)("pairwise").verdict[0]
        for flags in (["--higher-is-better"], ["--lower-is-better"])
    ]
    assert verdicts == ["better", "worse"]


def test_ranks_from_one_and_probabilities_are_read(compare):
    probs = np.random.default_rng(0).dirichlet(np.ones(5), len(PREDICTIONS))
    frame = PREDICTIONS.assign(**{f"p_{k}": probs[:, k] for k in range(5)})
    frame[["rank", "predicted"]] += 1
    runs = compare(frame, "--metric", "rps", "--ranks", 5)("runs")
    first = PREDICTIONS[:85]
    expected = make_predictions(first["rank"], first.predicted, 5, probs=probs[:85])
    assert runs.test_rps[0] == pytest.approx(METRICS["rps"](expected))


def test_methods_with_one_grid_are_a_factor_and_levels_are_numbers(compare):
    frame = pd.read_csv(FIXTURES / "golden" / "factorial_balanced.csv", dtype=str)
    frame.loc[(frame.lr == "1e-3") & (frame.seed == "0"), "lr"] = "0.001"
    anova = compare(frame.rename(columns={"link": "method"}), "--factors", "lr,batch")("anova")
    assert anova.loc[0, ["term", "df", "F"]].tolist() == ["method", 2, pytest.approx(9.4518, 1e-4)]


def test_tasks_are_separate_families_and_too_few_get_no_friedman_test(compare, tmp_path):
    table = compare(pd.concat([SCORES.assign(task=task) for task in "abc"]), *BASELINE)
    clm = table("pairwise").query("a == 'clm'")
    assert clm.p_holm.tolist() == pytest.approx([4 * 0.0012061] * 3, rel=1e-4)
    assert set(table("friedman").tasks) == {3}
    assert table("friedman").p.isna().all()
    assert table("wilcoxon").empty
    assert "it takes 9 data sets" in (tmp_path / "out/report.md").read_text()
