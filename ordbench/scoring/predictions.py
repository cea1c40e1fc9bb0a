"""One model's answers for one split, and their Parquet form."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ordbench.errors import newer_format

FORMAT = 1
_COLUMNS = ("image", "group", "rank", "predicted", "score", "variance")
_ARRAYS = (*_COLUMNS, "log_probs")


@dataclass(frozen=True)
class Predictions:
    """One model's outputs and the true ranks, in arrays with one row per image."""

    num_ranks: int
    image: NDArray[Any]
    group: NDArray[Any]
    """`image` and `group` hold ids: text in a store, and text or numbers elsewhere."""
    rank: NDArray[np.int64]
    predicted: NDArray[np.int64]
    log_probs: NDArray[np.floating] | None = None
    score: NDArray[np.floating] | None = None
    variance: NDArray[np.floating] | None = None

    @cached_property
    def probs(self) -> NDArray[np.float64] | None:
        return None if self.log_probs is None else np.exp(self.log_probs, dtype=np.float64)

    @cached_property
    def group_numbers(self) -> NDArray[np.intp]:
        """Each image's group as a number from 0, in the sorted order of the groups' ids."""
        return np.unique(self.group, return_inverse=True)[1]

    @property
    def collapsed(self) -> bool:
        """Whether every image got the same rank."""
        return bool((self.predicted == self.predicted[:1]).all())

    def take(self, rows: NDArray[np.intp]) -> Self:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put several parts' rows together. An output that one of them lacks is left out."""
        arrays: dict[str, Any] = {}
        for name in _ARRAYS:
            each = [getattr(part, name) for part in parts]
            arrays[name] = None if any(array is None for array in each) else np.concatenate(each)
        return cls(parts[0].num_ranks, **arrays)

    def columns(self) -> dict[str, NDArray[Any]]:
        columns = {name: array for name in _COLUMNS if (array := getattr(self, name)) is not None}
        if self.log_probs is not None:
            columns |= {f"log_p_{k}": column for k, column in enumerate(self.log_probs.T)}
        return columns

    def to_parquet(self) -> bytes:
        metadata = {"format": str(FORMAT), "num_ranks": str(self.num_ranks)}
        content = io.BytesIO()
        table = pa.table(self.columns(), metadata=metadata)
        # A dictionary of ids or floats, which hardly repeat, only slows reading.
        repeating = ["rank", "predicted"]
        pq.write_table(table, content, use_dictionary=repeating, write_page_checksum=True)
        return content.getvalue()

    @classmethod
    def from_parquet(cls, content: bytes, where: object = "the predictions file") -> Self:
        """Read a file's bytes, ignoring unknown columns. `where` names the file in errors."""
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        metadata = file.schema_arrow.metadata
        if (version := int(metadata[b"format"])) > FORMAT:
            raise newer_format(where, version)
        num_ranks = int(metadata[b"num_ranks"])
        table = file.read(use_threads=False)
        known = {*_COLUMNS, *(f"log_p_{k}" for k in range(num_ranks))}
        columns = {name: table[name].to_numpy() for name in known & {*table.column_names}}
        if "log_p_0" in columns:
            # A rank's column stays contiguous, which makes sums over ranks several times faster.
            columns["log_probs"] = np.stack([columns.pop(f"log_p_{k}") for k in range(num_ranks)]).T
        return cls(num_ranks, **columns)
