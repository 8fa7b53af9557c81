"""Running a job in this process, recorded like any run from the UI."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dagster as dg
from filelock import FileLock, Timeout

from covey.assets.partitions import COLLECTIONS
from covey.assets.resource import DEFAULT_NAME_TAG, close_dead_run
from covey.ops.errors import Fault, InputError
from covey.ops.store.home import home
from covey.ops.store.outputs import Facts
from covey.pipelines.definitions import defs
from covey.pipelines.instance import dagster_home

# Capturing would put a pipe between the progress bars and the terminal.
NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


@dataclass(frozen=True)
class Launched:
    run_id: str
    facts: dict[str, Facts]
    warnings: list[str]


def open_instance() -> dg.DagsterInstance:
    # Two processes that create its databases together can crash each other.
    with FileLock(home() / "locks" / "dagster"):
        return dg.DagsterInstance.local_temp(str(dagster_home()), overrides=NO_CAPTURE)


@contextmanager
def _vouched_for(instance: dg.DagsterInstance) -> Iterator[str]:
    """A new run id, with a lock that shows its process to be alive. Dead ones' runs are closed."""
    folder, run_id = home() / "locks" / "launched", str(uuid.uuid4())
    alive = FileLock(folder / run_id)
    with FileLock(home() / "locks" / "dagster"):
        for path in folder.glob("*"):
            with suppress(Timeout), FileLock(path, timeout=0):
                close_dead_run(instance, path.name)
                path.unlink()
        alive.acquire()
    try:
        yield run_id
    finally:
        alive.release()


def launch(
    collection: str, config: Mapping[str, Any], job: str = "cluster", *, owns_name: bool = True
) -> Launched:
    """Unless it `owns_name`, the run may not change the collection's source."""
    with open_instance() as instance, _vouched_for(instance) as run_id:
        instance.add_dynamic_partitions(COLLECTIONS, [collection])
        try:
            result = defs.resolve_job_def(job).execute_in_process(
                run_config={
                    "resources": {"collection": {"config": dict(config)}},
                    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                },
                instance=instance,
                run_id=run_id,
                partition_key=collection,
                tags={} if owns_name else {DEFAULT_NAME_TAG: "true"},
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except (dg.Failure, dg.DagsterError) as error:
            if isinstance(cause := error.__cause__, InputError | Fault | OSError):
                raise cause from cause.__cause__
            raise
    materializations = [
        event.step_materialization_data.materialization
        for event in result.get_asset_materialization_events()
    ]
    return Launched(
        result.run_id,
        {
            made.asset_key.path[-1]: {name: entry.value for name, entry in made.metadata.items()}
            for made in materializations
        },
        [
            check.description or ""
            for check in result.get_asset_check_evaluations()
            if not check.passed
        ],
    )
