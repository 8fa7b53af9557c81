"""Looking after the Dagster server that `covey ui` starts, and the runs that it launches."""

import time
from contextlib import suppress

import dagster as dg
import requests
from filelock import FileLock, Timeout

from covey.assets.announcing import point_links_at
from covey.assets.dead_runs import close_dead_run
from covey.assets.mlflow_client import connect, experiment_id
from covey.assets.partitions import PARTITION_TAG
from covey.assets.tracking import close_open_runs
from covey.ops.errors import DIED, Fault, InputError
from covey.ops.report.page import refresh_report
from covey.ops.store.addresses import Ports, address
from covey.ops.store.collection import Collection
from covey.pipelines.instance import open_instance

LOCATION = "covey.pipelines.definitions"
UNDER_WAY = [
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def use_ports(ports: Ports) -> None:
    """Remember them, and make the links in earlier records lead there."""
    if ports == Ports.last_used():
        return
    with open_instance() as instance:
        for collection in Collection.all():
            point_links_at(ports, collection, instance)
    ports.remember()
    for collection in Collection.all():
        with suppress(Fault, InputError):  # A damaged collection must not keep the rest from view.
            refresh_report(collection)


def reload_definitions(port: int) -> None:
    """So that the schedule shows today's times. Until it does, a sensor keeps them."""
    query = "mutation { reloadWorkspace { __typename } }"
    with suppress(requests.RequestException), requests.Session() as session:
        session.trust_env = False  # A proxy cannot reach this machine's loopback.
        session.post(f"{address(port)}/graphql", json={"query": query}, timeout=60)


def cancel_runs(seconds: float) -> None:
    """Before the server stops, so that its runs can end in good order."""
    deadline = time.monotonic() + seconds
    with open_instance() as instance:
        for run in _served_runs(instance):
            with suppress(dg.DagsterError):  # Its server may have died.
                instance.run_launcher.terminate(run.run_id)
        while _served_runs(instance) and time.monotonic() < deadline:
            time.sleep(0.3)


def close_stranded_runs() -> None:
    """While no server is running, so that any run that one launched has died with it."""
    with open_instance() as instance:
        for run in _served_runs(instance):
            with suppress(Timeout, InputError):
                collection = Collection(run.tags.get(PARTITION_TAG, ""))
                with FileLock(collection.run_lock.lock_file, timeout=0):
                    close_dead_run(instance, run.run_id)
                    client = connect()
                    close_open_runs(client, experiment_id(client, collection.name), "KILLED", DIED)


def _served_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return [
        run
        for run in instance.get_runs(dg.RunsFilter(statuses=UNDER_WAY))
        if run.remote_job_origin and run.remote_job_origin.location_name == LOCATION
    ]
