"""Append-only shards of vectors, keyed by encoder and by image content."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from covey.ops.errors import Fault
from covey.ops.images.decode import SKETCH_LENGTH
from covey.ops.store.files import replacing
from covey.ops.store.home import home


@dataclass(frozen=True)
class Embedded:
    """Row i of `vectors` and of `sketches` belongs to image `ids[i]`."""

    ids: pd.Index
    vectors: np.ndarray
    sketches: np.ndarray

    def take(self, rows: np.ndarray) -> Embedded:
        return Embedded(self.ids[rows], self.vectors[rows], self.sketches[rows])

    def table(self) -> pa.Table:
        return pa.table(
            {
                "image_id": pa.array(self.ids, pa.string()),
                "embedding": list_column(self.vectors),
                "sketch": list_column(self.sketches),
            }
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> Embedded:
        ids = pd.Index(table["image_id"].to_pandas(), dtype="str")
        return cls(ids, column_matrix(table["embedding"]), column_matrix(table["sketch"]))


def list_column(matrix: np.ndarray) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])


def column_matrix(column: pa.ChunkedArray) -> np.ndarray:
    return column.combine_chunks().flatten().to_numpy().reshape(-1, column.type.list_size)


class VectorStore:
    """The vectors of one encoder, shared by every collection that uses it."""

    def __init__(self, encoder_fingerprint: str, dimensions: int) -> None:
        self.path = home() / "vectors" / encoder_fingerprint
        self.dimensions = dimensions

    def append(self, batch: Embedded) -> None:
        table = batch.table()
        with replacing(self.path / f"shard-{uuid.uuid4().hex}.parquet") as partial:
            pq.write_table(
                table, partial, compression=None, use_dictionary=False, write_page_checksum=True
            )

    def load(self, ids: pd.Index) -> Embedded:
        """Those of the distinct `ids` that have a vector, in the order given."""
        found = np.zeros(len(ids), bool)
        vectors = np.empty((len(ids), self.dimensions), np.float32)
        sketches = np.empty((len(ids), SKETCH_LENGTH), np.uint8)
        for shard, rows in self._rows_by_shard(ids):
            wanted = rows >= 0
            if not wanted.any() or (table := _read(shard, ["embedding", "sketch"])) is None:
                continue
            vectors[rows[wanted]] = column_matrix(table["embedding"])[wanted]
            sketches[rows[wanted]] = column_matrix(table["sketch"])[wanted]
            found[rows[wanted]] = True
        loaded = Embedded(ids, vectors, sketches)
        return loaded if found.all() else loaded.take(found)

    def require(self, ids: pd.Index) -> Embedded:
        embedded = self.load(ids)
        if len(embedded.ids) < len(ids):
            raise Fault(f"Vectors are missing from {self.path}. Run the collection again.")
        return embedded

    def _rows_by_shard(self, ids: pd.Index) -> Iterator[tuple[Path, np.ndarray]]:
        """Where in `ids` each of a shard's images is, or -1. Most may be other collections'."""
        tables = {
            path: _read(path, ["image_id"]) for path in sorted(self.path.glob("shard-*.parquet"))
        }
        shards = {path: table["image_id"] for path, table in tables.items() if table is not None}
        chunks = [chunk for column in shards.values() for chunk in column.chunks]
        rows = pc.index_in(pa.chunked_array(chunks, pa.string()), pa.array(ids, pa.string()))
        ends = np.cumsum([len(column) for column in shards.values()], dtype=int)
        return zip(shards, np.split(rows.fill_null(-1).to_numpy(), ends), strict=False)


def _read(shard: Path, columns: list[str]) -> pa.Table | None:
    """A damaged shard counts as absent, so its images are embedded again."""
    try:
        return pq.ParquetFile(shard, page_checksum_verification=True).read(columns).select(columns)
    except OSError, pa.ArrowException, UnicodeDecodeError, KeyError:
        return None
