"""Files behind a URL. `FileSystem` is the one wrapper of fsspec, for data sets and stores alike."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import fsspec

from ordbench.errors import InputError, StepError, count, describe_error, unknown
from ordbench.files import is_full_disk, user_path
from ordbench.retrying import retry

T = TypeVar("T")
SCHEMES = ("http", "https", "s3", "gs", "az", "memory")
"""Other schemes, and chains of them, may run programs or unpickle what they cache."""
PAUSES = (0.25, 1, 2, 4, 8)
"""Seconds before each new attempt."""
STALL_SECONDS = 60


class FileSystem:
    """The files under a URL. An operation is tried again after an error that may pass."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._fs, self._root = self._open()
        self._fs.dircache.use_listings_cache = False  # Other machines write here too.

    def __str__(self) -> str:
        return self.location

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
        """Write a file. On an object store it appears whole or not at all."""
        self._attempt(lambda: self._fs.pipe_file(f"{self._root}/{name}", content))

    def create(self, name: str, content: bytes) -> bool:
        """Write unless the file exists. Of several machines that try at once, one gets True."""

        def create() -> bool:
            try:
                self._fs.pipe_file(f"{self._root}/{name}", content, mode="create")
            except OSError as error:  # s3fs gives S3's refusal as an invalid argument.
                if isinstance(error, FileExistsError) or self.exists(name):
                    return False
                raise
            return True

        return self._attempt(create)

    def call(self, action: Callable[[Any, str], T]) -> T:
        """Call `action(file system, path)` on the location itself."""
        return self._attempt(lambda: action(self._fs, self._root))

    def _open(self) -> tuple[Any, str]:
        options = {}
        if self.location.startswith("http"):
            import aiohttp  # Its default would end any download after five minutes.

            timeout = aiohttp.ClientTimeout(sock_connect=STALL_SECONDS, sock_read=STALL_SECONDS)
            options["client_kwargs"] = {"timeout": timeout, "trust_env": True}
        try:
            return fsspec.url_to_fs(self.location, **options)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {self}: {error}") from None

    def _if_present(self, action: Callable[[str], T], name: str) -> T | None:
        def attempt() -> T | None:
            with suppress(FileNotFoundError):
                return action(f"{self._root}/{name}")
            return None

        return self._attempt(attempt)

    def _attempt(self, action: Callable[[], T]) -> T:
        try:
            return retry(action, _may_pass, PAUSES)
        except Exception as error:  # Each client library has errors of its own.
            if isinstance(error, FileNotFoundError) or is_full_disk(error):
                raise
            raise self._failure(error, attempts=len(PAUSES) + 1) from None

    def _failure(self, error: Exception, attempts: int) -> Exception:
        reason = describe_error(error)
        if _may_pass(error):
            return StepError(
                f"{self} could not be reached in {count(attempts, 'attempt')} ({reason}). "
                "Check the address and the network, and run the command again."
            )
        return InputError(f"{self} was refused ({reason}). Check your credentials and the address.")


@dataclass(frozen=True)
class Remote:
    """A URL with the few methods of `Path` that data sets need. It holds no connection."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Remote":
        return Remote(f"{self.url}/{name}")

    @property
    def is_http(self) -> bool:
        return self.url.startswith("http")

    def read_bytes(self) -> bytes:
        return self.call(lambda filesystem, path: filesystem.cat_file(path))

    def write_bytes(self, content: bytes) -> None:
        self.call(lambda filesystem, path: filesystem.pipe_file(path, content))

    def call(self, action: Callable[[Any, str], T]) -> T:
        return FileSystem(self.url).call(action)


def locate(text: str, folder: Path = Path()) -> Path | Remote:
    """Read `text` as a data set's URL, or as a path relative to `folder`."""
    if not re.match(r"[\w+.:-]+://", text):
        return folder / user_path(text)
    scheme, _, rest = text.partition("://")
    if scheme == "file":
        return Path(rest)
    if scheme not in SCHEMES:
        raise InputError(unknown("kind of URL", scheme, SCHEMES))
    if "::" in re.sub(r"^\[.*?\]", "", rest):
        raise InputError(f"a URL cannot be a chain with '::' (got {scheme}://…).")
    if "@" in urlsplit(text).netloc or "?" in rest:  # Plans and messages would repeat the secret.
        raise InputError(
            f"a URL cannot hold credentials or a query (got {scheme}://…). "
            "Put credentials in the environment, or for HTTP in ~/.netrc."
        )
    return Remote(text.rstrip("/"))


def server_url(text: str, flag: str) -> str:
    """Check a server's HTTP address. It may hold no secret, since jobs and messages repeat it."""
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if "@" in text or "?" in text:
        raise InputError(f"{flag} cannot hold credentials or a query. Put them in the environment.")
    if not valid:
        raise InputError(f"{flag} takes a server's URL, such as http://host:port, not {text!r}.")
    return text.rstrip("/")


def _may_pass(error: BaseException) -> bool:
    """Say whether an error may be an outage, as a missing file or a refusal is not."""
    return not (
        isinstance(error, FileNotFoundError | PermissionError)
        or is_full_disk(error)
        or getattr(error, "status", None) in (401, 403)
        or "Credentials" in type(error).__name__
    )
