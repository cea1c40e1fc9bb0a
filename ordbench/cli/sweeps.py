"""The commands that plan, run and show sweeps."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ordbench.cli.options import DEFAULT_STORE, StoreLocation, SweepFile
from ordbench.cli.reports import write_report
from ordbench.cli.terminal import complain, say, show_table
from ordbench.errors import StepError, count

if TYPE_CHECKING:
    from ordbench.bench.plan import Plan
    from ordbench.bench.selection import Standing

DEMO_FOLDER = Path("ordbench-demo")


def demo(store: StoreLocation = DEFAULT_STORE) -> None:
    """Run a whole sweep on built-in data; nothing is downloaded."""
    from ordbench.bench.demo import prepare_demo
    from ordbench.data.damage import NOTE

    say(f"The demo grades damage to images. {NOTE}")
    sweep = prepare_demo(DEMO_FOLDER)
    say(f"Its sweep file is {sweep}; `ordbench ui` shows the runs in MLflow.")
    run(sweep, store)


def plan(sweep: SweepFile, store: StoreLocation = DEFAULT_STORE) -> None:
    """Check a sweep file, and count the trials done and to do."""
    from ordbench.bench.planning import plan_sweep
    from ordbench.bench.selection import standing
    from ordbench.bench.store import Store
    from ordbench.reports.tables import Table

    planned, opened = plan_sweep(sweep), Store(store)
    _show_standing(planned, standing(planned, opened))
    rows = []
    for names, group in itertools.groupby(
        planned.entries, lambda entry: (entry.task, entry.method)
    ):
        entries = tuple(group)
        own = standing(planned.model_copy(update={"entries": entries}), opened)
        numbers = (len(entries[0].candidates), len(entries), len(own.done), own.to_do)
        rows.append([*names, *map(str, numbers)])
    header = ["task", "method", "settings", "folds", "done", "to do"]
    show_table(Table("By method", header, rows, (0, 1)))


def run(
    sweep: SweepFile,
    store: StoreLocation = DEFAULT_STORE,
    address: Annotated[
        str | None, Option(help="A Ray cluster to join; by default a private local one")
    ] = None,
    cpus_per_trial: Annotated[
        int | None, Option(min=1, help="Also its threads; by default 1, or what the sweep had")
    ] = None,
    gpus_per_trial: Annotated[
        float | None, Option(help="From 0 to 1; by default 1 if there is a GPU")
    ] = None,
    loader_workers: Annotated[
        int, Option(min=0, max=256, help="A streaming trial's threads for reading")
    ] = 2,
) -> None:
    """Train the trials that the store lacks, then write the report."""
    from ordbench.bench.driver import recorded_threads, run_sweep
    from ordbench.bench.machine import Machine
    from ordbench.bench.planning import plan_sweep
    from ordbench.bench.selection import standing
    from ordbench.bench.store import Store
    from ordbench.cli.progress import SweepProgress

    planned, opened = plan_sweep(sweep), Store(store)
    cpus = cpus_per_trial or recorded_threads(planned, opened)
    machine = Machine(address, cpus, gpus_per_trial, loader_workers)
    before = standing(planned, opened)
    _show_standing(planned, before)
    progress = SweepProgress(planned, before)
    try:
        with progress.bar:
            outcome = run_sweep(planned, opened, machine, progress)
    except KeyboardInterrupt:
        complain("Interrupted. Finished trials are kept; run the same command to go on.")
        raise
    say(f"Trained {count(outcome.trained, 'trial')}.")
    write_report(planned, opened)

    problems = [outcome.mirror_problem] if outcome.mirror_problem else []
    if outcome.failures:
        trial, failure = next(iter(outcome.failures.items()))
        problems.append(
            f"{count(len(outcome.failures), 'trial')} failed, the first with {failure.reason}\n"
            f"Its traceback is in {opened.location}/trials/{trial}/failure.json. "
            "The same command tries the failed trials again."
        )
    if problems:
        raise StepError("\n".join(problems))


def ui(
    store: StoreLocation = DEFAULT_STORE,
    port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1")] = 5000,
) -> None:
    """Bring MLflow up to date and serve its UI on this machine."""
    from ordbench.bench.store import Store
    from ordbench.bench.tracking import serve

    def announce(pages: dict[str, str]) -> None:
        say("\n".join(f"{sweep}: {url}" for sweep, url in pages.items()))

    say("Starting MLflow; Ctrl-C ends it.")
    serve(Store(store), port, announce)


def _show_standing(planned: "Plan", standing: "Standing") -> None:
    total = count(len(standing.done) + standing.to_do, "trial")
    fresh = f" ({standing.waiting} of them on fresh seeds, once their settings are chosen)"
    say(
        f"{planned.name}: {total}, {len(standing.done)} done, {standing.to_do} to do"
        + (fresh if standing.waiting else "")
    )
