"""The report says when a method may be undertuned."""

from dataclasses import replace

import pytest

from ordbench.reports.content.topics.notes import undertuning
from ordbench.reports.results import Curve, Method, Run, Search, Task

RATES = [1.2e-4, 5e-4, 2e-3, 9e-3]


def said(method):
    return " ".join(undertuning(Task("t", [], [method], [0]), method))


def tuned(winner, tried, space):
    runs = [Run("", 0, 0, 0, {"train.lr": rate}, "done") for rate in tried]
    runs.append(Run("", 1000, 0, 0, {"train.lr": winner}, "done", headline=True))
    return Method("m", runs, len(tried), search=space and Search(4, {"train.lr": space}, False))


@pytest.mark.parametrize("space", [{"log": [1e-4, 1e-2]}, {"choice": RATES}, None])
def test_a_winner_at_the_edge_of_a_search_or_grid_is_named(space):
    assert "edge of its range, with the highest train.lr" in said(tuned(9e-3, RATES, space))
    assert "edge of its range, with the lowest train.lr" in said(tuned(1.2e-4, RATES, space))
    assert said(tuned(2e-3, RATES, space)) == ""


def test_there_is_no_edge_among_two_values_at_zero_or_far_inside_a_range():
    assert said(tuned(1, [1, 2], None)) == ""
    assert said(tuned(0, [0, 1, 2], None)) == ""
    assert said(tuned(9e-3, RATES, {"log": [1e-4, 1]})) == ""


@pytest.mark.parametrize(("kept", "text"), [([3, 3, 1], "in 2 of 3 final runs"), ([3, 2, 1], "")])
def test_runs_that_were_still_improving_at_their_last_epoch_are_counted(kept, text):
    curve = Curve([3, 2, 1], [0.1, 0.2, 0.3])
    runs = [Run("", 0, 0, 0, {}, "done", headline=True, epoch=n, curve=curve) for n in kept]
    assert said(Method("m", runs)).partition(", the validation")[0].removeprefix("m: ") == text


def test_with_folds_an_edge_has_to_win_in_half_of_them():
    def in_folds(*winners):
        by_fold = enumerate(tuned(winner, RATES, None).runs for winner in winners)
        method = Method("m", [replace(run, fold=n) for n, runs in by_fold for run in runs], 4)
        return " ".join(undertuning(Task("t", [], [method], [0], range(3)), method))

    assert "highest train.lr that was tried (in 2 of 3 folds)" in in_folds(9e-3, 2e-3, 9e-3)
    assert in_folds(9e-3, 2e-3, 1.2e-4) == ""
