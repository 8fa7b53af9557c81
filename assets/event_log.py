"""Editing text in Dagster's event log, which has no interface for that."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any

import dagster as dg
import sqlalchemy as sql
from dagster._core.storage.event_log import SqlEventLogStorage
from dagster._core.storage.event_log.schema import AssetKeyTable, SqlEventLogStorageTable

from covey.assets.partitions import PARTITION_TAG


def rewrite_events(
    instance: dg.DagsterInstance, collection: str, containing: str, rewrite: Callable[[str], str]
) -> None:
    """`rewrite` gets the JSON of each of a collection's events that has `containing` in it."""
    storage, events, assets = instance.event_log_storage, SqlEventLogStorageTable, AssetKeyTable
    if not isinstance(storage, SqlEventLogStorage):
        return

    changed_files = set()

    def update(connection: sql.Connection, column: Any, where: sql.ColumnElement[bool]) -> None:
        key = column.table.c.id
        rows = connection.execute(sql.select(key, column).where(column.contains(containing), where))
        for row, text in rows.all():
            if (new := rewrite(text)) != text:
                connection.execute(sql.update(column.table).where(key == row).values({column: new}))
                if connection.dialect.name == "sqlite":
                    changed_files.add(str(connection.engine.url.database))

    for run_id in instance.get_run_ids(dg.RunsFilter(tags={PARTITION_TAG: collection})):
        with storage.run_connection(run_id) as connection:
            update(connection, events.c.event, events.c.run_id == run_id)
    with storage.index_connection() as connection:
        update(connection, events.c.event, events.c.partition == collection)
        latest = assets.c.last_materialization
        update(connection, latest, latest.contains(f'"partition": "{collection}"', autoescape=True))
    for file in changed_files:  # Or the old text stays in its free pages.
        with closing(sqlite3.connect(file, timeout=60)) as database:
            database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
