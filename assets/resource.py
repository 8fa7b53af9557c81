"""The resource that all stages of one run share: its collection, settings and MLflow run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import dagster as dg
from pydantic.fields import FieldInfo

from covey.assets.partitions import COLLECTIONS
from covey.ops.errors import DIED, InputError, first_line
from covey.ops.settings import Settings
from covey.ops.stages.run import Run
from covey.ops.store.collection import Collection
from covey.ops.store.files import read_json, write_json
from covey.ops.store.versions import now

if TYPE_CHECKING:
    from covey.assets.tracking import Tracking

PLACE_JOB = "place"
PARTITION_TAG = "dagster/partition"
DEFAULT_NAME_TAG = "covey/default_name"
RUN_FLAGS = {
    "retrain": "Train the encoder again, and cluster without preferring the published version.",
    "allow_shrink": "Confirm that most of the source's images were removed on purpose.",
}


@dataclass
class Pipeline:
    run: Run
    tracking: Tracking
    error: BaseException | None = field(default=None)


def _config_field(info: FieldInfo) -> dg.Field:
    """Never with a default: Dagster would fill it in, over the collection's stored setting."""
    kinds = get_args(info.annotation) or (info.annotation,)
    description = info.description or ""
    kind: Any = dg.Any  # A number or auto.
    if get_origin(info.annotation) is Literal:
        kind, description = str, f"{description} One of: {', '.join(kinds)}."
    elif type(None) in kinds:
        kind = dg.Noneable(kinds[0])
    elif len(kinds) == 1:
        kind = kinds[0]
    if not info.is_required() and info.default is not None:
        description += f" At first: {info.default}."
    return dg.Field(kind, is_required=False, description=description)


CONFIG = {
    **{name: _config_field(info) for name, info in Settings.model_fields.items()},
    **{
        name: dg.Field(bool, is_required=False, description=text)
        for name, text in RUN_FLAGS.items()
    },
}


@dg.resource(config_schema=CONFIG)
def collection_resource(context: dg.InitResourceContext) -> Iterator[Pipeline]:
    """Settings for the collection that the partition names. Those left out stay as stored."""
    from covey.assets.tracking import Tracking
    from covey.ops.stages.start import refuse_other_source, sole_use, updated_settings

    assert context.run and context.instance and context.log
    if PARTITION_TAG not in context.run.tags:
        raise InputError("Choose one partition, or add one: its key is the collection's name.")
    collection = Collection(context.run.tags[PARTITION_TAG])
    changes = dict(context.resource_config or {})
    flags = {name: changes.pop(name, False) for name in RUN_FLAGS}
    with sole_use(collection, context.log.warning):
        before, settings = collection.settings, updated_settings(collection, changes)
        if DEFAULT_NAME_TAG in context.run.tags:  # Another run may have taken it while we waited.
            refuse_other_source(collection, settings.source)
        run = Run(collection, settings, place_only=context.run.job_name == PLACE_JOB, **flags)
        pipeline = Pipeline(run, Tracking(collection.name, settings, context.run.run_id))
        published, marker = collection.published, collection.path / "running.json"
        if dead := read_json(marker):  # We hold the lock, so a run that still claims it has died.
            close_dead_run(context.instance, dead["dagster"])
        write_json(marker, {"dagster": context.run.run_id})
        with collection.changing_state() as state:
            _store(collection, settings, changes)
            if not run.place_only:
                state["schedule_from"] = now()
        try:
            yield pipeline
        finally:
            # Or the schedule would carry out what was refused, or stopped on second thoughts.
            if before and pipeline.error and collection.published == published:
                with collection.edit_lock:
                    _store(collection, before, changes)
            elif not before and isinstance(pipeline.error, InputError):
                collection.store_settings(None)
                context.instance.delete_dynamic_partition(COLLECTIONS, collection.name)
            _close(pipeline)
            marker.unlink()


def _store(collection: Collection, settings: Settings, changes: dict[str, Any]) -> None:
    """`covey schedule` does not wait for runs, so what it may have set since must stand."""
    untouched = (collection.settings or settings).model_dump(
        include={"schedule", "watch"} - set(changes)
    )
    collection.store_settings(settings.model_copy(update=untouched))


def _close(pipeline: Pipeline) -> None:
    tracking, error = pipeline.tracking, pipeline.error
    if error is None:
        tracking.close("FINISHED")
    else:
        status = "FAILED" if isinstance(error, Exception) else "KILLED"
        tracking.close(status, first_line(error))


def close_dead_run(instance: dg.DagsterInstance, run_id: str) -> None:
    run = instance.get_run_by_id(run_id)
    if run and not run.is_finished:
        instance.report_run_failed(run, DIED)
