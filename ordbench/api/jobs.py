"""The commands that start, follow and stop a sweep's job on a Ray cluster."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from ordbench.api.parameters import (
    DEFAULT_STORE,
    PRINTING,
    JobAddress,
    Observed,
    StoredSweep,
    StorePath,
    SweepFile,
)
from ordbench.arguments import command
from ordbench.bench.resources.run_options import RunOptions

if TYPE_CHECKING:
    from ordbench.bench.cluster.jobs import Jobs
    from ordbench.bench.cluster.submission import Job


@command
def submit(
    sweep: SweepFile,
    store: Annotated[
        StorePath, "The result store: a folder that all nodes share, or an fsspec URL."
    ] = DEFAULT_STORE,
    *,
    address: Annotated[
        str | None, "The cluster's dashboard. By default RAY_API_SERVER_ADDRESS or 127.0.0.1:8265."
    ] = None,
    options: RunOptions,
    observer: Observed = PRINTING,
) -> "Job":
    """Start a sweep on a Ray cluster as a detached job, and return."""
    from ordbench.bench.cluster import submission
    from ordbench.bench.planning.planner import Planner
    from ordbench.bench.store import Store

    address = address or os.environ.get("RAY_API_SERVER_ADDRESS") or submission.DASHBOARD
    options = replace(options.with_mlflow_url(), address=address)
    opened = Store(store)
    return submission.submit(Planner.read(sweep, opened), opened, options, observer)


@command
def logs(
    sweep: StoredSweep,
    store: StorePath = DEFAULT_STORE,
    *,
    address: JobAddress = None,
    follow: Annotated[bool, "Go on until the job ends."] = False,
) -> Iterator[str]:
    """Give the output of a sweep's latest job. Ctrl-C leaves the job running."""
    jobs, job = _latest_job(sweep, store, address)
    return jobs.logs(job, follow)


@command
def stop(
    sweep: StoredSweep, store: StorePath = DEFAULT_STORE, *, address: JobAddress = None
) -> str:
    """Stop a sweep's job. Submitting it again resumes from the checkpoints."""
    jobs, job = _latest_job(sweep, store, address)
    if jobs.state(job).is_active:
        jobs.stop(job)
    return f"Job {job}: {jobs.state(job)}."


def _latest_job(sweep: StoredSweep, store: StorePath, address: str | None) -> tuple["Jobs", str]:
    from ordbench.bench.cluster.submission import latest_job
    from ordbench.bench.planning.sweep import sweep_name
    from ordbench.bench.store import Store

    opened = Store(store)
    return latest_job(opened, sweep_name(sweep, opened), address)
