"""Append-only shards of vectors, keyed by encoder and by image content."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from covey.ops.errors import Fault
from covey.ops.images.decode import SKETCH_LENGTH
from covey.ops.images.problems import PROBLEMS
from covey.ops.store.files import replacing
from covey.ops.store.home import home

READ_ROWS = 1024  # Whole shards take twice as long to decode, in several times their size.
DAMAGE = (OSError, pa.ArrowException, UnicodeDecodeError)


@dataclass(frozen=True)
class Embedded:
    """Row i of each array belongs to image `ids[i]`."""

    ids: pd.Index
    vectors: np.ndarray
    sketches: np.ndarray
    measures: np.ndarray  # For finding problems. NaN if there is no picture, or none was measured.

    def take(self, rows: np.ndarray) -> Embedded:
        return Embedded(
            self.ids[rows], self.vectors[rows], self.sketches[rows], self.measures[rows]
        )

    def table(self) -> pa.Table:
        return pa.table(
            {
                "image_id": pa.array(self.ids, pa.string()),
                "embedding": list_column(self.vectors),
                "sketch": list_column(self.sketches),
                "measures": list_column(self.measures),
            }
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> Embedded:
        ids = pd.Index(table["image_id"].to_pandas(), dtype="str")
        return cls(
            ids, *(column_matrix(table[name]) for name in ("embedding", "sketch", "measures"))
        )


def unmeasured(count: int) -> np.ndarray:
    return np.full((count, len(PROBLEMS)), np.nan, np.float32)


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
        self.append_table(batch.table())

    def append_measures(self, ids: list[str], measures: np.ndarray) -> None:
        """For images whose shards were written before pictures were measured."""
        self.append_table(pa.table({"image_id": ids, "measures": list_column(measures)}))

    def load(self, ids: pd.Index) -> Embedded:
        """Those of the distinct `ids` that have a vector, in the order given."""
        arrays: dict[str, np.ndarray] = {
            "embedding": np.empty((len(ids), self.dimensions), np.float32),
            "sketch": np.empty((len(ids), SKETCH_LENGTH), np.uint8),
            "measures": unmeasured(len(ids)),
        }
        filled = self._fill(ids, arrays)
        found, loaded = filled["embedding"] & filled["sketch"], Embedded(ids, *arrays.values())
        return loaded if found.all() else loaded.take(found)

    def measures(self, ids: pd.Index) -> np.ndarray:
        """Without reading any vector."""
        self._fill(ids, {"measures": (measures := unmeasured(len(ids)))})
        return measures

    def require(self, ids: pd.Index) -> Embedded:
        embedded = self.load(ids)
        if len(embedded.ids) < len(ids):
            raise Fault(f"Vectors are missing from {self.path}. Run the collection again.")
        return embedded

    def append_table(self, table: pa.Table) -> None:
        with replacing(self.path / f"shard-{uuid.uuid4().hex}.parquet") as partial:
            pq.write_table(
                table, partial, compression=None, use_dictionary=False, write_page_checksum=True
            )

    def _fill(self, ids: pd.Index, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Copies each column into its array, and returns which of the rows it had."""
        filled = {name: np.zeros(len(ids), bool) for name in arrays}
        for shard, rows in self._rows_by_shard(ids):
            if (rows >= 0).any():
                for name in _copy(shard, rows, arrays):
                    filled[name][rows[rows >= 0]] = True
        return filled

    def _rows_by_shard(self, ids: pd.Index) -> Iterator[tuple[Path, np.ndarray]]:
        """Where in `ids` each of a shard's images is, or -1. Most may be other collections'."""
        tables = {path: _ids_in(path) for path in sorted(self.path.glob("shard-*.parquet"))}
        shards = {
            path: table["image_id"]
            for path, table in tables.items()
            if table is not None and table.num_columns
        }
        chunks = [chunk for column in shards.values() for chunk in column.chunks]
        rows = pc.index_in(pa.chunked_array(chunks, pa.string()), pa.array(ids, pa.string()))
        ends = np.cumsum([len(column) for column in shards.values()], dtype=int)
        return zip(shards, np.split(rows.fill_null(-1).to_numpy(), ends), strict=False)


def _copy(shard: Path, rows: np.ndarray, arrays: dict[str, np.ndarray]) -> list[str]:
    """Into those `rows` that are not -1. Returns the columns that it has, or none if damaged."""
    with suppress(*DAMAGE):
        file = pq.ParquetFile(
            shard, page_checksum_verification=True, buffer_size=2**20, pre_buffer=False
        )
        names = [name for name in arrays if name in file.schema_arrow.names]
        for batch in file.iter_batches(READ_ROWS, columns=names, use_threads=False):
            places, rows = np.split(rows, [len(batch)])
            for name in names:
                values = column_matrix(pa.chunked_array([batch[name]]))
                arrays[name][places[places >= 0]] = values[places >= 0]
        return names
    return []


def _ids_in(shard: Path) -> pa.Table | None:
    """A damaged shard counts as absent, so it is made again."""
    try:
        return pq.ParquetFile(shard, page_checksum_verification=True).read(["image_id"])
    except DAMAGE:
        return None
