"""Takes patients, splits and folds from the tables that do not give the labels."""

from collections.abc import Sequence
from dataclasses import replace

from ordbench.data.importers.label_tables.discovery import FoundTable
from ordbench.data.importers.split_names import named_splits
from ordbench.data.listing import Listing, Split
from ordbench.data.options import ImportOptions, exclude_flags
from ordbench.data.table_files import table_name
from ordbench.errors import several_readings, some


def with_side_tables(
    listing: Listing, tables: Sequence[FoundTable], options: ImportOptions
) -> Listing:
    """Add what the tables say about patients, and their splits if the listing has none."""
    tables = [found for found in tables if found.images]
    clues = dict(listing.clues)
    for found in tables:
        name = found.path.name
        clues |= {f"{clue} of {name}": keys for clue, keys in found.listing.clues.items()}
        clues[f"the patients in {name}"] = {i.image: i.group or "" for i in found.listing.items}
    listing = replace(listing, clues=clues)
    if listing.gives_splits or options.splits_anew:
        return listing
    return _with_splits(listing, tables, options)


def _with_splits(listing: Listing, tables: Sequence[FoundTable], options: ImportOptions) -> Listing:
    # A table that lists only some images, such as test.txt, may give a split by its name.
    sizes = {table_name(f.path): len(f.images) for f in tables if not f.listing.gives_splits}
    partial = {name: size for name, size in sizes.items() if size < len(listing.items)}
    named = named_splits(partial, options, "tables")
    used = [f for f in tables if f.listing.gives_splits or table_name(f.path) in named]
    items = {item.image: item for item in listing.items}
    given: dict[str, tuple[Split | None, str | None]] = {}
    for found in used:
        for row in (row for row in found.listing.items if row.image in items):
            split = row.split or named.get(table_name(found.path))
            if given.setdefault(row.image, (split, row.fold)) != (split, row.fold):
                readings = {"all images are split anew": ["--partitions", "1"]}
                readings[f"without {found.path.name}"] = exclude_flags(found.path.name)
                raise several_readings(f"the tables give {row.image} two splits", readings)
            items[row.image] = replace(items[row.image], split=split, fold=row.fold)
    if not given:
        return listing
    if {item.split for item in items.values()} in ({"test", None}, {"test", "val", None}):
        items = {image: replace(i, split=i.split or "train") for image, i in items.items()}
    origin = f"{listing.origin}, with the splits of {some([f.path.name for f in used])}"
    return replace(listing, items=list(items.values()), origin=origin)
