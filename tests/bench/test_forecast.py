import time

import pytest
import safetensors.torch

from ordbench.backbones import create_backbone
from ordbench.bench.planning import plan_sweep
from ordbench.bench.running.costs import Forecaster
from ordbench.bench.store import Store
from ordbench.bench.store.selection import load_results
from ordbench.bench.training.optimiser import Optimiser
from tests.support import run_in_process, write_sweep

METHODS = {
    "softmax": {"head": {"name": "softmax"}},
    "longer": {"head": {"name": "softmax"}, "train": {"epochs": 30}},
    "grid": {"head": {"name": "softmax"}, "grid": {"train.lr": [0.1, 0.2]}},
    "two stages": {"head": {"name": "red_svm"}},
    "shared epochs": {"head": {"name": "softmax"}, "feature_method": {"name": "cloc"}},
    "frozen": {"head": {"name": "clm"}, "backbone": {"frozen": True}},
}


def test_time_follows_the_steps_that_are_left(tmp_path, dataset, monkeypatch):
    """The clock gains one second with each optimiser step."""
    steps = []
    monkeypatch.setattr(Optimiser, "step", lambda self, loss: steps.append(None))
    monkeypatch.setattr(time, "thread_time", lambda: len(steps))
    plan = plan_sweep(write_sweep(tmp_path, dataset.folder, methods=METHODS))
    seconds = {name: cost.seconds for _, name, cost in Forecaster(plan).methods({})}
    ratios = [seconds[name] / seconds["softmax"] for name in ("longer", "grid", "two stages")]
    assert ratios == pytest.approx([10, 3, 2])
    assert seconds["shared epochs"] == pytest.approx(seconds["softmax"])


def test_disk_is_near_what_the_sweep_then_takes(tmp_path, dataset, cold_cache, cli):
    backbone = {"name": "small_cnn", "width": 16}
    tasks = {"t": {"data": {"path": str(dataset.folder)}, "backbone": backbone}}
    methods = {name: METHODS[name] for name in ("softmax", "frozen")}
    sweep = write_sweep(tmp_path, dataset.folder, methods=methods, tasks=tasks)
    status, output, _ = cli("plan", sweep, "--estimate")
    assert "The store grows by" in output
    assert not cold_cache.exists()
    assert status == 0

    plan, store = plan_sweep(sweep), Store(tmp_path / "store")
    forecaster = Forecaster(plan)
    stored = sum(cost.stored for *_, cost in forecaster.methods({})) + forecaster.shared.stored
    run_in_process(sweep, store)
    taken = sum(sum(store.files.sizes(folder).values()) for folder in ("trials", "backbones"))
    assert stored == pytest.approx(taken, rel=0.1)
    cached = sum(path.stat().st_size for path in cold_cache.glob("*/*"))
    assert forecaster.cached_bytes == pytest.approx(cached, rel=0.01)
    assert {c.seconds for *_, c in Forecaster(plan).methods(load_results(plan, store))} == {0}


@pytest.mark.parametrize(("weights", "backbones"), [(None, 2), ("start.safetensors", 1)])
def test_features_count_once_for_each_backbone_that_differs(tmp_path, dataset, weights, backbones):
    start = create_backbone("small_cnn", (8, 8), width=4).state_dict()
    safetensors.torch.save_file(start, tmp_path / "start.safetensors")
    method = {"head": {"name": "clm"}, "backbone": {"frozen": True, "weights": weights}}
    forecaster = Forecaster(
        plan_sweep(write_sweep(tmp_path, dataset.folder, methods={"m": method}))
    )
    list(forecaster.methods({}))
    assert forecaster.shared.stored == backbones * sum(tensor.nbytes for tensor in start.values())
