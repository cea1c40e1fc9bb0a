"""The commands that make and describe data sets."""

import csv
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ordbench.cli.terminal import console, say, show_table
from ordbench.data.importers import list_source
from ordbench.data.listing import Labels
from ordbench.errors import count, some

if TYPE_CHECKING:
    from ordbench.data.manifest import Dataset


def shard(
    source: Annotated[Path, Argument(help="A folder of images, or a MedMNIST .npz file")],
    out: Annotated[Path, Argument(help="The folder to create")],
    size: Annotated[int | None, Option(min=1, max=4096, help="Resize to this square")] = None,
    fit: Annotated[
        Literal["stretch", "crop", "pad"], Option(help="How other shapes become square")
    ] = "stretch",
    format_name: Annotated[
        str | None, Option("--format", help="See `ordbench list formats`; by default detected")
    ] = None,
    labels: Annotated[Path | None, Option(help="A label table; by default labels.csv")] = None,
    order: Annotated[str | None, Option(help="The labels from lowest to highest: a,b,c")] = None,
    image_col: Annotated[str | None, Option(help="The table's column of image names")] = None,
    label_col: Annotated[str | None, Option(help="Its column of labels")] = None,
    group_col: Annotated[str | None, Option(help="Its column of patients or subjects")] = None,
    split_col: Annotated[str | None, Option(help="Its column of train, val and test")] = None,
    seed: Annotated[int, Option(min=0, help="For the splits that have to be made")] = 0,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out and record bad images")] = False,
    allow_leakage: Annotated[
        bool, Option("--allow-leakage", help="Accept given splits that part a group")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a data set in OUT")] = False,
) -> None:
    """Import labelled images as WebDataset shards."""
    listing = list_source(
        source, Labels(labels, image_col, label_col, group_col, split_col), format_name
    )

    from rich.progress import Progress

    from ordbench.data.importing import ImportOptions, import_dataset

    names = None if order is None else next(csv.reader([order], skipinitialspace=True))
    options = ImportOptions(
        size=size,
        fit=fit,
        order=None if names is None else [name.strip() for name in names],
        seed=seed,
        skip_bad=skip_bad,
        allow_leakage=allow_leakage,
        overwrite=overwrite,
    )
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Importing", total=len(listing.items))
        dataset = import_dataset(listing, out, options, lambda: progress.advance(bar))
    _describe(dataset)


def inspect(
    dataset: Annotated[Path, Argument(help="A folder made by `ordbench shard`")],
    as_json: Annotated[bool, Option("--json", help="Print JSON")] = False,
) -> None:
    """Show a data set's counts and warnings."""
    from ordbench.data.manifest import Dataset

    opened = Dataset.open(dataset)
    if not as_json:
        _describe(opened)
        return
    manifest = opened.manifest.model_dump(exclude={"folds", "index", "shards"})
    print(json.dumps(manifest | opened.manifest.folds[0].model_dump()))


def _describe(dataset: "Dataset") -> None:
    from ordbench.reports.tables import Table

    manifest, fold = dataset.manifest, dataset.manifest.folds[0]
    say(
        f"{dataset.folder}: {count(manifest.index.images, 'image')} of {manifest.size[0]} × "
        f"{manifest.size[1]} pixels in {count(len(manifest.shards), 'shard')}, "
        f"digest {manifest.digest[:12]}"
    )
    groups = "" if manifest.grouped else "Each image is its own group."
    say(" ".join(filter(None, (f"Labels from {manifest.origin}.", groups, manifest.note))))
    columns = list(fold.counts.values())
    rows = [[name, *(f"{c[rank]:,}" for c in columns)] for rank, name in enumerate(manifest.ranks)]
    rows.append(["all", *(f"{sum(column):,}" for column in columns)])
    if manifest.grouped:
        rows.append(["groups", *(f"{number:,}" for number in fold.groups.values())])
    show_table(Table("Images by rank, lowest first", ["rank", *fold.counts], rows))
    if manifest.warnings or manifest.skipped:
        say()
    for warning in manifest.warnings:
        say(f"Warning: {warning}")
    if manifest.skipped:
        say(f"Skipped {count(len(manifest.skipped), 'bad image')}: {some(manifest.skipped)}")
