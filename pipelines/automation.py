"""The schedule and the sensor. Both read stored settings, so a change needs no reload."""

import json
from collections.abc import Iterator
from datetime import datetime

import dagster as dg

from covey.assets.partitions import COLLECTIONS
from covey.assets.resource import PARTITION_TAG
from covey.ops.curation.schedules import next_run
from covey.ops.errors import InputError
from covey.ops.store.collection import Collection
from covey.ops.store.versions import now
from covey.pipelines.jobs import cluster, place

WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


@dg.schedule(
    job=cluster, cron_schedule="* * * * *", default_status=dg.DefaultScheduleStatus.RUNNING
)
def recluster(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
    """Each minute, re-cluster the collections whose own cron time has come, or was missed."""
    for collection in Collection.all():
        due = next_run(collection)
        if due and due <= datetime.now().astimezone() and _is_idle(collection, context.instance):
            with collection.changing_state() as state:
                state["schedule_from"] = now()  # Even if the run fails to start: no retry storm.
            yield _request(collection, context.instance)


@dg.sensor(job=place, minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
def place_arrivals(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest]:
    """Place new images in the collections that have `watch` set, once their files are still."""
    from covey.ops.images.arrivals import settled_listing

    seen = json.loads(context.cursor or "{}")
    for collection in Collection.all():
        settings = collection.settings
        if not (settings and settings.watch and collection.published):
            continue
        try:
            listing = settled_listing(settings.source)
        except InputError as error:
            context.log.warning(f"{collection.name}: {error}")
            continue
        is_new = listing not in (None, seen.get(collection.name))
        if is_new and _is_idle(collection, context.instance):
            seen[collection.name] = listing
            yield _request(collection, context.instance)
    context.update_cursor(json.dumps(seen))


def _is_idle(collection: Collection, instance: dg.DagsterInstance) -> bool:
    waiting = dg.RunsFilter(tags={PARTITION_TAG: collection.name}, statuses=WAITING)
    return not collection.is_running and not instance.get_runs_count(waiting)


def _request(collection: Collection, instance: dg.DagsterInstance) -> dg.RunRequest:
    instance.add_dynamic_partitions(COLLECTIONS, [collection.name])
    return dg.RunRequest(partition_key=collection.name)
