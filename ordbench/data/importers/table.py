"""Lists a folder of images with one label table, or with one for each split or batch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ordbench.data.importers.collector import MISSING, Collector
from ordbench.data.importers.columns import LabelTable, read_label_table
from ordbench.data.importers.finder import Finder
from ordbench.data.importers.split_names import (
    MOST_SPLIT_NAMES,
    known_splits,
    named_folds,
    unclear_splits,
    with_path_splits,
)
from ordbench.data.listing import LATER, SPLIT_NAMES, SPLITS, Labels, Listing, Split
from ordbench.data.table_files import table_name
from ordbench.errors import InputError, some, unknown


def read(source: Path, labels: Labels, finder: Finder | None = None) -> Listing:
    if labels.table is None:
        raise InputError(f"{source} holds no labels.csv. Name the label table with --labels.")
    paths = [labels.table, *labels.more_tables]
    paths = paths if labels.more_tables else _with_siblings(source, labels.table, labels)
    return read_tables(paths, labels, finder or Finder(source, labels.partial_names))


def read_tables(paths: Sequence[Path], labels: Labels, finder: Finder) -> Listing:
    collector = Collector(finder, combines=bool(labels.combine))
    tables = [read_label_table(p, labels, finder=finder) for p in paths]
    for role in ("group", "fold"):
        if lacking := [t for t in tables if (role in t.columns) != (role in tables[0].columns)]:
            raise InputError(
                f"only one of {paths[0].name} and {lacking[0].path.name} has a {role} column. "
                "Give all tables the same columns."
            )
    splits, folds = _sides_of_tables(tables, labels)
    for table in tables:
        _collect(table, splits.get(table.path), folds.get(table.path), collector, labels)

    first = tables[0]
    unused = [repr(first.header[index]) for index in first.unused if first.header[index]]
    is_settled = "group" in first.columns or labels.group_pattern or labels.no_groups
    if unused and not (is_settled or first.clues or first.header[-1].startswith("one of ")):
        collector.warn(
            f"If one of the columns {some(unused)} names a patient or subject, pass it as "
            "--group-col. Otherwise one patient may appear in two splits."
        )
    are_distinct = len({path.name for path in paths}) == len(paths)
    names = [path.name if are_distinct else f"{path.parent.name}/{path.name}" for path in paths]
    median = "; the median grade, rounded up" if labels.combine else ""
    origin = f"{' and '.join(names)} ({first.describe_columns()}{median})"
    listing = collector.listing(origin, *first.warnings)
    if listing.has_sides:
        return listing
    return replace(listing, items=with_path_splits(listing.items, labels)[0])


def _collect(
    table: LabelTable, split: Split | None, fold: str | None, collector: Collector, labels: Labels
) -> None:
    collector.table_folder = table.path.parent
    written = table.frame[table.columns["split"]].unique() if "split" in table.columns else ()
    named = known_splits(filter(None, written), labels)
    if odd := {cell for cell in written if cell.lower() not in MISSING} - named.keys():
        sizes = table.frame[table.columns["split"]].value_counts()
        if labels.splits_anew:
            named |= dict.fromkeys(odd, "train")
        elif len(written) <= MOST_SPLIT_NAMES and sizes[[*odd]].sum() > 1:  # One is a slip.
            raise unclear_splits({c: int(sizes[c]) for c in {*odd, *named}}, labels, "values")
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
                if not labels.excludes(image):
                    label = row.get("label", LATER)
                    collector.add(image, label, row.get("group"), given, row.get("fold", fold))
                    collector.add_clues(image, {clue: row[clue] for clue in table.clues})


def _in_split_folder(cell: str, split: Split, collector: Collector) -> str | None:
    """Look in the folder of a table's split first, since names may recur across splits."""
    for folder, named in collector.finder.split_folders.items():
        if named == split and len(found := collector.matches(f"{folder}/{cell}")) == 1:
            return found[0]
    return None


def _sides_of_tables(
    tables: Sequence[LabelTable], labels: Labels
) -> tuple[dict[Path, Split], dict[Path, str]]:
    """Read several tables as splits, as folds or as numbered batches, or refuse."""
    paths = [table.path for table in tables]
    if len(paths) == 1 or all(table.columns.keys() & {"split", "fold"} for table in tables):
        return {}, {}
    if splits := splits_of_tables(paths, labels):
        return splits, {}
    names = _telling_names(paths)
    if folds := named_folds(names.values()):
        return {}, {path: folds[name] for path, name in names.items()}
    if labels.splits_anew or labels.combine or are_batches(paths):
        return {}, {}
    raise unclear_splits({names[t.path]: len(t.frame) for t in tables}, labels, "tables")


def splits_of_tables(paths: Sequence[Path], labels: Labels) -> dict[Path, Split]:
    """Read every table's split from its name, or else from its folder's."""
    for names in (_telling_names(paths), {path: path.parent.name for path in paths}):
        named = known_splits(names.values(), labels)
        if named.keys() == set(names.values()) and (len(named) > 1 or labels.splits):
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


def _with_siblings(source: Path, table: Path, labels: Labels) -> list[Path]:
    """Given train/metadata.csv, add test/metadata.csv, or the given test split would be lost."""
    if table.resolve().parent.parent != source.resolve():
        return [table]
    siblings = {f.name: f / table.name for f in source.iterdir() if (f / table.name).is_file()}
    named = sorted(known_splits(siblings, labels))
    return [siblings[name] for name in named] if table.resolve().parent.name in named else [table]


def split_of(row: Mapping[str, str], from_path: Split | None) -> Split | None:
    """Read a row's split. Without a split or fold column, `from_path` decides."""
    if "split" not in row:
        return None if "fold" in row else from_path
    if row["split"].lower() not in SPLIT_NAMES:
        raise InputError(unknown("split", row["split"], SPLITS))
    return SPLIT_NAMES[row["split"].lower()]
