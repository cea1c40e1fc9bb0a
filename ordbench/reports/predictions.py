"""One model's answers for one split, and their Parquet form."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

FORMAT = 1


@dataclass(frozen=True)
class Predictions:
    """Each array has one row an image."""

    num_ranks: int
    image: NDArray[np.object_]
    group: NDArray[np.object_]
    rank: NDArray[np.int64]
    predicted: NDArray[np.int64]
    log_probs: NDArray[np.floating] | None = None
    score: NDArray[np.floating] | None = None
    variance: NDArray[np.floating] | None = None

    def same_images(self, other: Self) -> bool:
        return self.num_ranks == other.num_ranks and all(
            np.array_equal(getattr(self, name), getattr(other, name))
            for name in ("image", "group", "rank")
        )

    def to_parquet(self) -> bytes:
        names = ("image", "group", "rank", "predicted", "score", "variance")
        columns = {name: values for name in names if (values := getattr(self, name)) is not None}
        if self.log_probs is not None:
            columns |= {f"log_p_{k}": column for k, column in enumerate(self.log_probs.T)}
        metadata = {"format": str(FORMAT), "num_ranks": str(self.num_ranks)}
        content = io.BytesIO()
        pq.write_table(pa.table(columns, metadata=metadata), content, write_page_checksum=True)
        return content.getvalue()

    @classmethod
    def from_parquet(cls, content: bytes) -> Self:
        table = pq.ParquetFile(io.BytesIO(content), page_checksum_verification=True).read()
        num_ranks = int(table.schema.metadata[b"num_ranks"])
        columns = {name: table[name].to_numpy() for name in table.column_names}
        if "log_p_0" in columns:
            columns["log_probs"] = np.stack(
                [columns.pop(f"log_p_{k}") for k in range(num_ranks)], 1
            )
        return cls(num_ranks, **columns)
