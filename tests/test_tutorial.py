"""The tutorial's commands as printed and in order, and then its notebook cell."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.support import ROOT, graded_pixels, ordbench, program

PAGE = (ROOT / "docs/tutorial.md").read_text()
GRADES = ["none", "mild", "severe"]
ON_RAY = {"run": "Trained 45 trials", "evaluate": "15 runs on"}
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
    return labels


@pytest.mark.slow
def test_the_commands_and_the_notebook_give_the_same_table_and_grades(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    program("pdflatex")
    labels = write_photos(tmp_path / "photos")
    write_photos(tmp_path / "other", first=200)
    for name, language in (("sweep.yaml", "yaml"), ("article.tex", "latex")):
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1])
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        name, *arguments = shlex.split(line)
        if name != "ordbench":
            subprocess.run([name, *arguments], check=True, capture_output=True)
        elif arguments[0] in ON_RAY:  # Ray needs a process that has not imported it yet.
            done = ordbench(*arguments, cwd=tmp_path)
            assert (done.returncode, done.stderr) == (0, "")
            assert ON_RAY[arguments[0]] in done.stdout
        else:
            assert cli(*arguments)[::2] == (0, ""), line

    table = subprocess.check_output([program("pdftotext"), "article.pdf", "-"], text=True)
    summary = pd.read_csv("paper/summary.csv").query("metric == 'qwk'")
    assert sorted(summary.method) == ["clm", "corn", "softmax"]
    assert all(f"{abs(mean):.3f}" in table for mean in summary["mean"])
    assert (pd.read_csv("grades.csv")["rank"] == labels.grade).mean() > 0.5
    assert "Table 1 compares the heads" in table
    external = pd.read_csv("external/summary.csv").query("metric == 'qwk'")
    assert external.n.tolist() == [5, 5, 5]
    assert external["mean"].max() > 0.5
    assert set(pd.read_csv("by-sex/subgroups.csv").level) == {"female", "male"}

    cell = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    ran = subprocess.run(
        [sys.executable, "-c", NOTEBOOK], input=cell, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert pd.read_csv("notebook-summary.csv").equals(pd.read_csv("paper/summary.csv"))
    assert pd.read_csv("notebook-grades.csv").equals(pd.read_csv("grades.csv"))
