import pytest

from ordbench.bench.planning import plan_sweep
from ordbench.bench.store.selection import choose, load_results, trials_left
from tests.support import made_up_result, write_sweep


@pytest.fixture
def scored(tmp_path, dataset, store):
    """A grid of two settings on two seeds with these validation scores; None is a divergence."""

    def build(scores, metric="qwk", reseed=True):
        methods = {"m": {"head": {"name": "clm"}, "grid": {"train.lr": [0.1, 0.2]}}}
        select = {"metric": metric, "reseed": reseed}
        plan = plan_sweep(write_sweep(tmp_path, dataset.folder, methods=methods, select=select))
        trials = [trial for c in plan.entries[0].candidates for trial in c.trials]
        for trial, score in zip(trials, scores, strict=False):
            store.save(trial.id, made_up_result(score, metric))
        chosen = choose(plan.entries[0], load_results(plan, store), metric)
        return chosen and chosen.varied["train.lr"], trials_left(plan, store)

    return build


@pytest.mark.parametrize(
    ("scores", "metric", "rate"),
    [
        ([0.1, 0.6, 0.4, 0.4], "qwk", 0.2),
        ([0.1, 0.6, 0.4, 0.4], "mae", 0.1),
        ([0.9, None, 0.1, 0.1], "qwk", 0.2),
        ([0.5, 0.5, 0.5, 0.5], "qwk", 0.1),
    ],
)
def test_the_best_mean_on_validation_wins_and_gets_fresh_seeds(scored, scores, metric, rate):
    chosen, left = scored(scores, metric)
    assert chosen == rate
    assert [(t.seed, t.options["train"]["lr"]) for t in left.ready] == [(1000, rate), (1001, rate)]


def test_nothing_is_chosen_from_an_unfinished_grid(scored):
    chosen, left = scored([0.9, 0.9, 0.1])
    assert chosen is None
    assert len(left.done) == 3
    assert len(left.ready) == 1
    assert left.waiting == 2


def test_nothing_is_left_to_do_if_all_diverged(scored):
    chosen, left = scored([None] * 4)
    assert chosen is None
    assert left.to_do == 0


def test_reseeding_can_be_switched_off(scored):
    chosen, left = scored([0.1, 0.1, 0.4, 0.4], reseed=False)
    assert chosen == 0.2
    assert left.to_do == 0
