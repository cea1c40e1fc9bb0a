import pytest

import ordbench
from tests.data.importing import CASES
from tests.support import Recorder, write_images


@pytest.fixture
def shard(tmp_path, monkeypatch):
    """Imports from within a case's folder, or else from the test's own."""

    def call(source=".", case=None, **flags):
        monkeypatch.chdir(CASES / case if case else tmp_path / "in")
        out = tmp_path / "out"
        return ordbench.shard(source, out, overwrite=True, observer=Recorder(), **flags)

    return call


@pytest.fixture
def twelve(tmp_path):
    """Twelve images in the folder `in`, and their rows."""
    write_images(tmp_path / "in", [f"im{n}.png" for n in range(12)])
    return [(f"im{n}.png", n % 3) for n in range(12)]
