"""Writes files whole or not at all, reads versioned records, and finds the cache."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
from pydantic import BaseModel, ConfigDict

from ordbench.errors import InputError, StepError, newer_format


class Record(BaseModel):
    """Something stored as JSON. `format` rises when older releases could no longer read it."""

    model_config = ConfigDict(frozen=True)

    format: int = 1

    @staticmethod
    def migrate(values: dict[str, Any]) -> None:
        """In a record with several formats, change an earlier one's JSON values to the newest's."""

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


R = TypeVar("R", bound=Record)


def parse_record(kind: type[R], content: bytes, where: object, remedy: str) -> R:
    """Read a record of this or an earlier format. `where` and `remedy` go into the error."""
    newest = kind.model_fields["format"].default
    try:
        values = json.loads(content)
        version = values["format"]
        if version < newest:
            kind.migrate(values)
            content = json.dumps(values | {"format": newest}).encode()
        if version <= newest:
            return kind.model_validate_json(content)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{where} is damaged or was not written by ordbench. {remedy}") from None
    raise newer_format(where, version)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file's path, and move that file to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:  # It would name the scratch file, or none.
        if error.errno is None or error.filename not in (None, str(scratch)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def create_exclusively(path: Path, content: bytes) -> bool:
    """Write a file unless it exists. If its content does not fit on the disk, remove it again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except OSError as error:
        path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
    return True


def user_path(text: str | Path) -> Path:
    """Expand `~` in a path. `Path.expanduser` would raise for a name such as `~old`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def cache_folder() -> Path:
    """Return the folder in which this machine keeps files that it can rebuild."""
    if folder := os.environ.get("ORDBENCH_CACHE"):
        return user_path(folder).absolute()
    with suppress(RuntimeError):
        if (usual := Path(platformdirs.user_cache_dir("ordbench"))).is_absolute():
            return usual
    raise InputError("there is no home folder for the cache. Set ORDBENCH_CACHE to a folder.")


def make_cache_folder() -> Path:
    """Create the cache. A container's home folder may well be missing or read-only."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"the cache {folder} cannot be made ({error.strerror}). "
            "Set ORDBENCH_CACHE to a folder that you can write to."
        ) from None
    return folder


def short_digest(content: str | bytes) -> str:
    """Return the first 20 digits of a SHA-256, as stored names have them."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[
        :20
    ]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def naming_a_full_disk(folder: Path, remedy: str) -> Iterator[None]:
    """Turn the error of a full disk into a message that names `folder` and the remedy."""
    try:
        yield
    except OSError as error:
        if not is_full_disk(error):
            raise
        raise StepError(f"the disk of {folder} is full ({error.strerror}). {remedy}") from None
