"""The manual agrees with the code, and builds into a site. test_tutorial.py runs its commands."""

import os
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch

from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Store
from ordbench.bench.store.selection import trials_left
from ordbench.cli.commands import commands
from ordbench.heads import create_feature_method, create_head
from tests.support import DOC_FILES as FILES
from tests.support import DOCS, FIXTURES, ROOT, ordbench, program, write_sweep


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", DOCS, re.DOTALL)


READY = [path for path in sorted(ROOT.glob("sweeps/*.yaml")) if path.stem not in ("vargas", "liu")]
READY += sorted(ROOT.glob("reports/*/sweep.yaml"))
ENTRY = next(text for text in blocks("yaml") if text.startswith("# mine.yaml\nmethods:"))
SWEEPS = [text for text in blocks("yaml") if text != ENTRY] + [path.read_text() for path in READY]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, code in FILES.items():
        (tmp_path / name).write_text(code)
    return tmp_path


def sweep_name(text):
    return re.search(r"(?m)^name: (.*)|^# (\w+)\.yaml$", text)[0].split()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("text", SWEEPS, ids=sweep_name)
def test_sweep_files_plan(text, folder, dataset):
    (folder / "s.yaml").write_text(re.sub(r"path: [\w./]+", f"path: {dataset.folder}", text))
    assert len(plan_sweep(folder / "s.yaml").by_id()) >= 5


@pytest.mark.slow
def test_the_example_of_an_entry_plans_in_a_sweep(folder, dataset):
    (folder / "s.yaml").write_text(f"{ENTRY}tasks: {{a: {{data: {{path: {dataset.folder}}}}}}}")
    assert len(plan_sweep(folder / "s.yaml").by_id()) == 5


def test_the_example_of_a_users_own_loop_runs():
    (example,) = [code for code in blocks("python") if "create_head(" in code]
    names = {}
    exec(example, names)
    assert names["prediction"].log_probs.shape == (8, 3)


def test_the_guides_rank_n_contrast_is_the_built_in_loss(folder):
    features, ranks = torch.randn(12, 5), torch.arange(12) % 4
    guides = runpy.run_path(str(folder / "contrast.py"))["RankNContrast"]
    loss = create_head(guides, 5, [3] * 4).contrast.loss(features, ranks)
    torch.testing.assert_close(
        loss, create_feature_method("rank_n_contrast", 5, [3] * 4)(features, ranks)
    )


def test_the_example_of_a_dict_plans(dataset):
    (example,) = [code for code in blocks("python") if "sweep = {" in code]
    example = example.replace("shards/photos", str(dataset.folder))
    names = {}
    exec(example.replace("run(sweep, in_process=True)", "plan(sweep)"), names)
    assert len(names["done"].plan.by_id()) == 10


def test_the_example_of_votes_imports_their_median(tmp_path, monkeypatch):
    (example,) = [code for code in blocks("python") if "votes_1" in code]
    shutil.copytree(FIXTURES / "cases/vote-counts", tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    ranks = pd.read_parquet("shards/photos/index.parquet")["rank"]
    assert ranks.value_counts().to_dict() == {0: 6, 1: 5, 2: 4}


def test_each_command_line_parses():
    parsers = commands()
    lines = re.findall(r"(?m)(?:^|; do )ordbench (.*?)(?:; done)?$", "".join(blocks("sh")))
    assert len(lines) > 30
    for line in lines:
        name, *arguments = shlex.split(line, comments=True)
        if name not in parsers:
            name += f" {arguments.pop(0)}"
        parsers[name].make_context(name, arguments)


def test_each_flag_in_the_text_exists():
    reference = (ROOT / "docs/reference/commands.md").read_text()
    known = set(re.findall(r"--[a-z-]+", reference)) | {"--allowed-hosts"}  # That one is MLflow's.
    assert set(re.findall(r"`(--[a-z-]+)", DOCS)) - known == set()


def test_each_name_in_the_python_reference_exists():
    text = "".join(page.read_text() for page in ROOT.glob("docs/reference/*python.md"))
    kinds = ("losses", "feature_methods", "metrics", "augmentations")
    groups = {f"ordbench.{kind}" for kind in kinds}  # These are groups of entry points.
    names = set(re.findall(r"`(ordbench\.[\w.]+)", text)) - groups
    assert len(names) > 30
    assert None not in map(pkgutil.resolve_name, names)


def test_each_source_file_that_the_manual_names_exists():
    folders = ("ordbench", "tests", "perf", "sweeps", "deploy", "docs")
    files = [str(path) for folder in folders for path in (ROOT / folder).rglob("*")]
    named = set(re.findall(r"`(\w+/[\w/-]+\.(?:py|yaml|bib))`", DOCS))
    assert len(named) > 15
    assert [name for name in named if not any(file.endswith(name) for file in files)] == []


def test_the_generated_reference_is_current():
    pages = runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]()
    assert len(pages) == 3
    for path, text in pages.items():
        assert path.read_text() == text, "Run `make reference`."


@pytest.mark.slow
def test_the_site_builds_without_a_broken_link_and_searches_offline(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    build = re.search(r"sphinx-build (.*) site", (ROOT / "Makefile").read_text())[1].split()
    command = [sys.executable, "-m", "sphinx", *build, tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")

    requested = []
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=offline)
        page = browser.new_page()
        page.on("request", lambda request: requested.append(request.url))
        page.goto((tmp_path / "README.html").as_uri())
        page.get_by_placeholder("Search").fill("KubeRay")
        page.keyboard.press("Enter")
        page.locator("#search-results a", has_text="Run on a cluster").first.click()
        expect(page.get_by_role("heading", name="Run on a cluster")).to_be_attached()
    assert [url for url in requested if not url.startswith(tmp_path.as_uri())] == []


@pytest.mark.slow
def test_the_plug_ins_are_short_and_pass_their_checks(folder, cli):
    assert len(FILES["adjacent.py"].splitlines()) < 30
    assert len(FILES["contrast.py"].splitlines()) < 40
    assert len(FILES["blend.py"].splitlines()[1:]) < 10  # The first line is the file's name.
    assert "passed all" in cli("check", "blend.py:Blend")[1]
    assert "passed all" in cli("check", "spread.py:Spread")[1]
    for command in re.findall("(?m)^ordbench (check .*)", DOCS):
        assert "passed all" in cli(*command.split())[1]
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
