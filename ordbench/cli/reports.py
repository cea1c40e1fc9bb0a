"""The commands that write reports."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ordbench.cli.options import DEFAULT_STORE, StoredSweep, StoreLocation, sweep_name
from ordbench.cli.terminal import say, show_table

if TYPE_CHECKING:
    from ordbench.bench.plan import Plan
    from ordbench.bench.store import Store


def report(
    sweep: StoredSweep,
    store: StoreLocation = DEFAULT_STORE,
    out: Annotated[Path | None, Option(help="Write here, and not into the store")] = None,
) -> None:
    """Rebuild a sweep's report from the store alone."""
    from ordbench.bench.store import Store

    opened = Store(store)
    write_report(opened.plan(sweep_name(sweep, opened)), opened, out)


def write_report(planned: "Plan", store: "Store", out: Path | None = None) -> None:
    from ordbench.bench.results import gather
    from ordbench.files import write_atomically
    from ordbench.reports.render import build_report

    built = build_report(gather(planned, store))
    if out is None:
        folder = store.save_report(planned.name, built.files)
    else:
        folder = str(out)
        for name, text in built.files.items():
            write_atomically(out / name, text.encode())
    for section in built.sections:
        say(f"\n{section.task}", style="bold underline")
        say("\n".join(section.data))
        for table in section.tables:
            show_table(table)
        if section.notes:
            say("\n" + "\n".join(section.notes))
    say(f"\nReport: {folder}/report.html")


COMMANDS = (report,)
