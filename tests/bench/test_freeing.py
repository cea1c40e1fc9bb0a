"""A process that trains many trials keeps nothing of those that have ended."""

import gc
import weakref

import pytest

from ordbench.bench.execute import run_trial
from ordbench.bench.model import Model
from ordbench.bench.store import Store
from tests.support import first_trial, run_in_process, write_sweep


@pytest.fixture
def backbones(monkeypatch):
    """Weak references to each backbone that is trained, while Python itself collects nothing."""
    seen, fit_scaler = [], Model.fit_scaler

    def watched(model, *arguments):
        seen.append(weakref.ref(model.backbone))
        return fit_scaler(model, *arguments)

    monkeypatch.setattr(Model, "fit_scaler", watched)
    gc.disable()
    yield seen
    gc.enable()


def test_a_trial_frees_its_backbone_as_it_ends(tmp_path, dataset, backbones):
    run_trial(first_trial(tmp_path, dataset), dataset, Store(tmp_path / "store"))
    assert [backbone() for backbone in backbones] == [None]


def test_a_sweep_frees_a_backbone_that_refers_to_itself(tmp_path, dataset, backbones, monkeypatch):
    watched = Model.fit_scaler

    def with_a_cycle(model, *arguments):
        model.backbone.itself = [model.backbone]
        return watched(model, *arguments)

    monkeypatch.setattr(Model, "fit_scaler", with_a_cycle)
    run_in_process(write_sweep(tmp_path, dataset.folder), Store(tmp_path / "store"))
    assert [backbone() for backbone in backbones] == [None] * 4
