"""Downloads a data set's file into the cache, and checks it."""

import hashlib
import os
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ordbench.errors import InputError, StepError
from ordbench.files import make_cache_folder, naming_a_full_disk, replacing
from ordbench.remote import Remote, locate

MD5 = {
    "retinamnist": "bd4c0672f1bba3e3a89f0e4e876791e4",
    "retinamnist_64": "afda852cc34dcda56f86ad2b2457dbcc",
    "retinamnist_128": "e48e916a24454daf90583d4e6efb1a18",
    "retinamnist_224": "eae7e3b6f3fcbda4ae613ebdcbe35348",
}
CREDIT = "RetinaMNIST is from MedMNIST v2 (Yang et al. 2023), after DeepDRiD, under CC BY 4.0."


@dataclass(frozen=True)
class Download:
    url: str
    name: str
    """The file's name in the cache, and on a mirror."""
    checksum: str | None
    """As `md5:…` or `sha256:…`, if one is known."""
    megabytes: int | None = None
    mirror_variables: tuple[str, ...] = ("ORDBENCH_MIRROR",)
    """The environment variables that may name a mirror."""

    def fetch(self, by_hand: str, note: Callable[[str], None]) -> Path:
        """Return the file in the cache. `by_hand` is the last remedy of each error."""
        path = make_cache_folder() / "downloads" / self.name
        if path.is_file() and not self._problem(path):
            return path
        mirror = next(filter(None, map(os.environ.get, self.mirror_variables)), None)
        source = locate(mirror) / self.name if mirror else Remote(self.url)
        note(f"Downloading {source}" + (f" ({self.megabytes:,} MB)." if self.megabytes else "."))
        remedy = "Point ORDBENCH_CACHE at a larger disk."
        with naming_a_full_disk(path.parent, remedy), replacing(path) as scratch:
            try:
                _copy(source, scratch)
            except FileNotFoundError:
                check = f" Check {' or '.join(self.mirror_variables)}." if mirror else ""
                raise InputError(f"{source} does not exist.{check} {by_hand}") from None
            except (InputError, StepError) as error:
                raise type(error)(f"{error} {by_hand}") from None
            if problem := self._problem(scratch):
                raise InputError(f"{source} {problem}. Run the command again. {by_hand}")
        return path

    def _problem(self, path: Path) -> str:
        """Say why a file is not the official one, or return empty text."""
        if self.checksum is None:  # The files without one are zips, which end with their index.
            return "" if zipfile.is_zipfile(path) else "is not a whole zip file"
        algorithm, _, official = self.checksum.partition(":")
        hasher = hashlib.new(algorithm, usedforsecurity=False)
        with path.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hasher).hexdigest()
        if found == official:
            return ""
        return f"has the {algorithm.upper()} checksum {found}, but the official file has {official}"


def medmnist_download(name: str) -> Download:
    url = f"https://zenodo.org/records/10519652/files/{name}.npz?download=1"
    variables = ("ORDBENCH_MEDMNIST_URL", "ORDBENCH_MIRROR")
    return Download(url, f"{name}.npz", f"md5:{MD5[name]}", mirror_variables=variables)


def _copy(source: Path | Remote, target: Path) -> None:
    if isinstance(source, Path):
        shutil.copyfile(source, target)
    else:
        source.call(lambda filesystem, path: filesystem.get_file(path, str(target)))
