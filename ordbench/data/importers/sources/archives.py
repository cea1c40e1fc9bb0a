"""Unpacks a zip or tar file of images for the time of an import."""

import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from ordbench.data.table_files import BROKEN_ARCHIVE
from ordbench.errors import InputError, StepError
from ordbench.files import naming_a_full_disk


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".zip", ".tar", ".tar.gz", ".tgz"))


def extract(source: Path, folder: Path, wanted: Callable[[str], object] = bool) -> None:
    """Extract the files with `wanted` paths. All stay inside the folder, and none is a link."""
    remedy = f"{source} is unpacked there. Set ORDBENCH_CACHE to a folder with more room."

    def require_room(sizes: Iterable[int]) -> None:
        if sum(sizes) > shutil.disk_usage(folder).free:
            raise StepError(f"the disk of {folder.parent} is too small. {remedy}")

    try:
        with naming_a_full_disk(folder.parent, remedy):
            if source.suffix.lower() == ".zip":
                with _open(source) as archive:
                    for info in archive.infolist():
                        info.filename = info.filename.replace("\\", "/")  # As PowerShell has them.
                    infos = [info for info in archive.infolist() if wanted(info.filename)]
                    require_room(info.file_size for info in infos)
                    archive.extractall(folder, infos)
            else:
                with tarfile.open(source) as tar:
                    members = [member for member in tar if member.isfile() and wanted(member.name)]
                    require_room(member.size for member in members)
                    tar.extractall(folder, members, filter="data")
    except StepError:
        raise
    except (*BROKEN_ARCHIVE, tarfile.TarError) as error:
        raise InputError(
            f"cannot unpack {source} ({error}). Download it again, or unpack it yourself."
        ) from None


def _open(source: Path) -> zipfile.ZipFile:
    try:  # macOS writes names in UTF-8 without saying so.
        return zipfile.ZipFile(source, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(source)
