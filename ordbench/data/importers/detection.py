"""Telling a source's format from its top folder."""

from pathlib import Path

from ordbench.data.listing import SPLIT_NAMES, Labels
from ordbench.errors import InputError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
DECADES = ("decade_database", "data/imgs/decade_database", "*/data/imgs/decade_database")
_SIGNS = {
    "eyepacs": ["trainLabels.csv"],
    "adience": ["fold_0_data.txt"],
    "aesthetics": ["beauty-icwsm15-dataset.tsv"],
    "historical": DECADES,
}


def detect(source: Path, labels: Labels) -> str:
    if source.is_file():
        return "webdataset" if source.name.lower().endswith(TAR_SUFFIXES) else "medmnist"
    columns = any((labels.image, labels.label, labels.group, labels.split, labels.fold))
    if labels.table is None and own_table(source):
        return "table"
    if not columns:
        for name, signs in _SIGNS.items():
            if labels.table.name in signs if labels.table else _has(source, *signs):
                return name
        if labels.table is None and _is_aptos(source):
            return "aptos"
    if labels.table is None and _holds_tars(source):
        return "webdataset"
    return "table" if labels.table or columns else "folders"


def own_table(folder: Path) -> Path | None:
    """A table called `labels` wins over rank folders, since it may name groups."""
    tables = [p for kind in ("csv", "tsv", "xlsx") if (p := folder / f"labels.{kind}").is_file()]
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
        return b"id_code" in table.read(100)


def _holds_tars(source: Path) -> bool:
    """Beside rank folders, a tar is more likely the archive that they came from."""
    inner = [path for path in source.iterdir() if path.is_dir() and not path.name.startswith(".")]
    if any(path.name.lower() not in SPLIT_NAMES for path in inner):
        return False
    tars = [f"*{suffix}" for suffix in TAR_SUFFIXES]
    return all(_has(folder, *tars) for folder in inner or [source])
