"""Writes a command's output without replacing or deleting anything of the user's.

A hidden record beside the output lists the digest of each file that was written. A file whose
digest is not in it belongs to the user, who either made it or has edited it since.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ordbench.bench.store.filesystem import Storage
from ordbench.errors import InputError, some
from ordbench.files import Record, parse_record

REPORT_RECORD = ".ordbench-report.json"
Files = Mapping[str, str | bytes]


class Written(Record):
    digests: dict[str, tuple[str, ...]]
    """Each file's SHA-256. While a file is being replaced, both the old and the new one."""


def save_report_in(
    folder: Path, files: Files, overwrite: bool, record: str = REPORT_RECORD
) -> None:
    """Write a report into the folder that `--out` names. Another `record`'s files stay there."""
    check_report_folder(folder, files, overwrite, record)
    replace_output(Storage(folder), files, record)


def check_report_folder(
    folder: Path, files: Files, overwrite: bool, record: str = REPORT_RECORD
) -> None:
    """Refuse to write into the folder that `--out` names, unless that would lose nothing."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder to --out.")
    _refuse_to_lose(folder, files, record, "another folder to --out", overwrite)


def check_file(path: Path, flag: str, overwrite: bool, content: str | bytes = b"") -> None:
    """Refuse to write to the file that `flag` names, unless that would lose nothing."""
    remedy = f"another file to {flag}"
    _refuse_to_lose(path.parent, {path.name: content}, _record_of(path), remedy, overwrite)


def save_file(path: Path, flag: str, overwrite: bool, content: str | bytes) -> None:
    check_file(path, flag, overwrite, content)
    replace_output(Storage(path.parent), {path.name: content}, _record_of(path))


def replace_output(folder: Storage, files: Files, record: str) -> None:
    """Write the files in order, and delete the unedited ones that only the earlier output had."""
    earlier = _recorded(folder, record)
    digests = {name: (_digest(content),) for name, content in files.items()}
    # If this is interrupted, the next call still knows each file, whether it is old or new.
    both = earlier | {name: (*earlier.get(name, ()), *new) for name, new in digests.items()}
    folder.write(record, Written(digests=both).to_bytes())
    for name in earlier.keys() - files.keys():
        if _digest(folder.read(name) or b"") in earlier[name]:
            folder.remove(name)
    for name, content in files.items():
        folder.write(name, _encoded(content))
    folder.write(record, Written(digests=digests).to_bytes())


def _refuse_to_lose(folder: Path, files: Files, record: str, remedy: str, overwrite: bool) -> None:
    for name in files:
        if (folder / name).is_dir():
            raise InputError(f"{folder / name} is a folder. Give {remedy}.")
        if (parent := (folder / name).parent).is_file():
            raise InputError(f"{parent} is a file. Give {remedy}.")
    earlier = _recorded(Storage(folder), record)

    def would_be_lost(name: str) -> bool:
        present = (folder / name).read_bytes() if (folder / name).exists() else b""
        known = (*earlier.get(name, ()), _digest(files[name]))
        return bool(present) and _digest(present) not in known

    if overwrite or not (lost := list(filter(would_be_lost, files))):
        return
    reasons = {
        "which you have edited": [folder / name for name in lost if name in earlier],
        "which ordbench has no record of writing": [folder / n for n in lost if n not in earlier],
    }
    listed = ", and ".join(f"{some(paths)}, {why}" for why, paths in reasons.items() if paths)
    raise InputError(
        f"this would replace {listed}. Nothing was written. Give {remedy}, or --overwrite."
    )


def _recorded(folder: Storage, record: str) -> dict[str, tuple[str, ...]]:
    if (content := folder.read(record)) is None:
        return {}
    written = parse_record(Written, content, f"{folder.location}/{record}", "Delete it.")
    return {name: digests for name, digests in written.digests.items() if _is_inside(name)}


def _is_inside(name: str) -> bool:
    """A record may have come with someone else's folder, and must not point out of it."""
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts


def _record_of(path: Path) -> str:
    return f".{path.name}.ordbench.json"


def _encoded(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _digest(content: str | bytes) -> str:
    return hashlib.sha256(_encoded(content)).hexdigest()
