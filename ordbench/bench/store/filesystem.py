"""The files under a store's folder or URL. Each is written whole or not at all."""

import copy
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ordbench.errors import InputError, StepError, describe_error
from ordbench.files import user_path, write_atomically
from ordbench.remote import is_refusal
from ordbench.retrying import retry

T = TypeVar("T")
LONGEST_PAUSE = 5.0


class Storage:
    """An operation that fails is tried again for `patience` seconds, after telling `on_wait`."""

    def __init__(
        self,
        location: str | Path,
        patience: float = 0,
        on_wait: Callable[[str], None] = lambda reason: None,
    ) -> None:
        self._patience, self._on_wait = patience, on_wait
        if "://" in str(location):
            if "?" in str(location) or any(urlsplit(u).password for u in str(location).split("::")):
                raise InputError(  # Messages and jobs would repeat the secret.
                    "--store cannot hold a password or a query. Put credentials in the environment."
                )
            try:
                self._fs, self._root = fsspec.url_to_fs(location)
            except (ImportError, ValueError) as error:
                raise InputError(f"cannot open the store {location}: {error}") from None
            self._fs.dircache.use_listings_cache = False  # Other machines write here too.
        else:  # fsspec would read `::` in a folder's name as a chain of URLs.
            self._fs, self._root = LocalFileSystem(), user_path(location).resolve().as_posix()
        self.folder = Path(self._root) if isinstance(self._fs, LocalFileSystem) else None
        self.location: str = self._root if self.folder else str(location).rstrip("/")
        if self.folder and self.folder.is_file():
            raise InputError(f"the store {location} is a file. Give a folder to --store.")

    def inside(self, folder: str) -> "Storage":
        inner = copy.copy(self)
        inner._root, inner.location = f"{self._root}/{folder}", f"{self.location}/{folder}"
        inner.folder = self.folder and self.folder / folder
        return inner

    def read(self, name: str) -> bytes | None:
        return self._if_present(self._fs.cat_file, name)

    def exists(self, name: str) -> bool:
        return self._if_present(self._fs.info, name) is not None

    def names(self, folder: str) -> list[str]:
        """List what lies directly in `folder`, without the scratch files of writes in progress."""
        paths = self._if_present(lambda path: self._fs.ls(path, detail=False), folder) or []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(name for name in names if not name.startswith("."))

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of every file under `folder`, by its path relative to that."""
        found = self._if_present(lambda path: self._fs.find(path, detail=True), folder) or {}
        start = len(f"{self._root}/{folder}/")
        return {path[start:]: info["size"] for path, info in sorted(found.items()) if path[start:]}

    def remove(self, name: str) -> None:
        self._if_present(self._fs.rm_file, name)

    def write(self, name: str, content: bytes) -> None:
        if (folder := self.folder) is not None:
            self._attempt(lambda: write_atomically(folder / name, content))
        else:  # An object appears whole or not at all.
            self._attempt(lambda: self._fs.pipe_file(f"{self._root}/{name}", content))

    def create(self, name: str, content: bytes) -> bool:
        """Write unless the file exists. Of several machines that try at once, one gets True."""

        def create() -> bool:
            if self.folder is not None:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                if self.folder is None:
                    self._fs.pipe_file(f"{self._root}/{name}", content, mode="create")
                else:
                    _create_file(self.folder / name, content)
            except OSError as error:  # s3fs gives S3's refusal as an invalid argument.
                if isinstance(error, FileExistsError) or (not self.folder and self.exists(name)):
                    return False
                raise
            return True

        return self._attempt(create)

    def _if_present(self, action: Callable[[str], T], name: str) -> T | None:
        def attempt() -> T | None:
            with suppress(FileNotFoundError):
                return action(f"{self._root}/{name}")
            return None

        return self._attempt(attempt)

    def _attempt(self, action: Callable[[], T]) -> T:
        def may_pass(error: BaseException) -> bool:
            return not self.folder or (self._patience > 0 and isinstance(error, OSError))

        pauses = [min(pause, LONGEST_PAUSE) for pause in (0.25, 0.5, 1, 2, 4, 8)]
        try:
            return retry(
                action, may_pass, pauses, self._patience, lambda e: self._on_wait(self._reason(e))
            )
        except Exception as error:  # Each client library has errors of its own.
            if not may_pass(error):
                raise
            raise self._giving_up(error) from None

    def _reason(self, error: Exception) -> str:
        if self.folder and isinstance(error, OSError) and error.errno:
            return os.strerror(error.errno)
        return describe_error(error)

    def _giving_up(self, error: Exception) -> Exception:
        store = f"the store {self.location}"
        reason = self._reason(error)
        if self._patience:
            return StepError(
                f"{store} failed for {self._patience:g} s ({reason}). "
                "Finished trials are kept; once it works, run the same command."
            )
        if is_refusal(error) or isinstance(error, FileNotFoundError):
            remedy = "Check its bucket and your credentials."
            return InputError(f"{store} was refused ({reason}). {remedy}")
        remedy = "Check the address and the network."
        return StepError(f"{store} cannot be reached ({reason}). {remedy}")


def _create_file(path: Path, content: bytes) -> None:
    """Create a file, and remove it again if its content does not fit on the disk."""
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except OSError as error:
        path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
