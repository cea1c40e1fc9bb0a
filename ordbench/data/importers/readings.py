"""Works out the ways to read a folder for which no table is named, and takes the only one.

The labels may come from one level of folders, from one table, or from several tables together.
A reading drops out only if another one explains it. If several are left, the user has to choose.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ordbench.data.building.ranks import has_numeric_order, make_scale, ranks_in_order
from ordbench.data.importers import folders
from ordbench.data.importers.detection import own_table
from ordbench.data.importers.label_tables.columns import LabelTable, read_label_table
from ordbench.data.importers.label_tables.discovery import FoundTable, find_tables
from ordbench.data.importers.label_tables.finder import Finder
from ordbench.data.importers.label_tables.side_tables import with_side_tables
from ordbench.data.importers.label_tables.table import are_batches, listing_of, splits_of_tables
from ordbench.data.listing import Item, Listing
from ordbench.data.options import ImportOptions, exclude_flags
from ordbench.errors import InputError, count, several_readings, some


@dataclass(frozen=True)
class Reading:
    """One way to read the source."""

    description: str
    flags: Sequence[str]
    """The flags that choose it."""
    listing: Callable[[], Listing] | None = None
    """Lists the images. It is None for a reading that is taken only on request."""


def only_reading(source: Path, options: ImportOptions, may_use_folders: bool) -> Listing:
    """List the folder in the only way that fits it, or refuse and show each way."""
    finder = Finder(source, options.partial_names)
    own = None if options.rank_level else own_table(source)
    folder = _Folder(finder, options, find_tables(finder, options, other_than=own))
    if own:
        return folder.by_tables([read_label_table(own, options, finder=finder)])
    problem, readings = folder.readings(may_use_folders)
    if not problem and (listing := readings[0].listing):
        return listing()
    raise several_readings(problem, {r.description: r.flags for r in readings})


class _Folder:
    """A source's images, and the tables that were found among them."""

    def __init__(self, finder: Finder, options: ImportOptions, tables: list[FoundTable]) -> None:
        self.finder = finder
        self.options = options
        self.tables = tables
        self.labelled = [found for found in tables if found.error is None]
        self.unclear = [found for found in tables if found.may_hide_labels]

    def readings(self, may_use_folders: bool) -> tuple[str, list[Reading]]:
        """Return the readings that are left, and the reason to refuse if there is one."""
        ranked = self._rank_folders() if may_use_folders else None
        if ranked is None:
            return self._table_readings()
        listing, level = ranked
        by_folders = Reading(
            folders.describe_level(Counter(item.label for item in listing.items)),
            ["--rank-level", str(level)],
            partial(with_side_tables, listing, self.tables, self.options),
        )
        if self.options.rank_level or self.options.label_pattern:
            return "", [by_folders]
        if self.labelled:
            folder_of = {item.image: item.label for item in listing.items}
            rows = [i for f in self.labelled for i in f.listing.items if i.image in folder_of]
            if _tables_explain_folders(rows, folder_of, self.options):
                return self._table_readings()
            if not _agree({(folder_of[row.image], row.label) for row in rows}):
                names = some([found.path.name for found in self.labelled])
                readings = [*self._table_readings()[1], by_folders]
                return f"{names} and the folders give other labels", readings
        elif self.unclear:
            found = self.unclear[0]
            problem = f"{found.path.name} may hold the labels, but was not understood"
            if not found.other_columns:
                problem += f" ({found.error})"
            return problem, [*_column_readings(found), by_folders]
        return "", [by_folders]

    def _rank_folders(self) -> tuple[Listing, int] | None:
        """Read the folders as ranks. None if they cannot be, and a table may give the labels."""
        tables = {found.path.relative_to(self.finder.source).as_posix() for found in self.tables}
        files = [name for name in self.finder.files if name not in tables]
        try:
            return folders.read_level(self.finder.source, self.options, files)
        except InputError:
            if self.options.rank_level or not (self.labelled or self.unclear):
                raise
            return None

    def _table_readings(self) -> tuple[str, list[Reading]]:
        """Read the label tables together if they are parts of a whole, and otherwise each alone."""
        source, labelled = self.finder.source, self.labelled
        if not labelled:
            errors = [found.error for found in (*self.unclear, *self.tables) if found.error]
            raise next(iter(errors), InputError(f"{source} holds no label table. Give --labels."))
        paths = [found.path for found in labelled]
        images = [image for found in labelled for image in found.images]
        are_parts = len(images) == len(set(images))
        if are_parts or self.options.combine or splits_of_tables(paths, self.options):
            return "", [self._reading_of(labelled)]
        readings = [self._reading_of([found]) for found in labelled[:5]]
        if are_batches(paths):
            readings += [
                Reading("each is a rater's, and the median counts", ["--combine", "median"])
            ]
        return f"{source} holds several label tables", readings

    def _reading_of(self, chosen: Sequence[FoundTable]) -> Reading:
        labels = [item.label for found in chosen for item in found.listing.items]
        names = some([found.path.name for found in chosen], 3)
        return Reading(
            f"{names}: {count(len(labels), 'image')} with the labels {some(sorted(set(labels)))}",
            _labels_flags([found.path for found in chosen]),
            partial(self.by_tables, [found.table for found in chosen if found.table]),
        )

    def by_tables(self, tables: Sequence[LabelTable]) -> Listing:
        """List the images of these tables, and refuse if another table may label further ones."""
        paths = [table.path for table in tables]
        alone = next((found.listing for found in self.tables if [found.path] == paths), None)
        listing = alone or listing_of(tables, self.options, self.finder)
        if rest := self._other_splits(listing):
            images = [item.image for item in rest.items]
            listing = listing_of(tables, self.options, self.finder, labelled_elsewhere=images)
            listing = replace(
                listing,
                items=[*listing.items, *rest.items],
                warnings=[*listing.warnings, *rest.warnings],
                origin=f"{listing.origin} and rank folders",
            )
        others = [found for found in self.tables if found.path not in paths]
        for other in others:
            self._refuse_further_images(other, listing, paths)
        return with_side_tables(listing, others, self.options)

    def _other_splits(self, listing: Listing) -> Listing | None:
        """List the splits that lie in rank folders, as train/0/… may beside a table of tests."""
        given = {item.split for item in listing.items}
        others = {name for name, split in self.finder.split_folders.items() if split not in given}
        if None in given or not (given and others):
            return None
        files = [name for name in self.finder.files if name.partition("/")[0] in others]
        with suppress(InputError):
            rest = folders.read_level(self.finder.source, self.options, files)[0]
            if {item.label for item in rest.items} & {item.label for item in listing.items}:
                return replace(rest, items=[i for i in rest.items if i.split not in given])
        return None

    def _refuse_further_images(
        self, other: FoundTable, listing: Listing, paths: list[Path]
    ) -> None:
        if other.error and not other.may_hide_labels:
            return
        further = other.images - {item.image for item in listing.items}
        if len(further) <= len(other.images) / 2:
            return
        problem = f"{other.path.name} names {count(len(further), 'further image')}"
        without = exclude_flags(other.path.relative_to(self.finder.source).as_posix())
        readings = {f"only the {count(len(listing.items), 'image')} of {paths[0].name}": without}
        if other.error:
            problem += ", but has no label column of a known name"
        else:
            readings["the images of both"] = _labels_flags([*paths, other.path])
        raise several_readings(problem, readings)


def _labels_flags(paths: Sequence[Path]) -> list[str]:
    return [word for path in paths for word in ("--labels", str(path))]


def _column_readings(found: FoundTable) -> list[Reading]:
    """Offer the columns with the fewest values as the labels."""
    columns = sorted(found.other_columns.items(), key=lambda column: column[1])[:4]
    return [
        Reading(f"its column {name!r} has the {number:,} labels", ["--label-col", name])
        for name, number in columns
    ]


def _tables_explain_folders(
    rows: Sequence[Item], folder_of: dict[str, str], options: ImportOptions
) -> bool:
    """Say whether the folders have no order, or are the patients that the tables' rows name."""
    names = set(folder_of.values())
    are_ordered = (
        ranks_in_order(names, options.order) if options.order else has_numeric_order(names)
    )
    return not are_ordered or all(row.group == folder_of[row.image] for row in rows)


def _agree(pairs: set[tuple[str, str]]) -> bool:
    """Say whether each folder has one label of its own, and numbers rise together."""
    names, labels = zip(*pairs, strict=True)
    if not len(pairs) == len(set(names)) == len(set(labels)):
        return False
    if not (has_numeric_order(names) and has_numeric_order(labels)):
        return len(pairs) > 1 or names == labels
    ours, theirs = (make_scale(texts, steps="consecutive").rank_of for texts in (names, labels))
    return all(ours[name] == theirs[label] for name, label in pairs)
