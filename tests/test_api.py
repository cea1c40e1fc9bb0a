"""The Python functions behind the commands."""

import bdb
import html
import inspect
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import ordbench
from ordbench.bench.planning import plan_sweep
from ordbench.cli.commands import commands
from ordbench.heads.clm import CumulativeLink
from ordbench.heads.softmax import Softmax
from tests import support
from tests.support import ROOT, Recorder, run_in_process, write_sweep

COMMANDS = commands()
RETINA = ROOT.parent / "shared/data/retinamnist.npz"


def sweep_of(dataset, **methods):
    return {
        "name": "tiny",
        "seeds": [0, 1],
        "train": {"epochs": 3, "batch_size": 16, "lr": 0.01},
        "tasks": {"grey": {"data": {"path": dataset.folder}, "backbone": {"width": 4}}},
        "methods": {name: {"head": {"name": head}} for name, head in methods.items()},
        "report": {"figures": False},
    }


def flags(command):
    return {flag for parameter in COMMANDS[command].params for flag in parameter.opts}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_flag_is_a_documented_keyword_of_a_function(command):
    function = getattr(ordbench, "components" if command == "list" else command.replace(" ", "_"))
    keywords = {name.rstrip("_") for name in inspect.signature(function).parameters}
    assert {f.lstrip("-").replace("-", "_") for f in flags(command) - {"--json", "-f"}} <= keywords
    assert f"`ordbench.{function.__name__}(" in (ROOT / "docs/reference/python.md").read_text()


def test_submit_has_the_flags_of_run_but_for_the_local_ones():
    assert flags("submit") == flags("run") - {"--in-process", "--cores"}


def test_version(cli):
    assert cli("--version") == (0, f"ordbench {ordbench.__version__}\n", "")


def test_a_dict_plans_the_trials_of_the_same_file(tmp_path, dataset):
    sweep = sweep_of(dataset, softmax="softmax", clm=CumulativeLink)
    sweep |= {"seeds": range(2), "train": sweep["train"] | {"lr": np.float64(0.01)}}
    from_file = plan_sweep(write_sweep(tmp_path, dataset.folder))
    assert plan_sweep(sweep).by_id().keys() == from_file.by_id().keys()


def test_two_classes_of_one_name_are_two_methods(dataset):
    def scaled(factor):
        class softmax(Softmax):
            def loss(self, features, ranks):
                return factor * super().loss(features, ranks)

        return softmax

    plan = plan_sweep(sweep_of(dataset, a=scaled(2), b=scaled(3), c="softmax"))
    assert len(plan.by_id()) == 3 * 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": {"epoch": 3}}, r"^sweep: train\.epoch: .*Did you mean 'epochs'"),
        ({"train": {"lr": float("nan")}}, "train.lr: .*finite number"),
        ({"head": {"name": torch.nn.ReLU()}}, "holds a ReLU. Give plain values, or a class"),
        ({"methods": {"m": {"head": {"name": torch.nn.ReLU}}}}, "subclass of ordbench.heads.Head"),
    ],
)
def test_a_mistake_in_a_dict_is_named_by_its_keys(dataset, store, changes, message):
    with pytest.raises(ordbench.InputError, match=message):
        ordbench.plan(sweep_of(dataset, m="softmax") | changes, store.location)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ordbench.shard("gone", "out"), "gone does not exist"),
        (lambda: ordbench.shard(".", "out", size=0), "--size: give a side from 1 to 4096"),
        (lambda: ordbench.shard(".", "out", fit="squash"), "--fit: should be 'stretch'"),
        (lambda: ordbench.run("gone.yaml", in_process=True), "gone.yaml does not exist"),
        (lambda: ordbench.run(3), "sweep: should be"),
        (lambda: ordbench.run({}, cpus_per_trial="many"), "--cpus-per-trial: should be"),
        (lambda: ordbench.submit({}, gpus_per_trail=1), "Did you mean 'gpus_per_trial'"),
        (lambda: ordbench.submit({}, in_process=True), "--in-process is for a run on this machine"),
        (lambda: ordbench.report("none"), "holds no sweep"),
        (lambda: ordbench.export("none", "model"), "holds no sweep"),
        (lambda: ordbench.compare([1, 2]), "a path or a DataFrame, not a list"),
        (lambda: ordbench.predict("none", []), "has no model.json"),
    ],
)
def test_bad_input_raises_input_error_and_writes_nothing(tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ordbench.InputError, match=message):
        call()
    assert list(tmp_path.iterdir()) == []


@pytest.fixture(scope="module")
def done(tmp_path_factory, dataset):
    sweep = sweep_of(dataset, **{"softmax": "softmax", "=<b>": "clm"}) | {
        "select": {"decoder": "own"}
    }
    store = tmp_path_factory.mktemp("api")
    return ordbench.run(sweep, store=store, in_process=True, observer=Recorder()), store


@pytest.mark.slow
@pytest.mark.parametrize("name", ["runs", "summary", "pairwise"])
def test_a_runs_frames_are_its_csv_files_with_the_names_as_given(done, name):
    frame, file = getattr(done[0], name), pd.read_csv(f"{done[0].folder}/{name}.csv")
    assert list(frame.columns) == list(file.columns)
    numbers = file.select_dtypes("number").dropna(axis=1, how="all").columns
    assert frame[numbers].to_numpy() == pytest.approx(file[numbers].to_numpy(), nan_ok=True)
    assert "=<b>" in set(frame["a" if name == "pairwise" else "method"])


@pytest.mark.slow
def test_a_notebook_shows_the_reports_page(done):
    page = re.fullmatch(r'<iframe title="Report" srcdoc="([^"]*)".*', done[0]._repr_html_())[1]
    assert html.unescape(page).encode() == (done[1] / "sweeps/tiny/report/report.html").read_bytes()


@pytest.mark.slow
def test_report_and_compare_agree_with_the_run(done, tmp_path):
    again = ordbench.report("tiny", store=done[1], metric="mae", out=tmp_path)
    assert set(again.pairwise.metric) == {"mae"}
    predictions = ordbench.load_predictions("tiny", done[1])
    compared = ordbench.compare(predictions, metric="mae", baseline="softmax", figures=False)
    assert compared.folder is None
    ours, theirs = (r.pairwise[["diff", "lo", "hi"]].to_numpy() for r in (compared, again))
    assert ours == pytest.approx(theirs)


@pytest.mark.slow
def test_status_and_export_take_the_sweeps_name(done, tmp_path):
    assert ordbench.status("tiny", done[1]).done == done[0].trained == 4
    card = ordbench.export("tiny", tmp_path / "model", store=done[1], method="softmax", seed=1)
    assert ordbench.load_model(tmp_path / "model").card == card


def head_that_raises(monkeypatch, error):
    def loss(self, features, ranks):
        raise error

    monkeypatch.setattr(Softmax, "loss", loss)


@pytest.mark.slow
def test_a_failed_trial_raises_after_the_others_with_its_own_exception_as_the_cause(
    dataset, store, monkeypatch
):
    head_that_raises(monkeypatch, mine := ZeroDivisionError("mine"))
    with pytest.raises(ordbench.StepError, match=r"2 trials failed.*ZeroDivisionError") as caught:
        ordbench.run(sweep_of(dataset, a="softmax", b="clm"), store.location, in_process=True)
    assert caught.value.__cause__ is mine
    states = ordbench.load_runs("tiny", store.location).state
    assert states.tolist() == ["failed", "failed", "done", "done"]


@pytest.mark.parametrize("error", [bdb.BdbQuit, KeyboardInterrupt])
def test_quitting_a_debugger_ends_the_run_and_the_next_one_resumes(dataset, store, error):
    sweep = sweep_of(dataset, a="softmax")
    with pytest.MonkeyPatch.context() as patch:
        head_that_raises(patch, error)
        with pytest.raises(error):
            run_in_process(sweep, store)
    assert not ordbench.status("tiny", store.location).failed
    assert run_in_process(sweep, store)[0].trained == 2


def test_a_run_in_process_leaves_the_callers_torch_as_it_was(dataset, store):
    random_state = torch.get_rng_state()
    torch.set_num_threads(2)
    try:
        with torch.no_grad():
            assert run_in_process(sweep_of(dataset, a="softmax"), store)[0].trained == 2
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert torch.equal(torch.get_rng_state(), random_state)


SCRIPT = """
import sys
import ordbench
from ordbench.heads.softmax import Softmax

class Doubled(Softmax):
    def loss(self, features, ranks):
        return 2 * super().loss(features, ranks)

ordbench.shard(sys.argv[1], "shards")
sweep = {
    "name": "mine",
    "seeds": [0, 1],
    "train": {"epochs": 2},
    "tasks": {"images": {"data": {"path": "shards", "augment": "flips"}}},
    "methods": {"clm": {"head": {"name": "clm"}}, "doubled": {"head": {"name": Doubled}}},
}
here = ordbench.run(sweep, store="here", in_process=True)
ordbench.export("mine", "model", store="here", method="doubled")
assert "ray" not in sys.modules
on_ray = ordbench.run(sweep, store="ray")
assert on_ray.trained == 4
assert on_ray.summary.equals(here.summary)
assert ordbench.run(sweep | {"seeds": [0, 1, 2]}, store="ray", cores=1).trained == 2
"""


@pytest.mark.slow
@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_a_script_with_its_own_class_gets_the_same_scores_without_ray_as_with_it(tmp_path, real):
    if real and not RETINA.exists():
        pytest.skip(f"{RETINA} is absent")
    support.write_images(tmp_path / "in", [f"{rank}/{n}.png" for rank in "012" for n in range(30)])
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", RETINA if real else "in"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert (ran.returncode, ran.stderr) == (0, "")
    (tmp_path / "script.py").unlink()
    grades = ordbench.predict(tmp_path / "model", tmp_path / "in", trust_code=True)
    assert len(grades) == 90


@pytest.mark.parametrize("empty", ["", []])
def test_an_empty_list_of_main_tasks_or_metrics_overrides_the_sweeps(dataset, store, empty):
    sweep = sweep_of(dataset, softmax="softmax")
    sweep["report"] |= {"main_tasks": ["grey"], "main_metrics": ["mae"]}
    store.save_plan(plan_sweep(sweep))
    report = ordbench.report("tiny", store.location, main_tasks=empty, main_metrics=empty)
    assert report.built.analysis.results.settings.main_tasks == ()
    assert report.built.analysis.results.settings.main_metrics == ()
