import os
import signal
import sys

import pytest
import torch
from hypothesis import settings

from ordbench.bench.store import Store
from ordbench.cli import main
from ordbench.data import importing
from ordbench.data.importing import import_dataset
from ordbench.data.options import ImportOptions
from ordbench.loopback import NO_TELEMETRY
from ordbench.process import collect_less_often
from tests.support import graded_listing, python_path, without_progress

os.environ.update(NO_TELEMETRY)  # For the tests' own MLflow clients.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["PYTHONPATH"] = python_path()
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Two workers share the cores, and idle threads spin.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
collect_less_often()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run the files with slow tests first, so that short files even out the workers' ends."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORDBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORDBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def store(tmp_path):
    """Empty, and where `cli` looks for one."""
    return Store(tmp_path / "ordbench-store")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["ordbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        output, errors = capsys.readouterr()
        return end.value.code, output, without_progress(errors)

    return call


@pytest.fixture(scope="session")
def folded(tmp_path_factory):
    """The images of `dataset` in three folds and 18 shards."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(importing, "SHARD_IMAGES", 10)
        folder = tmp_path_factory.mktemp("data") / "folded"
        return import_dataset(graded_listing(), folder, ImportOptions(folds=3))


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """180 images of 90 patients in three ranks. Tests that damage it take a copy."""
    return import_dataset(graded_listing(), tmp_path_factory.mktemp("data") / "grey")
