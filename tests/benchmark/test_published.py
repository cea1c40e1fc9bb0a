"""Every published result fits its task and track, and the committed pages follow from them."""

import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score, mean_absolute_error

import ordbench
from ordbench.bench.planning import plan_sweep
from ordbench.benchmark import fingerprints, results, rules, track
from ordbench.benchmark.track import BASELINE, Track
from ordbench.heads import HEADS, LOSSES
from tests.support import ROOT

WITH_RESULTS = [name for name in track.NAMES if (results.PUBLISHED / name).is_dir()]
ESTIMATE = r"[+-]?\d\.\d{3,}(?: \[[^]]+\])?"


@cache
def published(name):
    return results.published(Track.read(name))


def plain(markdown):
    """Drop the markup, and join a difference to an interval that has a cell of its own."""
    return markdown.replace("\\", "").replace("`", "").replace("−", "-").replace(" | [", " [")


def test_the_linear_track_has_every_head_and_loss():
    heads = [method["head"] for method in Track.read("linear").methods.values()]
    assert {head["name"] for head in heads} == set(HEADS.entries) - {"constant"}
    assert {head.get("loss", "nll") for head in heads} == set(LOSSES.entries)


@pytest.mark.parametrize("name", track.NAMES)
def test_a_track_pins_its_backbone_and_ranks_only_pinned_tasks(name):
    definition = Track.read(name)
    assert re.fullmatch("[0-9a-f]{40}", definition.settings["backbone"]["commit"])
    assert all(map(fingerprints.published, definition.ranked_tasks))


def test_the_published_files_take_under_10_mb():
    sizes = [path.stat().st_size for path in results.PUBLISHED.rglob("*.xz")]
    assert 0 < sum(sizes) < 10e6


@pytest.mark.parametrize("name", WITH_RESULTS)
def test_a_published_track_has_each_method_on_each_task_in_a_file_of_its_name(name):
    found = {(result.task, result.method): result for result in published(name)}
    definition = Track.read(name)
    methods = definition.methods
    for task in {*definition.ranked_tasks, *(task for task, _ in found)}:
        assert {method: found[task, method].definition for method in methods} == methods
    folder = results.PUBLISHED / name
    files = [path.relative_to(folder).as_posix() for path in folder.glob("*/*")]
    assert sorted(files) == sorted(result.file_name for result in found.values())


@pytest.mark.parametrize("name", WITH_RESULTS)
def test_each_result_is_on_its_tasks_files_and_has_the_tracks_budget(name):
    definition = Track.read(name)
    settings = definition.settings
    truths = {r.task: r.truth for r in published(name) if r.method == BASELINE}
    for result in published(name):
        pinned, layer = fingerprints.published(result.task), definition.tasks[result.task]
        assert result.fingerprint == pinned.fingerprint
        assert result.truth == truths[result.task]
        sizes = {fold: splits.count("t") for fold, splits in enumerate(pinned.splits)}
        assert {fold: len(truth.ranks) for fold, truth in result.truth.items()} == sizes
        assert result.settings <= settings["search"]["trials"]
        seeds = settings.get("seeds", range(5))
        finals = sorted((run.fold, run.replicate) for run in result.final_runs)
        assert finals == [(fold, seed) for fold in sizes for seed in seeds]
        fixed = settings["train"] | layer.get("train", {})
        for run in result.runs:
            train = run.recipe.options["train"]
            assert all(train[k] == fixed[k] for k in fixed.keys() - rules.OPEN_TRAINING_KEYS)
            assert sum(run.recipe.budget.epochs) <= fixed["epochs"]
            assert run.recipe.options["backbone"].items() >= {
                (k, v) for k, v in settings["backbone"].items() if k in ("model", "commit")
            }
            assert run.headline or not run.test


@pytest.mark.parametrize("name", WITH_RESULTS)
def test_each_result_took_the_setting_that_validation_chose(name):
    for result in published(name):
        for run in (run for run in result.final_runs if run.fresh):
            tried = [r for r in result.runs if r.fold == run.fold and r.val.get("qwk") is not None]
            proposals = [r for r in tried if r.proposal]
            assert max(proposals, key=lambda r: r.val["qwk"]).setting == run.setting


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_RESULTS)
def test_scikit_learn_gives_the_published_scores_from_the_published_ranks(name):
    def kappa(p):
        return cohen_kappa_score(
            p.rank, p.predicted, labels=range(p.num_ranks), weights="quadratic"
        )

    scorers = {
        "qwk": kappa,
        "mae": lambda p: mean_absolute_error(p.rank, p.predicted),
        "accuracy": lambda p: accuracy_score(p.rank, p.predicted),
    }
    for result in published(name):
        for run in result.final_runs:
            scores = {m: score(result.predictions(run, m)) for m, score in scorers.items()}
            assert scores == pytest.approx({metric: run.shown[metric] for metric in scorers})


@pytest.mark.slow
@pytest.mark.parametrize("name", track.NAMES)
def test_a_track_plans_the_searches_that_were_published(name, dataset):
    """An entrant gets today's default ranges, so the published methods need to have had them."""
    definition = Track.read(name)
    settings = dict(definition.settings)
    kept = {k: v for k, v in settings["backbone"].items() if k in ("frozen", "neck")}
    task = definition.tasks["knee"] | {"data": {"path": dataset.folder}}
    changes = {"backbone": kept, "tasks": {"knee": task}, "methods": definition.methods}
    planned = {entry.method: entry.search.space for entry in plan_sweep(settings | changes).entries}
    assert planned.keys() == definition.methods.keys()
    for result in published(name):
        assert result.search.space == planned.get(result.method, result.search.space)


def test_softmax_is_trained_as_well_as_logistic_regression():
    scores = {"softmax": [], "logistic_regression": []}
    for result in published("linear"):
        scores.get(result.method, []).append(result.mean("qwk"))
    assert list(map(len, scores.values())) == [9, 9]
    assert np.mean(scores["softmax"]) > np.mean(scores["logistic_regression"]) - 0.005


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_RESULTS)
def test_the_committed_leaderboard_is_the_one_that_the_results_give(name, tmp_path):
    ordbench.benchmark_table(track=name, out=tmp_path)
    for page in ("leaderboard.md", "leaderboard.html"):
        committed = (ROOT / "reports" / name / page).read_text()
        assert (tmp_path / page).read_text() == committed, "Run `make leaderboards`."


@pytest.mark.slow
def test_a_leaderboard_needs_no_torch(tmp_path):
    code = "import sys, ordbench.cli; sys.modules['torch'] = None; ordbench.cli.main()"
    command = [sys.executable, "-c", code, "benchmark", "table", "--track", "neck", "--out", "o"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    header = (tmp_path / "o/leaderboard.csv").read_text().splitlines()[0]
    assert header.startswith("metric,method,mean,diff,lo,hi,verdict,tasks")


def test_each_figure_in_the_findings_is_in_a_page_that_its_section_links_to():
    sections = plain((ROOT / "reports/README.md").read_text()).split("\n## ")
    assert len(re.findall(ESTIMATE, "".join(sections))) > 5
    for section in sections:
        linked = re.findall(r"[\w-]+/(?:report|leaderboard)\.md", section)
        pages = plain("".join((ROOT / "reports" / name).read_text() for name in linked))
        assert [figure for figure in re.findall(ESTIMATE, section) if figure not in pages] == []
