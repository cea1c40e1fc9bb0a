"""Decides where a sweep runs: in this process, on a local Ray, on a cluster, or as its job."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ordbench.bench.cluster import submission
from ordbench.bench.cluster.local_ray import LocalRay
from ordbench.bench.planning.sweep import Sweep
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.progress import Observer
from ordbench.bench.store import Plan, Store
from ordbench.bench.store.selection import was_finished
from ordbench.errors import InputError
from ordbench.files import user_path

if TYPE_CHECKING:
    from ordbench.bench.cohorts.evaluation import Evaluation
    from ordbench.bench.results.report import Report
    from ordbench.bench.running.executor import Executor


def launch(
    sweep: Sweep,
    location: str | Path,
    options: RunOptions,
    observer: Observer,
    check: Callable[[Plan], None] = lambda plan: None,
) -> "Report":
    """Run a sweep. `check` may refuse its plan, before anything is written."""
    store = Store(location)
    _check_platform(options)
    with LocalRay(options.cores and options.usable_cores) as local_ray:
        if _uses_local_ray(options) and not was_finished(sweep.top.name, store):
            local_ray.start()  # It starts up while the imports below load torch.
        from ordbench.bench.planning.planner import Planner
        from ordbench.bench.results.report import ReportRequest, report_of_sweep
        from ordbench.bench.running.driver import Driver

        planner = Planner(sweep, store)
        check(planner.plan)
        if options.address and options.address.startswith(("http://", "https://")):
            job = submission.submit(planner, store, options, observer)
            submission.follow(job, observer)
            plan = store.plan(sweep.top.name)
            return report_of_sweep(plan, store, ReportRequest(trust_code=True))
        driver = Driver(planner, store, options, observer)
        return driver.run(_executor(options, local_ray, observer))


def launch_evaluation(
    evaluation: "Evaluation", options: RunOptions, observer: Observer
) -> "Report":
    if options.address and "://" in options.address:
        raise InputError("evaluate cannot be sent as a job. Run it on a node, with --address auto.")
    _check_platform(options)
    with LocalRay(options.cores and options.usable_cores) as local_ray:
        return evaluation.run(_executor(options, local_ray, observer), options, observer)


def _executor(options: RunOptions, local_ray: LocalRay, observer: Observer) -> "Executor":
    from ordbench.bench.cluster.executor import RayExecutor
    from ordbench.bench.running.executor import Executor

    return Executor() if options.in_process else RayExecutor(options.address or local_ray, observer)


def _uses_local_ray(options: RunOptions) -> bool:
    return not (options.in_process or options.address)


def _check_platform(options: RunOptions) -> None:
    """Refuse a machine on which Ray cannot start, if the run needs Ray."""
    if _uses_local_ray(options) and sys.platform == "win32":
        raise InputError(
            "ordbench does not train on Windows itself. Run it in WSL 2, where CUDA works too: "
            "`wsl --install` sets that up. From here you can `ordbench submit` to a cluster."
        )
    if not options.in_process and not user_path("~").is_absolute():
        raise InputError("Ray needs a home folder, and there is none. Set HOME to any folder.")
