"""Every module and public name of the release 3efd30f still imports. The list never changes."""

import importlib
import subprocess
import sys
import warnings

import pytest
import torch

from tests.support import FIXTURES, first_trial

RELEASED = {
    module: names
    for module, *names in map(str.split, (FIXTURES / "released-names.txt").read_text().splitlines())
}
OFFERED_PACKAGES = ("heads", "backbones", "testing", "plugins", "reports.stats")
OFFERED_NAMES = """
from ordbench import __version__, load_model, load_predictions, load_runs
from ordbench.bench.execute import run_trial
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Store
from ordbench.bench.trial import Trial
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.manifest import Dataset
"""


@pytest.mark.parametrize("path", RELEASED)
def test_each_name_imports_and_only_a_moved_one_warns(path):
    with warnings.catch_warnings(action="ignore"):
        module = importlib.import_module(path)
    is_offered = path.removeprefix("ordbench.").startswith(OFFERED_PACKAGES)
    for name in RELEASED[path]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            getattr(module, name)
        told = [w for w in caught if str(w.message).startswith(f"{path}.{name} is deprecated")]
        stays = name in vars(module) or is_offered or f" {name}" in OFFERED_NAMES
        if stays:
            assert not (told and is_offered), name
        else:
            assert [w.category for w in told] == [DeprecationWarning], name


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_the_names_that_are_still_offered_give_no_warning():
    assert run_python(OFFERED_NAMES).stderr == ""


def test_the_warning_points_at_the_users_line_and_names_the_new_place():
    warned = run_python("from ordbench.reports.metrics import METRICS").stderr.splitlines()
    assert warned[-1] == (
        "<string>:1: DeprecationWarning: ordbench.reports.metrics.METRICS is deprecated. "
        "Use ordbench.scoring.metrics.METRICS."
    )


def test_a_star_import_gets_the_old_names():
    code = "from ordbench.reports.metrics import *; print(isinstance(METRICS['qwk'], Metric))"
    assert run_python(code).stdout == "True\n"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_removed_training_loop_still_trains_a_model(tmp_path, dataset):
    from ordbench.bench.model import Model
    from ordbench.bench.training import fit
    from ordbench.data.loading import SplitImages

    trial, epochs = first_trial(tmp_path, dataset), []
    splits = [SplitImages.load(dataset, 0, name, torch.device("cpu")) for name in ("train", "val")]
    fit(Model.build(trial, dataset.manifest), trial, *splits, epochs.append)
    assert [epoch.number for epoch in epochs] == [1, 2, 3]
    assert epochs[-1].loss < epochs[0].loss


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_removed_optimiser_functions_still_step():
    from ordbench.bench.optimisers import Group, initial_state, step
    from ordbench.bench.trial import TrainSettings

    weight, settings = torch.ones(1, requires_grad=True), TrainSettings()
    states = {weight: initial_state(weight, settings)}
    for _ in range(2):
        weight.grad = torch.ones(1)
        step(Group([weight], 0.1, 0.1, 0), states, settings)
    assert weight.item() == pytest.approx(0.8)
    assert states[weight]["step"] == 2


def test_a_name_that_never_existed_is_an_import_error():
    with pytest.raises(ImportError, match="cannot import name 'Shop'"):
        from ordbench.bench.store import Shop  # noqa: F401
