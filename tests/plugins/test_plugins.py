"""Users' own heads and backbones, from their names to their trials."""

import shutil
import sys

import pytest

from ordbench.bench.execute import run_trial
from ordbench.bench.planning import plan_sweep
from ordbench.bench.planning.planner import Planner
from ordbench.bench.store import Store
from ordbench.errors import InputError
from ordbench.heads import HEADS, create_head
from tests.support import write_sweep

HEAD = """\
import torch
from ordbench.heads.softmax import Softmax
{imports}

class Mine(Softmax):
    def learned(self):
        return {{"version": torch.tensor(VERSION)}}
"""
LOOSE = {"mine.py": HEAD.format(imports="from helper import VERSION"), "helper.py": "VERSION = 1"}
PACKAGE = {
    "lab/__init__.py": "",
    "lab/heads/__init__.py": "",
    "lab/heads/mine.py": HEAD.format(imports="from ..helper import VERSION"),
    "lab/helper.py": "VERSION = 1",
}
LAYOUTS = pytest.mark.parametrize(
    ("files", "name"),
    [
        (LOOSE, "mine.py:Mine"),
        (LOOSE, "mine:Mine"),
        (PACKAGE, "lab/heads/mine.py:Mine"),
        (PACKAGE, "lab.heads.mine:Mine"),
    ],
)


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.fixture
def plan(dataset):
    def planned(folder, name, **options):
        methods = {"m": {"head": {"name": name, **options}}}
        return plan_sweep(write_sweep(folder, dataset.folder, methods=methods, train={"epochs": 1}))

    return planned


def first(plan):
    return next(plan.placed()).trial


@LAYOUTS
def test_an_edit_gives_new_trials_that_run_the_new_code(tmp_path, dataset, plan, files, name):
    store, before = Store(tmp_path / "store"), first(plan(write(tmp_path, files), name))
    assert run_trial(before, dataset, store).learned == {"version": 1}
    next(tmp_path.rglob("helper.py")).write_text("VERSION = 2")
    after = first(plan(tmp_path, name))
    assert after.id != before.id
    assert run_trial(after, dataset, store).learned == {"version": 2}
    with pytest.raises(InputError, match="changed after planning"):
        run_trial(before, dataset, store)


@LAYOUTS
@pytest.mark.parametrize("fate", ["edited", "absent"])
def test_a_node_runs_the_planned_code_from_the_store(tmp_path, dataset, plan, files, name, fate):
    folder, store = write(tmp_path / "driver", files), Store(tmp_path / "store")
    planned = plan(folder, name)
    Planner.read(folder / "sweep.yaml").share_files(store, weights=False)
    next(folder.rglob("helper.py")).write_text("VERSION = 2")
    if fate == "absent":
        shutil.rmtree(folder)
    assert run_trial(first(planned), dataset, store).learned == {"version": 1}


def test_the_id_ignores_the_place_the_spelling_line_ends_and_other_files(tmp_path, plan):
    expected = first(plan(write(tmp_path / "a", LOOSE), "mine.py:Mine")).id
    moved = {f"x y/{name}": text.replace("\n", "\r\n") for name, text in LOOSE.items()}
    moved |= {"x y/my-head.py": "\ufeff" + moved.pop("x y/mine.py"), "x y/unused.py": "1 / 0"}
    assert first(plan(write(tmp_path / "b", moved), "x y\\my-head.py:Mine")).id == expected
    assert first(plan(tmp_path / "a", "mine:Mine")).id == expected
    assert first(plan(tmp_path / "a", "mine:Mine", loss="emd")).id != expected


def test_files_of_one_name_do_not_mix_or_hide_a_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        files = {"random.py": LOOSE["mine.py"], "helper.py": f"VERSION = {number}"}
        write(tmp_path / str(number), files)
    heads = [create_head(f"{number}/random.py:Mine", 2, [1, 1]) for number in (1, 2, 1)]
    assert [head.learned()["version"] for head in heads] == [1, 2, 1]
    assert hasattr(sys.modules["random"], "shuffle")


def test_an_entry_point_names_a_head_but_never_replaces_a_built_in(tmp_path, plan, monkeypatch):
    points = "[ordbench.heads]\nours = lab.heads.mine:Mine\nclm = lab.heads.mine:Mine\n"
    metadata = {
        "lab-1.dist-info/METADATA": "Name: lab\nVersion: 1\n",
        "lab-1.dist-info/entry_points.txt": points,
    }
    monkeypatch.syspath_prepend(write(tmp_path / "site", PACKAGE | metadata))
    monkeypatch.delitem(sys.modules, "lab", raising=False)
    assert HEADS.descriptions()["ours"] == "Plug-in lab.heads.mine:Mine"
    assert first(plan(tmp_path, "ours")).id == first(plan(tmp_path, "lab.heads.mine:Mine")).id
    assert first(plan(tmp_path, "clm")).plugins == {}
    with pytest.raises(InputError, match="Did you mean 'ours'"):
        plan(tmp_path, "our")


BASE = "from ordbench.heads import Head\nfrom ordbench.heads.softmax import Softmax\n"


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("gone.py:Mine", "", "gone.py does not exist"),
        ("gone.away:Mine", "", "no Python source for the module 'gone.away'"),
        ("a b:Mine", "", "expected file.py:Class or module:Class"),
        ("m.py", "", "file.py:Class"),
        (
            "m.py:mine",
            BASE + "class Mine(Softmax): ...",
            "unknown class 'mine'. Did you mean 'Mine'",
        ),
        ("m.py:Mine", "x = 1\nclass Mine(:", "m.py, line 2"),
        ("m.py:Mine", b"# \xe9", "not UTF-8"),
        ("m.py:Mine", "x = 1\nimport gone", "failed at m.py, line 2: ModuleNotFoundError"),
        ("m.py:Mine", "raise SystemExit(0)", "failed at m.py, line 1: SystemExit"),
        ("m.py:Mine", "class Mine: ...", "has to be a subclass of ordbench.heads.Head"),
        ("json:loads", "", "has to be a subclass"),
        ("m.py:Mine", BASE + "class Mine(Head): ...", "has to define loss and predict"),
        ("m.py:Mine", BASE + "class Mine(Softmax):\n class Config: ...", "subclass of Head.Config"),
        (
            "m.py:Mine",
            BASE + "class Mine(Softmax):\n def __init__(self, a, b): ...",
            r"has to take \(in_features, rank_counts, config\)",
        ),
        (
            "m.py:Mine",
            BASE + "class Mine(Softmax):\n def predict(self, features): 1 / 0",
            "ZeroDivisionError.*ordbench check",
        ),
    ],
)
def test_a_mistake_is_named_at_planning(tmp_path, plan, name, source, message):
    with pytest.raises(InputError, match=rf"line \d+: methods.m.head.name: .*{message}"):
        plan(write(tmp_path, {"m.py": source}), name)
