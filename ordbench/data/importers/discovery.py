"""Finds the one reading of a folder that accounts for its tables and its folders, or refuses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from ordbench.data.building.ranks import has_numeric_order, make_scale, ranks_in_order
from ordbench.data.image_files import MANIFEST
from ordbench.data.importers import folders, table
from ordbench.data.importers.columns import LabelTable, read_label_table
from ordbench.data.importers.detection import own_table
from ordbench.data.importers.finder import Finder
from ordbench.data.importers.split_names import named_splits
from ordbench.data.listing import LATER, Labels, Listing
from ordbench.data.table_files import TABLE_SUFFIXES, first_cells, table_name
from ordbench.errors import InputError, count, several_readings, some

MOST_TABLES = 100
"""More files of one kind are notes on single images."""
_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".json", ".xls", ".ods")


@dataclass(frozen=True)
class _Found:
    """A table that names some of the source's images."""

    path: Path
    listing: Listing | None = None
    """What it says by itself, if it can be read."""
    error: InputError | None = None
    """Why it gives no labels."""
    unused: Mapping[str, int] | None = None
    """For a table without labels, the number of values in each column that might hold them."""

    @cached_property
    def images(self) -> set[str]:
        return {item.image for item in self.listing.items} if self.listing else set()

    @property
    def may_hide_labels(self) -> bool:
        return self.error is not None and (self.listing is None or bool(self.unused))


def read(source: Path, labels: Labels, wants_table: bool) -> Listing:
    """List a folder for which the user has named no table."""
    finder = Finder(source, labels.partial_names)
    own = None if labels.rank_level else own_table(source)
    found = [f for p in _table_files(finder, labels) if p != own and (f := _try(p, labels, finder))]
    graded = [f for f in found if f.error is None]
    if own:
        return _from_tables([own], found, labels, finder)
    if not wants_table:
        try:
            tables = {f.path.relative_to(source).as_posix() for f in found}
            files = [name for name in finder.files if name not in tables]
            listing, level = folders.read_level(source, labels, files)
        except InputError:
            if labels.rank_level or not (graded or any(f.may_hide_labels for f in found)):
                raise
        else:
            if (
                labels.rank_level
                or labels.label_pattern
                or _folders_win(listing, level, found, labels)
            ):
                return _with_side_tables(listing, found, labels)
    if not graded:
        errors = [f.error for f in sorted(found, key=lambda f: not f.may_hide_labels) if f.error]
        raise errors[0] if errors else InputError(f"{source} holds no label table. Give --labels.")
    are_parts = sum(len(f.images) for f in graded) == len(set().union(*(f.images for f in graded)))
    paths = [f.path for f in graded]
    if not (are_parts or labels.combine or table.splits_of_tables(paths, labels)):
        readings = {_describe(f): ["--labels", str(f.path)] for f in graded[:5]}
        if table.are_batches(paths):
            readings["each is a rater's, and the median counts"] = ["--combine", "median"]
        raise several_readings(f"{source} holds several label tables", readings)
    return _from_tables(paths, [f for f in found if f.error], labels, finder)


def _table_files(finder: Finder, labels: Labels) -> Iterator[Path]:
    names = [name for name in finder.files if name.lower().endswith(_SUFFIXES)]
    kinds = Counter(PurePosixPath(name).suffix for name in names)
    imported = {PurePosixPath(name).parent for name in names if name.endswith(MANIFEST)}
    for name in map(PurePosixPath, names):
        is_index = name.name == "index.parquet" and name.parent in imported
        is_made_up = "submission" in name.name.lower()  # Kaggle's sample_submission.csv.
        if kinds[name.suffix] <= MOST_TABLES and not (
            is_index or is_made_up or labels.excludes(str(name))
        ):
            yield finder.source / name


def _try(path: Path, labels: Labels, finder: Finder) -> _Found | None:
    """Read a file as a label table, or else as a table without labels. None if it is neither."""
    error = None
    try:
        read = read_label_table(path, labels, finder=finder)
    except InputError as problem:
        error, read = problem, None
    if error or labels.rank_level:
        labels = replace(labels, label=None, more_labels=(), label_pattern=LATER)
        with suppress(InputError):
            read = read_label_table(path, labels, finder=finder)
    # A table of other things, such as the names of the classes, fits no image.
    if read and _fits_images(read, finder):
        return _Found(
            path, table.read_tables([path], labels, finder), error, _varying_columns(read)
        )
    is_unreadable = path.suffix.lower() in (".xls", ".ods")
    return (
        _Found(path, None, error)
        if error and (is_unreadable or _names_files(path, finder))
        else None
    )


def _fits_images(read: LabelTable, finder: Finder) -> bool:
    if "image" not in read.columns:
        return any(map(finder.in_folder, read.frame[read.columns["group"]].unique()))
    cells = read.frame[read.columns["image"]].unique()
    if any(finder.matches(cell, read.path.parent) for cell in cells):
        return True
    return sum(map(finder.nearly_names, cells[:100])) > len(cells[:100]) / 2


def _names_files(path: Path, finder: Finder) -> bool:
    """Say whether most of a file's first rows name an image, wholly or in part."""
    rows = first_cells(path)
    naming = (any(not cell.isdigit() and finder.nearly_names(cell) for cell in row) for row in rows)
    return sum(naming) > len(rows) / 2


def _varying_columns(read: LabelTable) -> dict[str, int]:
    values = {read.header[index]: read.frame[index].nunique() for index in read.unused}
    return {name: number for name, number in values.items() if name and number > 1}


def _from_tables(
    paths: Sequence[Path], others: Sequence[_Found], labels: Labels, finder: Finder
) -> Listing:
    """List the images of the label tables, and refuse if another table may label further ones."""
    chosen = replace(labels, table=paths[0], more_tables=paths[1:])
    listing = table.read(finder.source, chosen, finder)
    listing = _with_other_splits(listing, labels, finder)
    listed = {item.image for item in listing.items}
    flags = [word for path in paths for word in ("--labels", str(path))]
    for other in others:
        beyond = other.images - listed
        if len(beyond) > len(other.images) / 2 and (other.error is None or other.may_hide_labels):
            readings = {f"only the {count(len(listed), 'image')} of {paths[0].name}": flags}
            if other.error is None:
                readings["the images of both"] = [*flags, "--labels", str(other.path)]
            problem = f"{other.path.name} names {count(len(beyond), 'further image')}"
            unread = "" if other.error is None else ", but has no label column of a known name"
            raise several_readings(problem + unread, readings)
    return _with_side_tables(listing, others, labels)


def _with_other_splits(listing: Listing, labels: Labels, finder: Finder) -> Listing:
    """Add the splits that lie in rank folders, as train/0/… may beside a table of test images."""
    given = {item.split for item in listing.items}
    others = {name for name, split in finder.split_folders.items() if split not in given}
    if None in given or not (given and others):
        return listing
    files = [name for name in finder.files if name.partition("/")[0] in others]
    with suppress(InputError):
        rest = folders.read_level(finder.source, labels, files)[0]
        if {item.label for item in rest.items} & {item.label for item in listing.items}:
            warnings = [text for text in listing.warnings if "with no row" not in text]
            items = [*listing.items, *(i for i in rest.items if i.split not in given)]
            origin = f"{listing.origin} and rank folders"
            return replace(
                listing, items=items, warnings=[*warnings, *rest.warnings], origin=origin
            )
    return listing


def _folders_win(listing: Listing, level: int, found: Sequence[_Found], labels: Labels) -> bool:
    """Weigh the rank folders against the tables, and refuse if either may give the labels."""
    folder_of = {item.image: item.label for item in listing.items}
    names = Counter(folder_of.values())
    are_ranks = ranks_in_order(names, labels.order) if labels.order else has_numeric_order(names)
    graded = [f for f in found if f.error is None]
    if graded and not are_ranks:
        return False
    shared = [i for f in graded if f.listing for i in f.listing.items if i.image in folder_of]
    if graded and not shared:
        return False
    if shared and all(item.group == folder_of[item.image] for item in shared):
        return False
    readings = {}
    if shared and not _agree({(folder_of[item.image], item.label) for item in shared}):
        paths = [f.path for f in graded]
        are_parts = len({item.image for item in shared}) == len(shared)
        for part in [graded] if are_parts else [[f] for f in graded[:3]]:
            readings[_describe(*part)] = [w for f in part for w in ("--labels", str(f.path))]
        problem = f"{some([path.name for path in paths])} and the folders give other labels"
    elif not shared and (unread := [f for f in found if f.may_hide_labels]):
        problem = f"{unread[0].path.name} may hold the labels, but was not understood"
        problem += "" if unread[0].unused else f" ({unread[0].error})"
        for name, number in sorted((unread[0].unused or {}).items(), key=lambda c: c[1])[:4]:
            readings[f"its column {name!r} has the {number:,} labels"] = ["--label-col", name]
    else:
        return True
    readings[folders.describe_level(names)] = ["--rank-level", str(level)]
    raise several_readings(problem, readings)


def _agree(pairs: set[tuple[str, str]]) -> bool:
    """Say whether each folder has one label of its own, and numbers rise together."""
    names, labels = zip(*pairs, strict=True)
    if not len(pairs) == len(set(names)) == len(set(labels)):
        return False
    if not (has_numeric_order(names) and has_numeric_order(labels)):
        return len(pairs) > 1 or names == labels
    ours, theirs = (make_scale(texts, steps="consecutive").rank_of for texts in (names, labels))
    return all(ours[name] == theirs[label] for name, label in pairs)


def _describe(*found: _Found) -> str:
    labels = [item.label for f in found if f.listing for item in f.listing.items]
    names = some([f.path.name for f in found], 3)
    return f"{names}: {count(len(labels), 'image')} with the labels {some(sorted(set(labels)))}"


def _with_side_tables(listing: Listing, found: Sequence[_Found], labels: Labels) -> Listing:
    """Take the patients, splits and folds that other tables give, where the listing has none."""
    sides = {f.path: f.listing for f in found if f.listing and f.listing.items}
    clues = dict(listing.clues)
    for path, side in sides.items():
        clues |= {f"{clue} of {path.name}": keys for clue, keys in side.clues.items()}
        clues[f"the patients in {path.name}"] = {i.image: i.group or "" for i in side.items}
    listing = replace(listing, clues=clues)
    if listing.has_sides or labels.splits_anew:
        return listing
    lists = {path: side for path, side in sides.items() if not side.has_sides}
    sizes = {table_name(path): len(side.items) for path, side in lists.items()}
    whole = {name for name, size in sizes.items() if size >= len(listing.items)}
    named = named_splits({n: size for n, size in sizes.items() if n not in whole}, labels, "tables")
    given: dict[str, tuple[object, ...]] = {}
    items = {item.image: item for item in listing.items}
    used = [path for path, side in sides.items() if side.has_sides or table_name(path) in named]
    for path in used:
        for row in (row for row in sides[path].items if row.image in items):
            split = row.split or named.get(table_name(path))
            if given.setdefault(row.image, (split, row.fold)) != (split, row.fold):
                readings = {"all images are split anew": ["--partitions", "1"]}
                readings[f"without {path.name}"] = ["--exclude", path.name]
                raise several_readings(f"the tables give {row.image} two splits", readings)
            items[row.image] = replace(items[row.image], split=split, fold=row.fold)
    if not given:
        return listing
    if {item.split for item in items.values()} in ({"test", None}, {"test", "val", None}):
        items = {image: replace(i, split=i.split or "train") for image, i in items.items()}
    origin = f"{listing.origin}, with the splits of {some([path.name for path in used])}"
    return replace(listing, items=list(items.values()), origin=origin)
