"""The published benchmark covers every method, and its figures follow from its scores."""

import re

import pandas as pd
import pytest
import yaml

import ordbench
from ordbench.bench.planning import plan_sweep
from ordbench.heads import HEADS, LOSSES
from perf.findings import FOLDER
from perf.findings.__main__ import files
from perf.findings.collect import collect
from perf.findings.tracks import Track
from perf.made_up import MadeUp, Spec
from tests.support import DOC_FILES, ROOT

SWEEPS = {
    "frozen": ["benchmark"],
    "tenth": ["benchmark-tenth"],
    "scratch": ["benchmark-scratch", "benchmark-scratch-folds"],
}
ESTIMATE = r"[+-]?\d\.\d{3,}(?: \[[^]]+\])?"


def sweeps(track):
    return [yaml.safe_load((ROOT / f"sweeps/{name}.yaml").read_text()) for name in SWEEPS[track]]


def plain(markdown):
    """Drop the markup, and join a difference to an interval that has a cell of its own."""
    return markdown.replace("\\", "").replace("`", "").replace("−", "-").replace(" | [", " [")


def test_the_frozen_track_has_every_head_and_loss():
    heads = [method["head"] for method in sweeps("frozen")[0]["methods"].values()]
    assert {head["name"] for head in heads} == set(HEADS.entries) - {"constant"}
    assert {head.get("loss", "nll") for head in heads} == set(LOSSES.entries)


@pytest.mark.parametrize("name", SWEEPS)
def test_a_track_has_a_finished_run_of_each_method_for_each_seed_and_fold(name):
    track = Track.read(FOLDER / name)
    assert set(track.tasks) == {task for sweep in sweeps(name) for task in sweep["tasks"]}
    counts = track.runs.pivot_table("qwk", ["task", "fold"], "method", "count")
    assert (counts.groupby("task").sum() >= 5).all(axis=None)
    for sweep in sweeps(name):
        seeds = len(sweep["seeds"]) if "seeds" in sweep else 5
        assert set(counts) == set(sweep["methods"])
        assert (counts.loc[list(sweep["tasks"])] == seeds).all(axis=None)


def test_the_two_end_to_end_sweeps_have_one_recipe():
    large, small = sweeps("scratch")
    different = {key for key in large | small if large.get(key) != small.get(key)}
    assert different == {"name", "seeds", "tasks"}


@pytest.mark.slow
def test_ones_own_loss_is_one_line_and_adds_only_its_own_trials(tmp_path, dataset):
    (tmp_path / "mine.py").write_text(DOC_FILES["annealed.py"].replace("Annealed", "Mine"))
    text = (ROOT / "sweeps/benchmark.yaml").read_text()
    task = f"tasks: {{grey: {{data: {{path: {dataset.folder}}}}}}}\nmethods:"
    text = re.sub(r"(?s)tasks:.*\nmethods:", task, text)

    def planned(text):
        (tmp_path / "s.yaml").write_text(text)
        return {
            placed.trial.id: placed.method for placed in plan_sweep(tmp_path / "s.yaml").placed()
        }

    before, after = planned(text), planned(text.replace("# mine:", "mine:"))
    assert before.items() < after.items()
    assert {after[trial] for trial in after.keys() - before.keys()} == {"mine"}


@pytest.mark.parametrize("folds", [1, 3])
def test_collected_scores_give_the_intervals_and_verdicts_of_a_report(tmp_path, folds):
    methods = {"softmax": Spec("softmax", 0.6), "clm": Spec(), "regression": Spec("regression")}
    plan, store = MadeUp(methods, ("a", "b", "c"), 3, 100, folds).write(tmp_path / "store")
    collect(plan, store, tmp_path / "track")
    track, report = (
        Track.read(tmp_path / "track"),
        ordbench.report(plan.name, store.location, figures=False),
    )
    for ours, table in (
        (track.pooled("qwk"), report.table("pooled")),
        (track.comparisons("qwk", "b"), report.table("pairwise").query("task == 'b'")),
    ):
        assert sorted(table.a) == sorted(ours) == ["clm", "regression"]
        for row in table.itertuples():
            c = ours[row.a]
            found = (c.difference.diff, c.difference.lo, c.difference.hi, c.p_holm)
            assert found == pytest.approx((row.diff, row.lo, row.hi, row.p_holm), abs=1e-4)
            assert c.verdict == row.verdict


def test_validation_chooses_a_method_in_each_fold_whatever_its_test_score():
    rows = [(0, "a", 0.6, 0.1), (0, "b", 0.5, 0.9), (1, "a", 0.4, 0.9), (1, "b", 0.5, 0.2)]
    runs = pd.DataFrame(rows, columns=["fold", "method", "val_qwk", "qwk"]).assign(task="t")
    assert Track(runs, pd.DataFrame()).chosen_on_validation("t").method.tolist() == ["a", "b"]


@pytest.mark.slow
def test_the_committed_tables_are_those_that_the_scores_give():
    rebuilt = files(FOLDER)
    assert rebuilt["tables.md"] == (FOLDER / "tables.md").read_bytes()
    assert {f"figures/{path.name}" for path in FOLDER.glob("figures/*")} < rebuilt.keys()


def test_each_figure_in_the_findings_is_one_of_the_tables():
    sections = plain((ROOT / "reports/README.md").read_text()).split("\n## ")
    assert len(re.findall(ESTIMATE, "".join(sections))) > 5
    for section in sections:
        linked = [ROOT / "reports" / name for name in re.findall(r"[\w-]+/report\.md", section)]
        tables = plain("".join(path.read_text() for path in [FOLDER / "tables.md", *linked]))
        assert [figure for figure in re.findall(ESTIMATE, section) if figure not in tables] == []


@pytest.mark.parametrize("page", ["README.md", "reports/README.md", "reports/benchmark/tables.md"])
def test_each_page_of_results_says_that_the_heads_were_under_trained(page):
    assert "under-trained" in (ROOT / page).read_text()[:1500]
