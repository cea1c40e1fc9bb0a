"""Matches the names of images for `shard`, `compare` and `--metadata`.

Two names match if one is the end of the other, as test/1.png is of /data/test/1.png. Case, the
kind of slash and a missing extension do not count. The longest agreement wins.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from ordbench.data.image_files import is_image

T = TypeVar("T")


class NameIndex(Generic[T]):
    """Finds values by the names of their images, in constant time for each look-up.

    Args:
        named: Each name with its value.
        are_all_files: The names are those of all files under a folder. Then a.png is not a.jpg,
            and a name may start in folders of another machine, which no file here has.
    """

    def __init__(self, named: Iterable[tuple[str, T]], are_all_files: bool = False) -> None:
        self._are_all_files = are_all_files
        self._depth = 0
        self._folders: set[str] = set()
        self._whole: dict[str, list[T]] = defaultdict(list)
        self._by_ending: dict[str, list[T]] = defaultdict(list)
        for name, value in named:
            path = folded(name)
            bare = without_extension(path)
            self._depth = max(self._depth, path.count("/") + 1)
            self._folders.update(path.split("/")[:-1])
            for form in {path, bare} if are_all_files else {bare}:
                self._whole[form].append(value)
                for ending in endings(form):
                    self._by_ending[ending].append(value)

    def matches(self, name: str, fits: Callable[[T], bool] | None = None) -> list[T]:
        """Find the values whose names agree longest with `name`, among those that `fits` allows."""

        def allowed(values: list[T]) -> list[T]:
            return [*filter(fits, values)] if fits else values

        if found := allowed(self.ending_in(name)):
            return found
        parts = self._key(name).split("/")
        for start in range(max(len(parts) - self._depth, 1), len(parts)):
            rest = "/".join(parts[start:])
            if found := allowed(self._whole.get(rest, [])):
                return found
            if self._are_all_files and (found := allowed(self._by_ending.get(rest, []))):
                # A missing test/1.png must not be taken for train/1.png.
                return [] if parts[start - 1] in self._folders else found
        return []

    def ending_in(self, name: str) -> list[T]:
        """Find the values whose names end in all of `name`."""
        return self._by_ending.get(self._key(name), [])

    def _key(self, name: str) -> str:
        return folded(name) if self._are_all_files else without_extension(folded(name))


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
