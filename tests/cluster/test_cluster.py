"""A tuned sweep on separate hosts that share no folder, undisturbed and through each failure."""

import json
import re
import shutil
import tempfile
import time
import urllib.request
from pathlib import Path

import fsspec
import psutil
import pytest
import safetensors.torch
import torch
from mlflow import MlflowClient

from ordbench.backbones import create_backbone
from ordbench.bench.cluster.submission import latest_job
from ordbench.bench.store import History, Store
from ordbench.bench.store.selection import load_results
from ordbench.benchmark import track
from ordbench.benchmark.results import of_entry
from tests.benchmark.shrunk import prepare, write_full_track
from tests.cluster.lab import Lab, opened
from tests.cluster.watched import STEPS_AN_EPOCH
from tests.servers import S3_CREDENTIALS
from tests.support import DOC_FILES, ordbench, run_in_process, wait_for, write_sweep

pytestmark = pytest.mark.slow
TRIALS, EPOCHS = 10, 4
STEPS = TRIALS * EPOCHS * STEPS_AN_EPOCH
SECRET = "a-secret-of-the-laptop"


def forget_token():
    """Make Ray read its token again. It does so only once in a process."""
    from ray._raylet import AuthenticationTokenLoader

    AuthenticationTokenLoader.instance().reset_cache()


@pytest.fixture(scope="module")
def lab(tmp_path_factory, dataset):
    disks = tmp_path_factory.mktemp("hosts")
    with (
        opened(Lab, disks, hidden=[tmp_path_factory.getbasetemp()]) as lab,
        pytest.MonkeyPatch.context() as patch,
    ):
        lab.start()
        variables = {"AWS_ENDPOINT_URL": lab.s3, "RAY_AUTH_TOKEN": lab.token, "PRIVATE": SECRET}
        for name, value in (S3_CREDENTIALS | variables).items():
            patch.setenv(name, value)
        patch.setenv("RAY_AUTH_MODE", "token")  # This process may have imported Ray already.
        forget_token()
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        fsspec.filesystem("s3").put(str(dataset.folder), "shards/grey", recursive=True)
        yield lab
    fsspec.get_filesystem_class("s3").clear_instance_cache()


def tuned_sweep(folder, data, name):
    """With a plug-in and a weights file, which only the laptop has."""
    shutil.copy(Path(__file__).with_name("watched.py"), folder)
    (folder / ".env").write_text(f"KEY={SECRET}")
    torch.manual_seed(0)
    weights = create_backbone("small_cnn", (8, 8), width=4).state_dict()
    safetensors.torch.save_file(weights, folder / "start.safetensors")
    backbone = {"name": "small_cnn", "width": 4, "weights": "start.safetensors"}
    return write_sweep(
        folder,
        data,
        name=name,
        train={"epochs": EPOCHS, "batch_size": 16},
        search={"trials": 3, "wave": 1},
        space={"train.lr": {"log": [3e-3, 3e-2]}},
        tasks={"grey": {"data": {"path": str(data), "augment": "mild"}, "backbone": backbone}},
        methods={
            loss: {"head": {"name": "watched.py:Watched", "loss": loss}} for loss in ("nll", "emd")
        },
    )


def predictions(store, name):
    return {
        (placed.trial.id, split): store.predictions(placed.trial.id, split).to_parquet()
        for placed in store.plan(name).placed()
        for split in ("val", "test")[: 1 + placed.trial.final]
    }


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, dataset):
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        run_in_process(tuned_sweep(folder, dataset.folder, "alone"), Store(folder / "store"))
    assert (folder / "steps").stat().st_size == STEPS
    return predictions(Store(folder / "store"), "alone")


class Sweep:
    """One test's sweep, in a store of its own."""

    def __init__(self, lab, cli, folder, name, undisturbed):
        self.lab = lab
        self.cli = cli
        self.name = name
        self.undisturbed = undisturbed
        self.file = tuned_sweep(folder, "s3://shards/grey", name)
        self.store = Store(f"s3://shards/{name}")
        self.hosts = []
        self.finished_early = {}
        self.flags = ["--address", lab.dashboard, "--mlflow", "http://127.0.0.1:5000"]
        self.flags += ["--cpus-per-trial", 1, "--checkpoint-seconds", 0]

    def command(self, name, *flags, status=0):
        code, output, errors = self.cli(name, self.file, "--store", self.store.location, *flags)
        assert code == status, output + errors
        return output + errors

    def status(self):
        return json.loads(self.command("status", "--json"))

    def watch(self, host):
        for file in (*host.disk.glob("held-*"), *host.disk.glob("steps")):
            file.unlink()
        (host.disk / "hold").touch()
        self.hosts.append(host)

    def held(self, host):
        """By process id, the GPUs of the trials that wait there in their third epoch."""
        waiting = {int(file.name[5:]): file.read_text() for file in host.disk.glob("held-*")}
        alive = host.process_ids() if host.is_up else ()
        return {pid: gpus for pid, gpus in waiting.items() if pid in alive}

    def let_go(self, host):
        """Only of those trials, so that the next are held too."""
        for file in host.disk.glob("held-*"):
            file.unlink()

    def until(self, condition):
        jobs, job = latest_job(self.store, self.name, None)

        def met():
            assert jobs.state(job).is_active, self.command("logs")
            return condition() or time.sleep(0.5)

        return wait_for(met)

    def submit(self):
        for name in ("one", "two"):
            self.watch(self.lab.start_worker(name))
        self.command("submit", *self.flags)

    def hold(self):
        """Waits for a host that is in the middle of a trial, when some other has finished."""

        def held():
            if finished := self.results():
                self.finished_early = finished | self.finished_early
                return next(filter(self.held, self.hosts), None)
            return self.let_go(self.hosts[0])

        return self.until(held)

    def release(self):
        for host in self.hosts:
            (host.disk / "hold").unlink(missing_ok=True)

    def results(self):
        return load_results(self.store.plan(self.name), self.store)

    def runs(self):
        client = MlflowClient(self.lab.mlflow)
        found = client.get_experiment_by_name(self.name)
        return client, client.search_runs([found.experiment_id]) if found else []

    def statuses(self):
        return [run.info.status for run in self.runs()[1]]

    def check(self, cut_off=0):
        """Each trial that was cut off may repeat one epoch. Returns the job's output."""
        self.release()
        log = self.command("logs", "--follow")
        status, results = self.status(), self.results()
        assert status["job_state"] == "succeeded", log
        assert status["done"] == TRIALS, log
        assert status["trials"] == TRIALS, log
        assert predictions(self.store, self.name) == self.undisturbed
        assert self.finished_early.items() <= results.items()
        steps = sum(file.stat().st_size for host in self.hosts for file in host.disk.glob("steps"))
        assert STEPS + bool(cut_off) <= steps <= STEPS + cut_off * STEPS_AN_EPOCH
        assert any(result.resumed_after == 2 for result in results.values()) == bool(cut_off)

        client, runs = self.runs()
        assert {run.info.status for run in runs} == {"FINISHED"}
        rows = [run for run in runs if "ordbench.row" in run.data.tags]
        assert len(rows) == len(self.store.plan(self.name).by_method())
        runs = [run for run in runs if run not in rows]
        tags = sorted(run.data.tags.get("ordbench.trial", "") for run in runs)
        assert tags == ["", *sorted(results)]
        for run in runs:
            if trial := run.data.tags.get("ordbench.trial"):
                curve = client.get_metric_history(run.info.run_id, "epoch/loss")
                stored = [(e.number, e.loss) for e in self.store.load(trial, History).epochs]
                assert sorted((point.step, point.value) for point in curve) == stored
                assert run.data.metrics["val_qwk"] == results[trial].val["qwk"]
            else:
                url = f"{self.lab.mlflow}/get-artifact?run_id={run.info.run_id}&path=report.html"
                with urllib.request.urlopen(url) as page:
                    assert page.read() == self.store.report(self.name)["report.html"]
        return log


@pytest.fixture
def sweep(lab, cli, tmp_path, request, undisturbed):
    made = Sweep(lab, cli, tmp_path, re.sub(r"\W", "", request.node.name)[5:], undisturbed)
    yield made
    made.release()
    cli("stop", made.file, "--store", made.store.location)


def test_it_waits_for_workers_shares_their_gpus_and_gives_the_report(lab, sweep, tmp_path):
    lab.power_off("one", "two")
    submitted = ordbench(
        *("submit", sweep.file, "--store", sweep.store.location, *sweep.flags),
        *("--gpus-per-trial", 0.5, "--wait-for-nodes", 5),
        cwd=tmp_path,
    )
    assert (submitted.returncode, submitted.stderr) == (0, "")
    assert sweep.status()["done"] == 0
    assert "already running" in sweep.command("submit", *sweep.flags, status=2)
    sweep.until(lambda: "for a node with 1 CPU and 0.5 GPU" in sweep.command("logs"))

    one = lab.start_worker("one", sweep.watch)
    sweep.until(lambda: len(sweep.held(one)) == 2)
    assert list(sweep.held(one).values()) == ["0", "0"]
    sweep.until(lambda: "0 done, 2 running, 0 failed, 8 waiting" in sweep.command("status"))
    sweep.until(lambda: sweep.statuses().count("RUNNING") == 2)
    lab.start_worker("two", sweep.watch)
    log = sweep.check()
    assert "10.77.0.2: Ray was told of a GPU that is not there" in log
    assert f"Report: {sweep.store.location}/sweeps/{sweep.name}/report/report.html" in log
    assert "Test scores" in sweep.command("report", "--out", tmp_path / "report")

    head = lab.hosts["head"].disk
    (upload,) = {file.parent for file in head.glob("tmp/ray/session_2*/**/bundle.json")}
    assert sorted(path.name for path in upload.iterdir()) == ["bundle.json", "ordbench"]
    logs = [file for file in head.glob("tmp/ray/session_2*/logs/**/*") if file.is_file()]
    stored = [sweep.store.files.read(f"sweeps/{sweep.name}/{n}.json") for n in ("job", "plan")]
    seen = b"".join([*map(Path.read_bytes, (upload / "bundle.json", *logs)), *stored])
    for secret in (SECRET, lab.token, S3_CREDENTIALS["AWS_SECRET_ACCESS_KEY"]):
        assert secret.encode() not in seen + submitted.stdout.encode()


def kill_a_trials_process(sweep, host):
    (pid,) = sweep.held(host)
    host.run(f"kill -9 {pid}")
    sweep.until(lambda: "lost its process" in sweep.command("logs"))
    return 1


def kill_a_worker_node(sweep, host):
    host.power_off()
    return 1


def kill_the_driver(sweep, host):
    workers = [process for host in sweep.lab.workers for process in host.processes("ray::Impl")]
    sweep.lab.hosts["head"].processes("python -m ordbench job")[0].kill()
    psutil.wait_procs(workers, 60)
    wait_for(lambda: sweep.status()["job_state"].startswith("failed"))
    assert "Nothing is running it" in sweep.command("status")
    sweep.command("submit", *sweep.flags)
    return len(workers)


def stop_the_job(sweep, host):
    sweep.until(lambda: "RUNNING" in sweep.statuses())
    assert sweep.command("stop").endswith(": stopped.\n")
    assert sweep.status()["drivers"] == 0
    assert sweep.status()["running"] == {}
    assert set(sweep.statuses()) == {"FINISHED", "KILLED"}
    sweep.release()
    assert sweep.command("run", *sweep.flags).splitlines()[-1].startswith("Report: s3://")
    return 2


def refuse_writes(sweep, host):
    sweep.lab.allow_writes(False)
    before = sweep.results()
    for held in sweep.lab.workers:
        sweep.let_go(held)
    time.sleep(5)
    assert sweep.results() == before
    sweep.lab.allow_writes(True)
    return 0


def stop_mlflow_until_the_sweep_has_ended(sweep, host):
    sweep.until(lambda: "RUNNING" in sweep.statuses())
    sweep.lab.stop_mlflow()
    try:
        sweep.release()
        sweep.until(lambda: sweep.store.report(sweep.name))  # So no trial has waited for MLflow.
        sweep.until(lambda: "for MLflow. The results are safe." in sweep.command("logs"))
    finally:
        sweep.lab.start_mlflow()
    return 0


# Each gets a host that is held in a trial's third epoch, and returns how many trials it cut off.
FAILURES = [
    refuse_writes,
    kill_a_trials_process,
    kill_a_worker_node,
    kill_the_driver,
    stop_mlflow_until_the_sweep_has_ended,
]


def test_one_sweep_through_every_failure_in_turn(sweep):
    sweep.submit()
    sweep.check(sum(failure(sweep, sweep.hold()) for failure in FAILURES))


@pytest.mark.exhaustive
@pytest.mark.parametrize("failure", [*FAILURES, stop_the_job])
def test_a_sweep_through(sweep, failure):
    sweep.submit()
    sweep.check(failure(sweep, sweep.hold()))


def test_the_full_track_runs_shrunk_as_a_job(lab, cli, tmp_path, monkeypatch):
    lab.start_worker("one")
    write_full_track(tmp_path)
    monkeypatch.setattr(track, "FOLDER", tmp_path)
    (tmp_path / "annealed.py").write_text(DOC_FILES["annealed.py"])
    file = tmp_path / "mine.yaml"
    mine = "{head: {name: softmax, loss: 'annealed.py:Annealed'}}"
    file.write_text(f"methods: {{mine: {mine}, softmax: {{head: {{name: softmax}}}}}}")  # One job.
    flags = ["--track", "full", "--task", "knee", "--store", "s3://shards/entry"]
    flags += ["--address", lab.dashboard, "--mlflow", "http://127.0.0.1:5000"]
    flags += ["--cpus-per-trial", 1, "--gpus-per-trial", 0, "--out", tmp_path / "entry"]
    with tempfile.TemporaryDirectory(dir="/tmp") as seen_by_all_hosts:
        data = prepare(Path(seen_by_all_hosts), "knee")
        code, output, errors = cli("benchmark", "run", file, "--data", data, *flags)
    assert code == 0, output + errors
    assert "On knee, mine is" in output
    found = of_entry(tmp_path / "entry", track.Track.read("full"))
    assert [(r.method, len(r.final_runs)) for r in found] == [("mine", 2), ("softmax", 2)]


def test_a_node_that_is_not_ready_is_named_before_any_trial(lab, sweep):
    lab.start_worker("one")
    lab.power_off("two")
    lab.start_worker("two", AWS_SECRET_ACCESS_KEY="wrong")
    try:
        output = sweep.command("run", *sweep.flags, status=2)
    finally:
        lab.power_off("two")
    assert "10.77.0.3: cannot use the store" in output
    assert "10.77.0.3: cannot read s3://shards/grey" in output
    assert "10.77.0.2: cannot" not in output
    assert sweep.store.files.names("trials") == []


def test_an_impossible_request_fails_at_once(sweep):
    sweep.lab.start_worker("one")
    output = sweep.command("run", *sweep.flags, "--cpus-per-trial", 64, status=2)
    assert "a trial needs 64 CPU and 1 GPU" in output
    assert "Waiting" not in output


def test_a_store_that_the_cluster_cannot_see_is_refused(sweep, tmp_path):
    output = sweep.command("run", *sweep.flags, "--store", tmp_path / "here", status=2)
    assert "does not see what was submitted" in output


def test_the_cluster_wants_its_token(sweep, monkeypatch, request):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "f" * 64)
    forget_token()
    request.addfinalizer(forget_token)
    assert "wants its token" in sweep.command("submit", *sweep.flags, status=2)
    assert sweep.store.sweeps() == []
