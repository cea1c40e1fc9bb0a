"""A class in place of a plug-in's name: from a module, a script, a notebook or a function."""

import importlib
import inspect
import linecache
import os
import shutil
import subprocess
import sys

import pytest
import torch

from ordbench.backbones import BACKBONES
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Store
from ordbench.errors import InputError
from ordbench.heads import HEADS, create_head
from ordbench.heads.clm import CumulativeLink
from ordbench.heads.conformance import check_batch
from ordbench.heads.softmax import Softmax
from ordbench.plugins import Plugin
from ordbench.plugins.plugin import using_live_classes
from ordbench.testing import check_backbone
from tests.support import ROOT, python_path


@pytest.fixture(autouse=True)
def _private_imports(monkeypatch, tmp_path, cold_cache):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)


def python(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": python_path()} | variables
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def find(cls):
    return HEADS.find(cls, ROOT)


def learned(cls):
    return create_head(cls, 2, [1, 1]).learned()


def saved_copy(plugin):
    """Run the saved text, as a process without the live class does."""
    namespace = {"__name__": __name__}
    exec(plugin.sources().files[plugin.file], namespace)
    return namespace[plugin.name]


def test_a_built_in_class_means_its_name():
    class CumulativeLink2(CumulativeLink): ...

    assert HEADS.built_in_name(CumulativeLink) == "clm"
    assert find(CumulativeLink) is None
    assert HEADS.built_in_name(CumulativeLink2) is None
    assert BACKBONES.built_in_name(BACKBONES.load("small_cnn")) == "small_cnn"


def test_a_class_of_a_module_means_its_file(tmp_path, monkeypatch):
    source = "from ordbench.heads.softmax import Softmax\nclass Mine(Softmax): ...\n"
    (tmp_path / "my_heads.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    imported = importlib.import_module("my_heads").Mine
    assert find(imported) == HEADS.find("my_heads.py:Mine", tmp_path)


SCRIPT = """\
from __future__ import annotations

import functools
import sys
import xml.dom.minidom
from dataclasses import dataclass
from pathlib import Path

import torch.nn.functional as F
from pydantic import PositiveFloat

import helper
from ordbench.bench.store import Store
from ordbench.heads import HEADS, softmax
from ordbench.heads.decoders import DECODERS
from ordbench.plugins.plugin import using_live_classes

print("the script ran", file=sys.stderr)
Path("runs").open("a").write("x")
EPOCHS = 3
NAMES = {"a", "b", "c", "d", "e"}
ALPHA = 0.5


@dataclass
class Scale:
    factor: int = 2


@functools.cache
def scaled(value):
    return Scale().factor * value * Mine.sign


class Base(softmax.Softmax):
    sign = 1


class Mine(Base):
    class Config(Base.Config):
        alpha: PositiveFloat = ALPHA

    def loss(self, features, ranks) -> Unused:
        return F.cross_entropy(self.logits(features), ranks)

    def learned(self):
        tag = xml.dom.minidom.parseString("<a/>").firstChild.tagName
        return [scaled(helper.VALUE), self.config.alpha, tag in NAMES, len(DECODERS)]


plugin = HEADS.find(Mine, Path.cwd())
with using_live_classes():
    assert plugin.load() is Mine
Store(Path("store")).save_sources(plugin.sources())
print(plugin.model_dump_json())
"""
WORKER = """\
import sys
from pathlib import Path
from ordbench.bench.store import Store
from ordbench.heads import create_head
from ordbench.plugins import Plugin

plugin = Store(Path("store")).plugin_here(Plugin.model_validate_json(sys.argv[1]))
print(create_head(plugin.load(), 2, [1, 1]).learned())
"""


@pytest.mark.slow
def test_a_scripts_class_runs_from_the_store_without_the_script(tmp_path, cold_cache):
    def run(script, **variables):
        (tmp_path / "lab/script.py").write_text(script)
        return Plugin.model_validate_json(python("lab/script.py", **variables))

    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/helper.py").write_text("VALUE = 21")
    plugin = run(SCRIPT, PYTHONHASHSEED="1")
    edited = SCRIPT.replace("EPOCHS = 3", "import json\n\nEPOCHS = 30")
    assert run(edited, PYTHONHASHSEED="2") == plugin
    (tmp_path / "lab/helper.py").write_text("VALUE = 0")
    assert run(SCRIPT).digest != plugin.digest

    shutil.rmtree(cold_cache)
    shutil.rmtree(tmp_path / "lab")
    assert python("-c", WORKER, plugin.model_dump_json()) == "[42, 0.5, True, 3]\n"
    assert (tmp_path / "runs").read_text() == "xxx"


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    """Gives a function that runs a cell in IPython, and returns the notebook's variables."""
    from IPython.core.interactiveshell import InteractiveShell

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    linecache.clearcache()  # Of other tests' cells.
    shell = InteractiveShell()

    def run(cell, store_history=True):
        shell.run_cell(cell, store_history).raise_error()
        return shell.user_ns

    run("import torch\nfrom ordbench.heads.softmax import Softmax\nALPHA = 2")
    yield run
    shell.cleanup()


CELL = """\
%env UNUSED=1
class Mine(Softmax):
    def loss(self, features, ranks):
        return ALPHA * super().loss(features, ranks)

    def learned(self):
        return {"alpha": ALPHA}
"""


def test_a_cell_keeps_its_digest_until_the_class_or_a_value_that_it_uses_changes(notebook):
    first = find(notebook(CELL)["Mine"])
    again = notebook(CELL + "unrelated = torch.ones(3)")["Mine"]
    assert find(again) == first
    assert first.load() is not again
    with using_live_classes():
        assert first.load() is again
    assert find(notebook(CELL.replace("ALPHA *", "ALPHA +"))["Mine"]).digest != first.digest
    assert find(again) == first
    notebook("ALPHA = 3")
    assert find(again).digest != first.digest


def test_a_plugin_keeps_the_values_that_it_was_found_with(notebook):
    plugin = find(notebook(CELL)["Mine"])
    notebook("ALPHA = 3")
    with using_live_classes():
        assert learned(plugin.load()) == {"alpha": 2}


@pytest.mark.slow
def test_another_process_loads_a_cells_class_from_the_store(notebook, tmp_path, cold_cache):
    plugin = find(notebook(CELL)["Mine"])
    Store(tmp_path / "store").save_sources(plugin.sources())
    shutil.rmtree(cold_cache)
    assert python("-c", WORKER, plugin.model_dump_json()) == "{'alpha': 2}\n"


@pytest.mark.parametrize("store_history", [True, False])
def test_a_class_without_methods_comes_from_the_newest_cell(notebook, store_history):
    cell = "class Bare(Softmax):\n    class Config(Softmax.Config):\n        loss: str = {!r}"
    for loss in ("emd", "qwk"):
        plugin = find(notebook(cell.format(loss), store_history)["Bare"])
        assert saved_copy(plugin).Config().loss == loss


@pytest.mark.parametrize(
    ("registry", "name"),
    [(HEADS, "clm"), (HEADS, "gp"), (HEADS, "gp_multiclass"), (BACKBONES, "timm")],
)
def test_a_built_in_that_is_pasted_into_a_cell_can_be_saved(notebook, registry, name):
    built_in = registry.load(name)
    pasted = notebook(inspect.getsource(inspect.getmodule(built_in)))[built_in.__name__]
    plugin = registry.find(pasted, ROOT)
    saved = plugin.load()
    assert saved is not pasted
    if registry is HEADS:
        check_batch(create_head(saved, 4, [3, 3, 3]), torch.randn(6, 4), torch.arange(6) % 3)
    else:
        check_backbone(saved, (32, 32), model="test_resnet")


def test_a_helper_in_the_working_folder_is_saved_too(notebook, tmp_path, monkeypatch):
    (tmp_path / "my_helper.py").write_text("def alpha():\n    return 7\n")
    monkeypatch.syspath_prepend("")
    cell = "from my_helper import *\n" + CELL.replace("ALPHA", "alpha()")
    assert "my_helper.py" in find(notebook(cell)["Mine"]).sources().files


def test_a_helper_edited_after_its_import_runs_as_it_was_hashed(notebook, tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text("def alpha():\n    return 7\n")
    monkeypatch.syspath_prepend("")
    mine = notebook("from edited import alpha\n" + CELL.replace("ALPHA", "alpha()"))["Mine"]
    (tmp_path / "edited.py").write_text("def alpha():\n    return 8\n")
    with using_live_classes():
        assert learned(find(mine).load()) == {"alpha": 8}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (CELL + "ALPHA = torch.ones(3)", "the variable 'ALPHA', which is a Tensor"),
        (CELL + "import typing\nALPHA = typing.Literal[1]", "the variable 'ALPHA'"),
        (CELL + "ALPHA = lambda: 1", "the variable 'ALPHA', which is a function"),
        ("exec('class Mine(Softmax):\\n def learned(self): ...')", "source of Mine is missing"),
        ("Mine = type('Made', (Softmax,), {})", "source of Made is missing"),
        (
            "def make(n):\n class Mine(Softmax):\n  def f(self):\n   nonlocal n\n return Mine\n"
            "Mine = make(1)",
            "nonlocal 'n'",
        ),
        (CELL + "class Mine(Mine):\n def f(self): ...", "two different things named 'Mine'"),
    ],
)
def test_a_class_that_cannot_be_saved_is_refused_with_the_reason(notebook, cell, message):
    with pytest.raises(InputError, match=f"{message}.*into a module file"):
        find(notebook(cell)["Mine"])


@pytest.mark.parametrize(
    ("cell", "name"),
    [
        ("class Mine(Softmax):\n alpha = ALPHA\nALPHA = 3", "alpha"),
        ("class Mine(Softmax):\n def f(self, a=ALPHA): ...\nALPHA = 3", "f"),
        (CELL + "Mine.revision = 2", "revision"),
    ],
)
def test_a_cells_class_with_other_values_than_its_source_is_refused(notebook, dataset, cell, name):
    sweep = {"tasks": {"t": {"data": {"path": dataset.folder}}}}
    sweep["methods"] = {"m": {"head": {"name": notebook(cell)["Mine"]}}}
    with pytest.raises(InputError, match=f"its source gives another '{name}'"):
        plan_sweep(sweep)


def test_a_class_that_is_no_head_is_refused():
    with pytest.raises(InputError, match=r"has to be a subclass of ordbench\.heads\.Head"):
        find(dict)


def double(value):
    return 2 * value


def test_a_class_in_a_function_takes_its_closure_along():
    def make(alpha, change):
        class Mine(Softmax):
            @torch.no_grad()
            def learned(self):
                return {"alpha": change(alpha)}

        return Mine

    classes = [make(1, double), make(2, double), make(2, abs)]
    plugins = [find(cls) for cls in classes]
    with using_live_classes():
        assert [plugin.load() for plugin in plugins] == classes
    assert [learned(saved_copy(plugin))["alpha"] for plugin in plugins] == [2, 4, 2]


def test_a_class_body_sees_the_variables_of_a_running_function():
    default = 0.25

    class Mine(Softmax):
        class Config(Softmax.Config):
            alpha: float = default

    assert saved_copy(find(Mine)).Config().alpha == 0.25


def test_a_base_class_comes_before_a_subclass_that_it_uses():
    class Mine(Softmax):
        def learned(self):
            return {"name": Child.__name__}

    class Child(Mine): ...

    assert learned(saved_copy(find(Mine))) == {"name": "Child"}
