"""The tutorial's commands in order, and then each guide's opening example in the same folder."""

import contextlib
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from typer.testing import CliRunner

from ordbench.cli.commands import app
from tests.support import ROOT, graded_pixels, ordbench, program

pytestmark = pytest.mark.slow

TUTORIAL = (ROOT / "docs/start/tutorial.md").read_text()
GUIDES = {page.stem: page.read_text() for page in sorted(ROOT.glob("docs/guides/*.md"))}
NEED_MORE = {"benchmark", "clusters"}
"""These need nine data sets or a cluster. The tests of those subjects cover them."""
GRADES = ["none", "mild", "severe"]
NOTEBOOK = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
cell = shell.run_cell(sys.stdin.read())
cell.raise_error()
assert "Findings" in shell.display_formatter.format(cell.result, ["text/html"])[0]["text/html"]
assert "ray" not in sys.modules
shell.user_ns["done"].summary.to_csv("notebook-summary.csv", index=False)
shell.user_ns["grades"].to_csv("notebook-grades.csv", index=False)
"""


def write_photos(folder, first=0):
    folder.mkdir()
    rng, rows = np.random.default_rng(first), []
    for number in range(first, first + 120):
        name, rank = f"{number + 1:04}.jpg", number // 2 % 3
        Image.fromarray(graded_pixels(rank, rng, 40)).save(folder / name)
        rows.append((name, GRADES[rank], f"p{number // 2}", ("female", "male")[number // 2 % 2]))
    labels = pd.DataFrame(rows, columns=["image", "grade", "patient", "sex"])
    labels.to_csv(folder / "labels.csv", index=False)


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def save_files(page, folder):
    """Save each example whose first line is a comment with its name."""
    for code, name in re.findall(r"```\w+\n([#%] (\w+\.\w+)\n.*?)```", page, re.DOTALL):
        (folder / name).write_text(code)


def run_commands(page, folder, on_ray=()):
    """Run a page's commands, and return what they print."""
    printed = ""
    for line in "".join(blocks("sh", page)).splitlines():
        name, *arguments = shlex.split(line, comments=True)
        if name != "ordbench":
            subprocess.run([program(name), *arguments], cwd=folder, check=True, capture_output=True)
        elif arguments[0] in on_ray:  # Ray needs a process that has not imported it yet.
            done = ordbench(*arguments, cwd=folder)
            assert (done.returncode, done.stderr) == (0, "")
            printed += done.stdout
        else:
            if arguments[0] == "run":
                arguments.append("--in-process")
            with contextlib.chdir(folder):
                done = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert done.exit_code == 0, done.output
            printed += done.stdout
    return printed


def outline(text):
    """Give the lines without what a smaller run changes: numbers, verdicts and the winner."""
    text = re.sub(r"[-+<]?\d[\d.]*|inconclusive|equivalent|worse|(?<=Exported )\w+", "_", text)
    return {" ".join(line.split()) for line in text.splitlines() if line}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The tutorial's files, with a smaller sweep."""
    folder = tmp_path_factory.mktemp("tutorial")
    write_photos(folder / "photos")
    write_photos(folder / "other", first=200)
    save_files(TUTORIAL, folder)
    (folder / "results.csv").write_text(blocks("text", GUIDES["compare"])[0])
    sweep = yaml.safe_load((folder / "sweep.yaml").read_text())
    sweep |= {"seeds": [0, 1], "train": {"epochs": 3, "batch_size": 16}}
    sweep["report"]["figures"] = False
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
    return folder


@pytest.fixture(scope="module", autouse=True)
def tutorial_output(folder):
    return run_commands(TUTORIAL, folder, on_ray=["run"])


def test_the_tutorial_leads_to_a_papers_table_and_grades(folder, tutorial_output):
    assert "Trained 18 trials" in tutorial_output
    assert outline(blocks("text", TUTORIAL)[-1]) - outline(tutorial_output) == set()
    table = subprocess.check_output([program("pdftotext"), folder / "article.pdf", "-"], text=True)
    summary = pd.read_csv(folder / "paper/summary.csv").query("metric == 'qwk'")
    assert sorted(summary.method) == ["clm", "corn", "softmax"]
    assert all(f"{abs(mean):.3f}" in table for mean in summary["mean"])
    assert "Table 1 compares the heads" in table
    labels = pd.read_csv(folder / "photos/labels.csv")
    assert (pd.read_csv(folder / "grades.csv")["rank"] == labels.grade).mean() > 0.5


def test_the_notebook_gives_the_same_table_and_grades(folder):
    ran = subprocess.run(
        [sys.executable, "-c", NOTEBOOK],
        input=blocks("python", TUTORIAL)[0],
        cwd=folder,
        env=os.environ | {"IPYTHONDIR": str(folder / "ipython")},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    for notebook, commands in (("summary.csv", "paper/summary.csv"), ("grades.csv", "grades.csv")):
        assert pd.read_csv(folder / f"notebook-{notebook}").equals(pd.read_csv(folder / commands))


@pytest.mark.parametrize("name", sorted(GUIDES.keys() - NEED_MORE - {"cohorts"}))
def test_a_guides_opening_example_prints_what_it_shows(name, folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    opening = GUIDES[name].partition("\n## ")[0]
    save_files(opening, folder)
    printed = run_commands(opening, folder)
    assert outline(blocks("text", opening)[-1]) - outline(printed) == set()


def test_the_guide_to_cohorts_scores_another_cohort_and_subgroups(folder):
    printed = run_commands(GUIDES["cohorts"], folder, on_ray=["evaluate"])
    assert "6 runs on" in printed
    assert outline(blocks("text", GUIDES["cohorts"])[0]) - outline(printed) == set()
    external = pd.read_csv(folder / "external/summary.csv").query("metric == 'qwk'")
    assert external.n.tolist() == [2, 2, 2]
    assert external["mean"].max() > 0.5
    assert set(pd.read_csv(folder / "by-sex/subgroups.csv").level) == {"female", "male"}
