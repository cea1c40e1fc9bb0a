"""`benchmark run`, `plan` and `table`, on a shrunk track with published results of its own."""

import hashlib
import lzma
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import ordbench
from ordbench.bench.running import driver
from ordbench.benchmark import results, track
from ordbench.benchmark.track import Track
from ordbench.errors import InputError
from ordbench.reports.analysis.analysis import analyse
from ordbench.reports.content.topics import grids, pooled, training
from ordbench.reports.figures import canvas
from tests.benchmark.shrunk import prepare, write_full_track
from tests.support import DOC_FILES, Recorder, mlflow_runs

pytestmark = pytest.mark.slow
METHODS = {name: {"head": {"name": name}} for name in ("softmax", "clm", "regression")}
MINE = {"mine": {"head": {"name": "softmax", "loss": "annealed.py:Annealed"}}}
SHRUNK = {
    "description": "A test.",
    "side": 8,
    "settings": {
        "seeds": [0, 1],
        "search": {"trials": 2},
        "backbone": {"name": "small_cnn", "width": 4, "frozen": True},
        "train": {"epochs": 2, "batch_size": 8},
    },
    "ranked_tasks": {"knee": {}, "fgnet": {"folds": [0, 1]}},
    "extra_tasks": {"blood": {}},
    "methods": METHODS,
}


@dataclass
class Lab:
    folder: Path
    data: Path

    def write(self, methods, name="mine"):
        (self.folder / "annealed.py").write_text(DOC_FILES["annealed.py"])
        path = self.folder / f"{name}.yaml"
        path.write_text(yaml.safe_dump({"methods": methods}, sort_keys=False))
        return path

    def enter(self, methods, name, **options):
        usual = {"track": "linear", "data": self.data, "store": self.folder / "store"}
        usual |= {"out": self.folder / name, "in_process": True, "observer": Recorder()}
        with pytest.MonkeyPatch.context() as patch:  # MLflow and figures are slow.
            patch.setattr(driver, "find_spec", lambda name: None)
            patch.setattr("ordbench.reports.figures.writing.FigureWriter.__call__", lambda *_: [])
            return ordbench.benchmark_run(self.write(methods, name), **usual | options)

    def table(self, *entries):
        out = self.folder / "board"
        ordbench.benchmark_table([self.folder / e for e in entries], track="linear", out=out)
        return pd.read_csv(out / "leaderboard.csv").set_index(["metric", "method"])


def digests(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*.xz")}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmark")
    write_full_track(folder)
    (folder / "linear.yaml").write_text(yaml.safe_dump(SHRUNK, sort_keys=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(track, "FOLDER", folder)
        patch.setattr(results, "PUBLISHED", folder / "published")
        prepare(folder, "knee")
        lab = Lab(folder, prepare(folder, "fgnet"))
        lab.enter(METHODS, "first", store=folder / "their-store")
        shutil.copytree(folder / "first/results", folder / "published/linear")
        yield lab


@pytest.fixture(scope="module")
def entry(lab):
    before = digests(results.PUBLISHED)
    entry = lab.enter(MINE, "mine")
    assert digests(results.PUBLISHED) == before
    return entry


@pytest.fixture(scope="module")
def on_other_knees(lab):
    data = prepare(lab.folder / "other", "knee", seed=1)
    prepare(lab.folder / "other", "fgnet")
    return lab.enter({"theirs": {"head": {"name": "corn"}}}, "theirs", data=data)


def test_an_entry_trains_only_its_own_method(lab, entry):
    assert entry.report.trained == 3 * (2 + 2)
    written = {path.relative_to(lab.folder).as_posix() for path in digests(lab.folder / "mine")}
    assert written == {"mine/results/knee/mine.json.xz", "mine/results/fgnet/mine.json.xz"}
    assert "runs of softmax, clm and regression were not" in entry.report.built.texts["methods.tex"]
    assert lab.enter(MINE, "mine").report.trained == 0


def test_its_report_has_the_tests_that_one_sweep_of_all_methods_gives(lab, entry):
    together = lab.enter(METHODS | MINE, "together").report
    ours, theirs = (
        report.pairwise.query("b == 'softmax'").set_index(["task", "a"]).sort_index()
        for report in (entry.report, together)
    )
    assert len(ours) == 6
    assert set(ours.test) == {"seeds-and-groups", "corrected t"}
    pd.testing.assert_frame_equal(ours[["diff", "lo", "hi"]], theirs[["diff", "lo", "hi"]])


def test_the_report_and_the_leaderboard_weigh_the_tasks_alike(lab, entry):
    pooled = entry.report.table("pooled").query("a == 'mine' and b == 'softmax'").iloc[0]
    row = lab.table("mine").loc["qwk", "mine"]
    assert [row["diff"], row.lo, row.hi] == pytest.approx([pooled["diff"], pooled.lo, pooled.hi])
    assert row.tasks == 2
    assert row.place >= 1


def test_each_metric_is_scored_under_its_own_best_rule(lab, entry):
    scores = pd.read_csv(lab.folder / "mine/scores.csv").query("method == 'mine'")
    derived = entry.report.table("derived").query("method == 'mine'")
    for metric, rule in {"qwk": "kappa", "mae": "median", "accuracy": "mode"}.items():
        expected = derived[(derived.variant == rule) & (derived.metric == metric)]["mean"]
        assert scores[scores.metric == metric]["mean"].tolist() == pytest.approx(expected.tolist())


def test_a_head_without_probabilities_has_no_nll(lab):
    board = lab.table()
    assert board.loc[[("nll", "regression")], ["mean", "diff", "place"]].isna().all(axis=None)
    assert board.loc[("nll", "clm"), "mean"] > 0


def test_on_other_files_softmax_is_trained_too_and_is_the_only_rival(lab, on_other_knees):
    runs = on_other_knees.report.runs
    assert set(runs.query("task == 'knee'").method) == {"softmax", "theirs"}
    assert set(runs.query("task == 'fgnet'").method) == {*METHODS, "theirs"}
    assert on_other_knees.report.trained == (3 + 1) * (2 + 2)
    assert "some runs" not in " ".join(on_other_knees.report.table("pooled").note.fillna(""))

    board = lab.table("theirs")
    assert set(board.loc["qwk"].index) == {*METHODS, "theirs"}
    own = on_other_knees.report.summary.query("metric == 'qwk'").groupby("method")["mean"].mean()
    assert board.loc[("qwk", "theirs"), "diff"] == pytest.approx(own.theirs - own.softmax)
    assert board.loc[("qwk", "softmax"), "mean"] == lab.table().loc[("qwk", "softmax"), "mean"]
    assert "‡ On other files of knee" in (lab.folder / "theirs/leaderboard.md").read_text()


def test_an_entry_that_has_lost_its_softmax_is_refused(lab, on_other_knees):
    shutil.copytree(lab.folder / "theirs", lab.folder / "lost")
    (lab.folder / "lost/results/knee/softmax.json.xz").unlink()
    with pytest.raises(InputError, match="lost has no softmax on its files of knee"):
        lab.table("lost")


@pytest.mark.parametrize("task", ["knee", "fgnet"])
def test_an_entry_on_one_task_has_that_tasks_test_and_no_place(lab, entry, task):
    lab.enter(MINE, "part", task=task)
    board = lab.table("part")
    row = board.loc["qwk", "mine"]
    pair = entry.report.pairwise.query("a == 'mine' and b == 'softmax'").set_index("task").loc[task]
    assert [row["diff"], row.lo, row.hi] == pytest.approx([pair["diff"], pair.lo, pair.hi])
    assert row.tasks == 1
    assert np.isnan(row.place)
    pd.testing.assert_frame_equal(board.drop("mine", level="method"), lab.table())


def test_two_entries_of_one_name_keep_their_own_rows(lab, entry):
    shutil.copytree(lab.folder / "mine", lab.folder / "again")
    names = set(lab.table("mine", "again", "mine").loc["qwk"].index)
    assert names == {*METHODS, "mine", "mine (again)"}


def test_a_methods_name_stays_text(lab):
    name = "=../<b>50%_&"
    lab.enter({name: METHODS["clm"]}, "odd", task="knee")
    assert len(digests(lab.folder / "odd/results/knee")) == 1
    assert "<b>" not in (lab.folder / "odd/leaderboard.html").read_text()
    assert r"50\%" in (lab.folder / "odd/leaderboard.tex").read_text()
    assert f"'{name}" in (lab.folder / "odd/leaderboard.csv").read_text()


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"train": {"epochs": 50}}, "line 5: methods.m.train.epochs: is fixed by the track linear"),
        ({"backbone": {"neck": [8]}}, "methods.m.backbone.neck: is fixed"),
        ({"data": {"augment": "flips"}}, "methods.m.data.augment: is fixed"),
        ({"grid": {"train": [{"epochs": 9}]}}, "methods.m.grid.train: is fixed"),
        ({"space": {"train.batch_size": {"int": [2, 8]}}}, "space.train.batch_size: is fixed"),
        ({"head": {"name": "greedy.py:Long"}}, "its stages take 6 epochs, and the track gives 2"),
        ({"head": {"name": "greedy.py:Searching"}}, "its search_space has train.ema_decay"),
        ({"head": {"name": "clm", "link": "x"}}, "m.yaml, line 5: methods.m.head.link"),
    ],
)
def test_a_method_cannot_change_the_tracks_budget(lab, change, problem):
    (lab.folder / "greedy.py").write_text(
        "from ordbench.heads import Stage, Update\n"
        "from ordbench.heads.softmax import Softmax\n"
        "class Long(Softmax):\n"
        "    def stages(self):\n"
        "        return [Stage([Update(self.parameter_groups())], share=3)]\n"
        "class Searching(Softmax):\n"
        "    search_space = {'train.ema_decay': {'uniform': [0.5, 0.9]}}\n"
    )
    with pytest.raises(InputError, match=problem.replace("line 5", r"line \d")):
        lab.enter({"m": METHODS["softmax"] | change}, "m")
    assert not (lab.folder / "m").exists()


def test_other_mistakes_are_named_before_any_training(lab, tmp_path):
    def refusal(methods=MINE, **options):
        with pytest.raises(InputError) as refused:
            lab.enter(methods, "refused", store=tmp_path / "store", **options)
        return str(refused.value)

    assert "has another method of this name" in refusal({"clm": METHODS["softmax"]})
    assert "--track" in refusal(track="liner")
    assert "--task" in refusal(task="aptos")
    assert "lacks blood. Run `ordbench benchmark prepare blood --data" in refusal(task="blood")
    (tmp_path / "scores.csv").write_text("my own")
    assert "scores.csv, which ordbench has no record of writing" in refusal(out=tmp_path)
    with pytest.raises(InputError, match="seeds: is set by the track"):
        ordbench.benchmark_plan({"methods": MINE, "seeds": [0]}, track="linear", data=lab.data)
    assert not (tmp_path / "store").exists()


def test_a_table_in_an_entrys_folder_keeps_its_results_and_report(lab, entry):
    folder = lab.folder / "mine"
    before = sorted(folder.rglob("*"))
    ordbench.benchmark_table(folder, track="linear", out=folder)
    assert sorted(folder.rglob("*")) == before


def test_a_table_refuses_what_is_no_entry_of_this_track(lab, entry, tmp_path):
    with pytest.raises(InputError, match="is no entry"):
        lab.table(tmp_path)
    with pytest.raises(InputError, match="is of the track linear"):
        ordbench.benchmark_table(lab.folder / "mine", track="full", out=tmp_path / "out")
    shutil.copytree(lab.folder / "mine/results", tmp_path / "results")
    file = tmp_path / "results/knee/mine.json.xz"
    text = lzma.decompress(file.read_bytes())
    for content, problem in {
        file.read_bytes()[:-40]: "is damaged",
        lzma.compress(text[:-1]): "is damaged",
        lzma.compress(text.replace(b'"track_digest":"', b'"track_digest":"0')): "another version",
    }.items():
        file.write_bytes(content)
        with pytest.raises(InputError, match=problem):
            lab.table(tmp_path)


def test_plan_counts_what_run_would_train(lab, cli):
    file = lab.write(MINE)
    status, output, _ = cli("benchmark", "plan", file, "--track", "linear", "--data", lab.data)
    assert status == 0
    assert "mine-linear: 12 trials, 0 done, 12 to do" in output


@pytest.mark.parametrize("focus", ["mine", None])
def test_a_figure_with_too_many_panels_keeps_the_entrants(entry, monkeypatch, focus):
    monkeypatch.setattr(canvas, "MOST_PANELS", 2)
    found = entry.report.built.analysis.results
    analysis = analyse(replace(found, question=replace(found.question, focus=focus)))

    def titles(drawings):
        (drawing,) = drawings
        assert " Only 2 of " in drawing.caption
        return [ax.get_title() for ax in drawing.figure.axes]

    assert titles(training.confusion(analysis.tasks[0])) == ["softmax", "mine"]
    assert titles(grids.search_progress(analysis.tasks[0])) == ["softmax", "mine"]
    assert titles(pooled.forest(analysis)) == ["clm − softmax", "mine − softmax"]


def test_the_full_track_runs_shrunk_through_ray_and_mlflow(lab, tmp_path):
    # The track's file is replaced in the driver alone, which is all that reads it.
    code = "import pathlib, ordbench.cli, ordbench.benchmark.track as track"
    code += f"; track.FOLDER = pathlib.Path({str(lab.folder)!r})"
    flags = ["--track", "full", "--task", "knee", "--data", lab.data, "--store", "s", "--out", "e"]
    command = [sys.executable, "-c", f"{code}; ordbench.cli.main()", "benchmark", "run"]
    file = lab.write({"softmax": METHODS["softmax"], **MINE})
    done = subprocess.run([*command, file, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "On knee, mine is" in done.stdout
    assert len(mlflow_runs(tmp_path / "s")[1]) >= 2 * (2 + 2)
    assert (tmp_path / "e/figures/knee-confusion.pdf").is_file()
    found = results.of_entry(tmp_path / "e", Track.read("full"))
    assert [result.method for result in found] == ["mine", "softmax"]
