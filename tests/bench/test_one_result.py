"""A trial's id means one result, whatever has happened in the process or to the files."""

import importlib
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import ordbench
from ordbench.bench.execute import run_trial
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Store
from ordbench.bench.training.trainer import Trainer
from ordbench.data.importing import import_dataset
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError
from ordbench.heads import OrdinalLoss
from tests.support import Recorder, first_trial, graded_listing, run_in_process, write_sweep

LOSS = """
import torch
from ordbench.heads import OrdinalLoss
import {helper} as helper

class Mine(OrdinalLoss):
    costs = torch.ones(3)

    def forward(self, log_probs, ranks):
        loss = torch.nn.functional.nll_loss(log_probs, ranks, self.costs) * helper.weight()
        return loss.clamp(max=helper.LIMIT)
"""
HELPER = (
    "import types\nLIMIT = 1e6\nSTATE = types.SimpleNamespace(w=1)\ndef weight(): return STATE.w\n"
)


@pytest.fixture(autouse=True)
def _own_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(sys.modules, "mlflow", None)
    yield
    for name in [n for n in sys.modules if n.partition(".")[0] in ("mine", "lab", "lab_helper")]:
        del sys.modules[name]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    importlib.invalidate_caches()


def sweep_of(dataset, loss="nll", **method):
    return {
        "name": "tiny",
        "seeds": [0],
        "train": {"epochs": 2, "batch_size": 32, "lr": 0.01},
        "tasks": {"grey": {"data": {"path": str(dataset.folder)}, "backbone": {"width": 2}}},
        "methods": {"m": {"head": {"name": "softmax", "loss": {"name": loss}}} | method},
        "report": {"figures": False},
    }


def outputs(sweep, store):
    run_in_process(sweep, Store(store))
    return ordbench.load_predictions("tiny", store).filter(like="log_p").to_numpy()


@pytest.mark.parametrize("helper", ["lab.helper", "lab_helper"])
def test_a_helper_from_anywhere_on_the_path_counts_in_the_id_and_goes_along(dataset, helper):
    file = f"{helper.replace('.', '/')}.py"
    write({"lab/mine.py": LOSS.format(helper=helper), file: HELPER})
    sweep = sweep_of(dataset, "lab/mine.py:Mine")
    before = outputs(sweep, "store")
    (trial,) = (placed.trial for placed in Store("store").plan("tiny").placed())
    write({file: HELPER.replace("w=1", "w=0")})
    assert trial.id not in plan_sweep(sweep).by_id()
    assert not np.allclose(outputs(sweep, "store"), before)

    Path(file).unlink()
    run_trial(trial, dataset, Store("store"))
    assert np.array_equal(Store("store").predictions(trial.id, "test").log_probs, before)


def test_changing_a_named_plug_ins_module_in_this_process_changes_no_later_run(dataset):
    write({"mine.py": LOSS.format(helper="lab_helper"), "lab_helper.py": HELPER})
    before = outputs(sweep_of(dataset, "mine.py:Mine"), "one")
    importlib.import_module("lab_helper").STATE.w = 0
    assert np.array_equal(outputs(sweep_of(dataset, "mine.py:Mine"), "two"), before)


CHANGES = {
    "a tensor": lambda cls, helper: setattr(cls, "costs", torch.tensor([1.0, 1, 50])),
    "a search space": lambda cls, helper: setattr(cls, "search_space", {"train.lr": {}}),
    "a method": lambda cls, helper: setattr(cls, "take_logged", lambda self: {}),
    "an object": lambda cls, helper: setattr(helper.STATE, "w", 50),
    "a function": lambda cls, helper: setattr(helper, "weight", lambda: 2),
    "a limit that is seldom reached": lambda cls, helper: setattr(helper, "LIMIT", 1e5),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("place", ["module", "script"])
def test_a_class_that_differs_from_its_source_is_refused(dataset, monkeypatch, place, change):
    write({"mine.py": LOSS.format(helper="lab_helper"), "lab_helper.py": HELPER})
    module = importlib.import_module("mine")
    if place == "script":
        del sys.modules["mine"]
        monkeypatch.setitem(sys.modules, "__main__", module)
        module.__name__ = module.Mine.__module__ = "__main__"
    assert len(plan_sweep(sweep_of(dataset, module.Mine)).by_id()) == 1
    change(module.Mine, module.helper)
    with pytest.raises(InputError, match="Mine in this process is not what its source defines"):
        plan_sweep(sweep_of(dataset, module.Mine))


CACHING = """
import torch
from ordbench.heads import OrdinalLoss
CALLS = 0

class Mine(OrdinalLoss):
    cache = {}

    def forward(self, log_probs, ranks):
        global CALLS
        CALLS += 1
        costs = self.cache.setdefault(self.num_ranks, torch.ones(self.num_ranks))
        return torch.nn.functional.nll_loss(log_probs, ranks, costs)
"""


def test_a_class_that_fills_a_cache_and_counts_its_calls_is_still_its_source(dataset):
    write({"mine.py": CACHING})
    sweep = sweep_of(dataset, importlib.import_module("mine").Mine)
    assert plan_sweep(sweep).by_id().keys() == plan_sweep(sweep).by_id().keys()


def test_a_class_that_is_changed_after_planning_changes_no_trial(dataset):
    class Mine(OrdinalLoss):
        weight = 1.0

        def forward(self, log_probs, ranks):
            return self.weight * torch.nn.functional.nll_loss(log_probs, ranks)

    (placed,) = plan_sweep(sweep_of(dataset, Mine)).placed()
    before = run_trial(placed.trial, dataset, Store("one")).val
    Mine.weight = 0.0
    assert run_trial(placed.trial, dataset, Store("two")).val == before


EVERY_KIND = """
import types
import torch
import ordbench
from ordbench.backbones.small_cnn import SmallCNN
from ordbench.heads.softmax import Softmax

STATE = types.SimpleNamespace(w=1.0)

class Head(Softmax):
    def loss(self, features, ranks):
        return STATE.w * super().loss(features, ranks)

class Net(SmallCNN):
    def forward(self, images):
        return STATE.w * super().forward(images)

class Noise(ordbench.Augmentation):
    def __call__(self, images, ranks):
        return images + STATE.w * torch.rand_like(images) / 10, ranks

class Error(ordbench.Metric):
    higher_is_better = False

    def __call__(self, truth, predicted, probs):
        return (abs(truth - predicted) + STATE.w).mean()
"""


@pytest.mark.parametrize("kind", ["Head", "Net", "Noise", "Error"])
def test_every_kind_of_class_is_compared_with_its_source(dataset, kind):
    write({"mine.py": EVERY_KIND})
    mine = importlib.import_module("mine")
    method = {
        "Head": {"head": {"name": mine.Head}},
        "Net": {"backbone": {"name": mine.Net}},
        "Noise": {"data": {"augment": {"custom": mine.Noise}}},
    }
    sweep = sweep_of(dataset, **method.get(kind, {}))
    sweep["select"] = {"metric": mine.Error if kind == "Error" else "qwk"}
    assert len(plan_sweep(sweep).by_id()) == 1
    mine.STATE.w = 2.0
    with pytest.raises(InputError, match=f"{kind} in this process.*other numbers"):
        plan_sweep(sweep)


@contextmanager
def switched(change, value, default):
    change(value)
    try:
        yield
    finally:
        change(default)


STATES = {
    "float64": lambda: switched(torch.set_default_dtype, torch.float64, torch.float32),
    "matmul": lambda: switched(torch.set_float32_matmul_precision, "medium", "highest"),
    "threads": lambda: switched(torch.set_num_threads, 2, 1),
    "autocast": lambda: torch.autocast("cpu"),
    "inference mode": torch.inference_mode,
    "meta device": lambda: torch.device("meta"),
}


def torch_state():
    cudnn = torch.backends.cudnn
    return (
        *(torch.get_default_dtype(), torch.get_default_device(), torch.get_num_threads()),
        *(torch.get_float32_matmul_precision(), torch.is_autocast_enabled("cpu")),
        *(cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32, cudnn.conv.fp32_precision),
        *(torch.is_grad_enabled(), torch.get_rng_state().tolist()),
    )


def use_the_api(dataset, folder, state):
    """Call every function that uses torch, and check that each leaves the state as it was."""
    sweep = sweep_of(dataset, backbone={"frozen": True}) | {"search": {"trials": 1}}
    store, model, quiet = f"{folder}/store", f"{folder}/model", {"observer": Recorder()}
    images = list(np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8))
    calls = [
        lambda: ordbench.plan(sweep, store, estimate=True).left.to_do,
        lambda: ordbench.run(sweep, store, in_process=True, **quiet).runs.val_nll.tolist(),
        lambda: ordbench.status(sweep, store).done,
        lambda: ordbench.export(sweep, model, store, **quiet).val,
        lambda: ordbench.predict(model, images).p_0.tolist(),
        lambda: ordbench.evaluate(sweep, dataset.folder, store, in_process=True).runs.test_nll[0],
        lambda: ordbench.check("emd"),
    ]
    returned = []
    with state:
        torch.default_generator.manual_seed(len(folder))
        before = torch_state()
        for call in calls:
            returned.append(call())
            assert torch_state() == before, len(returned)
    return returned


@pytest.fixture(scope="module")
def undisturbed():
    return []


@pytest.mark.slow
@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
def test_torchs_state_leaks_neither_in_nor_out(dataset, undisturbed, monkeypatch, state):
    undisturbed[:] = undisturbed or use_the_api(dataset, "plain", nullcontext())
    monkeypatch.setenv("ORDBENCH_CACHE", "cache")
    assert use_the_api(dataset, "disturbed", state()) == undisturbed


def test_a_trainer_in_steps_gives_run_trials_result_whatever_happens_between(tmp_path, dataset):
    trial = first_trial(tmp_path, dataset, {"head": {"name": "gp"}})
    before = torch_state()
    expected = run_trial(trial, dataset, Store("one")).val
    assert torch_state() == before
    with STATES["float64"]():
        trainer = Trainer(trial, dataset, Store("two"))
        torch.rand(5)
        assert trainer.run().val == expected


def test_a_plug_in_that_changes_torchs_state_on_import_changes_nobodys(dataset):
    source = LOSS.format(helper="lab_helper") + "torch.set_default_dtype(torch.float64)\n"
    write({"mine.py": source, "lab_helper.py": HELPER})
    before = torch_state()
    assert outputs(sweep_of(dataset, "mine.py:Mine"), "store").dtype == np.float32
    assert torch_state() == before


def import_again():
    import_dataset(graded_listing(30, seed=1), Path("shards"), ImportOptions(overwrite=True))


def save_weights():
    backbone = ordbench.backbones.create_backbone("small_cnn", (8, 8), width=4)
    torch.save(backbone.state_dict(), "start.pt")


@pytest.mark.parametrize(
    ("method", "change", "cause"),
    [
        ({}, import_again, "shards holds other data"),
        ({"backbone": {"weights": "start.pt"}}, save_weights, "start.pt holds other weights"),
        (
            {"head": {"name": "mine.py:Head"}},
            lambda: write({"mine.py": EVERY_KIND + "#"}),
            "edited",
        ),
        ({"head": {"name": "mine.py:Head"}}, lambda: write({"mine.py": "def"}), "edited"),
    ],
)
def test_a_file_never_answers_with_results_from_before_its_inputs_changed(
    tmp_path, cli, store, method, change, cause
):
    import_dataset(graded_listing(30), Path("shards"))
    write({"mine.py": EVERY_KIND})
    save_weights()
    methods = {"m": {"head": {"name": "softmax"}} | method}
    run_in_process(write_sweep(tmp_path, "shards", seeds=[0], methods=methods), store)
    assert "1 done" in cli("status", "sweep.yaml")[1]
    change()
    assert "1 done" not in cli("status", "sweep.yaml")[1]
    for command in (["report"], ["export", "model"], ["evaluate", "shards"]):
        status, _, errors = cli(command[0], "sweep.yaml", *command[1:])
        assert status == 2
        assert cause in errors
    assert cli("report", "tiny", "--no-figures")[0] == 0
