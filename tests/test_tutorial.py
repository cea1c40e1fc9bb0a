"""The tutorial's commands, as printed and in order."""

import re
import shlex
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.support import ROOT, graded_pixels, ordbench, program

PAGE = (ROOT / "docs/tutorial.md").read_text()
GRADES = ["none", "mild", "severe"]


def write_photos(folder):
    folder.mkdir()
    rng, rows = np.random.default_rng(0), []
    for number in range(120):
        name, rank = f"{number + 1:04}.jpg", number // 2 % 3
        Image.fromarray(graded_pixels(rank, rng, 40)).save(folder / name)
        rows.append((name, GRADES[rank], f"p{number // 2}"))
    labels = pd.DataFrame(rows, columns=["image", "grade", "patient"])
    labels.to_csv(folder / "labels.csv", index=False)
    return labels


@pytest.mark.slow
def test_the_tutorial_leads_to_a_table_and_a_model(cli, tmp_path):
    program("pdflatex")
    labels = write_photos(tmp_path / "photos")
    (tmp_path / "sweep.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        name, *arguments = shlex.split(line)
        if name != "ordbench":
            subprocess.run([name, *arguments], check=True, capture_output=True)
        elif arguments[0] == "run":  # Ray needs a process that has not imported it yet.
            done = ordbench(*arguments, cwd=tmp_path)
            assert (done.returncode, done.stderr) == (0, "")
            assert "Trained 45 trials" in done.stdout
        else:
            assert cli(*arguments)[::2] == (0, ""), line

    table = subprocess.check_output([program("pdftotext"), "paper/tables.pdf", "-"], text=True)
    summary = pd.read_csv("paper/summary.csv").query("metric == 'qwk'")
    assert sorted(summary.method) == ["clm", "corn", "softmax"]
    assert all(f"{abs(mean):.3f}" in table for mean in summary["mean"])
    assert (pd.read_csv("grades.csv")["rank"] == labels.grade).mean() > 0.5
