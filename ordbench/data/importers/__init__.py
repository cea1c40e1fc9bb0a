"""Lists a source's images, labels, groups and splits, with one importer per layout."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ordbench.arguments import flag_of
from ordbench.data.listing import Listing
from ordbench.data.options import DEFAULT_OPTIONS, ImportOptions
from ordbench.errors import InputError, unknown
from ordbench.registry import Entry, Registry

_COLUMNS = ("image_col", "label_col", "group_col", "split_col", "fold_col")
# Each format's reader, its description, and the options that not every format takes.
_FORMATS = {
    "folders": (
        "folders:read",
        "One folder per rank, perhaps inside split folders",
        ["rank_level"],
    ),
    "table": (
        "label_tables.table:read",
        "An image folder with label tables",
        ["labels", "combine", "partial_names", *_COLUMNS],
    ),
    "webdataset": ("webdataset:read", "Someone else's WebDataset tars", _COLUMNS),
    "medmnist": ("medmnist:read", "A MedMNIST .npz file", []),
    "eyepacs": (
        "named:read_eyepacs",
        "EyePACS retinopathy photographs, grouped by patient",
        ["labels"],
    ),
    "aptos": ("named:read_aptos", "APTOS 2019 retinopathy photographs", ["labels"]),
    "adience": (
        "named:read_adience",
        "Adience faces in eight age groups, with their folds",
        ["labels", "map_ages"],
    ),
    "aesthetics": (
        "named:read_aesthetics",
        "Flickr photographs with votes on their beauty",
        ["labels", "category"],
    ),
    "historical": ("named:read_historical", "Historical colour photographs by decade", []),
}
FORMATS: Registry[Callable[[Path, ImportOptions], Listing]] = Registry(
    "format",
    {name: Entry(f"{__name__}.{reader}", text) for name, (reader, text, _) in _FORMATS.items()},
)


def list_source(source: Path, options: ImportOptions = DEFAULT_OPTIONS) -> Listing:
    """List `source` in the format that the options name, or in the one that it looks like."""
    # These load Pillow and pandas, which listing the formats can do without.
    from ordbench.data.importers import detection, grouping, patterns, readings

    if options.format is not None and options.format not in FORMATS.entries:
        raise InputError(f"--format: {unknown('format', options.format, FORMATS.entries)}")
    if not source.exists():
        raise InputError(
            f"{source} does not exist. Give a folder of images, or a .zip, .npz or .tar."
        )
    if not options.labels and options.format in (None, "folders", "table"):
        inner = detection.without_wrapper(source)
        source = source if detection.detect(inner, options) == "webdataset" else inner
    name = options.format or detection.detect(source, options)
    _check_options(source, name, options)
    if not options.labels and (name == "table" or (name == "folders" and not options.format)):
        listing = readings.only_reading(source, options, may_use_folders=name == "folders")
    else:
        listing = FORMATS.load(name)(source, options)
    listing = replace(listing, items=[i for i in listing.items if not options.excludes(i.image)])
    if options.label_pattern:
        listing = patterns.from_names(listing, "label", options.label_pattern)
    if options.group_pattern:
        return patterns.from_names(listing, "group", options.group_pattern)
    # The named data sets' groups are known.
    is_unknown = name in ("folders", "table", "webdataset") and not options.no_groups
    return grouping.with_likely_groups(listing) if is_unknown else listing


def _check_options(source: Path, name: str, options: ImportOptions) -> None:
    """Refuse a source or an option that the format would ignore."""
    if source.is_file() and name not in ("medmnist", "webdataset"):
        raise InputError(f"{source} is a file, but the format {name} reads a folder.")

    def refuse(flag: str, formats: list[str]) -> InputError:
        problem = f"{flag} is for --format {' or '.join(formats)}"
        return InputError(f"{source} is read as {name}, but {problem}.")

    taken = set(_FORMATS[name][2])
    if options.rank_level and not options.format:  # A table may still give patients or splits.
        taken |= set(_COLUMNS) - {"label_col"}
    for option in sorted({o for *_, own in _FORMATS.values() for o in own} - taken):
        if getattr(options, option):
            raise refuse(flag_of(option), [n for n, (*_, own) in _FORMATS.items() if option in own])
    for option in ("labels", "image_col", "label_col"):
        if name != "table" and getattr(options, option)[1:]:
            raise refuse(f"a second {flag_of(option)}", ["table"])
