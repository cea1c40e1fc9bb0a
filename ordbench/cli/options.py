"""The arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from ordbench.bench.store import Store

DEFAULT_STORE = "ordbench-store"
SweepFile = Annotated[Path, Argument(help="A sweep file")]
StoredSweep = Annotated[Path, Argument(help="A sweep file, or a sweep's name in the store")]
StoreLocation = Annotated[str, Option(help="The result store: a folder or an fsspec URL")]


def sweep_name(sweep: Path, store: "Store") -> str:
    from ordbench.bench.sweep import Sweep

    by_name = not sweep.is_file() and (
        str(sweep) in store.sweeps() or not (sweep.suffix or sweep.parent.name)
    )
    return str(sweep) if by_name else Sweep.read(sweep).top.name
