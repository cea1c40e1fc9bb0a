"""Detects a source's format from its top folder."""

import re
from pathlib import Path

from ordbench.data.image_files import is_image
from ordbench.data.listing import SPLIT_NAMES, files_under, is_clutter, split_named
from ordbench.data.options import ImportOptions
from ordbench.data.table_files import TABLE_SUFFIXES
from ordbench.errors import InputError
from ordbench.text import decode_text

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
DECADES = ("decade_database", "data/imgs/decade_database", "*/data/imgs/decade_database")
_NOTES = re.compile(r"(?i)(readme|licen[cs]e|copying|citation|changelog).*|.*\.(md|pdf|rst|html?)")
_TYPICAL_FILES = {
    "eyepacs": ["trainLabels.csv", "trainLabels.csv.zip"],
    "adience": ["fold_0_data.txt"],
    "aesthetics": ["beauty-icwsm15-dataset.tsv"],
    "historical": DECADES,
}


def detect(source: Path, options: ImportOptions) -> str:
    if source.is_file():
        return "webdataset" if source.name.lower().endswith(TAR_SUFFIXES) else "medmnist"
    table = next(iter(options.tables), None)
    if table is None and options.rank_level:
        return "folders"
    if table is None and own_table(source):
        return "table"
    names_columns = options.columns or options.combine or options.partial_names
    if not (names_columns or options.tables[1:]):
        for name, files in _TYPICAL_FILES.items():
            if table.name in files if table else _has(source, *files):
                return name
        if table is None and _is_aptos(source):
            return "aptos"
    if table is None and _holds_tars(source):
        return "webdataset"
    return "table" if table or names_columns else "folders"


def without_wrapper(folder: Path) -> Path:
    """Step into the one folder that an archive wraps everything in, but for a README."""
    while folder.is_dir():
        inside = [path for path in folder.iterdir() if not is_clutter(path.name)]
        inside = [path for path in inside if path.is_dir() or not _NOTES.fullmatch(path.name)]
        if len(inside) != 1 or not inside[0].is_dir() or inside[0].is_symlink():
            break
        names = [path.name for path in inside[0].iterdir() if path.is_dir()]
        is_a_rank = not names and not any(inside[0].glob("*.csv"))
        if is_a_rank or (split_named(inside[0].name) and not any(map(split_named, names))):
            break
        folder = inside[0]
    return folder


def own_table(folder: Path) -> Path | None:
    """Find the folder's table called `labels`. It wins over rank folders, as it may name groups."""
    tables = [p for suffix in TABLE_SUFFIXES if (p := folder / f"labels{suffix}").is_file()]
    # The other kinds are mostly the download that one of these was unpacked or converted from.
    tables = [path for path in tables if path.suffix in (".csv", ".tsv", ".xlsx")] or tables
    if len(tables) > 1:
        names = " and ".join(table.name for table in tables)
        raise InputError(f"{folder} holds {names}. Choose one with --labels.")
    return tables[0] if tables else None


def _has(folder: Path, *patterns: str) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _is_aptos(source: Path) -> bool:
    if not ((source / "train.csv").is_file() and (source / "train_images").is_dir()):
        return False
    with (source / "train.csv").open("rb") as table:
        return "id_code" in decode_text(table.read(100))


def _holds_tars(source: Path) -> bool:
    """Say whether the folder holds shards. A tar beside rank folders is only their archive."""
    inner = [path for path in source.iterdir() if path.is_dir() and not path.name.startswith(".")]
    tars = [f"*{suffix}" for suffix in TAR_SUFFIXES]
    are_splits = all(path.name.lower() in SPLIT_NAMES for path in inner)
    if are_splits and all(_has(folder, *tars) for folder in inner or [source]):
        return True
    files = files_under(source)
    has_images = any(is_image(name) for name in files if "/" in name)
    return not has_images and any(name.lower().endswith(TAR_SUFFIXES) for name in files)
