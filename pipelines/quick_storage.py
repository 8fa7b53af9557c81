"""Dagster's SQLite event log, with its connections kept open for the length of a command."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import sqlalchemy as sql
from dagster._core.storage.event_log import SqliteEventLogStorage

INDEX = "index"
BUSY_SECONDS = 60
# With a write-ahead log, a power cut then loses the last events but harms no others. That log is
# emptied when its last connection closes, so here it needs a limit of its own.
PRAGMAS = "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 128"


class QuickEventLog(SqliteEventLogStorage):
    """The same files. Dagster opens one anew for each of a run's 1,400 queries, which measured
    as half the time of a run that has nothing to do."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._engines: dict[str, sql.Engine] = {}
        self._tables: set[str] = set()
        super().__init__(*arguments, **options)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> QuickEventLog:
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[sql.Connection]:
        return self._kept_open(str(run_id))

    def index_connection(self) -> AbstractContextManager[sql.Connection]:
        return self._kept_open(INDEX)

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def dispose(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()

    @contextmanager
    def _kept_open(self, shard: str) -> Iterator[sql.Connection]:
        if shard not in self._engines:
            if len(self._engines) > 8:  # Each run has a file, and a prune visits them all.
                self.dispose()
            with super().run_connection(shard):  # Creates its tables.
                pass
            with suppress(OSError):  # For a group that shares the home. It may be another user's.
                shutil.copymode(self.path_for_shard(INDEX), self.path_for_shard(shard))
            address, options = self.conn_string_for_shard(shard), {"timeout": BUSY_SECONDS}
            self._engines[shard] = engine = sql.create_engine(address, connect_args=options)
            sql.event.listen(engine, "connect", lambda db, _: db.executescript(PRAGMAS))
        with self._engines[shard].begin() as connection:
            yield connection
