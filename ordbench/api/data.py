"""The commands that import images and show a data set."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge

from ordbench.api.parameters import PRINTING, Observed, OverwriteFile
from ordbench.arguments import Location, command
from ordbench.bench.running.progress import Observer
from ordbench.data.listing import Listing
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError, count

if TYPE_CHECKING:
    from ordbench.bench.running.costs import SweepPreview
    from ordbench.data.manifest import Dataset


@command
def shard(
    source: Annotated[Location, "A folder, a .zip, .npz, .parquet or .tar file, or retinamnist."],
    out: Annotated[Location, "The folder to create, or an s3:// URL."],
    *,
    options: ImportOptions,
    observer: Observed = PRINTING,
) -> "Dataset":
    """Import labelled images as WebDataset shards."""
    return _import(source, out, options, observer)


@command
def init(
    source: Annotated[Location, "Whatever `shard` takes, or a data set that it has made."],
    *,
    out: Annotated[Location, "The sweep file to write."] = "sweep.yaml",
    shards: Annotated[
        Location | None,
        "The folder to import the images into. By default shards/NAME beside the sweep file.",
    ] = None,
    options: ImportOptions,
    observer: Observed = PRINTING,
) -> "SweepPreview":
    """Import your images if needed, choose a backbone on validation, and write a fair sweep."""
    from ordbench.bench.starting import first_sweep
    from ordbench.files import user_path

    file = user_path(out)
    if file.exists() and not options.overwrite:
        raise InputError(f"{out} exists. Name another file with --out, or give --overwrite.")
    dataset = first_sweep.imported_already(source, options)
    if dataset is None:
        folder = shards or file.parent / "shards" / first_sweep.name_for(source)
        dataset = _import(source, folder, options, observer, first_sweep.with_size_and_folds)
    return first_sweep.write_sweep(dataset, file, observer)


@command
def inspect(
    dataset: Annotated[Location, "A folder or URL made by `ordbench shard`."],
    *,
    fold: Annotated[int, Ge(0), "The fold to count."] = 0,
    sheet: Annotated[Location | None, "Copy the contact sheet to this PNG file."] = None,
    overwrite: OverwriteFile = False,
    verify: Annotated[
        bool | None, "Check each shard's digest. By default only if the data set is not at a URL."
    ] = None,
    observer: Observed = PRINTING,
) -> "Dataset":
    """Show a data set's counts and audit."""
    from ordbench.bench.store.outputs import save_file
    from ordbench.data.manifest import CONTACT_SHEET, Dataset
    from ordbench.files import user_path
    from ordbench.remote import locate

    opened = Dataset.open(locate(str(dataset)))
    if fold >= (folds := len(opened.manifest.folds)):
        raise InputError(f"--fold: {dataset} has {count(folds, 'fold')}, from 0.")
    if verify is None:
        verify = isinstance(opened.folder, Path)
    if verify:
        with observer.counting("Checking files", len(opened.manifest.shards) + 1) as advance:
            opened.verify(advance)
    if sheet is not None:
        try:
            content = (opened.folder / CONTACT_SHEET).read_bytes()
        except FileNotFoundError:
            raise InputError(f"{dataset} has no {CONTACT_SHEET}. Import it again.") from None
        save_file(user_path(sheet), "--sheet", overwrite, content)
    return opened


def _import(
    source: Location,
    out: Location,
    options: ImportOptions,
    observer: Observer,
    adapt: Callable[[ImportOptions, Listing], ImportOptions] = lambda options, listing: options,
) -> "Dataset":
    """List the source and import it. `adapt` may change the options to suit the listing."""
    from ordbench.data.building.destination import check_destination
    from ordbench.data.importers.sources import listed
    from ordbench.data.importing import import_dataset
    from ordbench.remote import locate

    destination = locate(str(out))
    check_destination(destination, options.overwrite)
    with (
        listed(str(source), options, observer.note) as listing,
        observer.counting("Importing images", len(listing.items)) as advance,
    ):
        dataset = import_dataset(listing, destination, adapt(options, listing), advance)
    observer.imported(dataset)
    return dataset
