"""A sweep as a detached job on a cluster. The store remembers which job it is, and where."""

import shlex
import tempfile
import time
import uuid
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.progress import Observer
from ordbench.bench.store import Plan, Store, paths
from ordbench.bench.store.selection import ResultCache
from ordbench.bench.store.status import Status, status_of
from ordbench.errors import InputError, StepError
from ordbench.files import Record, parse_record
from ordbench.loopback import cluster_variables, environment
from ordbench.remote import server_url

if TYPE_CHECKING:
    from ordbench.bench.cluster.jobs import Jobs
    from ordbench.bench.planning.planner import Planner

DASHBOARD = "http://127.0.0.1:8265"


class Job(Record):
    id: str
    address: str
    submitted: float


def stored_job(store: Store, sweep: str) -> Job | None:
    return store.record(Job, paths.job(sweep), "Submit the sweep to write it again.")


def jobs_at(address: str) -> "Jobs":
    url = server_url(address if "://" in address else f"http://{address}", "--address")
    with environment(cluster_variables()):
        from ordbench.bench.cluster.jobs import Jobs

        return Jobs(url)


def latest_job(store: Store, sweep: str, address: str | None) -> tuple["Jobs", str]:
    """Return a client for the cluster that has the sweep's latest job, and that job's id."""
    if (job := stored_job(store, sweep)) is None:
        raise InputError(f"the store {store.location} knows no job of {sweep}. Check --store.")
    return jobs_at(address or job.address), job.id


def submit(planner: "Planner", store: Store, options: RunOptions, observer: Observer) -> Job:
    from ordbench.bench.cluster.bundle import FILE, Bundle

    jobs = jobs_at(options.address or DASHBOARD)
    name = planner.plan.name
    left = planner.advance(ResultCache(store))
    if (earlier := stored_job(store, name)) and jobs.state(earlier.id).is_active:
        raise InputError(
            f"{name} is already running there as {earlier.id}. Wait for it, or end it with "
            "`ordbench stop`; what has finished is kept."
        )
    job = Job(id=f"ordbench-{uuid.uuid4().hex[:12]}", address=jobs.address, submitted=time.time())
    bundle = Bundle.of(job.id, planner, store.location, replace(options, address="auto"))
    planner.share_files(store, weights=True)
    planner.save(store)
    store.files.write(paths.job(name), job.to_bytes())
    with tempfile.TemporaryDirectory() as folder:
        bundle.pack(Path(folder))
        command = f"exec {shlex.quote(options.python)} -m ordbench job {FILE}"
        jobs.submit(job.id, command, Path(folder))
    observer.planned(planner.plan, left)
    observer.note(f"Submitted to {job.address} as {job.id}.")
    return job


def follow(job: Job, observer: Observer) -> None:
    """Pass a job's log to the observer until the job ends. An interrupt stops the job."""
    jobs = jobs_at(job.address)
    try:
        for text in filter(None, jobs.logs(job.id, follow=True)):
            observer.note(text.removesuffix("\n"))
    except KeyboardInterrupt:
        jobs.stop(job.id)
        raise
    end = jobs.state(job.id)
    if end.exit_status == 1:
        raise StepError(f"the job failed: {end.reason}")
    if end.exit_status == 2:
        raise InputError(f"the job failed: {end.reason}")
    if end.state != "succeeded":
        raise StepError(f"the job has ended: {end}. Run the same command to go on.")


def status_with_job(plan: Plan, store: Store, address: str | None) -> Status:
    """Count a sweep's trials, and ask Ray about its latest job if it has one."""
    if (job := stored_job(store, plan.name)) is None:
        return status_of(plan, store)
    try:
        state = jobs_at(address or job.address).state(job.id)
    except (InputError, StepError) as error:  # The store still says all that matters.
        unknown = f"not known, as {str(error).removesuffix('.')}"
        return replace(status_of(plan, store), job=job.id, job_state=unknown)
    status = status_of(plan, store, ended_job="" if state.is_active else job.id)
    return replace(status, job=job.id, job_state=str(state))


def run_job(file: Path, observer: Observer) -> None:
    """Drive the sweep in a bundle. This is what a submitted job runs on the cluster's head."""
    from ordbench.bench.cluster.bundle import Bundle
    from ordbench.bench.cluster.executor import RayExecutor
    from ordbench.bench.running.driver import Driver

    bundle = parse_record(Bundle, file.read_bytes(), file, "Submit the sweep again.")
    store = Store(bundle.store)
    _check_store_is_shared(store, bundle.name, bundle.job)
    Driver(bundle.planner(), store, bundle.options, observer).run(RayExecutor("auto", observer))


def _check_store_is_shared(store: Store, sweep: str, job: str) -> None:
    """Check that this is the submitter's store, and not a folder of the same name on the head."""
    stored = stored_job(store, sweep)
    if stored is None or (stored.id != job and store.files.folder):
        raise InputError(
            f"the cluster does not see what was submitted to the store {store.location}. "
            "Give --store a folder that this machine and all nodes share, or an s3:// URL."
        )
