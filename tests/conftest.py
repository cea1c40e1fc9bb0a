import os

import pytest
import torch
from hypothesis import settings

from ordbench.bench.loopback import NO_TELEMETRY
from ordbench.data.importing import import_dataset
from tests.support import graded_listing

os.environ.update(NO_TELEMETRY)  # For the tests' own MLflow clients.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORDBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """180 images of 90 patients in three ranks. Tests that damage it take a copy."""
    return import_dataset(graded_listing(), tmp_path_factory.mktemp("data") / "grey")
