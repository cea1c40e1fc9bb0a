"""Matches image names that agree at their ends. Either may have more folders, or an extension."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from ordbench.data.image_files import is_image

T = TypeVar("T")


class NameIndex(Generic[T]):
    """Finds values by the ends of their names, in constant time for each look-up."""

    def __init__(self, named: Iterable[tuple[str, T]], keeps_extensions: bool) -> None:
        """Index the names. With `keeps_extensions`, a.png fits a and a.png, but not a.jpg."""
        self._keeps_extensions = keeps_extensions
        self._depth = 0
        self._whole: dict[str, list[T]] = defaultdict(list)
        self._by_ending: dict[str, list[T]] = defaultdict(list)
        for name, value in named:
            path = folded(name)
            bare = without_extension(path)
            self._depth = max(self._depth, path.count("/") + 1)
            for form in {path, bare} if keeps_extensions else {bare}:
                self._whole[form].append(value)
                for ending in endings(form):
                    self._by_ending[ending].append(value)

    def ending_in(self, name: str) -> list[T]:
        """Find the names that end in all of `name`."""
        return self._by_ending.get(self._key(name), [])

    def shortened(self, name: str) -> Iterator[tuple[str, list[T], list[T]]]:
        """Drop one leading folder of `name` after another.

        Yield that folder, the names that equal the rest, and the names that end in the rest.
        """
        parts = self._key(name).split("/")
        for start in range(max(len(parts) - self._depth, 1), len(parts)):
            rest = "/".join(parts[start:])
            yield parts[start - 1], self._whole.get(rest, []), self._by_ending.get(rest, [])

    def _key(self, name: str) -> str:
        return folded(name) if self._keeps_extensions else without_extension(folded(name))


def posix(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).as_posix()


def folded(name: str) -> str:
    """Spell a path so that case, the form of its accents and the kind of slash do not count."""
    return unicodedata.normalize("NFC", posix(name)).casefold()


def without_extension(path: str) -> str:
    has_one = "." in path.rpartition("/")[2][1:] and is_image(path)
    return path.rpartition(".")[0] if has_one else path


def endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
