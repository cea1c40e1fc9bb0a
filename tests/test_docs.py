"""The docs' examples work as printed."""

import re

import pytest

from ordbench.bench.planning import plan_sweep
from tests.support import ROOT


def blocks(language):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text())]


SWEEPS = blocks("yaml") + [path.read_text() for path in sorted((ROOT / "sweeps").glob("*.yaml"))]


@pytest.mark.parametrize("text", SWEEPS, ids=lambda text: re.search(r"name: (\w+)", text)[1])
def test_sweep_files_plan(text, tmp_path, dataset):
    (tmp_path / "s.yaml").write_text(re.sub(r"path: [\w./]+", f"path: {dataset.folder}", text))
    assert len(plan_sweep(tmp_path / "s.yaml").by_id()) >= 15


def test_the_head_example_runs():
    (example,), names = blocks("python"), {}
    exec(example, names)
    assert names["prediction"].log_probs.shape == (8, 3)
