"""Lists what `compare` was given: tables, arrays and files, each maybe under a method's name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pandas import DataFrame

from ordbench.errors import InputError, shown
from ordbench.files import user_path

ARRAY_FILES = (".npz", ".npy")


@dataclass(frozen=True)
class Source:
    content: Any
    """A path, a table's DataFrame, or a method's arrays."""
    method: str | None = None
    """The name that the user gave it, as a dict's key or as in mine=run.npz."""

    def __post_init__(self) -> None:
        if self.method is not None and not (self.method.strip() and self.method.isprintable()):
            raise InputError(
                f"{shown(self.method)} is no name for a method. Give one line of text."
            )

    @property
    def path(self) -> Path | None:
        return self.content if isinstance(self.content, Path) else None

    @property
    def is_table(self) -> bool:
        if self.path:
            return self.path.suffix.lower() not in ARRAY_FILES
        return self.method is None


def sources_of(given: Any, taker: str = "compare") -> list[Source]:
    """Read one table or file, a list of them, or a dict of each method's arrays or files."""
    if isinstance(given, Mapping):
        sources = [source for name, own in given.items() for source in _of_method(str(name), own)]
    else:
        items: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(item, str | Path | DataFrame) for item in items):
            raise InputError(
                f"{taker} takes a dict such as {{'mine': probabilities}}, a path or a DataFrame, "
                f"not a {type(given).__name__}."
            )
        sources = [Source(item) if isinstance(item, DataFrame) else _file(item) for item in items]
    if not sources:
        raise InputError(f"{taker} got no predictions. Give at least one method's.")
    files = [(source.method, source.path.resolve()) for source in sources if source.path]
    for _, path in (file for file in files if files.count(file) > 1):
        raise InputError(f"{path} is given twice, and would count as two runs. Drop one.")
    return sources


def report_name(sources: Sequence[Source]) -> str:
    path = sources[0].path
    return path.stem if path and len(sources) == 1 else "results"


def _of_method(name: str, given: object) -> list[Source]:
    items: Sequence[Any] = given if isinstance(given, list | tuple) and given else [given]
    if all(isinstance(item, str | Path) for item in items):
        paths = [user_path(item) for item in items]
        if all(path.suffix[1:].isalpha() for path in paths):  # Else they are labels, such as mild.
            return [Source(path, name) for path in paths]
    return [Source(given, name)]


def _file(given: str | Path) -> Source:
    """Read a path, or NAME=PATH. A file whose own name has = in it comes first."""
    name, _, rest = str(given).partition("=")
    if isinstance(given, str) and rest and "/" not in name and not user_path(given).exists():
        return Source(user_path(rest), name)
    return Source(user_path(given))
