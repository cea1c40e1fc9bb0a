import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from ordbench.bench.planning import plan_sweep
from ordbench.bench.starting.demo import SWEEP, prepare_demo
from tests.support import ROOT, ordbench, python_path


@pytest.mark.slow
def test_the_demo_runs_from_a_built_wheel_in_another_folder(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    sources = {path.relative_to(ROOT) for path in (ROOT / "ordbench").rglob("*.py")}
    assert [path for path in sources if not (tmp_path / "site" / path).exists()] == []

    # This keeps the test short, and shows that a user's edit is kept.
    (tmp_path / "ordbench-demo").mkdir()
    short = SWEEP.replace("[0, 1, 2, 3, 4]", "[0]").replace("epochs: 10", "epochs: 4")
    (tmp_path / "ordbench-demo/demo.yaml").write_text(short)
    variables = os.environ | {"PYTHONPATH": python_path(tmp_path / "site")}
    done = ordbench("demo", cwd=tmp_path, env=variables)
    assert (done.returncode, done.stderr) == (0, "")
    report = Path(done.stdout.splitlines()[-1].removeprefix("Report: "))
    assert report.is_relative_to(tmp_path)
    assert "labels are generated" in done.stdout
    assert "labels are generated" in report.read_text()
    runs = pd.read_csv(report.with_name("runs.csv")).query("method != 'constant'")
    assert runs.groupby("method").size().tolist() == [1] * 5
    assert runs.val_qwk.between(0.2, 0.97).all()


@pytest.mark.slow
def test_the_demo_is_five_heads_and_the_floor_on_five_seeds(tmp_path):
    plan = plan_sweep(prepare_demo(tmp_path))
    assert len(plan.entries) == 6
    assert len(plan.seeds) == 5
