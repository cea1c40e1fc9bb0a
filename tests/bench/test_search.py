"""Searches, mostly with made-up scores, so that hundreds of trials cost nothing."""

import math
import random
import shutil
import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordbench.bench.planning import plan_sweep
from ordbench.bench.planning.planner import Planner
from ordbench.bench.planning.ranges import Range
from ordbench.bench.planning.searching import pruning
from ordbench.bench.planning.searching.even_points import even_point
from ordbench.bench.planning.searching.proposing import propose
from ordbench.bench.results.from_store import gather
from ordbench.bench.running.failures import failure_from
from ordbench.bench.store import History, Store
from ordbench.bench.store.selection import ResultCache, load_results
from ordbench.bench.trial import Trial
from ordbench.data.loading.batches import SplitImages
from ordbench.errors import InputError
from ordbench.heads import HEADS
from ordbench.scoring.user_metrics import ChosenMetric
from tests.support import made_up_result, run_in_process, scheduler_of, write_sweep

LR = {"train.lr": {"log": [1e-5, 1]}}
SOFTMAX = {"softmax": {"head": {"name": "softmax"}}}


def peak_at_a_hundredth(store, claim):
    """On test, the worse on validation is the better."""
    rate = store.load(claim.trial, Trial).options["train"]["lr"]
    score = 1 - abs(math.log10(rate) + 2) / 3
    store.save(claim.trial, made_up_result(score))


@pytest.fixture
def sweep(tmp_path, dataset):
    def write(trials=6, wave=2, prune=False, **changes):
        search = {"trials": trials, "wave": wave, "prune": prune, "defaults": "space" in changes}
        return write_sweep(tmp_path, dataset.folder, **{"search": search, "space": LR} | changes)

    return write


def proposed(store):
    return [[c.varied for c in entry.candidates] for entry in store.plan("tiny").entries]


def test_each_method_gets_the_budget_and_its_winner_five_fresh_seeds(sweep, store):
    path = sweep(trials=24, wave=4, seeds=[0, 1, 2, 3, 4])
    assert Planner.read(path).advance(ResultCache(store)).to_do == 2 * (24 + 5)
    assert run_in_process(path, store, peak_at_a_hundredth)[0].trained == 2 * (24 + 5)
    for entry in store.plan("tiny").entries:
        errors = [abs(math.log10(c.varied["train.lr"]) + 2) for c in entry.candidates]
        (winner,) = [candidate for candidate in entry.candidates if candidate.fresh]
        assert winner is entry.candidates[errors.index(min(errors))]
        assert [(t.seed, t.final) for t in winner.fresh] == [(s, True) for s in range(1000, 1005)]
        assert {(t.seed, t.final) for c in entry.candidates for t in c.trials} == {(0, False)}


def test_without_reseeding_the_winner_trains_on_the_sweeps_own_seeds(sweep, store):
    run_in_process(sweep(select={"reseed": False}, methods=SOFTMAX), store, peak_at_a_hundredth)
    assert [p.trial.seed for p in store.plan("tiny").placed() if p.trial.final] == [0, 1]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, dataset):
    """A search's file, and its plan after a run of one trial at a time."""
    folder = tmp_path_factory.mktemp("undisturbed")
    path = write_sweep(folder, dataset.folder, search={"trials": 8, "wave": 2}, space=LR)
    run_in_process(path, store := Store(folder / "store"), peak_at_a_hundredth)
    return path, store.plan("tiny")


@pytest.mark.slow
@settings(max_examples=6)
@given(st.integers(0, 1000), st.integers(1, 6))
def test_no_order_of_finishing_or_restart_changes_a_search(undisturbed, seed, workers):
    path, plan = undisturbed
    draw = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        rough = Store(folder)
        schedule, claims, trained = scheduler_of(path, rough), [], []
        while not schedule.is_over:
            while len(claims) < workers and (claim := schedule.next()):
                claims.append(claim)
            if draw.random() < 0.15:
                shutil.rmtree(f"{folder}/searches", ignore_errors=True)  # Replay needs none.
                schedule, claims = scheduler_of(path, rough), []
            elif claims:
                peak_at_a_hundredth(rough, claim := claims.pop(draw.randrange(len(claims))))
                trained.append(claim.trial)
                schedule.returned(claim.trial)
        assert rough.plan("tiny") == plan
        assert sorted(trained) == sorted(plan.by_id())


@pytest.mark.parametrize("first", [1, 3, 7])
def test_raising_the_budget_continues_a_search(sweep, store, tmp_path, first):
    run_in_process(sweep(trials=first), store, peak_at_a_hundredth)
    _, seen = run_in_process(sweep(trials=12), store, peak_at_a_hundredth)
    assert sum(not placed.trial.final for placed, _ in seen.ends) == 2 * (12 - first)
    run_in_process(sweep(trials=12), at_once := Store(tmp_path / "other"), peak_at_a_hundredth)
    assert store.plan("tiny") == at_once.plan("tiny")
    assert run_in_process(sweep(trials=first), store)[0].trained == 0


def test_recorded_proposals_outlast_another_optuna(sweep, store, monkeypatch):
    run_in_process(sweep(), store, peak_at_a_hundredth)
    monkeypatch.setattr(
        "ordbench.bench.planning.searching.proposing.propose",
        lambda *_, **__: (0, {"train.lr": 0.5}),
    )
    assert run_in_process(sweep(), store)[0].trained == 0


def test_a_search_never_loads_the_test_split_and_prunes_what_lags(sweep, store, monkeypatch):
    loaded, load = [], SplitImages.load
    monkeypatch.setattr(SplitImages, "load", lambda *a, **k: loaded.append(a[2]) or load(*a, **k))
    train, select = {"epochs": 6, "batch_size": 16}, {"metric": "qwk", "decoder": "own"}
    path = sweep(trials=8, prune=True, methods=SOFTMAX, train=train, select=select)
    run_in_process(path, store)
    assert loaded == ["train", "val"] * 8 + ["train", "val", "test"] * 2

    (entry,), results = store.plan("tiny").entries, load_results(store.plan("tiny"), store)
    states = [results[candidate.trials[0].id].state for candidate in entry.candidates]
    assert states[:4] == ["done"] * 4
    assert "pruned" in states
    for candidate, state in zip(entry.candidates, states, strict=True):
        (trial,) = candidate.trials
        curve = pruning.best_so_far(store.load(trial.id, History), ChosenMetric.parse("qwk"))
        below = [
            bar is not None and v < bar for v, bar in zip(curve, trial.prune_below, strict=False)
        ]
        assert (len(curve) < 6) == (state == "pruned")
        assert any(below) == (state == "pruned")
        assert not any(below[:-1])
        assert results[trial.id].test == {}
        assert not (bool(candidate.fresh) and state != "done")
    (method,) = [
        m for m in gather(store.plan("tiny"), store).tasks[0].methods if m.name == "softmax"
    ]
    assert [run.seed for run in method.headline] == [1000, 1001]


def test_the_pruning_threshold_is_the_median_so_far_after_a_third_of_the_epochs():
    curves = [[0.1, 0.2, 0.3, 0.4, 0.5, 0.6], [0.0, 0.5], [-math.inf, 0.1, 0.1, 0.9, 0.9, 0.9]]
    assert pruning.thresholds(curves, 6) == (None, 0.2, 0.3, 0.5, 0.5)
    assert pruning.thresholds(curves[:1], 6) == ()


def test_divergence_and_lack_of_memory_steer_a_search_and_stop_nothing(sweep, store):
    def train(store, claim):
        rate = store.load(claim.trial, Trial).options["train"]["lr"]
        if rate < 1e-3:
            raise MemoryError
        store.save(claim.trial, made_up_result(None if rate > 0.1 else 0.5))

    schedule, seen = run_in_process(sweep(trials=30, methods=SOFTMAX), store, train)
    finals = [placed.varied["train.lr"] for placed, _ in seen.ends if placed.trial.final]
    assert len(finals) == 2
    assert 1e-3 <= finals[0] <= 0.1
    assert all("lower train.batch_size" in f.reason for f in schedule.failures.values())
    assert schedule.failures
    assert sum(1e-3 <= varied["train.lr"] <= 0.1 for varied in proposed(store)[0][15:]) > 7


def test_a_crash_holds_up_its_own_search_until_a_later_run(sweep, store, tmp_path):
    first = plan_sweep(sweep()).entries[0].candidates[0].trials[0].id

    def train(store, claim):
        if claim.trial == first:
            raise OSError("a bad disk")
        peak_at_a_hundredth(store, claim)

    schedule, _ = run_in_process(sweep(), store, train)
    assert list(schedule.failures) == [first]
    assert list(map(len, proposed(store))) == [4, 6]
    assert not failure_from(OSError("a bad disk")).out_of_memory
    run_in_process(sweep(), store, peak_at_a_hundredth)
    run_in_process(sweep(), calm := Store(tmp_path / "calm"), peak_at_a_hundredth)
    assert store.plan("tiny") == calm.plan("tiny")


@given(st.integers(0, 2**63), st.floats(1e-9, 1e6), st.floats(1e-6, 1e3))
def test_proposals_lie_in_their_ranges(seed, low, growth):
    high = low * (1 + growth)
    choices = ({"hflip": True}, "flips", None, 1)
    space = {
        "a": Range("log", (low, high)),
        "b": Range("uniform", (-high, low)),
        "c": Range("int", (-2, 5)),
        "d": Range("log_int", (1, 300)),
        "e": Range("choice", choices),
    }
    scored = [(even_point([space], n, seed), m) for n, m in enumerate([0.3, -math.inf, 0.1])]
    point = propose([space], scored, seed)
    assert point == propose([space], scored, seed)
    for branch, values in (point, *(earlier for earlier, _ in scored)):
        assert all(space[key].values[0] <= values[key] <= space[key].values[1] for key in "abcd")
        assert branch == 0
        assert type(values["c"]) is int
        assert type(values["d"]) is int
        assert values["e"] in choices


@given(st.integers(0, 2**63), st.sampled_from([2, 4, 8, 16]))
def test_the_first_points_have_one_value_in_each_part_of_every_range(seed, budget):
    whole = Range("int", (0, budget - 1))
    space = dict.fromkeys(["train.lr", "train.weight_decay", "head.a", "head.b"], whole)
    points = [even_point([space], number, seed)[1] for number in range(budget)]
    for key in space:
        assert sorted(point[key] for point in points) == list(range(budget))


def test_the_points_differ_by_task_and_fold_and_not_by_method(tmp_path, folded):
    task = {"data": {"path": str(folded.folder)}}
    methods = {name: {"head": {"name": name}} for name in ("softmax", "corn", "clm")}
    changes = {"tasks": {"a": task, "b": task}, "methods": methods, "train": {}}
    plan = plan_sweep(write_sweep(tmp_path, folded.folder, search={"trials": 8}, **changes))
    rates = {}
    for entry in plan.entries:
        tried = tuple(candidate.varied["train.lr"] for candidate in entry.candidates)
        eighths = [int(8 * math.log(rate / 1e-4) / math.log(300)) for rate in tried]
        assert sorted(eighths) == list(range(8))
        assert rates.setdefault((entry.task, entry.fold), tried) == tried
    assert len(set(rates.values())) == 2 * 3


def test_a_task_keeps_its_proposals_beside_its_twin_and_when_it_is_renamed(sweep, store, dataset):
    task = {"data": {"path": str(dataset.folder)}}
    run_in_process(sweep(tasks={"a": task, "b": task}), store, peak_at_a_hundredth)
    before = proposed(store)
    assert run_in_process(sweep(tasks={"c": task, "d": task}), store)[0].trained == 0
    assert proposed(store) == before


def test_frozen_features_get_ranges_of_their_own(sweep):
    def space(**data):
        method = {"head": {"name": "clm"}, "backbone": {"frozen": True}, "data": data}
        (entry,) = plan_sweep(sweep(space={}, train={}, methods={"m": method})).entries
        return entry.search.space, entry.candidates[0].trials[0].train.ema_decay

    ranges, ema_decay = space()
    assert ranges.keys() == {"train.lr", "train.weight_decay", "head.link"}
    assert (ranges["train.weight_decay"], ema_decay) == ({"log": [3e-3, 1]}, 0.98)
    assert space(standardise_features=False) == (HEADS.load("clm").search_space, None)


def test_a_default_range_that_only_some_of_the_files_choices_take_is_left_out(sweep):
    method = {"head": {"name": "softmax"}, "space": {"head.loss": {"choice": ["cdw_ce", "emd"]}}}
    assert "head.loss.alpha" not in spaces(sweep(space={}, methods={"m": method}))["m"]


def spaces(path):
    return {e.method: e.search and list(e.search.space) for e in plan_sweep(path).entries}


@pytest.mark.parametrize("head", HEADS.entries)
def test_every_head_brings_a_space_that_plans(sweep, head):
    found = spaces(sweep(space={}, train={}, methods={"m": {"head": {"name": head}}}))["m"]
    assert set(found or ()) == set(HEADS.load(head).search_space)
    assert (found is None) == (head == "constant")


def test_written_values_stay_fixed_and_a_written_space_adds_to_the_default(sweep):
    methods = {
        "default": {"head": {"name": "clm"}},
        "fixed": {"head": {"name": "clm", "link": "probit"}, "train": {"weight_decay": 0}},
        "own": {"head": {"name": "clm"}, "space": {"train.epochs": {"int": [2, 9]}}},
    }
    assert spaces(sweep(space={}, methods=methods)) == {  # The top level gives train.lr.
        "default": ["train.weight_decay", "head.link"],
        "fixed": None,
        "own": ["train.epochs", "train.weight_decay", "head.link"],
    }
    alone = sweep(search={"trials": 2, "defaults": False}, methods={"own": methods["own"]})
    assert set(spaces(alone)["own"]) == {"train.lr", "train.epochs"}
    pinned = {"m": {"head": {"name": "softmax"}, "train": {"lr": 0.1, "weight_decay": 0}}}
    assert spaces(sweep(methods=pinned)) == {"m": None}


def test_a_grid_is_one_more_choice_within_the_budget(sweep, store):
    methods = {"m": {"grid": {"head.name": ["softmax", "clm"]}}}
    run_in_process(sweep(trials=12, methods=methods, space={}), store, peak_at_a_hundredth)
    (tried,) = proposed(store)
    assert len(tried) == 12
    assert {(v["head.name"], "head.link" in v) for v in tried} == {
        ("softmax", False),
        ("clm", True),
    }


def test_a_key_is_searched_only_where_it_has_an_effect(sweep, store):
    space = {
        "train.optimizer": {"choice": ["adam", "sgd"]},
        "train.momentum": {"uniform": [0, 0.8]},
    }
    run_in_process(sweep(trials=8, space=LR | space, methods=SOFTMAX), store, peak_at_a_hundredth)
    pairs = {(v["train.optimizer"], "train.momentum" in v) for v in proposed(store)[0]}
    assert pairs == {("adam", False), ("sgd", True)}


def test_a_small_space_is_tried_once_through(sweep, store):
    space = {"train.lr": {"choice": [0.1, 0.01, 0.001]}}
    path = sweep(trials=7, space=space, methods=SOFTMAX, train={"weight_decay": 0})
    assert run_in_process(path, store, peak_at_a_hundredth)[0].trained == 3 + 2
    assert Planner.read(path).advance(ResultCache(store)).to_do == 0


def test_each_fold_searches_for_itself(tmp_path, folded, store):
    path = write_sweep(tmp_path, folded.folder, search={"trials": 3}, space=LR, methods=SOFTMAX)
    assert run_in_process(path, store, peak_at_a_hundredth)[0].trained == 3 * (3 + 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"search": None}, r"line \d+: space.train.lr: a space needs a budget"),
        ({"search": {"trails": 3}}, "Did you mean 'trials'"),
        ({"search": {"trials": 0}}, "search.trials: should be greater"),
        ({"search": 24}, "search: expected a mapping"),
        ({"space": {"train.lr": [1e-4, 1e-2]}}, "expected a range such as"),
        ({"space": {"train.lr": {"lgo": [1, 2]}}}, "Did you mean 'log'"),
        ({"space": {"train.lr": {"log": [0, 1]}}}, "lies above 0"),
        ({"space": {"train.lr": {"log": [1, 0.1]}}}, "lower end comes first"),
        ({"space": {"train.lr": {"log": [1, "x"]}}}, "two numbers"),
        ({"space": {"train.lr": {"choice": []}}}, "takes a list"),
        (
            {"space": {"train.lr": {"uniform": [-1, 1]}}},
            r"line \d+: space.train.lr: .*greater than 0",
        ),
        ({"space": {"train.epochs": {"int": [1, 2.5]}}}, "two whole numbers"),
        ({"space": {"train.epochs": {"uniform": [1, 9]}}}, "space.train.epochs: .*integer"),
        ({"space": {"train.rl": {"log": [1, 2]}}}, "unknown key 'rl'"),
        ({"space": {"trian.lr": {"log": [1, 2]}}}, "Did you mean 'train'"),
        ({"space": {"head.name": {"choice": ["clm"]}}}, "Put it in a grid"),
        ({"space": {"head.link": {"choice": ["logit"]}}}, "for the method 'softmax', unknown key"),
        ({"space": {"train.momentum": {"uniform": [0, 0.5]}}}, "has no effect"),
        ({"grid": {"train.lr": [1, 2]}}, "also in the grid"),
    ],
)
def test_a_mistake_in_a_search_is_found_at_planning(sweep, changes, message):
    with pytest.raises(InputError, match=message):
        plan_sweep(sweep(**changes))


def test_later_waves_close_in_without_repeating_one_point():
    space, errors, spreads = {"lr": Range("uniform", (0, 1))}, [], []
    for search in range(8):
        points = []
        for n in range(20):
            known = n // 4 * 4 * (n >= 8)
            told = [
                (p, -abs(p[1]["lr"] - 0.7) if i < known else None) for i, p in enumerate(points)
            ]
            point = propose([space], told, 100 * search + n) if known else None
            points.append(point or even_point([space], n, search))
        rates = np.array([values["lr"] for _, values in points])
        errors.append(abs(rates - 0.7))
        spreads += list(np.ptp(rates[8:].reshape(-1, 4), axis=1))
    assert np.median(np.array(errors)[:, 8:]) < 0.6 * np.median(np.array(errors)[:, :8])
    assert np.median(spreads) > 0.08
