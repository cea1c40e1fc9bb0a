"""The files of a store, in a folder or under a URL. Each is written whole or not at all."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ordbench.errors import InputError, StepError, describe_error
from ordbench.files import create_exclusively, user_path, write_atomically
from ordbench.remote import PAUSES, FileSystem
from ordbench.retrying import retry

T = TypeVar("T")
LONGEST_PAUSE = 5.0


class Storage(FileSystem):
    """Adds local folders to `FileSystem`, and waits for an outage only if asked to.

    An operation that fails is tried again for `patience` seconds, after telling `on_wait` why.
    """

    def __init__(
        self,
        location: str | Path,
        patience: float = 0,
        on_wait: Callable[[str], None] = lambda reason: None,
    ) -> None:
        self._patience = patience
        self._on_wait = on_wait
        super().__init__(str(location))
        self.folder = Path(self._root) if isinstance(self._fs, LocalFileSystem) else None
        self.location = self._root if self.folder else self.location.rstrip("/")
        if self.folder and self.folder.is_file():
            raise InputError(f"the store {location} is a file. Give a folder to --store.")

    def __str__(self) -> str:
        return f"the store {self.location}"

    def inside(self, folder: str) -> Self:
        inner = copy.copy(self)
        inner._root = f"{self._root}/{folder}"
        inner.location = f"{self.location}/{folder}"
        inner.folder = self.folder and self.folder / folder
        return inner

    def write(self, name: str, content: bytes) -> None:
        if folder := self.folder:
            self._attempt(lambda: write_atomically(folder / name, content))
        else:
            super().write(name, content)

    def create(self, name: str, content: bytes) -> bool:
        if folder := self.folder:
            return self._attempt(lambda: create_exclusively(folder / name, content))
        return super().create(name, content)

    def _open(self) -> tuple[Any, str]:
        if "://" not in self.location:  # fsspec would read `::` in a name as a chain of URLs.
            return fsspec.filesystem("file"), user_path(self.location).resolve().as_posix()
        if "?" in self.location or any(urlsplit(url).password for url in self.location.split("::")):
            raise InputError(  # Messages and jobs would repeat the secret.
                "--store cannot hold a password or a query. Put credentials in the environment."
            )
        return super()._open()

    def _attempt(self, action: Callable[[], T]) -> T:
        def is_outage(error: BaseException) -> bool:
            return not self.folder or (self._patience > 0 and isinstance(error, OSError))

        def announce(error: Exception) -> None:
            self._on_wait(self._reason(error))

        pauses = [min(pause, LONGEST_PAUSE) for pause in PAUSES]
        try:
            return retry(action, is_outage, pauses, self._patience, announce)
        except Exception as error:  # Each client library has errors of its own.
            if not is_outage(error):
                raise
            if not self._patience:
                raise self._failure(error, attempts=1) from None
            raise StepError(
                f"{self} failed for {self._patience:g} s ({self._reason(error)}). "
                "Finished trials are kept; once it works, run the same command."
            ) from None

    def _reason(self, error: Exception) -> str:
        if self.folder and isinstance(error, OSError) and error.errno:
            return os.strerror(error.errno)
        return describe_error(error)
