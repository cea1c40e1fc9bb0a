"""Whole sweeps through the command, with the real Ray and MLflow."""

import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.cli import tracing
from tests.support import (
    COMMAND,
    free_port,
    mlflow_runs,
    ordbench,
    program,
    unavailable,
    wait_for,
    write_sweep,
)

pytestmark = pytest.mark.slow
METHODS = {
    "softmax": {"head": {"name": "softmax"}},
    "clm <b>": {"head": {"name": "clm"}, "grid": {"head.link": ["logit", "probit"]}},
}
UI_FOR_A_MOMENT = """
set -e
{ordbench} ui > ui.log &
until grep -q http ui.log; do kill -0 $!; sleep 0.5; done
sleep 3
kill $!
wait $! || true
"""
BREAKS_LATE = """
from ordbench.heads.softmax import Softmax

class Broken(Softmax):
    steps = 0

    def loss(self, features, ranks):
        self.steps += 1
        if self.steps == 5:
            raise ValueError("It broke.")
        return super().loss(features, ranks)
"""


def table(folder, name):
    return pd.read_csv(folder / "ordbench-store/sweeps/tiny/report" / name, dtype={"trial": str})


def results(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/trials/*/result.json")}


@pytest.fixture
def start():
    """Starts a command as a shell would, and gives a way to see which of its processes live."""
    started = []

    def launch(*arguments, cwd):
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # Tests that run as a background job ignore Ctrl-C, and the command would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(psutil.Process(process.pid))
        return process

    yield launch
    for parent in started:
        with suppress(psutil.NoSuchProcess):
            for process in (*parent.children(recursive=True), parent):
                process.kill()


def alive(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if running(process)]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, dataset):
    """A sweep with the default flags. Its socket calls are traced where that is possible."""
    folder = tmp_path_factory.mktemp("run")
    write_sweep(folder, dataset.folder, methods=METHODS)
    if tracing.can_trace():
        return folder, tracing.run_traced("{ordbench} run sweep.yaml", folder)
    return folder, ordbench("run", "sweep.yaml", cwd=folder)


@pytest.fixture
def finished(first_run, tmp_path):
    """A copy of the first run's folder, where `cli` runs."""
    return shutil.copytree(first_run[0], tmp_path, dirs_exist_ok=True)


def test_a_sweep_shows_its_progress_and_nothing_of_rays(first_run):
    folder, done = first_run
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    assert lines[1].startswith("Each trial holds 1 CPU")
    assert [line[:5] for line in lines[2:10]] == [f"[{n}/8]" for n in range(1, 9)]
    assert all(line.endswith(" left") for line in lines[2:10])
    assert lines[-1] == f"Report: {folder}/ordbench-store/sweeps/tiny/report/report.html"


def test_run_and_ui_listen_on_and_connect_to_loopback_alone(finished):
    if not tracing.can_trace():
        unavailable(tracing.CANNOT_TRACE)
    of_run = tracing.socket_calls(finished)
    done = tracing.run_traced(UI_FOR_A_MOMENT, finished)
    assert done.returncode == 0, done.stderr
    of_ui = tracing.socket_calls(finished)
    assert any("connect(" in call for call in of_run)
    assert any("bind(" in call and "htons(5000)" in call for call in of_ui)
    assert list(filter(tracing.leaves_the_machine, of_run + of_ui)) == []
    assert tracing.written_in_home(finished) == {".cache"}


def test_the_headline_is_the_validation_winner_on_fresh_seeds(finished):
    runs = table(finished, "runs.csv").query("method == 'clm <b>'")
    grid, fresh = runs.query("seed < 1000"), runs.query("headline")
    winner = grid.groupby("head.link").val_qwk.mean().idxmax()
    assert fresh[["seed", "head.link"]].to_numpy().tolist() == [[1000, winner], [1001, winner]]
    summary = table(finished, "summary.csv").set_index(["method", "metric"]).loc["clm <b>", "qwk"]
    expected = [fresh.test_qwk.mean(), fresh.test_qwk.std(), 2]
    assert summary[["mean", "sd", "n"]].tolist() == pytest.approx(expected)
    assert table(finished, "pairwise.csv")[["a", "b", "n"]].to_numpy().tolist() == [
        ["clm <b>", "softmax", 2]
    ]


def assert_mirrored(folder):
    client, runs = mlflow_runs(folder / "ordbench-store")
    expected = table(folder, "runs.csv").set_index("trial")
    assert sorted(run.data.tags["ordbench.trial"] for run in runs) == sorted(expected.index)
    for run in runs:
        row = expected.loc[run.data.tags["ordbench.trial"]]
        assert run.info.status == "FINISHED"
        assert run.data.params["seed"] == str(row.seed)
        assert run.data.metrics["test_qwk"] == pytest.approx(row.test_qwk)
        curve = client.get_metric_history(run.info.run_id, "epoch/val_qwk")
        assert sorted(point.step for point in curve) == [1, 2, 3]


def test_a_rerun_trains_nothing_and_a_new_seed_only_itself(finished, dataset, cli):
    before, summary = results(finished), table(finished, "summary.csv")
    assert "Trained 0 trials" in cli("run", "sweep.yaml")[1]
    assert table(finished, "summary.csv").equals(summary)
    assert_mirrored(finished)

    write_sweep(finished, dataset.folder, methods={"softmax": METHODS["softmax"]}, seeds=[0, 1, 2])
    assert "Trained 1 trial." in cli("run", "sweep.yaml", "--in-process")[1]
    assert before.items() < results(finished).items()


def test_ui_rebuilds_mlflow_and_its_link_opens_on_each_methods_mean(finished, start, cli):
    chromium, port = program("chromium", "chromium-browser", "google-chrome"), free_port()
    (finished / "ordbench-store/mlflow.db").unlink()
    ui = start("ui", "--port", port, cwd=finished)
    url = next(word for line in ui.stdout for word in line.split() if word.startswith("http"))
    assert url.startswith(f"http://127.0.0.1:{port}/")
    assert_mirrored(finished)
    servers = psutil.Process(ui.pid).children(recursive=True)
    sockets = [s for server in servers for s in server.net_connections() if s.status == "LISTEN"]
    assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    assert "Try another --port" in cli("ui", "--port", port)[2]

    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=chromium, args=[offline]).new_page()
        page.goto(url)
        summary = table(finished, "summary.csv").query("metric == 'qwk'")
        assert len(summary) == len(METHODS)
        for method, mean in zip(summary.method, summary["mean"], strict=True):
            name = page.get_by_text(f"grey / {method}", exact=True)
            expect(name).to_be_in_viewport(timeout=60_000)
            index = page.get_by_role("row").filter(has=name).get_attribute("row-index")
            row = page.locator(f"[role=row][row-index='{index}']")
            expect(row.get_by_text(f"{mean:.3f}", exact=True)).to_be_in_viewport()
        page.screenshot(path=finished / "mlflow.png")

    ui.terminate()
    ui.wait(60)
    wait_for(lambda: not alive(servers), 30)


@pytest.mark.parametrize(
    "interrupt", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.exhaustive)]
)
def test_curves_appear_live_and_an_interrupt_ends_everything(finished, dataset, start, interrupt):
    endless = {"head": {"name": "clm"}, "train": {"epochs": 100_000}}
    name, store = uuid.uuid4().hex, finished / "ordbench-store"
    sweep = write_sweep(finished, dataset.folder, methods={name: endless}, seeds=[0])
    driver = start("run", sweep, cwd=finished)

    def live():
        runs = [run for run in mlflow_runs(store)[1] if run.data.tags["ordbench.method"] == name]
        return runs[0] if runs and runs[0].data.params else None

    run = wait_for(lambda: (run := live()) and "epoch/loss" in run.data.metrics and run)
    assert run.info.status == "RUNNING"
    assert run.data.params["head.link"] == "logit"
    children = psutil.Process(driver.pid).children(recursive=True)
    assert "raylet" in [child.name() for child in children]

    (os.killpg if interrupt == signal.SIGINT else os.kill)(driver.pid, interrupt)
    errors = driver.communicate(timeout=90)[1]
    assert driver.returncode == 130
    assert errors.strip().splitlines()[1:] == []
    assert errors.startswith("Interrupted")
    wait_for(lambda: not alive(children), 30)
    assert live().info.status == "KILLED"


def test_a_trial_that_needs_more_than_the_allowed_cores_is_refused(tmp_path, dataset, cli):
    command = ["run", write_sweep(tmp_path, dataset.folder), "--cpus-per-trial", 2, "--cores", 1]
    on_ray = ordbench(*command, cwd=tmp_path)
    for status, _, errors in (
        (on_ray.returncode, "", on_ray.stderr),
        cli(*command, "--in-process"),
    ):
        assert "a trial needs 2 CPU and 0 GPU, but the nodes have 1 CPU" in errors
        assert status == 2
    assert not (tmp_path / "ordbench-store").exists()


CLUSTER = """
import os, sys
from ordbench import loopback
from ordbench.bench.cluster.local_ray import LocalRay
with loopback.environment(loopback.local_ray_variables()), LocalRay(cores=1) as private:
    from ordbench.bench.cluster.connection import connect, ray
    with connect(private):
        print(ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN"], flush=True)
        sys.stdin.read()
        print(len(ray.nodes()))
"""


@pytest.fixture(scope="module")
def joined_run(first_run, tmp_path_factory, dataset):
    """On a Ray that is already running: a trial of the first run again, and two that go wrong."""
    folder = shutil.copytree(first_run[0], tmp_path_factory.mktemp("joined"), dirs_exist_ok=True)
    repeated = table(folder, "runs.csv").query("method == 'softmax' and seed == 0").trial.item()
    shutil.rmtree(folder / "ordbench-store/trials" / repeated)
    (folder / "broken.py").write_text(BREAKS_LATE)
    methods = {
        "broken": {"head": {"name": "broken.py:Broken"}},
        "wild": {"head": {"name": "softmax"}, "train": {"optimizer": "sgd", "lr": 1e30}},
        "gp": {"head": {"name": "gp"}},
        "softmax": METHODS["softmax"],
    }
    write_sweep(folder, dataset.folder, methods=methods, seeds=[0])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as cluster:
        address, token = cluster.stdout.readline().split()
        env = os.environ | {"RAY_AUTH_TOKEN": token, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        done = ordbench("run", "sweep.yaml", "--address", address, cwd=folder, env=env)
        nodes_left = cluster.communicate("")[0]
    return SimpleNamespace(folder=folder, done=done, repeated=repeated, nodes_left=nodes_left)


def test_a_joined_cluster_gives_the_same_predictions_and_is_left_running(first_run, joined_run):
    predictions = f"ordbench-store/trials/{joined_run.repeated}/test.parquet"
    expected = (first_run[0] / predictions).read_bytes()
    assert (joined_run.folder / predictions).read_bytes() == expected
    assert joined_run.nodes_left == "1\n"


def test_a_failed_trial_gives_status_1_while_the_others_finish(joined_run, cli, monkeypatch):
    folder, done = joined_run.folder, joined_run.done
    assert done.returncode == 1
    assert done.stderr.startswith("Error: 1 trial failed, the first with ValueError: It broke")
    assert len(done.stderr.splitlines()) == 2
    assert "Traceback" not in done.stdout + done.stderr
    assert table(folder, "runs.csv").state.tolist() == ["failed", "diverged", "done", "done"]
    statuses = [run.info.status for run in mlflow_runs(folder / "ordbench-store")[1]]
    assert statuses.count("FAILED") == 1
    monkeypatch.chdir(folder)
    assert "3 done, 1 to do" in cli("plan", "sweep.yaml")[1]
