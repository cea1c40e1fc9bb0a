"""Reads the columns of another tool's table of results as labels and numbers."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordbench.bench.comparing.column_names import OUTPUT_PREFIXES, USUAL_NAMES, without_prefix
from ordbench.data.table_files import frame_as_csv, open_bytes
from ordbench.data.tables import bare_name, read_table
from ordbench.errors import InputError, shown, unknown
from ordbench.reports.csv_files import FORMULA_STARTS
from ordbench.reports.wording import one_line

_NO_VALUE = frozenset(["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"])
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity)")


@dataclass(frozen=True)
class Sheet:
    """Another tool's table, with its columns found by name and its errors placed by line."""

    name: str
    """The file's path, or "the DataFrame"."""
    sha256: str
    header: Sequence[str]
    frame: pd.DataFrame
    """As in `Table`. The columns are categorical, so each distinct text is parsed only once."""
    named: Mapping[str, str] = field(default_factory=dict)
    """The columns that the user has named, by role."""
    scored_split: str = "test"
    caveats: Sequence[str] = ()
    """What was assumed or left out in reading it."""
    are_runs_numbered: bool = False
    """Whether its seeds only count each method's files, so that a lacking one is no lost run."""

    @classmethod
    def read(cls, path: Path | pd.DataFrame, expected: Collection[str]) -> Self:
        """Read a file or a DataFrame whose header has some of the expected names."""
        if isinstance(path, pd.DataFrame):
            source: Path | bytes = frame_as_csv(path)
            name = "the DataFrame"
        elif path.is_file():
            source = path
            name = str(path)
        else:
            raise InputError(f"{path} is not a file. Give a CSV file or an .xlsx workbook.")

        wanted = {bare_name(without_prefix(heading)) for heading in expected}

        def count_known(cells: list[str]) -> int:
            return len(wanted.intersection(bare_name(without_prefix(cell)) for cell in cells))

        table = read_table(source, name, count_known, one_row_per="run or prediction", large=True)
        if table.too_wide:
            problem = "has more cells than the header. Put quotes around a cell with a delimiter"
            raise InputError(f"{name}, line {min(table.too_wide)} {problem}.")
        with open_bytes(source) as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(name, sha256, [_cleaned(cell) for cell in table.header], table.frame)

    def find(self, *names: str) -> int | None:
        """Return the position of the first of these columns that exists, maybe with a prefix."""
        for name in names:
            exact = [i for i, cell in enumerate(self.header) if cell == name]
            alike = [i for i, cell in enumerate(self.header) if bare_name(cell) == bare_name(name)]
            if len(matches := exact or alike or self._prefixed(name)) > 1:
                spellings = " and ".join(self.header[i] for i in matches[:2])
                raise InputError(
                    f"{self.name} has {len(matches)} columns {name!r} ({spellings}). Keep one, "
                    "or give its full name to a flag such as --seed-col."
                )
            if matches:
                return matches[0]
        return None

    def _prefixed(self, name: str) -> list[int]:
        """Find a tracker's columns of this name. A parameter and a tag may well be the same."""
        bare = [bare_name(without_prefix(cell)) for cell in self.header]
        found = [i for i, cell in enumerate(bare) if cell == bare_name(name)]
        are_same = len(found) > 1 and len({tuple(self.frame[i]) for i in found}) == 1
        return found[:1] if are_same else found

    def role(self, role: str) -> int | None:
        """Find a role's column: the one that the user named, or else by its usual names."""
        if role in self.named:
            return self.require(self.named[role], remedy=f"Check --{role}-col.")
        taken = {self.find(name) for name in self.named.values()}
        found = map(self.find, USUAL_NAMES[role])
        return next((column for column in found if column not in (None, *taken)), None)

    def require_role(self, role: str) -> int:
        if (column := self.role(role)) is None:
            raise self._lacks(USUAL_NAMES[role][0], f"Name its column with --{role}-col.")
        return column

    def score(self, metric: str) -> int | None:
        """Find the column of a metric's test scores."""
        return self.find(metric, f"test_{metric}", f"{metric}_test")

    def require(self, name: str, remedy: str = "") -> int:
        if (column := self.find(name)) is None:
            raise self._lacks(name, remedy)
        return column

    def _lacks(self, name: str, remedy: str) -> InputError:
        problem = unknown("column", name, filter(None, self.header))
        return InputError(f"{self.name}: {problem}. {remedy}".strip())

    def labels(
        self, column: int | None, key: Callable[[str], Any] = str, required: bool = True
    ) -> tuple[NDArray[np.int32], list[str]]:
        """Return each row's code, and each code's first spelling. Equal keys share a code."""
        if column is None:
            return np.zeros(len(self.frame), np.int32), [""]
        texts = [_cleaned(text) for text in self.frame[column].cat.categories.tolist()]
        codes = self.frame[column].cat.codes.to_numpy()
        code_of_key: dict[Any, int] = {}
        labels: list[str] = []
        recoded = np.zeros(len(texts), np.int32)
        for code in pd.unique(codes).tolist():
            if required and not texts[code]:
                raise self.error(codes == code, column, "is empty. Fill it in, or drop the row")
            recoded[code] = code_of_key.setdefault(key(texts[code]), len(labels))
            if len(code_of_key) > len(labels):
                labels.append(texts[code])
        return recoded[codes], labels

    def names(
        self, column: int | None, key: Callable[[str], Any] = str, refused: Collection[str] = ()
    ) -> tuple[NDArray[np.int32], list[str]]:
        """Read labels that identify runs, refusing typing slips that would split a run in two."""
        codes, labels = self.labels(column, key)
        if column is None:
            return codes, labels
        seen: dict[str, str] = {}
        for code, label in enumerate(labels):
            plain = one_line(unicodedata.normalize("NFKC", label)).casefold().rstrip(".")
            if any(unicodedata.category(char) == "Cc" for char in label):
                raise self.error(codes == code, column, "has a control character. Remove it")
            if plain in refused:
                raise self.error(codes == code, column, "names no run. Drop the row")
            if seen.setdefault(plain, label) != label:
                problem = f"is nearly {seen[plain]!r}. Spell them the same, or clearly differently"
                raise self.error(codes == code, column, problem)
        return codes, labels

    def numbers(self, column: int) -> NDArray[np.float64]:
        """Parse a column of numbers, with NaN where a cell has no value."""
        codes, texts = self.labels(column, required=False)
        # 1,234 may be about a thousand or about one, unless another cell shows what the comma is.
        commas = [text for text in texts if "," in text]
        is_decimal = any(not re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", t) for t in commas)
        values = np.full(len(texts), np.nan)
        for code, text in enumerate(texts):
            plain = text.lower().replace("−", "-").replace(",", "." if is_decimal else ",")
            if _NUMBER.fullmatch(digits := plain.removesuffix("%").rstrip()):
                values[code] = float(digits) / (100 if plain.endswith("%") else 1)
            elif plain not in _NO_VALUE:
                problem = "is not a plain number. Write it like 0.75, or leave the cell empty"
                raise self.error(codes == code, column, problem)
        return values[codes]

    def is_numeric(self, column: int) -> bool:
        """Say whether most of a column's values are numbers, so that a typing error is named."""
        texts = [t for t in self.labels(column, required=False)[1] if t.lower() not in _NO_VALUE]
        return sum(bool(re.match(r"[-+−]?[.,]?\d", text)) for text in texts) > len(texts) / 2

    @property
    def output_prefixes(self) -> list[str]:
        """The kinds of columns, such as p_0 and p_1, that hold one value per rank."""
        return [prefix for prefix in OUTPUT_PREFIXES if self.find(f"{prefix}_0") is not None]

    def line(self, row: int) -> str:
        """Give a row's line, and its file if several are joined."""
        place = self.frame.index[row]
        return f"{place[1]} of {place[0]}" if isinstance(place, tuple) else str(place)

    def error(self, row: int | NDArray[np.bool_], column: int, problem: str) -> InputError:
        """Build the error for one cell. Given a mask of rows, it names the first."""
        row = int(row.argmax()) if isinstance(row, np.ndarray) else row
        text = self.frame[column].iloc[row]
        cell = f"{self.header[column]} {shown(text)}" if text else self.header[column]
        return InputError(f"{self.name}, line {self.line(row)}: {cell} {problem}.")


def _cleaned(text: str) -> str:
    """Normalise Unicode, and remove the apostrophe that our CSV files put before a formula."""
    text = unicodedata.normalize("NFC", text)
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text
