"""Finds the image files that a table's cell names."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from ordbench.data.image_files import images_among, is_common, is_image, without_originals
from ordbench.data.image_names import NameIndex, endings, folded, posix, without_extension
from ordbench.data.listing import Split, files_under, split_named
from ordbench.data.tables import clean_id

Words = tuple[str, ...]


class Finder:
    """Indexes the files under a folder, so that each look-up takes constant time."""

    def __init__(self, source: Path, accepts_parts: bool = False) -> None:
        self.source = source
        self._accepts_parts = accepts_parts
        self.files = files_under(source)
        self.images = images_among(self.files, source)
        self._image_set = set(self.images)

    def matches(self, cell: str, table_folder: Path) -> list[str]:
        """Find every image that a cell may name, with or without its folders and extension."""
        if cell in self._image_set:
            return [cell]
        found = self._search(cell, table_folder) or self._search(clean_id(cell), table_folder)
        return found or (self.partial_matches(cell) if self._accepts_parts else [])

    def partial_matches(self, cell: str) -> list[str]:
        """Find the images whose names hold the cell's, or are the longest part of it.

        Only whole words count, so 100 fits 100_left.png and not 1001_left.png.
        """
        words = _words(clean_id(cell))
        if holding := self._by_part.get(words):
            return holding
        return next((found for part in _parts(words) if (found := self._by_words.get(part))), [])

    def nearly_names(self, cell: str) -> bool:
        """Say whether a cell names one image that is here, wholly or in part."""
        return bool(self._index.ending_in(cell)) or len(self.partial_matches(cell)) == 1

    def in_folder(self, cell: str) -> list[str]:
        """Find the images under the folder that a cell names, as a table of patients does."""
        return self._by_folder.get(folded(clean_id(cell)), [])

    def other_file(self, cell: str) -> str | None:
        """Find a file of the cell's name that is no image."""
        return self._others.get(folded(cell).rpartition("/")[2])

    def names_an_image(self, cell: str) -> bool:
        has_extension = "." in cell[1:] and is_image(cell)
        return has_extension or bool(self._index.ending_in(cell))

    def _search(self, cell: str, table_folder: Path) -> list[str]:
        name = posix(cell)
        if name in self._image_set:
            return [name]
        matches = self._index.ending_in(name)
        if len(matches) > 1:  # A name is then taken to start at the table's folder.
            beside = Path(os.path.relpath(table_folder / name, self.source)).as_posix()
            return self._photographs(self._index.ending_in(beside) or matches)
        for folder in () if matches else (self.source, table_folder):
            if os.path.isfile(folder / name):  # noqa: PTH113 (Path raises for a very long name)
                return [Path(os.path.relpath(folder / name, self.source)).as_posix()]
        return matches or self._photographs(self._index.matches(name))

    def _photographs(self, matches: list[str]) -> list[str]:
        """Prefer a photograph to its DICOM original. Many matches are ambiguous anyway."""
        return (len(matches) < 10 and [*filter(is_common, matches)]) or matches

    @cached_property
    def split_folders(self) -> dict[str, Split]:
        tops = sorted({image.partition("/")[0] for image in self.images if "/" in image})
        return {name: split for name in tops if (split := split_named(name))}

    @cached_property
    def _index(self) -> NameIndex[str]:
        return NameIndex(((image, image) for image in self.images), are_all_files=True)

    @cached_property
    def _by_words(self) -> dict[Words, list[str]]:
        by_words = defaultdict(list)
        for image in without_originals(self.images):
            by_words[_words(image)].append(image)
        return dict(by_words)

    @cached_property
    def _by_part(self) -> dict[Words, list[str]]:
        by_part: dict[Words, list[str]] = defaultdict(list)
        for words, images in self._by_words.items():
            for part in set(_parts(words)):
                by_part[part] += images
        return dict(by_part)

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        by_folder = defaultdict(list)
        for image in self.images:
            folders = PurePosixPath(folded(image)).parents[:-1]
            for ending in {ending for folder in folders for ending in endings(str(folder))}:
                by_folder[ending].append(image)
        return dict(by_folder)

    @cached_property
    def _others(self) -> dict[str, str]:
        others = (name for name in self.files if name not in self._image_set)
        return {PurePosixPath(folded(name)).stem: name for name in others}


def _words(name: str) -> Words:
    """Cut a file's name into words, without its folders and its extension."""
    return tuple(re.findall(r"[^\W_]+", without_extension(folded(name)).rpartition("/")[2]))


def _parts(words: Words) -> list[Words]:
    """List the runs of words, longest first. Of a very long name, only its starts and ends."""
    number = len(words)
    return [
        words[start : start + length]
        for length in range(min(number, 50), 0, -1)
        for start in (range(number - length + 1) if number <= 8 else (0, number - length))
    ]
