"""The commands of the public benchmark."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from ordbench.api.parameters import PRINTING, Observed
from ordbench.arguments import Location, Only, Repeated, command
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError, unknown

if TYPE_CHECKING:
    from ordbench.benchmark.preparing import Prepared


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
    ] = 112,
    overwrite: Annotated[bool, "Replace a task that is already there."] = False,
    options: Annotated[ImportOptions, Only("skip_bad", "allow_leakage")],
    observer: Observed = PRINTING,
) -> Sequence["Prepared"]:
    """Download or take a task's images, import them, and say if they are the published ones."""
    from dataclasses import replace

    from ordbench.benchmark.preparing import Preparer
    from ordbench.benchmark.tasks import TASKS
    from ordbench.files import user_path

    for name in tasks or [""]:
        if name not in TASKS:
            raise InputError(unknown("task", name, TASKS))
    if "://" in f"{data} {from_}":
        raise InputError("--data and --from take paths on this machine, and no URL.")
    given = None if from_ is None else user_path(from_)
    options = replace(options, overwrite=overwrite)
    preparers = [
        Preparer(TASKS[name], user_path(data), size, options, observer)
        for name in dict.fromkeys(tasks)
    ]
    for preparer in preparers:
        preparer.require_a_source(given)
    prepared = [preparer.prepare(given) for preparer in preparers]
    for each in prepared:
        observer.note(each.summary())
    return prepared
