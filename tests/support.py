"""Small data sets, sweep files and command lines that tests share."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from ordbench.bench.model import Model
from ordbench.bench.model.weights import stored_state
from ordbench.bench.planning.planner import Planner
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running import executor
from ordbench.bench.running.driver import Driver
from ordbench.bench.running.progress import Observer
from ordbench.bench.running.scheduler import Scheduler
from ordbench.bench.store import Result, paths
from ordbench.bench.store.leases import Heartbeat, claim
from ordbench.bench.store.selection import ResultCache
from ordbench.data.listing import Item, Listing
from ordbench.scoring.predictions import Predictions

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
GOLDEN = json.loads((FIXTURES / "golden" / "heads.json").read_text())
COMMAND = [sys.executable, "-m", "ordbench"]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
DOCS = "".join(
    page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
)
DOC_FILES = {
    name: code for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", DOCS, re.S)
}
"""The docs' examples that begin with a file's name."""


def golden(name):
    return GOLDEN[name]["cases"]


def graded_pixels(rank, rng, size=8):
    """Brighter with the rank, and noisy enough that ranks overlap."""
    level = 70 + 50 * rank + rng.normal(0, 18)
    return (level + rng.normal(0, 20, (size, size, 3))).clip(0, 255).astype(np.uint8)


def graded_listing(patients=90, seed=0):
    rng = np.random.default_rng(seed)
    items = [
        Item(f"p{patient}{side}", graded_pixels(patient % 3, rng), str(patient % 3), f"p{patient}")
        for patient in range(patients)
        for side in "LR"
    ]
    return Listing(items, origin="a test")


def write_images(folder, names, size=8):
    rng = np.random.default_rng(0)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(graded_pixels(1, rng, size)).save(folder / name)


def write_sweep(folder, data, /, **changes):
    sweep = {
        "name": "tiny",
        "seeds": [0, 1],
        "train": {"epochs": 3, "batch_size": 16, "lr": 0.01},
        "tasks": {
            "grey": {"data": {"path": str(data)}, "backbone": {"name": "small_cnn", "width": 4}}
        },
        "methods": {"softmax": {"head": {"name": "softmax"}}, "clm": {"head": {"name": "clm"}}},
    }
    path = folder / "sweep.yaml"
    path.write_text(yaml.safe_dump(sweep | changes, sort_keys=False))
    return path


def first_trial(folder, dataset, layer=(), **changes):
    method = {"head": {"name": "clm"}, "data": {"augment": "mild"}} | dict(layer)
    if "decoder" in method["head"]:
        changes = {"select": {"decoder": "own"}} | changes
    sweep = write_sweep(folder, dataset.folder, methods={"m": method}, **changes)
    return next(Planner.read(sweep).plan.placed()).trial


def stored_model(trial, manifest, store):
    model = Model.build(store.on_this_node(trial), manifest)
    model.load_state_dict(stored_state(trial.id, store))
    return model.eval()


def epoch_of(split, batch_size, augment, sampling, seed):
    """Images and ranks, as training sees them."""
    for batch in split.drawn(batch_size, augment, sampling, seed):
        yield split.augmented(batch, augment), batch.ranks


def make_predictions(rank, predicted, num_ranks, group=None, probs=None):
    images = np.arange(len(rank)).astype(str).astype(object)
    with np.errstate(divide="ignore"):
        log_probs = None if probs is None else np.log(probs)
    groups = images if group is None else np.asarray(group).astype(str).astype(object)
    return Predictions(num_ranks, images, groups, np.array(rank), np.array(predicted), log_probs)


def same_images(a, b):
    names = ("num_ranks", "image", "group", "rank")
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for name in names)


def made_up_result(score, metric="qwk"):
    """With this validation score and its opposite on test; diverged for None."""
    scores = {} if score is None else {"val": {metric: score}, "test": {metric: -score}}
    cost = {"seconds": 1, "parameters": 1, "threads": 1, "device": "cpu", "versions": {}}
    return Result(state="done" if scores else "diverged", finished=time.time(), **scores, **cost)


def without_progress(errors):
    """Drop the lines that a command logs now and then, since only a slow run has them."""
    return re.sub(r"(?m)^[A-Z][a-z ]+: [\d,]+ of [\d,]+\n", "", errors)


def python_path(*first):
    """PYTHONPATH for a test's process: these folders, `tests/startup`, and this checkout."""
    folders = [*first, ROOT / "tests" / "startup", ROOT, os.environ.get("PYTHONPATH")]
    return os.pathsep.join(map(str, filter(None, folders)))


def ordbench(*arguments, cwd, env=None):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    done.stderr = without_progress(done.stderr)
    return done


def mlflow_runs(store):
    """The trials' runs, without the report's."""
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{store}/mlflow.db")
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client, client.search_runs(experiments, "tags.`ordbench.trial` != ''")


class Recorder(Observer):
    """An observer that keeps what it is told."""

    def __init__(self):
        self.ends, self.notes = [], []

    def ended(self, placed, end, progress):
        self.ends.append((placed, end))

    def note(self, text):
        self.notes.append(text)


def announce(store, **fields):
    """Make a driver known to the store."""
    heartbeat = Heartbeat(**{"sweep": "tiny", "time": time.time()} | fields)
    store.files.write(paths.heartbeat(heartbeat.driver), heartbeat.to_bytes())
    return heartbeat.driver


def winners_of_races(store, trials):
    """Let six drivers claim each of that many trials at once, and count who holds each."""
    drivers, together = [announce(store) for _ in range(6)], threading.Barrier(6)

    def race(trial, driver):
        together.wait(60)  # All six threads are running before any of them claims.
        return claim(store, str(trial), driver)

    with ThreadPoolExecutor(6) as pool:
        claims = [list(pool.map(race, [trial] * 6, drivers)) for trial in range(trials)]
    return [sum(not held.is_superseded(store) for held in filter(None, made)) for made in claims]


def scheduler_of(sweep, store):
    planner = Planner.read(sweep)
    scheduler = Scheduler(planner, ResultCache(store), Recorder())
    planner.save(store)
    return scheduler


def run_in_process(sweep, store, train=None):
    """Train as `run --in-process` does, but spare the test MLflow and the report.

    `train(store, claim)` takes the place of real training.
    """
    driver = Driver(Planner.read(sweep), store, RunOptions(in_process=True), Recorder())
    with pytest.MonkeyPatch.context() as patch:
        if train:
            patch.setattr(executor, "work", lambda config, claim, progress: train(store, claim))
        driver.train(executor.Executor())
    assert driver.scheduler.is_over
    return driver.scheduler, driver.observer


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or unavailable(f"{names[0]} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.25)
    return value


def advised(refusal):
    """The keywords for each reading that a refusal offers, parsed from its lines of flags."""
    readings = []
    for line in re.findall(r"(?m)^    (.*)", str(refusal)):
        keywords = {}
        for word in shlex.split(line):
            if word.startswith("--"):
                flag, _, word = word[2:].partition("=")
                values = keywords.setdefault(flag.replace("-", "_"), [])
            values += [word] if word else []
        readings.append({k: v if v[1:] else v[0] if v else True for k, v in keywords.items()})
    return readings
