"""Unpacks Parquet files that hold their images, as Hugging Face's do, into images and tables."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ordbench.data.image_files import is_image
from ordbench.data.listing import files_under
from ordbench.data.table_files import MOST_ROWS, as_frame, check_limit
from ordbench.errors import InputError
from ordbench.files import naming_a_full_disk

_BATCH = 64


def files_with_images(source: Path) -> list[Path]:
    """Find the Parquet files with images in them: the source, or those up to 3 folders down."""
    if not source.is_dir():
        paths = [source] if source.suffix.lower() == ".parquet" else []
    else:
        paths = [
            source / name for name in files_under(source, depth=3) if name.endswith(".parquet")
        ]
    return [path for path in paths if _holds_images(path)]


def _holds_images(path: Path) -> bool:
    try:
        file = pq.ParquetFile(path)
        columns = _image_columns(file.schema_arrow)[:1]
        first = next(file.iter_batches(1, columns=columns), None) if columns else None
    except (pa.ArrowException, OSError) as error:
        if re.search(r"-\d+-of-\d+", path.name):  # A part of the set must not go missing.
            raise _damaged(path, error) from None
        return False
    return first is not None and bool(_content(first.column(0)[0].as_py())[0])


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"cannot read {path} as Parquet: {error}. Copy it again.")


def _image_columns(schema: pa.Schema) -> list[str]:
    def is_image_field(field: pa.Field) -> bool:
        if pa.types.is_struct(field.type):
            return field.type.get_field_index("bytes") >= 0
        is_binary = pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type)
        return is_binary and bool(re.search("(?i)image|img|jpe?g|png", field.name))

    return [field.name for field in schema if is_image_field(field)]


def _content(cell: dict[str, bytes | str | None] | bytes | None) -> tuple[bytes, str]:
    """Return an image's bytes and its file's name. Either may be empty."""
    content, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, "")
    name = PurePosixPath(str(path or "").replace("\\", "/")).name.lstrip(".")
    return content if isinstance(content, bytes) else b"", name


def unpack(paths: Sequence[Path], folder: Path) -> tuple[list[Path], list[list[str]]]:
    """Write a table for each split, and the images. Return the tables, and the ordered classes."""
    parts = defaultdict(list)
    for path in paths:
        name = re.sub(r"[-_]?\d+(-of-\d+.*)?$", "", path.stem)
        parts[name if name not in ("", "part", "data") else path.parent.name or "data"].append(path)
    classes: dict[str, list[str]] = {}
    with naming_a_full_disk(folder, "The images are unpacked there; see ORDBENCH_CACHE."):
        for name, files in parts.items():
            (folder / name).mkdir()
            frames = [_unpack(path, folder / name, classes) for path in files]
            pd.concat(frames).to_csv(folder / f"{name}.csv", index=False)
    # Classes that were named after folders are sorted as text, which says nothing of their order.
    orders = [n for n in classes.values() if n not in (sorted(n), sorted(n, key=str.casefold))]
    return [folder / f"{name}.csv" for name in parts], orders


def _unpack(path: Path, folder: Path, classes: dict[str, list[str]]) -> pd.DataFrame:
    try:
        file = pq.ParquetFile(path)
        check_limit(str(path), file.metadata.num_rows, MOST_ROWS, "rows")
        columns = _image_columns(file.schema_arrow)
        frame = as_frame(file, str(path), without=columns)
        for column in columns:
            batches = file.iter_batches(_BATCH, columns=[column])
            cells = (cell for batch in batches for cell in batch.column(0).to_pylist())
            stems = (f"{path.stem}-{column}-{row}" for row in range(file.metadata.num_rows))
            frame[column] = [
                _write(*_content(c), s, folder) for c, s in zip(cells, stems, strict=True)
            ]
    except pa.ArrowException as error:
        raise _damaged(path, error) from None
    notes = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
    for column, feature in notes.get("info", {}).get("features", {}).items():
        if column in frame and isinstance(feature, dict) and feature.get("names"):
            classes[column] = feature["names"]
            names = {str(number): name for number, name in enumerate(feature["names"])}
            frame[column] = [names.get(str(cell), "") for cell in frame[column]]
    return frame


def _write(content: bytes, name: str, stem: str, folder: Path) -> str:
    """Save an image under its own name, or else under `stem`. Return its cell in the table."""
    if not content:
        return ""
    if not is_image(name) or len(name.encode()) > 200 or (folder / name).exists():
        name = f"{stem}.png"  # Images are decoded by their content, whatever their extension.
    while (folder / name).exists():
        name = f"_{name}"
    (folder / name).write_bytes(content)
    return f"{folder.name}/{name}"
