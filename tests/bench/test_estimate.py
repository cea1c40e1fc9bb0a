import pytest

from ordbench.bench.planning import plan_sweep
from ordbench.bench.running.time_left import TimeLeft
from ordbench.bench.store import Store
from ordbench.bench.store.selection import trials_left
from tests.support import write_sweep


def test_each_backbone_gets_the_pace_that_it_has_shown(tmp_path, dataset):
    sweep = write_sweep(
        tmp_path,
        dataset.folder,
        grid={"backbone.frozen": [True, False]},
        select={"reseed": False},
        methods={"m": {"head": {"name": "clm"}}},
        tasks={"t": {"data": {"path": str(dataset.folder)}}},
    )
    plan = plan_sweep(sweep)
    left = trials_left(plan, Store(tmp_path / "store"))
    (quick, _, slow, _), estimate = left.ready, TimeLeft(plan, left)
    estimate.advanced(quick, 0, now=100)
    assert estimate.fraction() == 0
    estimate.advanced(quick, 1, now=101)
    assert estimate.fraction() == pytest.approx(1 / 4)
    estimate.advanced(slow, 0, now=101)
    estimate.advanced(slow, 0.5, now=105.5)
    assert (estimate.elapsed, estimate.fraction()) == pytest.approx((5.5, 5.5 / 20))
