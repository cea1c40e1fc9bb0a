"""One function for each command. Its keywords are the command's flags, and its docstring the help.

Each function imports what it needs, so that `--help` is quick and a report never loads torch.
"""

import csv
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge, Interval

from ordbench.arguments import checked, checked_keywords
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.progress import Observer
from ordbench.bench.training.options import GpuMode
from ordbench.errors import InputError, count, shown, unknown

if TYPE_CHECKING:
    from pandas import DataFrame

    from ordbench.bench.cluster.submission import Job
    from ordbench.bench.export.card import Card
    from ordbench.bench.results.report import Report, ReportRequest
    from ordbench.bench.running.costs import SweepPreview
    from ordbench.bench.store import Plan, Store
    from ordbench.bench.store.cleaning import UnusedFile
    from ordbench.bench.store.status import Status
    from ordbench.conformance import Finding
    from ordbench.data.listing import Listing
    from ordbench.data.manifest import Dataset

__all__ = ["check", "clean", "compare", "components", "demo", "evaluate", "export", "init"]
__all__ += [
    "inspect",
    "logs",
    "plan",
    "predict",
    "report",
    "run",
    "shard",
    "status",
    "stop",
    "submit",
    "ui",
]

DEFAULT_STORE = "ordbench-store"
PRINTING = Observer()

Location = str | Path
SweepSource = str | Path | Mapping[str, Any]
Several = list[str] | Location | Sequence[Location] | None
"""A flag that may be given more than once."""
Tables = list[str] | Any
"""Several, or a DataFrame, whose class is slow to import."""
Columns = list[str] | str | Sequence[str] | None
Names = str | Sequence[Any] | None
"""A list, or text with commas."""
MetricChoice = str | type | Mapping[str, Any]
"""A name or a class, or a mapping of `name` and options."""
Bits = Annotated[int | None, Interval(ge=8, le=16)]
Page = Annotated[int | None, Ge(1)]
Cores = Annotated[int | None, Ge(1)]
Positive = Annotated[float | None, Interval(gt=0, lt=math.inf)]


@checked
def shard(
    source: Location,
    out: Location,
    *,
    format: str | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    exclude: Several = None,
    size: str | int | tuple[int, int] | None = None,
    fit: Literal["stretch", "crop", "pad"] | None = None,
    crop_borders: bool | None = None,
    bits: Bits = None,
    page: Page = None,
    labels: Tables = None,
    order: Names = None,
    bins: Names = None,
    drop: Names = None,
    steps: Literal["consecutive", "numeric"] | None = None,
    rank_level: Annotated[int | None, Ge(1)] = None,
    image_col: Columns = None,
    label_col: Columns = None,
    combine: Literal["median"] | None = None,
    partial_names: bool = False,
    label_pattern: str | None = None,
    category: str | None = None,
    map_ages: bool = False,
    group_col: str | None = None,
    group_pattern: str | None = None,
    no_groups: bool = False,
    splits: Several = None,
    split_col: str | None = None,
    fold_col: str | None = None,
    folds: Annotated[int | None, Interval(ge=2, le=100)] = None,
    partitions: Annotated[int | None, Interval(ge=1, le=100)] = None,
    test_share: float | None = None,
    val_share: float | None = None,
    seed: Annotated[int, Ge(0)] = 0,
    allow_leakage: bool = False,
    test_only: bool = False,
    like: Location | None = None,
    observer: Observer = PRINTING,
) -> "Dataset":
    """Import labelled images as WebDataset shards.

    Args:
        source: A folder, a .zip, .npz, .parquet or .tar file, or retinamnist.
        out: The folder to create, or an s3:// URL.
        format: One of `ordbench list formats`. By default it is detected.
        skip_bad: Leave out and record the images that cannot be imported.
        overwrite: Replace a data set that is already there, and for `init` the sweep file too.
        exclude: Leave out the files or folders of this name, which may hold * and ?. Repeatable.
        size: Resize every image to a square with this side, or to HEIGHTxWIDTH.
        fit: How other shapes get that size. By default pad, unless stretching changes little.
        crop_borders: Cut black borders first. By default only for eyepacs.
        bits: The depth that 16-bit files really use. By default the brightest pixel of all decides.
        page: The page to read of a file that is a stack of pages or frames, from 1.
        labels: A label table, by default labels.csv in the source. Repeat it for one per split.
        order: The labels from lowest to highest, as a,b,c.
        bins: Cut numeric labels into ranks at these values, as 1.5,2.5.
        drop: Leave out the images with these labels, such as a code for "not graded".
        steps: Make uneven labels consecutive ranks, or keep their numeric distances.
        rank_level: Which level of folders holds the ranks, from 1 at the top.
        image_col: The table's column of image names. Repeat it for several images in a row.
        label_col: The table's column of labels. Repeat it for several images, or raters.
        combine: Give an image with several grades their median, rounded up.
        partial_names: Accept a file whose name holds the table's name for it, or is part of that.
        label_pattern: A regular expression that finds the label in a file name.
        category: For aesthetics, keep only this category.
        map_ages: For adience, also keep the ages that lie inside an age group.
        group_col: The table's column of patients or subjects.
        group_pattern: A regular expression that finds the patient in a file name.
        no_groups: Make each image its own group, even if the source seems to show patients.
        splits: The split that a folder, table or cell stands for, as holdout=test. Repeatable.
        split_col: The table's column of train, val and test.
        fold_col: The table's column of given folds.
        folds: Make this many folds.
        partitions: Make this many random partitions.
        test_share: The fraction of the images for a test split that is made. By default 0.2.
        val_share: The same for a validation split. By default 0.1.
        seed: The seed of the splits that are made.
        allow_leakage: Accept groups or copies in two splits, and other signs of leakage.
        test_only: Make all images test images, as a cohort for `evaluate`.
        like: Take the size, framing and ranks from this data set.
    """
    from ordbench.data.building.destination import check_destination
    from ordbench.data.images import parse_size
    from ordbench.data.importing import ImportOptions, import_dataset
    from ordbench.data.manifest import Dataset
    from ordbench.remote import locate

    listed = _listed(source, dict(locals()), observer)  # It picks the flags that it needs.
    destination = locate(str(out))
    check_destination(destination, overwrite)
    options = ImportOptions(
        size=None if size is None else parse_size(size),
        fit=fit,
        crop_borders=crop_borders,
        bits=bits,
        order=None if order is None else _names(order),
        folds=folds,
        partitions=partitions,
        test_share=test_share,
        val_share=val_share,
        seed=seed,
        skip_bad=skip_bad,
        allow_leakage=allow_leakage,
        overwrite=overwrite,
        bins=_names(bins or ()),
        drop=_names(drop or ()),
        test_only=test_only,
        steps=steps,
        page=page,
    )
    if like is not None:
        options = options.like(Dataset.open(locate(str(like))).manifest)
    with (
        listed as (listing, credit),
        observer.counting("Importing images", len(listing.items)) as advance,
    ):
        dataset = import_dataset(listing, destination, replace(options, note=credit), advance)
    observer.imported(dataset)
    return dataset


@checked
def init(
    source: Location,
    *,
    out: Location = "sweep.yaml",
    shards: Location | None = None,
    observer: Observer = PRINTING,
    **flags_of_shard: Any,
) -> "SweepPreview":
    """Write a fair sweep of five heads for your images, and import them if needed.

    Args:
        source: Whatever `shard` takes, or a data set that it has made.
        out: The sweep file to write.
        shards: The folder to import the images into. By default shards/NAME beside the sweep file.
    """
    from ordbench.bench.starting import first_sweep
    from ordbench.files import user_path

    flags = {k: v for k, v in checked_keywords(shard, flags_of_shard).items() if v is not None}
    file = user_path(out)
    if file.exists() and not flags.get("overwrite"):
        raise InputError(f"{out} exists. Name another file with --out, or give --overwrite.")
    dataset = first_sweep.imported_already(source, flags)
    if dataset is None:
        with _listed(source, flags, observer) as (listing, _):
            flags = first_sweep.import_flags(listing, flags)
        folder = shards or file.parent / "shards" / first_sweep.name_for(source)
        dataset = shard(source, folder, **flags, observer=observer)
    return first_sweep.write_sweep(dataset, file, observer)


@checked
def inspect(
    dataset: Location,
    *,
    fold: Annotated[int, Ge(0)] = 0,
    sheet: Location | None = None,
    overwrite: bool = False,
    verify: bool | None = None,
    observer: Observer = PRINTING,
) -> "Dataset":
    """Show a data set's counts and audit.

    Args:
        dataset: A folder or URL made by `ordbench shard`.
        fold: The fold to count.
        sheet: Copy the contact sheet to this PNG file.
        overwrite: Replace that file even if it is your own, or you have edited it.
        verify: Check each shard's digest. By default only if the data set is not at a URL.
    """
    from ordbench.bench.store.outputs import save_file
    from ordbench.data.manifest import CONTACT_SHEET, Dataset
    from ordbench.remote import locate

    opened = Dataset.open(locate(str(dataset)))
    if fold >= (folds := len(opened.manifest.folds)):
        raise InputError(f"--fold: {dataset} has {count(folds, 'fold')}, from 0.")
    if isinstance(opened.folder, Path) if verify is None else verify:
        with observer.counting("Checking files", len(opened.manifest.shards) + 1) as advance:
            opened.verify(advance)
    if copy := _path(sheet):
        try:
            content = (opened.folder / CONTACT_SHEET).read_bytes()
        except FileNotFoundError:
            raise InputError(f"{dataset} has no {CONTACT_SHEET}. Import it again.") from None
        save_file(copy, "--sheet", overwrite, content)
    return opened


@checked
def plan(
    sweep: SweepSource,
    store: Location = DEFAULT_STORE,
    *,
    estimate: bool = False,
    cpus_per_trial: Cores = None,
    cores: Cores = None,
) -> "SweepPreview":
    """Check a sweep, and count the trials that are done and to do.

    Args:
        sweep: A sweep file.
        store: The result store: a folder or an fsspec URL.
        estimate: Time a few steps on this machine, to estimate the time and disk.
        cpus_per_trial: Estimate for a run with this many cores per trial.
        cores: Estimate for a run with at most this many cores in all.
    """
    from ordbench.bench.planning.planner import Planner
    from ordbench.bench.running.costs import preview_sweep
    from ordbench.bench.store import Store
    from ordbench.bench.store.selection import ResultCache

    planner = Planner.read(sweep, Store(store))
    known = ResultCache(Store(store))
    planner.advance(known)
    options = RunOptions(cpus_per_trial=cpus_per_trial, cores=cores) if estimate else None
    return preview_sweep(planner.plan, known.results, options)


@checked
def run(
    sweep: SweepSource,
    store: Location = DEFAULT_STORE,
    *,
    in_process: bool = False,
    cores: Cores = None,
    address: str | None = None,
    cpus_per_trial: Cores = None,
    gpus_per_trial: float | None = None,
    loader_workers: Annotated[int, Interval(ge=0, le=256)] = RunOptions.loader_workers,
    mlflow: str | None = None,
    checkpoint_seconds: Annotated[float, Ge(0)] = RunOptions.checkpoint_seconds,
    wait_for_nodes: Annotated[float | None, Ge(0)] = None,
    gpu_mode: GpuMode = "plain",
    python: str = "python",
    observer: Observer = PRINTING,
) -> "Report":
    """Train the trials that the store lacks, then write the report.

    Args:
        sweep: A sweep file.
        store: The result store: a folder or an fsspec URL.
        in_process: Train one trial after another in this process, without Ray, as debuggers need.
        cores: Use at most this many of this machine's cores. By default all.
        address: A cluster's dashboard URL, or on one of its nodes host:port or auto.
        cpus_per_trial: A trial's cores. By default those of the last run, else 1 (4 with a GPU).
        gpus_per_trial: The fraction of a GPU that a trial holds. By default 1 if there is one.
        loader_workers: The threads with which a streaming trial reads its shards.
        mlflow: An MLflow server's URL. By default ORDBENCH_MLFLOW, or a database in the store.
        checkpoint_seconds: The time between checkpoints, if they are quick. 0 is every epoch.
        wait_for_nodes: The minutes to wait for a first worker node that can hold a trial.
        gpu_mode: auto takes the fastest mode that agrees with plain. All are untested on a GPU.
        python: For a job, the interpreter that runs Ray on the cluster's head.
    """
    from ordbench.bench.cluster.launch import launch

    options = RunOptions(
        in_process=in_process,
        cores=cores,
        address=address,
        cpus_per_trial=cpus_per_trial,
        gpus_per_trial=gpus_per_trial,
        loader_workers=loader_workers,
        mlflow=_mlflow_url(mlflow),
        checkpoint_seconds=checkpoint_seconds,
        wait_for_nodes=wait_for_nodes,
        gpu_mode=gpu_mode,
        python=python,
    )
    return launch(sweep, store, options, observer)


@checked
def submit(
    sweep: SweepSource,
    store: Location = DEFAULT_STORE,
    *,
    address: str | None = None,
    observer: Observer = PRINTING,
    **flags_of_run: Any,
) -> "Job":
    """Start a sweep on a Ray cluster as a detached job, and return.

    Args:
        sweep: A sweep file.
        store: The result store: a folder that all nodes share, or an fsspec URL.
        address: The cluster's dashboard. By default RAY_API_SERVER_ADDRESS or 127.0.0.1:8265.
    """
    from ordbench.bench.cluster import submission
    from ordbench.bench.planning.planner import Planner
    from ordbench.bench.store import Store

    flags = checked_keywords(run, flags_of_run)
    flags["mlflow"] = _mlflow_url(flags.get("mlflow"))
    address = address or os.environ.get("RAY_API_SERVER_ADDRESS") or submission.DASHBOARD
    options = RunOptions(address, **flags)
    return submission.submit(Planner.read(sweep, Store(store)), Store(store), options, observer)


@checked
def status(
    sweep: SweepSource,
    store: Location = DEFAULT_STORE,
    *,
    address: str | None = None,
    observer: Observer = PRINTING,
) -> "Status":
    """Show what is done, running and failed, and the time left.

    Args:
        sweep: A sweep file, or a sweep's name in the store.
        store: The result store.
        address: The cluster's dashboard. By default the one that the job was submitted to.
    """
    from ordbench.bench.cluster.submission import status_with_job
    from ordbench.bench.planning.lookup import find_plan
    from ordbench.bench.store import Store

    opened = Store(store)
    found = find_plan(sweep, opened, observer.warn, needs_results=False)
    return status_with_job(found, opened, address)


@checked
def logs(
    sweep: SweepSource,
    store: Location = DEFAULT_STORE,
    *,
    address: str | None = None,
    follow: bool = False,
) -> Iterator[str]:
    """Give the output of a sweep's latest job. Ctrl-C leaves the job running.

    Args:
        sweep: A sweep file, or a sweep's name in the store.
        store: The result store.
        address: The cluster's dashboard. By default the one that the job was submitted to.
        follow: Go on until the job ends.
    """
    from ordbench.bench.cluster.submission import latest_job

    jobs, job = latest_job(*_find(sweep, store), address)
    return jobs.logs(job, follow)


@checked
def stop(sweep: SweepSource, store: Location = DEFAULT_STORE, *, address: str | None = None) -> str:
    """Stop a sweep's job. Submitting it again resumes from the checkpoints.

    Args:
        sweep: A sweep file, or a sweep's name in the store.
        store: The result store.
        address: The cluster's dashboard. By default the one that the job was submitted to.
    """
    from ordbench.bench.cluster.submission import latest_job

    jobs, job = latest_job(*_find(sweep, store), address)
    if jobs.state(job).is_active:
        jobs.stop(job)
    return f"Job {job}: {jobs.state(job)}."


@checked
def report(
    sweep: SweepSource,
    store: Location = DEFAULT_STORE,
    *,
    out: Location | None = None,
    overwrite: bool = False,
    metric: MetricChoice | None = None,
    baseline: str | None = None,
    focus: str | None = None,
    pairs: str | None = None,
    margin: float | None = None,
    decoder: str | None = None,
    coverage: float | None = None,
    images: bool | None = None,
    figures: bool | None = None,
    main_tasks: Names = None,
    main_metrics: Names = None,
    by: Several = None,
    metadata: "Location | DataFrame | None" = None,
    image_col: str | None = None,
    trust_code: bool = False,
    observer: Observer = PRINTING,
) -> "Report":
    """Rebuild a sweep's report from the store alone. Flags override the sweep's `report` keys.

    Args:
        sweep: A sweep file, or a sweep's name in the store.
        store: The result store.
        out: Write the report to this folder, and not into the store.
        overwrite: Replace files in that folder even if they are your own, or you have edited them.
        metric: The metric to test, which may be file.py:Class. The chosen epochs and settings stay.
        baseline: The method that the others are compared with.
        focus: Your own method, which is also compared with each rival and with the best one.
        pairs: Which methods are compared within a task: baseline or all.
        margin: A difference within this is too small to matter.
        decoder: Decode again by auto, kappa, mode, median or mean. The chosen epochs stay.
        coverage: How often a conformal rank interval should hold the true rank.
        images: Show test images, which may be private.
        figures: Draw figures.
        main_tasks: The tasks of the main table, as a,b.
        main_metrics: The metrics of the main table, as a,b.
        by: Score each level of this column of --metadata, and test the gaps. Repeatable.
        metadata: A table with one row per image, for --by.
        image_col: That table's column of image names.
        trust_code: Allow the plug-ins in the store to run.
    """
    flags = dict(locals())
    from ordbench.bench.results.report import report_of_sweep

    return report_of_sweep(*_asked_report(sweep, store, flags, observer))


@checked
def evaluate(
    sweep: SweepSource,
    dataset: Location,
    store: Location = DEFAULT_STORE,
    *,
    task: Several = None,
    allow_leakage: bool = False,
    in_process: bool = False,
    cores: Cores = None,
    address: str | None = None,
    cpus_per_trial: Cores = None,
    gpus_per_trial: float | None = None,
    observer: Observer = PRINTING,
    **flags_of_report: Any,
) -> "Report":
    """Score a sweep's headline runs on another cohort, without training, and report on that.

    Args:
        sweep: A sweep file, or a sweep's name in the store.
        dataset: A data set made by `shard`, usually with --test-only. Its test images are scored.
        store: The result store.
        task: Score only this task. Repeatable.
        allow_leakage: Also score the images and patients that the models were trained or chosen on.
        in_process: Score one run after another in this process, without Ray.
        cores: Use at most this many of this machine's cores. By default all.
        address: On a node of a cluster, host:port or auto.
        cpus_per_trial: The cores for scoring one run.
        gpus_per_trial: The fraction of a GPU for scoring one run. By default 1 if there is one.
    """
    from ordbench.bench.cluster.launch import launch_evaluation
    from ordbench.bench.cohorts.evaluation import Evaluation
    from ordbench.data.manifest import Dataset
    from ordbench.remote import locate

    options = RunOptions(
        address, cpus_per_trial, gpus_per_trial, cores=cores, in_process=in_process
    )
    flags = checked_keywords(report, flags_of_report)
    found, opened, request = _asked_report(sweep, store, flags, observer, scores_images=True)
    place = locate(str(dataset))
    cohort = Dataset.open(place.resolve() if isinstance(place, Path) else place)
    evaluation = Evaluation(found, opened, cohort, request, _each(task), allow_leakage)
    return launch_evaluation(evaluation, options, observer)


@checked
def compare(
    table: "Location | DataFrame",
    *,
    out: Location | None = None,
    overwrite: bool = False,
    metric: MetricChoice = "qwk",
    baseline: str | None = None,
    focus: str | None = None,
    factors: str | Sequence[str] | None = None,
    ranks: Annotated[int | None, Interval(ge=2, le=1000)] = None,
    pairs: str | None = None,
    margin: Positive = None,
    higher_is_better: bool | None = None,
    finished: Names = None,
    split: Literal["test", "val"] = "test",
    test_over_train: Positive = None,
    figures: bool | None = None,
    method_col: str | None = None,
    task_col: str | None = None,
    seed_col: str | None = None,
    fold_col: str | None = None,
    state_col: str | None = None,
    split_col: str | None = None,
    image_col: str | None = None,
    group_col: str | None = None,
    label_col: str | None = None,
    predicted_col: str | None = None,
) -> "Report":
    """Apply the same statistics to another tool's results.

    Args:
        table: A table with one row per run or per prediction, such as a tracker's export.
        out: The folder for the report.
        overwrite: Replace files in that folder even if they are your own, or you have edited them.
        metric: A column of scores, or a metric to compute from the predictions.
        baseline: The method that the others are compared with. Without one, every pair is.
        focus: Your own method, which is also compared with each rival and with the best one.
        factors: The columns that span a grid, as a,b, for an ANOVA.
        ranks: How many ranks the scale has.
        pairs: Which methods are compared within a task: baseline or all.
        margin: A difference within this is too small to matter.
        higher_is_better: The direction of a metric that is not built in, which needs it.
        finished: Unusual states that mean that a run has finished, as a,b.
        split: The rows to score, if the table has a column of splits.
        test_over_train: With folds, the number of test images per training image.
        figures: Draw figures.
        method_col: The column of methods.
        task_col: The column of tasks or data sets.
        seed_col: The column of seeds, by which runs are paired.
        fold_col: The column of folds.
        state_col: The column that says whether a run has finished.
        split_col: The column of train, val and test.
        image_col: For predictions, the column of images.
        group_col: For predictions, the column of patients or subjects.
        label_col: For predictions, the column of true ranks.
        predicted_col: For predictions, the column of predicted ranks.
    """
    named = {k[:-4]: v for k, v in locals().items() if k.endswith("_col") and v is not None}
    from ordbench.bench.comparing.report import Request, report_of_table
    from ordbench.bench.results.report import overridden
    from ordbench.reports.settings import ReportSettings

    family = overridden(ReportSettings(), {"pairs": pairs}).pairs if pairs else None
    columns = [name for name in _names(factors or ()) if name]
    request = Request(
        *(metric, baseline, columns, ranks, family, margin, higher_is_better, test_over_train),
        focus=focus,
        columns=named,
        finished=_names(finished or ()),
        split=split,
    )
    return report_of_table(table, request, _path(out), figures is not False, overwrite)


@checked
def export(
    sweep: SweepSource,
    out: Location,
    store: Location = DEFAULT_STORE,
    *,
    task: str | None = None,
    method: str | None = None,
    seed: int | None = None,
    ensemble: bool = False,
    fold: int | None = None,
    coverage: float | None = None,
    observer: Observer = PRINTING,
) -> "Card":
    """Save the method chosen on validation as a model that stands alone.

    Args:
        sweep: A sweep file, or a sweep's name in the store.
        out: A new folder for the model.
        store: The result store.
        task: The task, if there are several.
        method: The method. By default the best on validation.
        seed: The run's seed. By default the best on validation.
        ensemble: Save the runs of all seeds as one ensemble.
        fold: The fold, if there are several.
        coverage: How often a rank interval should hold the true rank. By default as in the report.
    """
    from ordbench.bench.export.choosing import ExportOptions
    from ordbench.bench.export.saving import export_model
    from ordbench.bench.planning.lookup import find_plan
    from ordbench.bench.results.from_store import gather
    from ordbench.bench.store import Store
    from ordbench.files import user_path

    if coverage is not None and not 0 < coverage < 1:
        raise InputError(f"--coverage lies between 0 and 1 (got {coverage}).")
    opened = Store(store)
    stored = find_plan(sweep, opened, observer.warn)
    options = ExportOptions(task, method, fold, seed, ensemble, coverage or stored.report.coverage)
    card = export_model(gather(stored, opened), stored, opened, user_path(out), options)
    observer.note(card.summary(out))
    return card


@checked
def predict(
    model: Location,
    images: "Any",
    *,
    out: Location | None = None,
    overwrite: bool = False,
    device: str = "cpu",
    skip_bad: bool = False,
    bits: Bits = None,
    page: Page = None,
    trust_code: bool = False,
    observer: Observer = PRINTING,
) -> "DataFrame":
    """Grade images, giving one row per image with its rank, rank interval and probabilities.

    Args:
        model: A folder that `export` wrote.
        images: Image files, or folders of them.
        out: The CSV file to write.
        overwrite: Replace that file even if it is your own, or you have edited it.
        device: Where the model runs, such as cuda.
        skip_bad: Leave out the images that cannot be read.
        bits: The depth that 16-bit files really use. By default that of the training images.
        page: The page to read of a stack, from 1. By default that of the training images.
        trust_code: Allow the model's plug-ins to run.
    """
    from ordbench.bench.export.grading import load_model
    from ordbench.bench.store.outputs import check_file, save_file
    from ordbench.reports.csv_files import as_csv

    if file := _path(out):
        check_file(file, "--out", overwrite)
    on_bad = (lambda problem: observer.warn(f"Left out: {problem}.")) if skip_bad else None
    frame = load_model(model, device, trust_code).predict(images, on_bad, observer.warn, bits, page)
    if file:
        rows = [[*frame.columns], *frame.itertuples(index=False)]
        save_file(file, "--out", overwrite, as_csv(rows))
    return frame


@checked
def ui(
    store: Location = DEFAULT_STORE,
    *,
    port: Annotated[int, Interval(ge=1, le=65535)] = 5000,
    mlflow: str | None = None,
    observer: Observer = PRINTING,
) -> None:
    """Bring MLflow up to date, and serve its pages on this machine until interrupted.

    Args:
        store: The result store.
        port: The port on 127.0.0.1.
        mlflow: Only bring this MLflow server up to date. By default ORDBENCH_MLFLOW, if it is set.
    """
    from ordbench.bench.store import Store
    from ordbench.bench.tracking.processes import catch_up, runs_pages, serve

    def announce(pages: dict[str, str]) -> None:
        observer.note("\n".join(f"{sweep}: {url}" for sweep, url in pages.items()))

    if url := _mlflow_url(mlflow):
        announce(runs_pages(url, catch_up(Store(store), url)))
    else:
        observer.note("Starting MLflow; Ctrl-C ends it.")
        serve(Store(store), port, announce)


@checked
def clean(store: Several = None, *, dry_run: bool = False) -> list["UnusedFile"]:
    """Delete the checkpoints and caches that no unfinished sweep needs. Results are kept.

    Args:
        store: The result store. Give each store whose sweeps use this machine's cache.
        dry_run: Only list the files.
    """
    from ordbench.bench.store import Store
    from ordbench.bench.store.cleaning import find_unused

    stores = [Store(location) for location in _each(store) or [DEFAULT_STORE]]
    for opened in stores:
        if store and not opened.sweeps():  # After a typing error, every cache would look unused.
            raise InputError(f"the store {opened.location} holds no sweep. Check --store.")
    unused = find_unused(stores)
    for file in () if dry_run else unused:
        file.remove()
    return unused


@checked
def check(
    name: str | type,
    options: Mapping[str, Any] | None = None,
    *,
    backbone: bool = False,
    size: Annotated[int, Interval(ge=1, le=4096)] = 128,
) -> list["Finding"]:
    """Run the conformance suite on a head, loss, metric, backbone or augmentation.

    Args:
        name: A name, file.py:Class or module:Class.
        options: Its options, such as link=probit.
        backbone: Check the backbone of this name, even if a head has the same name.
        size: The side of the images for a backbone or an augmentation.
    """
    from ordbench.testing import findings, kind_of

    return list(
        findings("backbone" if backbone else kind_of(name), name, (size, size), options or {})
    )


def components(kind: str) -> dict[str, str]:
    """List the heads, losses, backbones, metrics or import formats.

    Args:
        kind: heads, losses, backbones, metrics or formats.
    """
    from ordbench.backbones import BACKBONES
    from ordbench.data.importers import FORMATS
    from ordbench.heads import HEADS, LOSSES

    if kind == "metrics":
        from ordbench.scoring.user_metrics import metric_descriptions

        return metric_descriptions()
    registries: dict[str, Any] = {"heads": HEADS, "losses": LOSSES, "backbones": BACKBONES}
    registries["formats"] = FORMATS
    if kind not in registries:
        raise InputError(unknown("kind", kind, [*registries, "metrics"]))
    return registries[kind].descriptions()


@checked
def demo(store: Location = DEFAULT_STORE, *, observer: Observer = PRINTING) -> "Report":
    """Run a whole sweep on built-in data. Nothing is downloaded.

    Args:
        store: The result store.
    """
    from ordbench.bench.starting.demo import DEMO_FOLDER, prepare_demo
    from ordbench.data.importers.damage import NOTE

    observer.note(f"The demo grades damage to images. {NOTE}")
    sweep = prepare_demo(DEMO_FOLDER)
    observer.note(f"Its sweep file is {sweep}; `ordbench ui` shows the runs in MLflow.")
    return run(sweep, store, observer=observer)


def _find(sweep: SweepSource, store: Location) -> tuple["Store", str]:
    from ordbench.bench.planning.sweep import sweep_name
    from ordbench.bench.store import Store

    opened = Store(store)
    return opened, sweep_name(sweep, opened)


def _asked_report(
    sweep: SweepSource,
    store: Location,
    flags: Mapping[str, Any],
    observer: Observer,
    scores_images: bool = False,
) -> tuple["Plan", "Store", "ReportRequest"]:
    """Find a sweep's plan, and apply the flags of `report` to it."""
    from ordbench.bench.planning.lookup import find_plan, names_all_plugins
    from ordbench.bench.results.report import ReportRequest, with_flags
    from ordbench.bench.store import Store
    from ordbench.reports.settings import ReportSettings

    opened = Store(store)
    settings = {key: flags.get(key) for key in ReportSettings.model_fields}
    for key in ("main_tasks", "main_metrics"):
        settings[key] = _names(given) if isinstance(given := settings[key], str) else given
    found, metrics = with_flags(find_plan(sweep, opened, observer.warn), settings)
    needs_code = scores_images or found.user_metrics
    request = ReportRequest(
        out=_path(flags.get("out")),
        needs_images=bool(flags.get("images")),
        trust_code=flags.get("trust_code")
        or bool(needs_code and names_all_plugins(sweep, found, opened)),
        metrics=metrics,
        by=_each(flags.get("by")),
        metadata=flags.get("metadata"),
        image_col=flags.get("image_col"),
        overwrite=bool(flags.get("overwrite")),
    )
    return found, opened, request


def _listed(
    source: Location, flags: Mapping[str, Any], observer: Observer
) -> AbstractContextManager[tuple["Listing", str]]:
    """List a source's images by the flags of `shard`, and give its credit."""
    from pandas import DataFrame

    from ordbench.data.importers.sources import listed
    from ordbench.data.importers.split_names import parse_splits
    from ordbench.data.listing import Labels
    from ordbench.files import user_path

    given = flags.get("labels")
    frame = given if isinstance(given, DataFrame) else None
    if frame is None and not isinstance(given, str | Path | Sequence | None):
        raise InputError(f"--labels: give a path, paths or a DataFrame (got {shown(given)})")
    tables = [user_path(table) for table in _each(given if frame is None else None)]
    images, grades = _each(flags.get("image_col")), _each(flags.get("label_col"))
    chosen: dict[str, Any] = {key: flags.get(f"{key}_col") for key in ("group", "split", "fold")}
    same_names = ["group_pattern", "label_pattern", "category", "map_ages", "combine"]
    same_names += ["partial_names", "rank_level", "no_groups"]
    chosen |= {key: flags[key] for key in same_names if key in flags}
    labels = Labels(
        next(iter(tables), None),
        more_tables=tables[1:],
        image=next(iter(images), None),
        more_images=images[1:],
        label=next(iter(grades), None),
        more_labels=grades[1:],
        exclude=[pattern for pattern in _each(flags.get("exclude")) if pattern.strip("./")],
        order=_names(flags.get("order") or ()),
        drop=_names(flags.get("drop") or ()),
        splits=parse_splits(_each(flags.get("splits"))),
        splits_anew=any(map(flags.get, ("folds", "partitions", "test_only"))),
        **chosen,
    )
    return listed(str(source), labels, flags.get("format"), observer.note, frame)


def _each(given: Several) -> list[str]:
    return [str(given)] if isinstance(given, str | Path) else [*map(str, given or ())]


def _path(location: Location | None) -> Path | None:
    from ordbench.files import user_path

    return None if location is None else user_path(location)


def _names(given: str | Sequence[Any]) -> list[str]:
    """Take a list as it is, and split text at its commas."""
    names = next(csv.reader([given], skipinitialspace=True)) if isinstance(given, str) else given
    return [str(name).strip() for name in names]


def _mlflow_url(given: str | None) -> str | None:
    from ordbench.remote import server_url

    url = os.environ.get("ORDBENCH_MLFLOW") if given is None else given
    return server_url(url, "--mlflow") if url else None
