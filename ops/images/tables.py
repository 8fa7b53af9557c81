"""Tables: lists of paths, images held in Parquet, and ready-made vectors."""

import csv
import functools
import io
import itertools
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from covey.ops.errors import InputError, first_line
from covey.ops.images.columns import column_named, is_plain, plain_columns, spelling
from covey.ops.images.containers import Container, Place
from covey.ops.images.entries import Entry, content_hash, from_text
from covey.ops.images.names import Finder
from covey.ops.images.roles import find_roles
from covey.ops.settings import SourceSettings
from covey.ops.store.remote import Uninstalled, checked_url
from covey.ops.store.urls import is_url, without_credentials

FOLDER_KEY = b"covey.folder"  # In a table's metadata: where its relative paths start.
BATCH_ROWS, BATCH_BYTES = 256, 2**24
SAMPLE_ROWS = 8


class Table(Container):
    """A relative path starts at the table's own folder."""

    def __init__(self, place: Place, settings: SourceSettings) -> None:
        super().__init__(place, settings)
        self._finder = Finder(Path(place.address).parent)

    def _outside(self, path: str | None, row: int) -> Entry:
        if not path:
            return Entry(self._unnamed(f"row {row + 1}"), row=row, reason="the row has no path")
        entry = Entry(without_credentials(path), row=row)
        if is_url(url := path.strip()):
            try:
                entry.url = checked_url(url)
            except Uninstalled:
                raise
            except InputError as error:
                entry.reason = str(error).rstrip(".")
        elif is_url(self.place.address) and not os.path.isabs(path):
            scheme, _, folder = posixpath.dirname(self.place.address).partition("://")
            entry.url = f"{scheme}://{posixpath.normpath(f'{folder}/{path.replace("\\", "/")}')}"
        else:
            file = self._finder.find(path)
            if "\\x" in path and not os.path.exists(file):
                file = self._finder.find(from_text(path))
            entry.file = os.fsencode(file)
        return entry

    def _unnamed(self, text: object) -> str:
        return f"{self.place.name}/{text}" if self.place.name else str(text)


class CsvList(Table):
    kind = "paths"

    def __init__(self, place: Place, settings: SourceSettings) -> None:
        super().__init__(place, settings)
        if settings.embedding_column:
            raise InputError(f"{place.address} cannot hold vectors. Give them as Parquet.")
        wanted = settings.path_column or settings.image_column or "path"
        header, rows = read_list(place, wanted, ", or give --path-column")
        self._path = column_named(wanted, header) or wanted
        self._records = [dict(zip(header, cells, strict=False)) for cells in rows]
        self.count = len(rows)
        self.column_names = [name for name in dict.fromkeys(header) if name not in ("", self._path)]

    def entries(self, unread_suffixes: tuple[str, ...]) -> Iterator[Entry]:
        for row, record in enumerate(self._records):
            yield self._outside(record.get(self._path), row)

    def other_columns(self) -> pd.DataFrame:
        return pd.DataFrame(self._records, columns=self.column_names, dtype="str").replace("", None)


class ParquetTable(Table):
    """Images as bytes or {bytes, path}, vectors as their float32 values, or else only paths."""

    def __init__(self, place: Place, settings: SourceSettings) -> None:
        super().__init__(place, settings)
        self._footer = None
        with self._opened() as file:
            schema, self._footer = file.schema_arrow, file.metadata
        groups = list(map(self._footer.row_group, range(self._footer.num_row_groups)))
        self._group_sizes = [group.num_rows for group in groups]
        self.count = sum(self._group_sizes)
        row_bytes = max((g.total_byte_size // (g.num_rows or 1) for g in groups), default=0)
        self._batch_rows = int(np.clip(BATCH_BYTES // (row_bytes or 1), 1, BATCH_ROWS))
        if folder := (schema.metadata or {}).get(FOLDER_KEY):
            self._finder = Finder(Path(os.fsdecode(folder)))
        sample = functools.cache(self._sample)
        self.roles = find_roles(place.address, schema, settings, sample, self._may_exist)
        self.kind = "images" if self.roles.image else "vectors" if self.roles.embedding else "paths"
        plain = (field.name for field in schema if is_plain(field.type))
        self.column_names = [name for name in plain if name != self.roles.path]

    def entries(self, unread_suffixes: tuple[str, ...]) -> Iterator[Entry]:
        paths: list[str | None] = [None] * self.count
        if self.roles.path:
            values = self._read([self.roles.path])[0].to_pylist()
            paths = [None if path is None else str(path) for path in values]
        if self.roles.image:
            for row, cell in enumerate(self._cells(self.roles.image)):
                yield self._image_entry(cell, paths[row], row)
        elif self.roles.embedding:
            usual = self._usual_length(self.roles.embedding)
            for row, cell in enumerate(self._cells(self.roles.embedding)):
                name = without_credentials(paths[row] or self._unnamed(row))
                yield vector_entry(name, row, _vector(cell), usual)
        else:
            yield from (self._outside(path, row) for row, path in enumerate(paths))

    def other_columns(self) -> pd.DataFrame:
        return plain_columns(self._read(self.column_names or [])).reindex(range(self.count))

    def contents(self, rows: list[int], sizes: list[int]) -> Iterator[bytes]:
        """Row groups that hold none of the rows are not read."""
        if not (column := self.roles.image or self.roles.embedding):
            return
        present = np.array([row for row in rows if row < self.count], np.int64)
        group_of = np.searchsorted(np.cumsum(self._group_sizes), present, "right")
        is_read = np.isin(np.arange(len(self._group_sizes)), group_of)
        places = present - np.cumsum(self._group_sizes * ~is_read)[group_of]
        batches, start = self._batches(column, np.flatnonzero(is_read).tolist()), 0
        while len(places) and (batch := next(batches, None)) is not None:
            count = np.searchsorted(places, start + len(batch))
            for place in (places[:count] - start).tolist():
                cell = batch[place]
                yield (
                    (_bytes_and_path(cell)[0] or b"")
                    if self.roles.image
                    else _vector(cell).tobytes()
                )
            places, start = places[count:], start + len(batch)

    def _image_entry(self, cell: pa.Scalar, name: str | None, row: int) -> Entry:
        data, path = _bytes_and_path(cell)
        if data is None:
            entry = self._outside(path, row)
        else:
            entry = Entry(path or self._unnamed(row), row=row)
            entry.describe(data)
        entry.path = without_credentials(name or entry.path)
        return entry

    def _usual_length(self, column: str) -> int:
        lengths = Counter(
            length
            for batch in self._batches(column)
            for length in pc.list_value_length(batch).to_pylist()
            if length
        )
        return max(lengths, key=lengths.__getitem__, default=0)

    def _may_exist(self, path: str) -> bool:
        entry = self._outside(path, 0)
        return bool(entry.url or (entry.file and os.path.isfile(entry.file)))

    def _sample(self, column: str) -> list[Any]:
        cells = (cell.as_py() for cell in self._cells(column) if cell.is_valid)
        return list(itertools.islice(cells, SAMPLE_ROWS))

    def _cells(self, column: str) -> Iterator[pa.Scalar]:
        return (cell for batch in self._batches(column) for cell in batch)

    def _batches(self, column: str, groups: list[int] | None = None) -> Iterator[pa.Array]:
        with self._opened() as file:
            # A group at a time, since pyarrow keeps what it has read until its reader ends.
            for group in range(file.num_row_groups) if groups is None else groups:
                for batch in file.iter_batches(self._batch_rows, [group], [column], False):
                    yield batch.column(column)

    def _read(self, columns: list[str]) -> pa.Table:
        with self._opened() as file:
            return file.read(columns, use_threads=False).select(columns)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            # Buffered, so that a file with one huge row group is not read all at once.
            with self.place.open() as file:
                yield pq.ParquetFile(
                    file, metadata=self._footer, buffer_size=2**20, pre_buffer=False
                )
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{self.place.address} is not a readable Parquet file ({first_line(error)}). "
                "Write it again."
            ) from error


def read_list(
    place: Place, path_column: str = "path", or_else: str = ""
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a CSV file, however it was saved."""
    try:
        with place.open() as file:
            text = file.read().decode("utf-8-sig")
        return _header_and_rows(text, place.address, path_column, or_else)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"{place.address} is not CSV in UTF-8 ({first_line(error)}). Save it as 'CSV UTF-8'."
        ) from error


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


def _header_and_rows(
    text: str, table: str, path: str, or_else: str
) -> tuple[list[str], list[list[str]]]:
    """The header is the first row with the cell `path`, under whichever delimiter shows one."""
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
            if spelling(path) not in map(spelling, header):
                continue
            body = [row for row in rows[position + 1 :] if row != header]
            if len(header) == 1:  # Lists written by `find` do not quote their commas.
                return header, _whole_lines(text, spelling(path))
            return header, body
    raise InputError(f"{table} has no {path!r} column. Add a header row that names one{or_else}.")


def _whole_lines(text: str, path: str) -> list[list[str]]:
    lines = [line.rstrip("\r") for line in text.split("\n") if line.strip()]
    cells = [next(csv.reader([line]))[0] if line[0] == line[-1] == '"' else line for line in lines]
    header = [spelling(cell) for cell in cells].index(path)
    return [[cell] for cell in cells[header + 1 :] if spelling(cell) != path]


def _bytes_and_path(cell: pa.Scalar) -> tuple[bytes | None, str | None]:
    value = cell.as_py()
    return (value.get("bytes"), value.get("path")) if isinstance(value, dict) else (value, None)


def _vector(cell: pa.Scalar) -> np.ndarray:
    if not cell.is_valid:
        return np.empty(0, np.float32)
    return cell.values.to_numpy(zero_copy_only=False).astype(np.float32)
