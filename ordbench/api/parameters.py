"""The parameters that several commands take."""

from collections.abc import Mapping
from typing import Annotated, Any

from ordbench.arguments import Location
from ordbench.bench.running.progress import Observer

DEFAULT_STORE = "ordbench-store"
PRINTING = Observer()

SweepFile = Annotated[Location | Mapping[str, Any], "A sweep file."]
StoredSweep = Annotated[SweepFile, "A sweep file, or a sweep's name in the store."]
StorePath = Annotated[Location, "The result store: a folder or an fsspec URL."]
JobAddress = Annotated[
    str | None, "The cluster's dashboard. By default the one that the job was submitted to."
]
OverwriteFile = Annotated[bool, "Replace that file even if it is your own, or you have edited it."]
Estimate = Annotated[bool, "Time a few steps on this machine, to estimate a run's time and disk."]
Observed = Annotated[Observer, "Is told of the progress. By default it prints."]
