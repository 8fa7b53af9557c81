"""Reading tables and archives into entries, and not again while they stay as they are."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

import pandas as pd

from covey.ops.errors import InputError
from covey.ops.images.archives import Tar, Zip
from covey.ops.images.columns import source_columns
from covey.ops.images.containers import Container, Kind, Place
from covey.ops.images.entries import PASSED_OVER, Entry, file_stamp
from covey.ops.images.folder import ARCHIVE_SUFFIXES, LIST_SUFFIXES
from covey.ops.images.limits import NO_MEMORY
from covey.ops.images.tables import CsvList, ParquetTable
from covey.ops.settings import SourceSettings
from covey.ops.store.files import fingerprint
from covey.ops.store.remote import Uninstalled

KINDS: tuple[Kind, ...] = get_args(Kind)


def open_container(place: Place, settings: SourceSettings) -> Container:
    name = place.address.lower()
    if name.endswith(ARCHIVE_SUFFIXES):
        return (Zip if name.endswith(".zip") else Tar)(place, settings)
    return (CsvList if name.endswith(LIST_SUFFIXES) else ParquetTable)(place, settings)


@dataclass
class Listed:
    entries: list[Entry]
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # It may lack rows at its end.


class Shard:
    """One container of a scan. If it is not the whole source, its faults become a row."""

    def __init__(self, place: Place, settings: SourceSettings, unread: tuple[str, ...]) -> None:
        self.place, self._settings, self._unread = place, settings, unread
        self.error: InputError | None = None
        self._file_stamp = place.stamp or file_stamp(os.fsencode(place.address))
        columns = settings.image_column, settings.path_column, settings.embedding_column
        self._stamp = fingerprint(place.address, self._file_stamp, columns, unread)
        self._earlier: tuple[Kind, Listed] | None = None

    def recall(self, earlier: Listed | None) -> None:
        stamps = {entry.container_stamp for entry in earlier.entries} if earlier else set()
        for kind in KINDS:
            if earlier and stamps == {f"{kind}:{self._stamp}"}:
                self._earlier = kind, earlier

    @cached_property
    def container(self) -> Container | None:
        try:
            return open_container(self.place, self._settings)
        except InputError as error:
            self._failed(error)
            return None

    @property
    def kind(self) -> Kind | None:
        if self._earlier:
            return self._earlier[0]
        return self.container.kind if self.container else None

    @property
    def count(self) -> int:
        return self.container.count if not self._earlier and self.container else 0

    @property
    def column_names(self) -> list[str] | None:
        """If they are known before it is read."""
        return self.container.column_names if not self._earlier and self.container else None

    def read(self, wanted: Kind, on_entry: Callable[[], object]) -> Listed:
        """A table of another kind than `wanted`, such as a result among shards, is passed over."""
        if self.kind not in (wanted, None):
            return self._marked(Listed([Entry("", reason=PASSED_OVER)]))
        if self._earlier and self._earlier[1].entries[0].path:
            return self._again(self._earlier[1])
        if container := self.container:
            try:
                entries = []
                for entry in container.entries(self._unread):
                    entries.append(entry)
                    on_entry()
                return self._marked(Listed(entries, container.other_columns()))
            except InputError as error:
                self._failed(error)
        reason = str(self.error).replace(self.place.address, "it").partition(". ")[0]
        name = self.place.name
        return Listed([Entry(name, reason=reason, container=name, stamp=self._file_stamp)])

    def _failed(self, error: InputError) -> None:
        if not self.place.name or isinstance(error, Uninstalled):
            raise error
        self.error = error

    def _marked(self, listed: Listed) -> Listed:
        for entry in listed.entries:
            entry.container = self.place.name or None
            # Where a listed file is, and whether memory suffices, can change from run to run.
            if not entry.file and entry.reason != NO_MEMORY:
                entry.container_stamp = f"{self.kind}:{self._stamp}"
            # Half a tar can be read. Half a table cannot, so one that can is complete.
            if self.place.address.lower().endswith(ARCHIVE_SUFFIXES):
                entry.stamp = self._file_stamp
        return listed

    def _again(self, listed: Listed) -> Listed:
        """What it says of objects outside it must be looked at anew."""
        entries = [
            Entry(
                entry.path,
                row=entry.row,
                url=entry.url,
                container=entry.container,
                container_stamp=entry.container_stamp,
            )
            if entry.url
            else entry
            for entry in listed.entries
        ]
        return Listed(entries, listed.columns)


def best_kind(shards: list[Shard]) -> Kind | None:
    kinds = {shard.kind for shard in shards}
    return next((kind for kind in KINDS if kind in kinds), None)


def by_container(earlier: pd.DataFrame, entries: list[Entry]) -> dict[str, Listed]:
    rows = defaultdict(list)
    for row, entry in enumerate(entries):
        if entry.container or entry.container_stamp or entry.row >= 0:
            rows[entry.container or ""].append(row)
    columns = source_columns(earlier)
    return {
        name: Listed([entries[row] for row in some], columns.iloc[some].reset_index(drop=True))
        for name, some in rows.items()
    }
