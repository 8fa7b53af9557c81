"""Re-clustering each collection at its own cron times."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import dagster as dg
from tzlocal import get_localzone_name

from covey.assets.partitions import COLLECTIONS
from covey.ops.curation.schedules import cron_time_after, next_run, stored_schedules
from covey.ops.store.collection import Collection
from covey.pipelines.jobs import Job, prefixed
from covey.pipelines.requests import alone, is_idle, with_partitions

UNUSED_CRON = "0 0 1 1 *"  # Dagster wants one, even while no collection has any.
GRACE = timedelta(seconds=45)  # For the schedule to start a run before the sensor does.


def recluster_schedule(prefix: Sequence[str], job: Job) -> dg.ScheduleDefinition:
    """Its times are those that the collections had when the definitions were loaded."""
    crons = stored_schedules()
    times = sorted(filter(_suits_dagster, set(crons.values()))) or [UNUSED_CRON]
    listing = "; ".join(f"{name} at '{cron}'" for name, cron in crons.items())

    @dg.schedule(
        times[0] if len(times) == 1 else times,
        name=prefixed(prefix, "recluster"),
        job=job,
        execution_timezone=get_localzone_name(),
        description=f"Re-clusters {listing or 'nothing yet: see covey schedule --help'}.",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def recluster(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest]:
        tick = context.scheduled_execution_time
        return [
            dg.RunRequest(run_key=collection.name, partition_key=collection.name)
            for collection, _ in _due(tick, context.instance, context.log)
            if cron_time_after(stored_schedules()[collection.name], tick - timedelta(seconds=1))
            == tick
            and context.instance.has_dynamic_partition(COLLECTIONS, collection.name)
        ]

    return recluster


def overdue_sensor(prefix: Sequence[str], job: Job) -> dg.SensorDefinition:
    @dg.sensor(
        name=prefixed(prefix, "recluster_overdue"),
        job=job,
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def recluster_overdue(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Make up a time that the schedule missed: the daemon was off, the collection was busy,
        or its times have changed since the definitions were loaded."""
        schedule = prefixed(prefix, "recluster")
        states = context.instance.all_instigator_state()
        if any(state.instigator_name == schedule and not state.is_running for state in states):
            return dg.SensorResult(skip_reason=f"The schedule {schedule} is stopped.")
        overdue = _due(datetime.now().astimezone() - GRACE, context.instance, context.log)
        requests = [
            dg.RunRequest(
                run_key=f"{collection.name} {due.isoformat()}", partition_key=collection.name
            )
            for collection, due in overdue
        ]
        return with_partitions(requests, context.instance)

    return recluster_overdue


def _due(
    by: datetime, instance: dg.DagsterInstance, log: logging.Logger
) -> list[tuple[Collection, datetime]]:
    found = []
    for collection in Collection.all():
        with alone(collection, log):
            if (due := next_run(collection)) and due <= by and is_idle(collection, instance):
                found.append((collection, due))
    return found


def _suits_dagster(cron: str) -> bool:
    """It lacks a few forms of cron, which are left to the sensor."""
    with suppress(dg.DagsterInvalidDefinitionError):
        return bool(dg.ScheduleDefinition("trial", cron_schedule=cron, job_name="trial"))
    return False
