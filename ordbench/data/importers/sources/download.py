"""Downloads the data sets that `shard` can fetch by name."""

import hashlib
import os
from pathlib import Path

from ordbench.errors import InputError, StepError
from ordbench.files import cache_folder, naming_a_full_disk, write_atomically
from ordbench.remote import Remote, locate

OFFICIAL = "https://zenodo.org/records/10519652/files"
MD5 = {
    "retinamnist": "bd4c0672f1bba3e3a89f0e4e876791e4",
    "retinamnist_64": "afda852cc34dcda56f86ad2b2457dbcc",
    "retinamnist_128": "e48e916a24454daf90583d4e6efb1a18",
    "retinamnist_224": "eae7e3b6f3fcbda4ae613ebdcbe35348",
}
CREDIT = "RetinaMNIST is from MedMNIST v2 (Yang et al. 2023), after DeepDRiD, under CC BY 4.0."


def download(name: str) -> Path:
    """Fetch the official file into the cache, and check it against its published MD5."""
    path = cache_folder() / "downloads" / f"{name}.npz"
    if path.is_file() and _md5(path.read_bytes()) == MD5[name]:
        return path
    mirror = os.environ.get("ORDBENCH_MEDMNIST_URL")
    url = locate(mirror) / path.name if mirror else Remote(f"{OFFICIAL}/{path.name}?download=1")
    by_hand = f"Or fetch {path.name} yourself, and give its path."
    try:
        content = url.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{url} does not exist. Check ORDBENCH_MEDMNIST_URL. {by_hand}") from None
    except StepError as error:
        raise StepError(f"{error} {by_hand}") from None
    if (checksum := _md5(content)) != MD5[name]:
        raise InputError(
            f"{url} has the MD5 checksum {checksum}, but the official file has {MD5[name]}. "
            f"Run the command again. {by_hand}"
        )
    with naming_a_full_disk(cache_folder(), "Point ORDBENCH_CACHE at a larger disk."):
        write_atomically(path, content)
    return path


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
