"""Passing stage outputs by the fingerprint that their materialization recorded."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import PrivateAttr

from covey.assets.partitions import collections
from covey.ops.errors import InputError
from covey.ops.stages import handles
from covey.ops.stages.handles import Handle, Origin, Snapshot
from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged

if TYPE_CHECKING:
    import pandas as pd

IO_MANAGER = "covey_store"
RECORD = "handle"
Record = dict[str, Any]


def wanting(kind: type, *, is_optional: bool) -> dict[str, Any]:
    """An input's metadata, by which it asks for a handle."""
    return {RECORD: kind.__name__, "is_optional": is_optional}


class StoreIOManager(dg.ConfigurableIOManager):
    """covey's assets get handles on its store. Any other asset gets the table, as a DataFrame."""

    # By run and asset. Most inputs were made a moment ago, and the event log is slow to ask.
    _recent: dict[tuple[str, dg.AssetKey], Record] = PrivateAttr(default_factory=dict)

    def handle_output(self, context: dg.OutputContext, obj: Handle | Snapshot | None) -> None:
        record: Record = obj.facts if obj else {}
        if isinstance(obj, Handle):
            record = {"folder": obj.folder, "fingerprint": obj.fingerprint, "news": obj.news}
            record["origin"] = asdict(obj.origin)
        context.add_output_metadata({RECORD: record})
        self._recent[context.run_id, context.asset_key] = record

    def load_input(self, context: dg.InputContext) -> Handle | Snapshot | pd.DataFrame | None:
        wanted = context.definition_metadata or {}
        if RECORD not in wanted:
            return _tables(context)
        collection, kind = Collection(context.asset_partition_key), getattr(handles, wanted[RECORD])
        own = self._recent.get((context.step_context.run_id, context.asset_key))
        own = _in_own_runs(context) if own is None else own
        try:
            if kind is Snapshot:
                return _snapshot(collection, own)
            record = _record(context, collection, own)
            handle = kind.at(collection, record["fingerprint"])
        except (InputError, Damaged) as error:
            if wanted["is_optional"]:
                return None
            raise dg.Failure(str(error), allow_retries=False) from error
        return replace(handle, news=record["news"], origin=Origin(**record["origin"]))


def _snapshot(collection: Collection, record: Record | None) -> Snapshot:
    """People change a collection between runs, so another run's view of it is of no use."""
    if record is None:
        return Snapshot.now(collection)
    version = record["version"] and collection.version(record["version"])
    return Snapshot(collection, version, record["corrections"])


def _record(context: dg.InputContext, collection: Collection, record: Record | None) -> Record:
    """The `record` of this run or of one that it re-executes, or else the last before them."""
    if record is None:
        first, *later = _own_runs(context)[::-1]
        record = _latest(context, collection, before=first.end_time if later else None)
    if not record:
        name = context.asset_key.path[-1]
        raise InputError(f"{collection.name} has no current {name}. Materialize that asset first.")
    return record


def _own_runs(context: dg.InputContext) -> list[dg.RunRecord]:
    """This run, then the one that it re-executes, and so on."""
    runs, run_id = [], context.step_context.run_id
    while run_id and (run := context.instance.get_run_record_by_id(run_id)):
        runs.append(run)
        run_id = run.dagster_run.parent_run_id or ""
    return runs


def _in_own_runs(context: dg.InputContext) -> Record | None:
    for run in _own_runs(context):
        kind = dg.DagsterEventType.ASSET_MATERIALIZATION
        for event in context.instance.get_records_for_run(
            run.dagster_run.run_id, of_type=kind
        ).records:
            if event.asset_key == context.asset_key:
                return _record_in(event)
    return None


def _latest(context: dg.InputContext, collection: Collection, before: float | None) -> Record:
    wanted = dg.AssetRecordsFilter(context.asset_key, [collection.name], before_timestamp=before)
    found = context.instance.fetch_materializations(wanted, limit=1).records
    return _record_in(found[0]) if found else {}


def _record_in(event: dg.EventLogRecord) -> Record:
    assert event.asset_materialization
    entry: Any = event.asset_materialization.metadata.get(RECORD)
    return entry.value if entry else {}


def _tables(context: dg.InputContext) -> pd.DataFrame:
    """An asset that is not partitioned by collection gets them all, with a `collection` column."""
    import pandas as pd

    # Its own partitions: those of the run may be another asset's.
    is_by_collection = context.step_context.entity_partitions_def == collections
    if is_by_collection and len(context.asset_partition_keys) == 1:
        return _table(context, Collection(context.asset_partition_key))
    published = filter(lambda one: one.published, map(Collection, context.asset_partition_keys))
    tables = [_table(context, one).assign(collection=one.name) for one in published]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["collection"])


def _table(context: dg.InputContext, collection: Collection) -> pd.DataFrame:
    if context.asset_key.path[-1] == "assignments":
        return Snapshot.now(collection).answers.table
    record = _latest(context, collection, before=None)
    if "folder" not in record:
        raise InputError(f"{context.asset_key.to_user_string()} has no table.")
    return Handle.open(collection.stage_path(record["folder"], record["fingerprint"])).table()
