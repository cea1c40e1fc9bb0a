"""The papers' sweep files, with the commands in their headers, on stand-in data."""

import re

import pandas as pd
import pytest
import yaml

from ordbench.bench.planning.yaml_file import Document
from ordbench.bench.store import Store
from tests import stand_ins
from tests.support import ROOT, run_in_process


@pytest.fixture
def prepared(cli, tmp_path):
    def prepare(name):
        text = (ROOT / "sweeps" / f"{name}.yaml").read_text()
        for command in re.findall(r"#\s+ordbench (shard .*)", text):
            _, placeholder, *rest = command.split()
            kind = placeholder.removesuffix("_FOLDER").lower()
            status, _, errors = cli("shard", getattr(stand_ins, kind)(tmp_path / kind), *rest)
            assert (status, errors) == (0, "")
        (tmp_path / "sweeps").mkdir()
        (tmp_path / "sweeps/s.yaml").write_text(text)
        return tmp_path / "sweeps/s.yaml"

    return prepare


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "trials"),
    [("vargas", 2 * 5 * ((27 + 1) + (9 + 1))), ("liu", 9 * (5 + 20 + 5))],
)
def test_the_whole_design_plans(prepared, cli, name, trials):
    assert f"{trials} trials, 0 done" in cli("plan", prepared(name))[1]


def shrink_vargas(sweep):
    sweep |= {"seeds": [0], "grid": {"train.lr": [1e-3]}}
    for task in sweep["tasks"].values():
        task["grid"]["train.batch_size"][1:] = []
    sweep["tasks"]["adience"]["data"]["augment"] = {"hflip": True, "resize": 32}


def shrink_liu(sweep):
    sweep |= {"folds": [0, 4], "backbone": {"name": "timm", "model": "test_resnet"}}
    sweep["data"]["augment"] = {"resize": 36, "crop": 32}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shrink", "runs"),
    [("vargas", shrink_vargas, 2 * (1 + 3 + 1)), ("liu", shrink_liu, 9 * 3 * 2)],
)
def test_it_runs_shrunk(prepared, cli, tmp_path, name, shrink, runs):
    path = prepared(name)
    sweep = Document.read(path).content
    sweep["train"]["epochs"] = 1
    shrink(sweep)
    path.write_text(yaml.safe_dump(sweep, sort_keys=False))
    run_in_process(path, Store(tmp_path / "ordbench-store"))
    assert cli("report", path, "--no-figures")[::2] == (0, "")
    report = tmp_path / "ordbench-store/sweeps" / name / "report"
    assert pd.read_csv(report / "runs.csv").state.tolist() == ["done"] * runs
    pairs = pd.read_csv(report / "pairwise.csv")
    assert len(pairs) == len(sweep["tasks"]) * (len(sweep["methods"]) - 1)
    assert pairs["diff"].notna().all()
