"""Sources that are tables: lists of paths, images held in Parquet, and ready-made vectors."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from covey.ops.errors import InputError, first_line
from covey.ops.images.columns import is_plain, plain_columns
from covey.ops.images.entries import (
    Entry,
    Reader,
    Source,
    checked,
    content_hash,
    describe_file,
)
from covey.ops.images.names import Finder, composed, plain_path
from covey.ops.progress import progress_bar


class Table(Source):
    """Shared by the table sources. Columns are found whatever their case."""

    columns: list[str]

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._finder = Finder(path.parent)

    def means_folders(self, labels: str) -> bool:
        return labels == "folders" or (super().means_folders(labels) and not self.column(labels))

    def with_slashes(self, path: str) -> str:
        return plain_path(path)

    def column(self, wanted: str) -> str | None:
        if wanted in self.columns:
            return wanted
        return next((name for name in self.columns if _key(name) == _key(wanted)), None)

    def require(self, wanted: str) -> str:
        if (name := self.column(wanted)) is None:
            raise InputError(
                f"{self.path} has no column {wanted!r}. Its columns are: {', '.join(self.columns)}."
            )
        return name

    def file_entry(self, path: str | None, row: int, known: dict) -> Entry:
        """A relative path starts at the table's own folder."""
        if not path:
            return Entry(f"row {row + 1}", row=row, reason="the row has no path")
        file = self._finder.find(path)
        return describe_file(Entry(path, row=row, file=os.fsencode(file)), known)


class CsvList(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            text = path.read_bytes().decode("utf-8-sig")
            self.columns, self.rows = _header_and_rows(text, path)
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(
                f"{path} is not CSV in UTF-8 ({first_line(error)}). Save it as 'CSV UTF-8'."
            ) from error

    def entries(self, label_column: str | None, known: dict) -> Iterator[Entry]:
        path_name = self.require("path")
        label_name = label_column and self.require(label_column)
        with progress_bar("Reading", len(self.rows), "file") as bar:
            for row, cells in enumerate(self.rows):
                record = dict(zip(self.columns, cells, strict=False))
                entry = self.file_entry(record.get(path_name), row, known)
                entry.label = record.get(label_name, "").strip() or None if label_name else None
                yield entry
                bar.update()

    def other_columns(self) -> pd.DataFrame:
        records = [dict(zip(self.columns, cells, strict=False)) for cells in self.rows]
        names = [
            name for name in dict.fromkeys(self.columns) if name and name != self.column("path")
        ]
        return pd.DataFrame(records, columns=names, dtype="str").replace("", None)


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            with pq.ParquetFile(path) as file:
                self.schema, groups = file.schema_arrow, range(file.num_row_groups)
                self.group_sizes = [file.metadata.row_group(group).num_rows for group in groups]
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{path} is not a readable Parquet file ({first_line(error)}). Write it again."
            ) from error
        self.columns = self.schema.names

    def entries(self, label_column: str | None, known: dict) -> Iterator[Entry]:
        labels = self._labels(self.require(label_column)) if label_column else None
        with progress_bar("Reading", sum(self.group_sizes), "row") as bar:
            for entry in self.unlabelled_entries(known):
                entry.label = labels[entry.row] if labels else None
                yield entry
                bar.update()

    def other_columns(self) -> pd.DataFrame:
        names = [field.name for field in self.schema if is_plain(field.type)]
        names = [name for name in names if name != self.column("path")]
        return plain_columns(pq.read_table(self.path, columns=names))

    def unlabelled_entries(self, known: dict) -> Iterator[Entry]:
        for row, path in enumerate(self.paths()):
            yield self.file_entry(path, row, known)

    def paths(self) -> list[str | None]:
        return [None if path is None else str(path) for path in self._values(self.require("path"))]

    def batches(self, column: str, groups: list[int] | None = None) -> Iterator[pa.Array]:
        try:
            # Buffered, so that a file with one huge row group is not read all at once.
            with pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file:
                for batch in file.iter_batches(256, groups, [column]):
                    yield batch.column(0)
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{self.path} cannot be read to its end ({first_line(error)}). Write it again."
            ) from error

    def cells(self, column: str, images: pd.DataFrame) -> Iterator[tuple[str, pa.Scalar]]:
        """The id and cell of each row of a scan. Row groups that hold none are not read."""
        images = images[images["row"] < sum(self.group_sizes)].sort_values("row")
        rows, ids = images["row"].to_numpy(), iter(images["image_id"])
        group_of = np.searchsorted(np.cumsum(self.group_sizes), rows, "right")
        is_read = np.isin(np.arange(len(self.group_sizes)), group_of)
        places = rows - np.cumsum(self.group_sizes * ~is_read)[group_of]
        batches, start = self.batches(column, np.flatnonzero(is_read).tolist()), 0
        while len(places) and (batch := next(batches, None)) is not None:
            count = np.searchsorted(places, start + len(batch))
            for place in (places[:count] - start).tolist():
                yield next(ids), batch[place]
            places, start = places[count:], start + len(batch)

    def _values(self, column: str) -> list[Any]:
        return [value for batch in self.batches(column) for value in batch.to_pylist()]

    def _labels(self, column: str) -> list[str | None]:
        """Hugging Face stores classes as numbers, with their names in the file's metadata."""
        metadata = json.loads((self.schema.metadata or {}).get(b"huggingface", "{}"))
        feature = metadata.get("info", {}).get("features", {}).get(column)
        names = dict(enumerate(feature.get("names", []))) if isinstance(feature, dict) else {}
        return [
            None
            if value is None or value != value or (names and value == -1)
            else str(names.get(value, value) if names else value)
            for value in self._values(column)
        ]


class ParquetImages(ParquetTable):
    """An `image` column of {bytes, path}, where the bytes may be left in the file at `path`."""

    def unlabelled_entries(self, known: dict) -> Iterator[Entry]:
        paths = self.paths() if self.column("path") else None
        cells = (cell for batch in self.batches(self.require("image")) for cell in batch)
        for row, cell in enumerate(cells):
            data, path = _bytes_and_path(cell)
            if data is None:
                entry = self.file_entry(path, row, known)
            else:
                entry = Entry(path or str(row), row=row)
                entry.describe(data)
            entry.path = (paths and paths[row]) or entry.path
            yield entry

    def readers(self, images: pd.DataFrame) -> Iterator[tuple[str, Reader]]:
        inside = images["file"].isna()
        yield from super().readers(images[~inside])
        for image_id, cell in self.cells(self.require("image"), images[inside]):
            yield image_id, checked(image_id, (_bytes_and_path(cell)[0] or b"").__bytes__)


class ParquetVectors(ParquetTable):
    """`path` and `embedding` columns. An entry's bytes are its float32 values."""

    holds_vectors = True

    def unlabelled_entries(self, known: dict) -> Iterator[Entry]:
        column = self.require("embedding")
        kind = getattr(self.schema.field(column).type, "value_type", pa.null())
        if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
            raise InputError(f"The {column!r} column of {self.path} must hold lists of numbers.")
        lengths = Counter(
            length
            for batch in self.batches(column)
            for length in pc.list_value_length(batch).to_pylist()
            if length
        )
        usual = max(lengths, key=lengths.__getitem__, default=0)
        cells = (cell for batch in self.batches(column) for cell in batch)
        for row, (path, cell) in enumerate(zip(self.paths(), cells, strict=True)):
            yield vector_entry(path, row, _vector(cell), usual)

    def readers(self, images: pd.DataFrame) -> Iterator[tuple[str, Reader]]:
        for image_id, cell in self.cells(self.require("embedding"), images):
            yield image_id, checked(image_id, _vector(cell).tobytes)


def vector_entry(path: Any, row: int, vector: np.ndarray, length: int) -> Entry:
    entry = Entry(path or str(row), content_hash(vector.tobytes()), vector.nbytes, row=row)
    entry.width = len(vector)
    if fault := _vector_fault(vector, length):
        entry.reason = f"the vector in row {row + 1} {fault}"
    return entry


def _vector_fault(vector: np.ndarray, length: int) -> str | None:
    if len(vector) != length or not length:
        return f"has {len(vector)} values, not {length}" if len(vector) else "is empty"
    if not np.isfinite(vector).all():
        return "has a missing or infinite value"
    return None if vector.any() else "is all zeros"


def open_parquet(path: Path) -> ParquetTable:
    table = ParquetTable(path)
    if table.column("embedding") and table.column("path"):
        return ParquetVectors(path)
    if image := table.column("image"):
        kind = table.schema.field(image).type
        if pa.types.is_struct(kind) or kind in (pa.binary(), pa.large_binary()):
            return ParquetImages(path)
    if not table.column("path"):
        raise InputError(
            f"{path} needs an 'image' column of {{bytes, path}} or a 'path' column. "
            f"Its columns are: {', '.join(table.columns)}."
        )
    return table


def _key(name: str) -> str:
    return composed(name).strip().lower()


def _header_and_rows(text: str, path: Path) -> tuple[list[str], list[list[str]]]:
    """The header is the first row with a `path` cell, under whichever delimiter shows one."""
    text = text if "\n" in text else text.replace("\r", "\n")
    text = re.sub(
        r"(?m)^```\w*\r?$", "", text
    )  # The fence of a table that was pasted from Markdown.
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = [row for row in reader if any(cell.strip() for cell in row)]
        for position, header in enumerate(rows[:50]):
            if "path" not in map(_key, header):
                continue
            body = [row for row in rows[position + 1 :] if row != header]
            if len(header) == 1:  # Lists written by `find` do not quote their commas.
                return header, _whole_lines(text)
            return header, body
    raise InputError(f"{path} has no 'path' column. Add a header row that names one.")


def _whole_lines(text: str) -> list[list[str]]:
    lines = [line.rstrip("\r") for line in text.split("\n") if line.strip()]
    cells = [next(csv.reader([line]))[0] if line[0] == line[-1] == '"' else line for line in lines]
    header = [_key(cell) for cell in cells].index("path")
    return [[cell] for cell in cells[header + 1 :] if _key(cell) != "path"]


def _bytes_and_path(cell: pa.Scalar) -> tuple[bytes | None, str | None]:
    value = cell.as_py()
    return (value.get("bytes"), value.get("path")) if isinstance(value, dict) else (value, None)


def _vector(cell: pa.Scalar) -> np.ndarray:
    if not cell.is_valid:
        return np.empty(0, np.float32)
    return cell.values.to_numpy(zero_copy_only=False).astype(np.float32)
