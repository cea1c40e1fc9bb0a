"""The commands that plan a sweep and run it."""

from typing import TYPE_CHECKING, Annotated

from ordbench.api.parameters import (
    DEFAULT_STORE,
    PRINTING,
    Estimate,
    Observed,
    StorePath,
    SweepFile,
)
from ordbench.arguments import Only, command
from ordbench.bench.resources.run_options import RunOptions

if TYPE_CHECKING:
    from ordbench.bench.results.report import Report
    from ordbench.bench.running.costs import SweepPreview


@command
def plan(
    sweep: SweepFile,
    store: StorePath = DEFAULT_STORE,
    *,
    estimate: Estimate = False,
    options: Annotated[RunOptions, Only("cores", "cpus_per_trial")],
) -> "SweepPreview":
    """Check a sweep, and count the trials that are done and to do."""
    from ordbench.bench.planning.planner import Planner
    from ordbench.bench.running.costs import preview_in_store
    from ordbench.bench.store import Store

    opened = Store(store)
    return preview_in_store(Planner.read(sweep, opened), opened, options if estimate else None)


@command
def run(
    sweep: SweepFile,
    store: StorePath = DEFAULT_STORE,
    *,
    options: RunOptions,
    observer: Observed = PRINTING,
) -> "Report":
    """Train the trials that the store lacks, then write the report."""
    from ordbench.bench.cluster.launch import launch
    from ordbench.bench.planning.sweep import Sweep

    return launch(Sweep.read(sweep), store, options.with_mlflow_url(), observer)


@command
def demo(store: StorePath = DEFAULT_STORE, *, observer: Observed = PRINTING) -> "Report":
    """Run a whole sweep on built-in data. Nothing is downloaded."""
    from ordbench.bench.starting.demo import DEMO_FOLDER, prepare_demo
    from ordbench.bench.starting.demo_images import NOTE

    observer.note(f"The demo grades damage to images. {NOTE}")
    sweep = prepare_demo(DEMO_FOLDER)
    observer.note(f"Its sweep file is {sweep}; `ordbench ui` shows the runs in MLflow.")
    return run(sweep, store, observer=observer)
