"""The commands of the public benchmark."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Interval

from ordbench.api.parameters import DEFAULT_STORE, PRINTING, Estimate, Observed, StorePath
from ordbench.arguments import Location, Only, Repeated, command
from ordbench.bench.resources.run_options import RunOptions
from ordbench.benchmark import USUAL_SIDE
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError, unknown

if TYPE_CHECKING:
    from ordbench.bench.running.costs import SweepPreview
    from ordbench.benchmark.entering import Entry
    from ordbench.benchmark.leaderboard import Leaderboard
    from ordbench.benchmark.preparing import Prepared

MethodsFile = Annotated[Location | Mapping[str, Any], "A file with `methods`, as in a sweep."]
TrackName = Annotated[str, "The track: linear, neck, finetune or full."]
TaskNames = Annotated[Repeated, "Run only this task. Give it once for each. By default all."]
DataFolder = Annotated[Location, "The folder that `benchmark prepare` has filled."]
Overwrite = Annotated[bool, "Replace files there even if they are your own, or edited by you."]


@command
def benchmark_prepare(
    tasks: Annotated[Repeated, "The tasks, such as fgnet blood."],
    *,
    data: Annotated[Location, "The folder that gets a data set for each task."],
    from_: Annotated[
        Location | None,
        "Your download of the owners' files, packed or not, or a folder with one for each task.",
    ] = None,
    size: Annotated[
        int, Interval(ge=8, le=1024), "The images' side. Another one is added to the folder's name."
    ] = USUAL_SIDE,
    overwrite: Annotated[bool, "Replace a task that is already there."] = False,
    options: Annotated[ImportOptions, Only("skip_bad", "allow_leakage")],
    observer: Observed = PRINTING,
) -> Sequence["Prepared"]:
    """Download or take a task's images, import them, and say if they are the published ones."""
    from dataclasses import replace

    from ordbench.benchmark.preparing import Preparer
    from ordbench.benchmark.tasks import TASKS

    for name in tasks or [""]:
        if name not in TASKS:
            raise InputError(unknown("task", name, TASKS))
    given = None if from_ is None else _on_this_machine(from_, "--from")
    options = replace(options, overwrite=overwrite)
    preparers = [
        Preparer(TASKS[name], _on_this_machine(data, "--data"), size, options, observer)
        for name in dict.fromkeys(tasks)
    ]
    for preparer in preparers:
        preparer.require_a_source(given)
    prepared = [preparer.prepare(given) for preparer in preparers]
    for each in prepared:
        observer.note(each.summary())
    return prepared


@command
def benchmark_plan(
    file: MethodsFile,
    *,
    track: TrackName,
    task: TaskNames = (),
    data: DataFolder,
    store: StorePath = DEFAULT_STORE,
    estimate: Estimate = False,
    options: Annotated[RunOptions, Only("cores", "cpus_per_trial")],
) -> Sequence["SweepPreview"]:
    """Check your methods against a track, and count the trials that are done and to do."""
    from ordbench.benchmark.entering import Entrant
    from ordbench.benchmark.track import Track

    entrant = Entrant.read(file, Track.read(track), task, _on_this_machine(data, "--data"))
    return entrant.previews(store, options if estimate else None)


@command
def benchmark_run(
    file: MethodsFile,
    *,
    track: TrackName,
    task: TaskNames = (),
    data: DataFolder,
    store: StorePath = DEFAULT_STORE,
    out: Annotated[Location, "The folder for the entry: its results, leaderboard and report."],
    overwrite: Overwrite = False,
    options: RunOptions,
    observer: Observed = PRINTING,
) -> "Entry":
    """Train your methods on a track, and compare them with the published ones."""
    from ordbench.benchmark.entering import Entrant
    from ordbench.benchmark.track import Track

    entrant = Entrant.read(file, Track.read(track), task, _on_this_machine(data, "--data"))
    folder = _on_this_machine(out, "--out")
    return entrant.run(store, folder, overwrite, options.with_mlflow_url(), observer)


@command
def benchmark_table(
    entries: Annotated[Repeated, "The folders of any entries, to show beside the published."] = (),
    *,
    track: TrackName,
    out: Annotated[Location, "The folder for the leaderboard."],
    overwrite: Overwrite = False,
) -> "Leaderboard":
    """Write a track's leaderboard. It needs no images and trains nothing."""
    from ordbench.benchmark.leaderboard import write_leaderboard
    from ordbench.benchmark.track import Track

    folders = [_on_this_machine(entry, "an entry") for entry in entries]
    return write_leaderboard(Track.read(track), folders, _on_this_machine(out, "--out"), overwrite)


def _on_this_machine(path: Location, flag: str) -> Path:
    from ordbench.files import user_path

    if "://" in str(path):
        raise InputError(f"{flag} takes a path on this machine, and no URL.")
    return user_path(path)
