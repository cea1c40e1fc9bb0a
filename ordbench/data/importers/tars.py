"""A stranger's tar file as a list of members, read without extracting or decoding any."""

import gzip
import shutil
import tarfile
import tempfile
import weakref
import zlib
from pathlib import Path

from ordbench.data.listing import Member, is_clutter, require_utf8
from ordbench.errors import InputError
from ordbench.files import cache_folder, naming_a_full_disk


class _Owner:
    """An unpacked copy is deleted when the last of its members is."""


def members(path: Path) -> dict[str, Member]:
    """The regular files by name. `tarfile` would take a cut or altered tar for a short one."""
    try:
        plain, owner = _uncompressed(path)
        with tarfile.open(plain, "r:") as tar, plain.open("rb") as raw:
            infos = [info for info in tar if info.isfile() and not info.issparse()]
            raw.seek(tar.offset)
            if raw.read(2 * tarfile.BLOCKSIZE) != bytes(2 * tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it stops before its end marker")
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Copy it again.") from None

    found = {}
    for info in infos:
        name = info.name.removeprefix("./")
        if name in found:
            raise InputError(f"{path} holds {name!r} twice, so its samples cannot be told apart.")
        if not any(map(is_clutter, name.split("/"))):
            found[name] = Member(plain, info.offset_data, info.size, owner)
    require_utf8(list(found), path)
    return found


def _uncompressed(path: Path) -> tuple[Path, object]:
    """A gzipped tar is unpacked into the cache, for as long as the second value lives."""
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path, None
    cache_folder().mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="unpacked-", dir=cache_folder()))
    owner = _Owner()
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    plain = folder / "shard.tar"
    with (
        naming_a_full_disk(cache_folder(), f"{path} is unpacked there; see ORDBENCH_CACHE."),
        gzip.open(path) as packed,
        plain.open("wb") as unpacked,
    ):
        shutil.copyfileobj(packed, unpacked)
    return plain, owner
