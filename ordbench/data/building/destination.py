"""Puts an import's files in place, so that a whole data set appears or nothing does."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ordbench.data.manifest import CONTACT_SHEET, INDEX, MANIFEST, Manifest
from ordbench.errors import InputError, StepError, some
from ordbench.files import make_cache_folder, naming_a_full_disk, parse_record
from ordbench.remote import Remote

_PREFIX = ".ordbench-import-"


def check_destination(out: Path | Remote, overwrite: bool) -> None:
    if isinstance(out, Remote):
        if out.is_http:
            raise InputError(f"{out} cannot be written to. Import into a folder, and serve that.")
        if out.call(lambda fs, path: fs.invalidate_cache() or fs.find(f"{path}/")):
            raise InputError(f"{out} is not empty, and a URL is never overwritten. Name a new one.")
        return
    if out.resolve() == Path.cwd() or os.path.ismount(out.resolve()):
        raise InputError(f"{out} cannot be replaced in one step. Name a new folder inside it.")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if others := _other_files(out):
        raise InputError(
            f"{out} exists and holds other files than a data set: {some(others, 3)}. "
            "Name a new folder, or delete that one."
        )
    if not overwrite:
        raise InputError(f"{out} already holds a data set. Name a new folder, or pass --overwrite.")


@contextmanager
def staging(out: Path | Remote, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder that becomes `out` if the block succeeds, and is deleted if not."""
    if isinstance(out, Remote):
        parent = make_cache_folder()
    else:
        out = out.resolve()
        parent = next(parent for parent in out.parents if parent.exists())
    _remove_abandoned(parent)
    remedy = "An import needs twice the data set's size while it runs. Nothing was written."
    with (
        naming_a_full_disk(parent, remedy),
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as scratch,
        FileLock(Path(scratch, "lock")),
    ):
        folder = Path(scratch, "new")
        folder.mkdir()
        yield folder
        check_destination(out, overwrite)  # Another import may have finished meanwhile.
        if isinstance(out, Remote):
            _upload(folder, out)
        else:
            _move(folder, out)


def _other_files(folder: Path) -> list[str]:
    """List what the folder's manifest does not account for. Without one, that is everything."""
    if not folder.is_dir():
        return [folder.name]
    names = {path.name for path in folder.iterdir()}
    with suppress(InputError, OSError):
        manifest = parse_record(Manifest, (folder / MANIFEST).read_bytes(), folder, "")
        names -= {MANIFEST, INDEX, CONTACT_SHEET, ".DS_Store"}
        names -= {shard.name for shard in manifest.shards}
    return sorted(names)


def _remove_abandoned(parent: Path) -> None:
    """Delete what killed imports left, except an old data set that one was replacing."""
    for new in parent.glob(f"{_PREFIX}*/new"):  # A live import holds its lock before making this.
        with suppress(Timeout, OSError), FileLock(new.with_name("lock"), timeout=0):
            shutil.rmtree(new if new.with_name("old").exists() else new.parent)


def _move(folder: Path, out: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb+") as written:
            os.fsync(written.fileno())
    out.parent.mkdir(parents=True, exist_ok=True)
    old = folder.with_name("old")
    try:
        if out.exists():
            out.rename(old)
        folder.rename(out)
    except BaseException:
        if old.exists() and not out.exists():
            old.rename(out)
        raise


def _upload(folder: Path, out: Remote) -> None:
    """Upload the manifest last, so that an unfinished upload is never taken for a data set."""
    sent = []
    try:
        for path in sorted(folder.iterdir(), key=lambda path: path.name == MANIFEST):
            sent.append(out / path.name)
            sent[-1].write_bytes(path.read_bytes())
    except BaseException as error:
        with suppress(StepError, InputError):
            for remote in sent:
                with suppress(FileNotFoundError):
                    remote.call(lambda fs, target: fs.rm_file(target))
        if isinstance(error, FileNotFoundError):
            raise InputError(f"the bucket of {out} does not exist. Create it first.") from None
        raise
