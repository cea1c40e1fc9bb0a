"""Unpacks a zip file of images for the time of an import."""

import shutil
import zipfile
from pathlib import Path

from ordbench.data.table_files import BROKEN_ARCHIVE
from ordbench.errors import InputError, StepError
from ordbench.files import naming_a_full_disk


def extract(source: Path, folder: Path) -> None:
    """Extract it all. `zipfile` keeps every member inside the folder, and makes no links."""
    remedy = f"{source} is unpacked there. Set ORDBENCH_CACHE to a folder with more room."
    try:
        with _open(source) as archive, naming_a_full_disk(folder.parent, remedy):
            if sum(info.file_size for info in archive.infolist()) > shutil.disk_usage(folder).free:
                raise StepError(f"the disk of {folder.parent} is too small. {remedy}")
            for info in archive.infolist():
                info.filename = info.filename.replace("\\", "/")  # As PowerShell writes them.
                archive.extract(info, folder)
    except StepError:
        raise
    except BROKEN_ARCHIVE as error:
        raise InputError(
            f"cannot unpack {source} ({error}). Download it again, or unpack it yourself."
        ) from None


def _open(source: Path) -> zipfile.ZipFile:
    try:  # macOS writes names in UTF-8 without saying so.
        return zipfile.ZipFile(source, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(source)
