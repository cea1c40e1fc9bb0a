"""Gathers one split's arrays from Python's objects and from .npy and .npz files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordbench.bench.comparing.arrays.values import Array, without_tensors
from ordbench.bench.comparing.column_names import USUAL_NAMES
from ordbench.bench.comparing.sources import Source
from ordbench.data.table_files import BROKEN_ARCHIVE
from ordbench.data.tables import bare_name
from ordbench.errors import InputError, describe_error, some
from ordbench.files import user_path
from ordbench.reports.results import Scored

TRUTH, GROUPS, IMAGES = "truth", "groups", "images"
_PROBABILITIES, _LOGITS, _PREDICTED = "probs", "logits", "predicted"
_USUAL_KEYS = {
    TRUTH: (*USUAL_NAMES["label"], "y"),
    GROUPS: USUAL_NAMES["group"],
    IMAGES: (*USUAL_NAMES["image"], "id", "name"),
    _PROBABILITIES: ("prob", "proba", "probability", "probabilities", "y_prob", "y_proba"),
    _LOGITS: ("logit", "log_prob"),
    _PREDICTED: (*USUAL_NAMES["predicted"], "score", "y_score", "output"),
}
_ROLES = {
    bare_name(name) + plural: role
    for role, names in _USUAL_KEYS.items()
    for name in names
    for plural in ("", "s")
}
_SPLIT = re.compile(r"(?i)^(train|val|test)_|_(train|val|test)$")


@dataclass(frozen=True)
class Output:
    """What a method gave in one run, or in several."""

    array: Array
    are_logits: bool = False
    """Whether its key in a file says so."""
    own_ranks: Array | None = None
    """The predicted ranks, if a file has them beside the probabilities."""


@dataclass
class Gathered:
    """The arrays of the test images, or of the validation images."""

    split: Scored
    by: Sequence[str] = ()
    outputs: dict[str, list[Output]] = field(default_factory=dict)
    """By method."""
    columns: dict[str, Array] = field(default_factory=dict)
    """The truth, the groups, the images' names and the columns of `by`."""
    unused: list[str] = field(default_factory=list)
    """The places of the files' other arrays."""
    _index: tuple[str, pd.Index] | None = None

    def add_column(self, name: str, place: str, given: object) -> None:
        if isinstance(given, str | Path):
            given = self._column_in(user_path(given), name)
        if given is not None:
            self._check_index(place, given)
            self._add_column(name, Array.of(place, given))

    def add(self, source: Source, split_in_file: Scored = "test") -> None:
        """Add a source's arrays. In a file, the validation images' keys start with val_."""
        if source.path is None:
            if split_in_file == "test":
                name = str(source.method)
                self.outputs.setdefault(name, []).extend(self._outputs(name, source.content))
            return
        arrays = _read(source.path)
        keys = _keys_of_split(source.path, arrays, split_in_file, self.by)
        for name in keys.keys() & {TRUTH, GROUPS, IMAGES, *self.by}:
            self._add_column(name, arrays[keys.pop(name)])
        own = {name: arrays[key] for name, key in keys.items()}
        found = self._methods_in(source, source.path, own) if own else {}
        for name, output in found.items():
            if name in self.outputs and source.method is None:
                raise InputError(
                    f"{source.path} and {self.outputs[name][0].array.place} both give a method "
                    f"{name!r}. Name each file's method, as in mine={source.path}. Files under one "
                    "name are that method's runs."
                )
            self.outputs.setdefault(name, []).append(output)

    def _methods_in(self, source: Source, path: Path, own: dict[str, Array]) -> dict[str, Output]:
        """Read a file as one method if a key such as probs says so, or else each key as one."""
        name = source.method or path.stem
        if role := next((r for r in (_PROBABILITIES, _LOGITS, _PREDICTED) if r in own), None):
            output = Output(own.pop(role), role == _LOGITS, own.pop(_PREDICTED, None))
            self.unused += [array.place for array in own.values()]
            return {name: output}
        if len(own) == 1 and (source.method or own.keys() <= {"", "arr_0"}):
            return {name: Output(own.popitem()[1])}
        if source.method:
            raise InputError(
                f"{path} has the arrays {some(list(own))}. Call the one of {name} probs, logits "
                "or predicted, or leave the name out, so that each array is a method."
            )
        return {key: Output(array) for key, array in own.items()}

    def _outputs(self, name: str, given: Any) -> Iterator[Output]:
        """Stack a method's arrays, unless they are a list of runs with different shapes."""
        place = name if self.split == "test" else f"{name} on validation"
        is_list = isinstance(given, list | tuple)
        for item in given if is_list else [given]:
            self._check_index(place, item)
        given = without_tensors(given)
        shapes = {Array.of(place, item).values.shape for item in given} if is_list else set()
        if len(shapes) > 1:
            yield from (Output(Array.of(f"{place}[{i}]", run)) for i, run in enumerate(given))
        else:
            yield Output(Array.of(place, given))

    @property
    def truth(self) -> Array:
        if TRUTH not in self.columns:
            flag, key = (
                ("--truth", "truth") if self.split == "test" else ("--val-truth", "val_truth")
            )
            raise InputError(
                f"the true ranks of the {self.split} images are missing. Give {key}= in Python, a "
                f"file after {flag}, or an array called {key} in an .npz file."
            )
        return self.columns[TRUTH]

    def _add_column(self, name: str, array: Array) -> None:
        """Add a column, or check that another source has the same."""
        known = self.columns.get(name)
        array = array.one_per_image(len(known.values) if known else None)
        if known is None:
            self.columns[name] = array
            return
        ours, theirs = (pd.Series(each.values, dtype=object) for each in (array, known))
        array.refuse(
            ((ours != theirs) & (ours.notna() | theirs.notna())).to_numpy(),
            f"differs from {known.place}. All arrays need the same images in the same order",
        )

    def _column_in(self, path: Path, name: str) -> Any:
        arrays = _read(path)
        keys = _keys_of_split(path, arrays, self.split, [name] if name in self.by else [])
        if name not in keys and len(arrays) != 1:
            raise InputError(f"{path} has no array of the {name}, but {some(list(arrays))}.")
        return arrays[keys.get(name, next(iter(arrays)))].values

    def _check_index(self, place: str, given: object) -> None:
        """Refuse pandas objects that hold the same rows in different orders."""
        if not isinstance(given, pd.Series | pd.DataFrame):
            return
        first, index = self._index = self._index or (place, given.index)
        if not index.equals(given.index) and set(index) == set(given.index):
            raise InputError(
                f"the indexes of {first} and {place} are in different orders, but rows are matched "
                "by position. Sort both by their index."
            )


def _read(path: Path) -> dict[str, Array]:
    """Read a file's arrays by their keys. That of an .npy file is empty."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give an .npz or .npy file.")
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": Array(str(path), loaded)}
            return {key: Array(f"{path}, {key}", np.asarray(loaded[key])) for key in loaded}
    except (*BROKEN_ARCHIVE, ValueError) as error:
        if "Object arrays" in str(error):
            problem = "holds Python objects, which could run code. Save text with .astype(str)"
        elif "pickle" in str(error):
            problem = "is no file of NumPy's. Save it with numpy.savez"
        else:
            problem = f"cannot be read ({describe_error(error)}). Save it again"
        raise InputError(f"{path} {problem}.") from None


def _keys_of_split(
    path: Path, arrays: Mapping[str, Array], split: Scored, by: Sequence[str]
) -> dict[str, str]:
    """Find the keys of one split's arrays, by their role or else by their name.

    A key such as val_probs or y_test names its split. Any other is about the test images.
    """
    keys: dict[str, str] = {}
    for key in arrays:
        name, its_split = _SPLIT.sub("", key, count=1), "test"
        if (mark := _SPLIT.search(key)) and (bare_name(name) in _ROLES or name in arrays):
            its_split = (mark[1] or mark[2]).lower()
        else:
            name = key
        name = name if name in by else _ROLES.get(bare_name(name), name)
        if its_split == split and keys.setdefault(name, key) != key:
            raise InputError(f"{path}: {keys[name]} and {key} could both be the {name}. Keep one.")
    return keys
