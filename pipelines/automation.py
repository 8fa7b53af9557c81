"""The schedule and the sensor. Both read stored settings, so a change needs no reload."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import dagster as dg

from covey.assets.partitions import COLLECTIONS
from covey.assets.resource import PARTITION_TAG
from covey.ops.curation.schedules import next_run
from covey.ops.store.collection import Collection
from covey.ops.store.versions import now
from covey.pipelines.jobs import cluster, place

RETRY_SECONDS = 600
WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


@dg.schedule(
    job=cluster, cron_schedule="* * * * *", default_status=dg.DefaultScheduleStatus.RUNNING
)
def recluster(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
    """Each minute, re-cluster the collections whose own cron time has come, or was missed."""
    for collection in Collection.all():
        with _alone(collection, context.log):
            due = next_run(collection)
            if (
                due
                and due <= datetime.now().astimezone()
                and _is_idle(collection, context.instance)
            ):
                with collection.changing_state() as state:
                    state["schedule_from"] = now()  # Even if the run fails: no retry storm.
                yield _request(collection, context.instance)


@dg.sensor(job=place, minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
def place_arrivals(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest]:
    """Place new images in the collections that have `watch` set, once their files are still."""
    from covey.ops.images.arrivals import settled_listing

    seen = json.loads(context.cursor or "{}")
    for collection in Collection.all():
        with _alone(collection, context.log):
            settings = collection.settings
            if not (settings and settings.watch and collection.published):
                continue
            listing = settled_listing(settings.source)
            is_due = listing != seen.get(collection.name) or _may_retry(
                collection, context.instance
            )
            if listing and is_due and _is_idle(collection, context.instance):
                seen[collection.name] = listing
                yield _request(collection, context.instance)
    context.update_cursor(json.dumps(seen))


@contextmanager
def _alone(collection: Collection, log: logging.Logger) -> Iterator[None]:
    """One collection's missing source or damaged settings must not stop the others' runs."""
    try:
        yield
    except (OSError, ValueError) as error:
        log.warning(f"{collection.name}: {error}")


def _may_retry(collection: Collection, instance: dg.DagsterInstance) -> bool:
    ours = dg.RunsFilter(job_name=place.name, tags={PARTITION_TAG: collection.name})
    return any(
        last.dagster_run.is_failure
        and time.time() - last.update_timestamp.timestamp() > RETRY_SECONDS
        for last in instance.get_run_records(ours, limit=1)
    )


def _is_idle(collection: Collection, instance: dg.DagsterInstance) -> bool:
    waiting = dg.RunsFilter(tags={PARTITION_TAG: collection.name}, statuses=WAITING)
    return not collection.is_running and not instance.get_runs_count(waiting)


def _request(collection: Collection, instance: dg.DagsterInstance) -> dg.RunRequest:
    instance.add_dynamic_partitions(COLLECTIONS, [collection.name])
    return dg.RunRequest(partition_key=collection.name)
