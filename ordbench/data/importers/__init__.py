"""Lists a source's images, labels, groups and splits, with one importer per layout."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ordbench.data.importers.patterns import from_names
from ordbench.data.listing import Labels, Listing
from ordbench.errors import InputError, unknown
from ordbench.registry import Entry, Registry

_COLUMNS = ("image", "label", "group", "split", "fold")
_TABLES = ("table", "more_tables", "more_images", "more_labels", "combine", "partial_names")
# Each format's description, and the fields of `Labels` that it reads.
_FORMATS = {
    "folders": ("One folder per rank, perhaps inside split folders", ("rank_level",)),
    "table": ("An image folder with label tables", (*_TABLES, *_COLUMNS)),
    "webdataset": ("Someone else's WebDataset tars", _COLUMNS),
    "medmnist": ("A MedMNIST .npz file", ()),
    "eyepacs": ("EyePACS retinopathy photographs, grouped by patient", ("table",)),
    "aptos": ("APTOS 2019 retinopathy photographs", ("table",)),
    "adience": ("Adience faces in eight age groups, with their folds", ("table", "map_ages")),
    "aesthetics": ("Flickr photographs with votes on their beauty", ("table", "category")),
    "historical": ("Historical colour photographs by decade", ()),
}


def _reader(name: str) -> str:
    has_module = name in ("folders", "table", "webdataset", "medmnist")
    return f"{__name__}.{name}:read" if has_module else f"{__name__}.named:read_{name}"


FORMATS: Registry[Callable[[Path, Labels], Listing]] = Registry(
    "format", {name: Entry(_reader(name), text) for name, (text, _) in _FORMATS.items()}
)
_FLAGS = {
    "table": "--labels",
    "more_tables": "a second --labels",
    "more_images": "a second --image-col",
    "more_labels": "a second --label-col",
    "combine": "--combine",
    "partial_names": "--partial-names",
    "rank_level": "--rank-level",
    "category": "--category",
    "map_ages": "--map-ages",
} | {column: f"--{column}-col" for column in _COLUMNS}


def list_source(source: Path, labels: Labels, format_name: str | None = None) -> Listing:
    """List `source` in the named format, or in the one that it looks like."""
    # These load Pillow and pandas, which listing the formats can do without.
    from ordbench.data.importers import archives, detection, discovery, grouping

    if format_name is not None and format_name not in FORMATS.entries:
        raise InputError(f"--format: {unknown('format', format_name, FORMATS.entries)}")
    if not source.exists():
        raise InputError(
            f"{source} does not exist. Give a folder of images, or a .zip, .npz or .tar."
        )
    for role in ("group", "label"):
        if getattr(labels, role) and getattr(labels, f"{role}_pattern"):
            raise InputError(f"--{role}-col and --{role}-pattern both name the {role}s. Give one.")
    if labels.no_groups and (labels.group or labels.group_pattern):
        raise InputError("--no-groups contradicts --group-col and --group-pattern. Give one.")
    is_detected = format_name is None
    if labels.table is None and format_name in (None, "folders", "table"):
        inner = archives.without_wrapper(source)
        source = source if detection.detect(inner, labels) == "webdataset" else inner
    format_name = format_name or detection.detect(source, labels)
    if source.is_file() and format_name not in ("medmnist", "webdataset"):
        raise InputError(f"{source} is a file, but the format {format_name} reads a folder.")
    # Beside rank folders, a table may still give patients or splits.
    also = ("image", "group", "split", "fold") if is_detected and labels.rank_level else ()
    for field, flag in _FLAGS.items():
        if getattr(labels, field) and field not in (*_FORMATS[format_name][1], *also):
            formats = [name for name, (_, fields) in _FORMATS.items() if field in fields]
            problem = f"{flag} is for --format {' or '.join(formats)}"
            raise InputError(f"{source} is read as {format_name}, but {problem}.")
    may_have_tables = is_detected and format_name == "folders"
    if labels.table is None and (format_name == "table" or may_have_tables):
        listing = discovery.read(source, labels, wants_table=format_name == "table")
    else:
        listing = FORMATS.load(format_name)(source, labels)
    listing = replace(listing, items=[i for i in listing.items if not labels.excludes(i.image)])
    if labels.label_pattern:
        listing = from_names(listing, "label", labels.label_pattern)
    if labels.group_pattern:
        return from_names(listing, "group", labels.group_pattern)
    # The named data sets' groups are known.
    is_unknown = format_name in ("folders", "table", "webdataset") and not labels.no_groups
    return grouping.with_likely_groups(listing) if is_unknown else listing
