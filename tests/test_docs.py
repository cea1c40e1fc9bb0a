"""The docs' examples work as printed."""

import os
import pkgutil
import re
import subprocess
import sys

import pandas as pd
import pytest

from ordbench.backbones import BACKBONES
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Store
from ordbench.bench.store.selection import trials_left
from ordbench.bench.trial import TrainSettings
from ordbench.data.loading.augment import PRESETS, Augment
from ordbench.heads import HEADS, LOSSES
from tests.support import DOC_FILES as FILES
from tests.support import DOCS, ROOT, ordbench, write_sweep


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", DOCS, re.DOTALL)


READY = [path for path in sorted(ROOT.glob("sweeps/*.yaml")) if path.stem not in ("vargas", "liu")]
READY += sorted(ROOT.glob("reports/*/sweep.yaml"))
SWEEPS = blocks("yaml") + [path.read_text() for path in READY]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, code in FILES.items():
        (tmp_path / name).write_text(code)
    return tmp_path


@pytest.mark.parametrize("text", SWEEPS, ids=lambda text: re.search(r"name: ([\w-]+)", text)[1])
def test_sweep_files_plan(text, folder, dataset):
    (folder / "s.yaml").write_text(re.sub(r"path: [\w./]+", f"path: {dataset.folder}", text))
    assert len(plan_sweep(folder / "s.yaml").by_id()) >= 5


def test_the_example_of_a_users_own_loop_runs():
    (example,) = [code for code in blocks("python") if "create_head(" in code]
    names = {}
    exec(example, names)
    assert names["prediction"].log_probs.shape == (8, 3)


def test_each_link_leads_to_a_file_and_its_heading():
    broken = []
    for page in [ROOT / "README.md", ROOT / "reports/README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            text = target.read_text() if anchor and target.is_file() else ""
            headings = [
                re.sub(r"[^\w -]", "", h.lower()) for h in re.findall(r"(?m)^#+ (.*)", text)
            ]
            if not target.exists() or (
                anchor and anchor not in (h.replace(" ", "-") for h in headings)
            ):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_each_name_in_the_python_reference_exists():
    names = re.findall(r"`(ordbench\.[\w.]+)", (ROOT / "docs/python.md").read_text())
    assert len(names) > 30
    assert None not in map(pkgutil.resolve_name, names)


def test_every_option_is_documented():
    configs = [r.load(name).Config for r in (HEADS, LOSSES, BACKBONES) for name in r.entries]
    keys = [key for settings in (*configs, Augment, TrainSettings) for key in settings.model_fields]
    assert [k for k in (*keys, *PRESETS) if not re.search(rf"[`.{{ ]{k}[`:]", DOCS)] == []


@pytest.mark.slow
def test_the_plug_ins_are_short_and_pass_their_checks(folder):
    assert len(FILES["adjacent.py"].splitlines()) < 30
    for command in re.findall("(?m)^ordbench (check .*)", DOCS):
        assert "passed all" in ordbench(*command.split(), cwd=folder).stdout
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    tested = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert "1 passed" in tested.stdout


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_plug_ins_train_on_ray_and_an_edit_retrains_only_its_own_trials(folder, dataset):
    methods = {
        "softmax": {"head": {"name": "softmax"}},
        "adjacent": {"head": {"name": "adjacent.py:Adjacent", "smoothing": 0.1}},
        "patches": {"head": {"name": "regression"}, "backbone": {"name": "patches:Patches"}},
    }
    tasks = {"grey": {"data": {"path": str(dataset.folder)}}}
    sweep, elsewhere = (
        write_sweep(folder, dataset.folder, methods=methods, tasks=tasks),
        folder / "x",
    )
    elsewhere.mkdir()
    done = ordbench("run", sweep, cwd=elsewhere)
    assert (done.returncode, done.stderr) == (0, "")
    runs = pd.read_csv(elsewhere / "ordbench-store/sweeps/tiny/report/runs.csv")
    assert (runs.groupby("method").val_qwk.mean() > 0.5).to_dict() == dict.fromkeys(methods, True)

    (folder / "adjacent.py").write_text(FILES["adjacent.py"].replace("-1, 1", "-2, 2"))
    left = trials_left(plan_sweep(sweep), Store(elsewhere / "ordbench-store")).ready
    assert [trial.head for trial in left] == ["Adjacent"] * 2
