"""The commands that write a report: on a sweep, on another cohort, or on another tool's results."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ordbench.api.parameters import DEFAULT_STORE, PRINTING, Observed, StoredSweep, StorePath
from ordbench.arguments import GivenAs, Location, Only, Repeated, command
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.results.options import ReportOptions
from ordbench.bench.running.progress import Observer

if TYPE_CHECKING:
    from ordbench.bench.results.report import Report, ReportRequest
    from ordbench.bench.store import Plan, Store

_RESOURCES = Only("in_process", "cores", "address", "cpus_per_trial", "gpus_per_trial")


@command
def report(
    sweep: StoredSweep,
    store: StorePath = DEFAULT_STORE,
    *,
    options: ReportOptions,
    observer: Observed = PRINTING,
) -> "Report":
    """Rebuild a sweep's report from the store alone. Flags override the sweep's `report` keys."""
    from ordbench.bench.results.report import report_of_sweep

    return report_of_sweep(*_asked_report(sweep, store, options, observer))


@command
def evaluate(
    sweep: StoredSweep,
    dataset: Annotated[
        Location,
        "A data set made by `shard`, usually with --test-only. Its test images are scored.",
    ],
    store: StorePath = DEFAULT_STORE,
    *,
    task: Annotated[Repeated, "Score only this task. Repeatable."] = (),
    allow_leakage: Annotated[
        bool, "Also score the images and patients that the models were trained or chosen on."
    ] = False,
    resources: Annotated[RunOptions, _RESOURCES],
    options: ReportOptions,
    observer: Observed = PRINTING,
) -> "Report":
    """Score a sweep's headline runs on another cohort, without training, and report on that."""
    from ordbench.bench.cluster.launch import launch_evaluation
    from ordbench.bench.cohorts.evaluation import Evaluation
    from ordbench.data.manifest import Dataset
    from ordbench.remote import locate

    plan, opened, request = _asked_report(sweep, store, options, observer, scores_images=True)
    place = locate(str(dataset))
    cohort = Dataset.open(place.resolve() if isinstance(place, Path) else place)
    evaluation = Evaluation(plan, opened, cohort, request, task, allow_leakage)
    return launch_evaluation(evaluation, resources, observer)


@command
def compare(
    table: Annotated[
        Any,
        GivenAs(list[str] | Any),
        "Tables with one row per run or per prediction, or .npz and .npy files. NAME=FILE names a "
        "file's method. In Python, also a dict of each method's arrays.",
    ],
    *,
    options: CompareOptions,
) -> "Report":
    """Apply the same statistics to anyone's predictions or scores."""
    from ordbench.bench.comparing.report import report_of_given

    return report_of_given(table, options)


def _asked_report(
    sweep: StoredSweep,
    store: Location,
    options: ReportOptions,
    observer: Observer,
    scores_images: bool = False,
) -> tuple["Plan", "Store", "ReportRequest"]:
    """Find a sweep's plan, and apply the options to its report settings."""
    from ordbench.bench.planning.lookup import find_plan, names_all_plugins
    from ordbench.bench.results.report import ReportRequest, with_options
    from ordbench.bench.store import Store

    opened = Store(store)
    plan, metrics = with_options(find_plan(sweep, opened, observer.warn), options)
    needs_code = scores_images or plan.user_metrics
    trusted = options.trust_code or bool(needs_code and names_all_plugins(sweep, plan, opened))
    return plan, opened, ReportRequest(options, trusted, metrics)
