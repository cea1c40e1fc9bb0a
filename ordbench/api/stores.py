"""The commands that show what a store holds, and that clean it."""

from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from ordbench.api.parameters import (
    DEFAULT_STORE,
    PRINTING,
    JobAddress,
    Observed,
    StoredSweep,
    StorePath,
)
from ordbench.arguments import Repeated, command
from ordbench.bench.resources.run_options import mlflow_url
from ordbench.errors import InputError

if TYPE_CHECKING:
    from ordbench.bench.store.cleaning import UnusedFile
    from ordbench.bench.store.status import Status


@command
def status(
    sweep: StoredSweep,
    store: StorePath = DEFAULT_STORE,
    *,
    address: JobAddress = None,
    observer: Observed = PRINTING,
) -> "Status":
    """Show what is done, running and failed, and the time left."""
    from ordbench.bench.cluster.submission import status_with_job
    from ordbench.bench.planning.lookup import find_plan
    from ordbench.bench.store import Store

    opened = Store(store)
    found = find_plan(sweep, opened, observer.warn, needs_results=False)
    return status_with_job(found, opened, address)


@command
def ui(
    store: StorePath = DEFAULT_STORE,
    *,
    port: Annotated[int, Interval(ge=1, le=65535), "The port on 127.0.0.1."] = 5000,
    mlflow: Annotated[
        str | None,
        "Only bring this MLflow server up to date. By default ORDBENCH_MLFLOW, if it is set.",
    ] = None,
    observer: Observed = PRINTING,
) -> None:
    """Bring MLflow up to date, and serve its pages on this machine until interrupted."""
    from ordbench.bench.store import Store
    from ordbench.bench.tracking.processes import catch_up, runs_pages, serve

    def announce(pages: dict[str, str]) -> None:
        observer.note("\n".join(f"{sweep}: {url}" for sweep, url in pages.items()))

    if url := mlflow_url(mlflow):
        announce(runs_pages(url, catch_up(Store(store), url)))
    else:
        observer.note("Starting MLflow; Ctrl-C ends it.")
        serve(Store(store), port, announce)


@command
def clean(
    store: Annotated[
        Repeated, "The result store. Give each store whose sweeps use this machine's cache."
    ] = (),
    *,
    dry_run: Annotated[bool, "Only list the files."] = False,
) -> list["UnusedFile"]:
    """Delete the checkpoints and caches that no unfinished sweep needs. Results are kept."""
    from ordbench.bench.store import Store
    from ordbench.bench.store.cleaning import find_unused

    stores = [Store(location) for location in store or [DEFAULT_STORE]]
    for opened in stores:
        if store and not opened.sweeps():  # After a typing error, every cache would look unused.
            raise InputError(f"the store {opened.location} holds no sweep. Check --store.")
    unused = find_unused(stores)
    if not dry_run:
        for file in unused:
            file.remove()
    return unused
