"""The backbone and the size of the sweep that `init` writes."""

from dataclasses import replace

import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ordbench.bench.planning.planner import Planner
from ordbench.bench.starting import recipes, short_trials
from ordbench.bench.starting.recipes import HEADS, Recipe, recipes_for
from ordbench.bench.starting.short_trials import ShortTrial, choose_recipe
from ordbench.bench.starting.sizing import MOST_SECONDS, USUAL_SECONDS, TimedRecipe
from ordbench.bench.starting.sweep_text import SweepSize, sweep_text
from ordbench.bench.store.selection import trials_left_after
from tests.support import Recorder

CPU = torch.device("cpu")
NETWORK = Recipe("a network", {"name": "small_cnn", "width": 4}, {}, {"lr": 0.01}, 8, 2)
FROZEN = replace(NETWORK, title="features", backbone={**NETWORK.backbone, "frozen": True})


def timed(recipe, epoch_seconds, folds=1, trials_at_once=2):
    return TimedRecipe(recipe, folds, dict.fromkeys(recipe.heads, epoch_seconds), 0, trials_at_once)


@pytest.fixture
def large_images(dataset):
    return replace(dataset, manifest=dataset.manifest.model_copy(update={"size": (224, 224)}))


def test_a_frozen_backbone_has_no_head_that_equals_softmax():
    assert NETWORK.heads == list(HEADS)
    assert FROZEN.heads == ["softmax", "clm", "gp", "unimodal"]


def test_without_a_network_it_trains_from_scratch(large_images, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(recipes, "create_backbone", offline)
    (only,) = recipes_for(large_images, CPU, seen := Recorder())
    assert only.backbone == {"name": "maxpool_cnn"}
    assert only.resize == 112
    assert "cannot be fetched" in seen.notes[0]


@pytest.mark.parametrize(("device", "fine_tunes"), [("cpu", False), ("cuda", True)])
def test_only_a_gpu_tries_fine_tuning(large_images, monkeypatch, device, fine_tunes):
    monkeypatch.setattr(recipes, "create_backbone", lambda *arguments, **options: None)
    monkeypatch.setattr(recipes, "has_bfloat16", lambda device: False)
    found = recipes_for(large_images, torch.device(device), Recorder())
    assert any(r.backbone.get("pretrained") and not r.is_frozen for r in found) == fine_tunes
    assert not any("precision" in recipe.train for recipe in found)


@given(st.floats(1e-3, 1e4), st.integers(1, 20), st.integers(1, 64))
def test_a_sweep_ends_in_time_unless_it_is_the_smallest_fair_one(seconds, folds, at_once):
    sweep = timed(NETWORK, seconds, folds, at_once)
    size = sweep.size
    smallest = SweepSize(NETWORK.fewest_epochs, 3 if folds == 1 else 1, min(folds, 5))
    assert sweep.sweep_seconds <= MOST_SECONDS or size == smallest
    assert sweep.sweep_seconds <= USUAL_SECONDS or size.search_trials == 0
    assert size.runs >= smallest.runs
    assert timed(NETWORK, seconds / 2, folds, at_once).size.runs >= size.runs


@given(st.floats(1e-3, 1e4), st.integers(10, 10**6))
def test_only_a_trial_that_is_cut_short_gets_an_allowance(seconds, images):
    sweep = timed(NETWORK, seconds)
    trial = ShortTrial.of(sweep, images)
    is_whole = (trial.epochs, trial.images) == (sweep.size.epochs, images)
    assert (trial.allowance == 0) == is_whole
    assert 0 <= trial.allowance <= short_trials.LARGEST_ALLOWANCE


@pytest.mark.parametrize(
    ("kappas", "network_seconds", "winner"),
    [
        ((0.5, 0.7), 1, NETWORK),
        ((0.7, 0.69), 1, FROZEN),
        ((0.7, 0.69), 20, NETWORK),  # Its trial has a quarter of the sweep's epochs.
        ((0.5, 0.9), 1000, FROZEN),  # Its sweep would take hours.
        ((None, -0.1), 1, NETWORK),
        ((None, None), 1, FROZEN),
    ],
)
def test_the_best_backbone_that_ends_in_time_wins(
    dataset, monkeypatch, kappas, network_seconds, winner
):
    scores = iter(kappas)
    monkeypatch.setattr(short_trials, "_validation_kappa", lambda *arguments: next(scores))
    candidates = [timed(FROZEN, 0.1), timed(NETWORK, network_seconds)]
    chosen, reasons = choose_recipe(dataset, candidates, CPU, Recorder())
    assert chosen.recipe == winner
    assert reasons[-1].startswith(f"The backbone is {winner.title}")


@pytest.mark.parametrize("size", [SweepSize(2, 3, 1), SweepSize(2, 5, 1, search_trials=8)])
def test_the_file_plans_as_many_trials_as_were_timed(dataset, size):
    text = sweep_text("007", str(dataset.folder), 1, replace(NETWORK, resize=6), size, ["A note."])
    plan = Planner.read(yaml.safe_load(text)).plan
    assert trials_left_after(plan, {}).to_do == len(HEADS) * size.runs
