"""Detects a source's format from its top folder."""

from pathlib import Path

from ordbench.data.image_files import is_image
from ordbench.data.listing import SPLIT_NAMES, Labels, files_under
from ordbench.data.table_files import TABLE_SUFFIXES
from ordbench.errors import InputError
from ordbench.text import decode_text

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
DECADES = ("decade_database", "data/imgs/decade_database", "*/data/imgs/decade_database")
_TYPICAL_FILES = {
    "eyepacs": ["trainLabels.csv", "trainLabels.csv.zip"],
    "adience": ["fold_0_data.txt"],
    "aesthetics": ["beauty-icwsm15-dataset.tsv"],
    "historical": DECADES,
}


def detect(source: Path, labels: Labels) -> str:
    if source.is_file():
        return "webdataset" if source.name.lower().endswith(TAR_SUFFIXES) else "medmnist"
    names_columns = any((labels.image, labels.label, labels.group, labels.split, labels.fold))
    names_columns |= bool(labels.combine or labels.partial_names)
    if labels.rank_level and labels.table is None:
        return "folders"
    if labels.table is None and own_table(source):
        return "table"
    if not (names_columns or labels.more_tables):
        for name, files in _TYPICAL_FILES.items():
            if labels.table.name in files if labels.table else _has(source, *files):
                return name
        if labels.table is None and _is_aptos(source):
            return "aptos"
    if labels.table is None and _holds_tars(source):
        return "webdataset"
    return "table" if labels.table or names_columns else "folders"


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
