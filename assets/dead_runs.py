"""Closing runs whose process ended without doing so."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from covey.ops.errors import DIED
from covey.ops.store.collection import Collection
from covey.ops.store.files import write_json


@contextmanager
def claimed(instance: dg.DagsterInstance, collection: Collection, run_id: str) -> Iterator[None]:
    """The caller holds the run lock, so any other run that still claims the collection is dead."""
    if (other := collection.claimant) not in (None, run_id):
        close_dead_run(instance, str(other))
    write_json(collection.claim_path, {"dagster": run_id})
    try:
        yield
    finally:
        collection.claim_path.unlink(missing_ok=True)


def close_dead_run(instance: dg.DagsterInstance, run_id: str) -> None:
    run = instance.get_run_by_id(run_id)
    if run and run.status == dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run, DIED)
    elif run and not run.is_finished:
        instance.report_run_failed(run, DIED)
