"""Lists a folder of images with one label table, or with one for each split or batch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ordbench.data.importers.label_tables.collector import Collector
from ordbench.data.importers.label_tables.columns import LabelTable, read_label_table
from ordbench.data.importers.label_tables.finder import Finder
from ordbench.data.importers.split_names import (
    MOST_SPLIT_NAMES,
    known_splits,
    named_folds,
    unclear_splits,
    with_path_splits,
)
from ordbench.data.listing import LATER, SPLIT_NAMES, SPLITS, Listing, Split
from ordbench.data.options import ImportOptions
from ordbench.data.table_files import table_name
from ordbench.data.tables import MISSING
from ordbench.errors import InputError, some, unknown


def read(source: Path, options: ImportOptions) -> Listing:
    """List the images of the tables that --labels names."""
    paths = options.tables if options.tables[1:] else _with_siblings(source, options)
    finder = Finder(source, options.partial_names)
    return listing_of([read_label_table(p, options, finder=finder) for p in paths], options, finder)


def listing_of(
    tables: Sequence[LabelTable],
    options: ImportOptions,
    finder: Finder,
    labelled_elsewhere: Iterable[str] = (),
) -> Listing:
    """Join the rows of the tables to the images, as one listing."""
    collector = Collector(finder, combines=bool(options.combine))
    collector.count_as_listed(labelled_elsewhere)
    paths = [table.path for table in tables]
    for role in ("group", "fold"):
        if lacking := [t for t in tables if (role in t.columns) != (role in tables[0].columns)]:
            raise InputError(
                f"only one of {paths[0].name} and {lacking[0].path.name} has a {role} column. "
                "Give all tables the same columns."
            )
    splits, folds = _splits_and_folds(tables, options)
    for table in tables:
        _collect(table, splits.get(table.path), folds.get(table.path), collector, options)

    first = tables[0]
    unused = [repr(first.header[index]) for index in first.unused if first.header[index]]
    is_settled = "group" in first.columns or options.group_pattern or options.no_groups
    if unused and not (is_settled or first.clues or first.header[-1].startswith("one of ")):
        collector.warn(
            f"If one of the columns {some(unused)} names a patient or subject, pass it as "
            "--group-col. Otherwise one patient may appear in two splits."
        )
    are_distinct = len({path.name for path in paths}) == len(paths)
    names = [path.name if are_distinct else f"{path.parent.name}/{path.name}" for path in paths]
    median = "; the median grade, rounded up" if options.combine else ""
    origin = f"{' and '.join(names)} ({first.describe_columns()}{median})"
    listing = collector.listing(origin, *first.warnings)
    if listing.gives_splits:
        return listing
    return replace(listing, items=with_path_splits(listing.items, options)[0])


def _collect(
    table: LabelTable,
    split: Split | None,
    fold: str | None,
    collector: Collector,
    options: ImportOptions,
) -> None:
    collector.table_folder = table.path.parent
    written = table.frame[table.columns["split"]].unique() if "split" in table.columns else ()
    named = known_splits(filter(None, written), options)
    if odd := {cell for cell in written if cell.lower() not in MISSING} - named.keys():
        sizes = table.frame[table.columns["split"]].value_counts()
        if options.splits_anew:
            named |= dict.fromkeys(odd, "train")
        elif len(written) <= MOST_SPLIT_NAMES and sizes[[*odd]].sum() > 1:  # One is a slip.
            raise unclear_splits({c: int(sizes[c]) for c in {*odd, *named}}, options, "values")
    for line, row in collector.rows(table):
        if table.has_several_images and row["image"].lower() in MISSING:
            continue  # This patient has only one eye.
        with collector.row(table.path, line):
            if "image" not in row:
                images = collector.folder(row["group"])
            elif split and (beside := _in_split_folder(row["image"], split, collector)):
                images = [beside]
            else:
                images = [collector.find(row["image"], row.get("group"))]
            given = named.get(row.get("split", "")) or split_of(row, split)
            for image in images:
                if not options.excludes(image):
                    label = row.get("label", LATER)
                    collector.add(image, label, row.get("group"), given, row.get("fold", fold))
                    collector.add_clues(image, {clue: row[clue] for clue in table.clues})


def _in_split_folder(cell: str, split: Split, collector: Collector) -> str | None:
    """Look in the folder of a table's split first, since names may recur across splits."""
    for folder, named in collector.finder.split_folders.items():
        if named == split and len(found := collector.matches(f"{folder}/{cell}")) == 1:
            return found[0]
    return None


def _splits_and_folds(
    tables: Sequence[LabelTable], options: ImportOptions
) -> tuple[dict[Path, Split], dict[Path, str]]:
    """Read several tables as splits, as folds or as numbered batches, or refuse."""
    paths = [table.path for table in tables]
    if len(paths) == 1 or all(table.columns.keys() & {"split", "fold"} for table in tables):
        return {}, {}
    if splits := splits_of_tables(paths, options):
        return splits, {}
    names = _telling_names(paths)
    if folds := named_folds(names.values()):
        return {}, {path: folds[name] for path, name in names.items()}
    if options.splits_anew or options.combine or are_batches(paths):
        return {}, {}
    raise unclear_splits({names[t.path]: len(t.frame) for t in tables}, options, "tables")


def splits_of_tables(paths: Sequence[Path], options: ImportOptions) -> dict[Path, Split]:
    """Read every table's split from its name, or else from its folder's."""
    for names in (_telling_names(paths), {path: path.parent.name for path in paths}):
        named = known_splits(names.values(), options)
        if named.keys() == set(names.values()) and (len(named) > 1 or options.splits):
            return {path: named[name] for path, name in names.items()}
    return {}


def are_batches(paths: Sequence[Path]) -> bool:
    """Say whether the tables' paths differ only in their numbers."""
    return len({re.sub(r"\d+", "0", f"{path.parent}/{table_name(path)}") for path in paths}) == 1


def _telling_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Name each table so that it differs from the others: by its file, or else by its folder."""
    for name_of in (table_name, lambda path: path.parent.name):
        if len(set(map(name_of, paths))) == len(paths):
            return {path: name_of(path) for path in paths}
    return {path: f"{path.parent.name}/{path.name}" for path in paths}


def _with_siblings(source: Path, options: ImportOptions) -> list[Path]:
    """Given train/metadata.csv, add test/metadata.csv, or the given test split would be lost."""
    table = options.tables[0]
    if table.resolve().parent.parent != source.resolve():
        return [table]
    siblings = {f.name: f / table.name for f in source.iterdir() if (f / table.name).is_file()}
    named = sorted(name for name in known_splits(siblings, options) if not options.excludes(name))
    return [siblings[name] for name in named] if table.resolve().parent.name in named else [table]


def split_of(row: Mapping[str, str], from_path: Split | None) -> Split | None:
    """Read a row's split. Without a split or fold column, `from_path` decides."""
    if "split" not in row:
        return None if "fold" in row else from_path
    if row["split"].lower() not in SPLIT_NAMES:
        raise InputError(unknown("split", row["split"], SPLITS))
    return SPLIT_NAMES[row["split"].lower()]
