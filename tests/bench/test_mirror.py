"""The mirror against a real MLflow database."""

import json
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import ordbench
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Epoch, Failure, History, Store
from ordbench.bench.tracking import mirror
from ordbench.bench.tracking.experiment import Experiment
from ordbench.bench.tracking.server import Server
from perf.made_up import MadeUp, Spec
from tests.support import Recorder, made_up_result, write_sweep

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("mlflow"))
        yield Server(None), folder


@pytest.fixture(autouse=True)
def _beside_the_database(server, monkeypatch):
    monkeypatch.chdir(server[1])


@pytest.fixture
def mirrored(server, tmp_path, dataset, request):
    """One trial of a sweep, with ways to write its history and to read its runs."""

    class Mirrored:
        name, store, client = request.node.name, Store(tmp_path), server[0].client
        store.save_plan(plan := plan_sweep(write_sweep(tmp_path, dataset.folder, name=name)))
        trial = next(plan.placed()).trial.id

        def experiment(self):
            return Experiment(server[0], self.store, self.name)

        def trained(self, losses, started=1.0):
            epochs = [
                Epoch(number=n, loss=loss, val={"qwk": 0.5, "nll": None}, time=started + n)
                for n, loss in enumerate(losses, 1)
            ]
            self.store.save(self.trial, History(started=started, epochs=epochs))

        def runs(self):
            runs = server[0].runs(self.experiment().id)
            return [run for run in runs if "ordbench.row" not in run.data.tags]

        def only_run(self):
            (run,) = self.runs()
            points = self.client.get_metric_history(run.info.run_id, "epoch/loss")
            return run.info, [value for _, value in sorted((p.step, p.value) for p in points)]

    return Mirrored()


def test_a_resumed_trial_keeps_its_run_and_each_point_once(mirrored):
    mirrored.trained([3, 2, 1])
    mirrored.experiment().follow(mirrored.trial)
    mirrored.experiment().complete(running={mirrored.trial})
    assert mirrored.only_run()[0].status == "RUNNING"
    mirrored.experiment().complete(running=())
    assert (first := mirrored.only_run()[0]).status == "KILLED"

    mirrored.trained([3, 2], started=50)
    (experiment := mirrored.experiment()).follow(mirrored.trial)
    assert mirrored.only_run()[0].status == "RUNNING"
    mirrored.trained([3, 2, 1, 0.5], started=50)
    mirrored.store.save(mirrored.trial, made_up_result(0.5))
    experiment.follow(mirrored.trial)
    run, curve = mirrored.only_run()
    assert run.run_id == first.run_id
    assert run.status == "FINISHED"
    assert curve == [3, 2, 1, 0.5]


@pytest.mark.parametrize("again", [[3, 2.5, 1], [3, 2]], ids=["other", "shorter"])
def test_a_run_with_values_that_no_longer_hold_is_replaced(mirrored, again):
    mirrored.trained([3, 2, 1])
    mirrored.experiment().follow(mirrored.trial)
    mirrored.trained(again, started=50)
    mirrored.store.save(mirrored.trial, made_up_result(0.5))
    mirrored.experiment().complete(running=())
    assert mirrored.only_run()[1] == again


def test_a_failure_that_is_mended_leaves_one_finished_run_without_its_reason(mirrored):
    mirrored.store.save(mirrored.trial, Failure(reason="a bad disk", traceback="", finished=2))
    mirrored.experiment().complete(running=())
    assert mirrored.only_run()[0].status == "FAILED"
    mirrored.trained(range(200, 0, -1))
    mirrored.store.save(mirrored.trial, made_up_result(0.5))
    mirrored.experiment().complete(running=())
    (run,) = mirrored.runs()
    assert run.info.status == "FINISHED"
    assert run.data.tags["ordbench.reason"] == ""
    assert run.data.tags["ordbench.group"] == "grey / softmax"
    assert len(mirrored.only_run()[1]) == 200


def test_twins_from_lost_replies_or_another_machine_become_one_run(mirrored):
    for _ in range(3):
        mirrored.client.create_run(
            mirrored.experiment().id, tags={"ordbench.trial": mirrored.trial}
        )
    mirrored.trained([3, 2])
    mirrored.store.save(mirrored.trial, made_up_result(0.5))
    mirrored.experiment().complete(running=())
    assert mirrored.only_run()[0].status == "FINISHED"
    assert mirrored.only_run()[1] == [3, 2]


def test_a_run_that_left_the_plan_does_not_stay_running(mirrored):
    mirrored.client.create_run(mirrored.experiment().id, tags={"ordbench.trial": "dropped"})
    mirrored.experiment().complete(running=())
    assert mirrored.only_run()[0].status == "KILLED"


def test_the_latest_report_is_the_artifact_of_one_run(mirrored, server):
    runs = []
    for text in ("old", "new", "new"):
        shutil.rmtree(
            f"{mirrored.store.location}/sweeps/{mirrored.name}/report", ignore_errors=True
        )
        mirrored.store.save_report(mirrored.name, {"report.html": text, "figures/a.pdf": b"%"})
        mirrored.experiment().complete(running=())
        runs.append(mirrored.only_run()[0].run_id)
    assert runs[0] != runs[1] == runs[2]
    (folder,) = server[1].glob(f"mlartifacts/*/{runs[2]}/artifacts")
    assert (folder / "report.html").read_text() == "new"
    assert (folder / "figures/a.pdf").exists()


def test_a_server_is_waited_for_during_two_minutes(mirrored, server, monkeypatch, capfd):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(pauses))

    def finish_after_an_outage(seconds):
        def connect():
            if time.monotonic() < seconds:
                raise ConnectionRefusedError
            return server[0]

        pauses.clear()
        mirror.finish(connect, mirrored.store, mirrored.name, is_remote=True)

    mirrored.trained([3, 2])
    with pytest.raises(ConnectionRefusedError):
        finish_after_an_outage(seconds=130)
    assert mirrored.runs() == []
    finish_after_an_outage(seconds=110)
    assert mirrored.only_run()[1] == [3, 2]
    assert capfd.readouterr().out.count("Waiting up to 120 s for MLflow") == 2


def made_up(folder, name, methods, **sizes):
    plan, store = MadeUp(methods, **{"seeds": 2, "images": 100} | sizes).write(folder)
    store.save_plan(plan.model_copy(update={"name": name}))
    return store


def by_kind(server, experiment):
    """The rows by their name, and the trials' runs."""
    runs = list(server.runs(experiment.id))
    rows = {run.info.run_name: run for run in runs if "ordbench.row" in run.data.tags}
    return rows, [run for run in runs if "ordbench.trial" in run.data.tags]


def test_each_method_has_a_row_with_the_reports_numbers_and_its_runs_beneath(server, tmp_path):
    methods = {
        "softmax": Spec("softmax"),
        "clm": Spec(search=3),
        "gp": Spec("gp", grid={"head.a": [1, 2]}),
    }
    store = made_up(tmp_path, "rows", methods)
    report = ordbench.report("rows", store.location, figures=False, observer=Recorder())
    (experiment := Experiment(server[0], store, "rows")).complete(running=())
    rows, trials = by_kind(server[0], experiment)
    assert sorted(rows) == ["eyes / clm", "eyes / gp", "eyes / softmax"]
    for pair in report.pairwise.itertuples():
        row = rows[f"eyes / {pair.a}"]
        summary = report.summary.query("method == @pair.a and metric == 'qwk'").iloc[0]
        expected = [summary["mean"], summary.sd, summary.n, pair.diff, pair.lo, pair.hi]
        names = ("mean", "sd", "n", "diff", "lo", "hi")
        assert [row.data.metrics[f"summary/qwk_{n}"] for n in names] == pytest.approx(expected)
        assert row.data.tags["verdict"].startswith(pair.verdict)
        beneath = [r.data for r in trials if r.data.tags["mlflow.parentRunId"] == row.info.run_id]
        headline = [r.metrics["test_qwk"] for r in beneath if r.tags["ordbench.role"] == "headline"]
        assert len(beneath) > len(headline) == 2
        assert sum(headline) / 2 == pytest.approx(summary["mean"])
    assert all(run.inputs.dataset_inputs[0].dataset.name == "no-images" for run in trials)
    description = server[0].client.get_experiment(experiment.id).tags["mlflow.note.content"]
    assert "softmax" in description.splitlines()[0]
    assert description.splitlines()[-1].startswith("- Methods are judged by")
    view = server[0].client.get_experiment(experiment.id).tags["mlflow.sharedViewState.methods"]
    assert json.loads(view)["selectedColumns"][0] == "tags.`verdict`"


def test_a_row_has_the_mean_curves_of_the_epochs_that_all_its_runs_have(server, tmp_path):
    store = made_up(tmp_path, "curves", {"softmax": Spec("softmax")})
    client, experiment = server[0].client, Experiment(server[0], store, "curves")

    def mirrored_after(*losses):
        for trial, own in zip(store.plan("curves").by_id(), losses, strict=True):
            epochs = [
                Epoch(number=n, loss=loss, val={"qwk": loss / 8} if n > 1 else {}, time=n)
                for n, loss in enumerate(own, 1)
            ]
            store.save(trial, History(started=0, epochs=epochs))
        experiment.complete(running=())
        (row,) = by_kind(server[0], experiment)[0].values()
        return row.info.run_id

    def curve(run, name):
        return sorted((point.step, point.value) for point in client.get_metric_history(run, name))

    row = mirrored_after([4, 2, 1], [6, 4])
    assert curve(row, "mean/loss") == [(1, 5), (2, 3)]
    assert curve(row, "mean/val_qwk") == [(2, 3 / 8)]
    assert mirrored_after([4, 2, 1], [6, 4]) == row
    assert curve(mirrored_after([4, 2, 1], [2]), "mean/loss") == [(1, 3)]


def test_a_released_mirror_gets_its_rows_and_keeps_its_runs(server, tmp_path):
    store = made_up(tmp_path, "released", {"softmax": Spec("softmax")})
    client, experiment = server[0].client, Experiment(server[0], store, "released")
    for trial in store.plan("released").by_id():
        client.create_run(experiment.id, 0, {"ordbench.trial": trial})
    before = {run.info.run_id for run in by_kind(server[0], experiment)[1]}
    experiment.complete(running=())
    rows, trials = by_kind(server[0], experiment)
    (row,) = rows.values()
    assert row.data.tags["n"] == "2"
    assert {run.info.run_id for run in trials} == before
    assert {run.data.tags["mlflow.parentRunId"] for run in trials} == {row.info.run_id}


def test_long_names_are_cut_to_fit(server, tmp_path):
    store = made_up(tmp_path, "long", {"x" * 9000 + end: Spec() for end in "ab"})
    (experiment := Experiment(server[0], store, "long")).complete(running=())
    rows, trials = by_kind(server[0], experiment)
    assert (len(rows), len(trials)) == (2, 4)


def test_two_stores_with_one_sweep_name_leave_each_other_alone(server, tmp_path):
    shared = Server(f"sqlite:///{server[1]}/mlflow.db")
    stores = [made_up(tmp_path / name, "same", {name: Spec()}) for name in ("mine", "yours")]
    for store in stores * 2:
        Experiment(shared, store, "same").complete(running=())
    for name, store in zip(("mine", "yours"), stores, strict=True):
        rows, trials = by_kind(shared, Experiment(shared, store, "same"))
        assert list(rows) == [f"eyes / {name}"]
        assert [run.info.status for run in trials] == ["FINISHED"] * 2


def test_a_refused_login_names_the_variables_that_hold_it(mirrored):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refusing) as refusing:
        threading.Thread(target=refusing.serve_forever, daemon=True).start()
        with pytest.raises(ordbench.StepError, match="MLFLOW_TRACKING_PASSWORD") as error:
            ordbench.ui(mirrored.store.location, mlflow=f"http://127.0.0.1:{refusing.server_port}")
        refusing.shutdown()
    assert "--allowed-hosts" not in str(error.value)
