"""What the schedule and the sensors share. None changes anything, so a preview is safe."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from covey.assets.partitions import COLLECTIONS, PARTITION_TAG, collections
from covey.ops.errors import Fault
from covey.ops.store.collection import Collection

WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


@contextmanager
def alone(collection: Collection, log: logging.Logger) -> Iterator[None]:
    """One collection's missing source or damaged settings must not stop the others' runs."""
    try:
        yield
    except (OSError, ValueError, Fault) as error:
        log.warning(f"{collection.name}: {error}")


def is_idle(collection: Collection, instance: dg.DagsterInstance) -> bool:
    waiting = dg.RunsFilter(tags={PARTITION_TAG: collection.name}, statuses=WAITING)
    return not collection.is_running and not instance.get_runs_count(waiting)


def with_partitions(
    requests: list[dg.RunRequest], instance: dg.DagsterInstance, cursor: str | None = None
) -> dg.SensorResult:
    """A collection has no partition if Dagster's history was deleted, or is another instance's."""
    known = set(instance.get_dynamic_partitions(COLLECTIONS))
    missing = sorted({str(request.partition_key) for request in requests} - known)
    additions = [collections.build_add_request(missing)] if missing else []
    return dg.SensorResult(requests, cursor=cursor, dynamic_partitions_requests=additions)
