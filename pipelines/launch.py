"""Running a job in this process, recorded like any run from the UI."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError
from filelock import FileLock, Timeout

from covey.assets.dead_runs import close_dead_run
from covey.assets.io_manager import RECORD
from covey.assets.partitions import COLLECTIONS
from covey.assets.run import DEFAULT_NAME_TAG, FOLLOWS_TAG
from covey.ops.errors import Fault, InputError
from covey.ops.store.home import home, lock
from covey.ops.store.outputs import Facts
from covey.pipelines.arrivals import FOLLOWED_TAG, placing_config
from covey.pipelines.definitions import defs
from covey.pipelines.instance import open_instance

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
RESULTS = {dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_CHECK_EVALUATION}


@dataclass(frozen=True)
class Launched:
    run_id: str
    facts: dict[str, Facts] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def launch(
    collection: str, config: Mapping[str, Any], job: str = "cluster", *, owns_name: bool = True
) -> Launched:
    """Unless it `owns_name`, the run may not change the collection's source."""
    tags = {FOLLOWED_TAG: "true"} | ({} if owns_name else {DEFAULT_NAME_TAG: "true"})
    with open_instance() as instance:
        instance.add_dynamic_partitions(COLLECTIONS, [collection])
        # Dagster would ask its database 200 times a run.
        instance.has_dynamic_partition = cache(instance.has_dynamic_partition)  # type: ignore[method-assign]
        run_config = {"resources": {"collection": {"config": dict(config)}}}
        runs = [_execute(instance, job, collection, run_config, tags)]
        launched = _results(instance, runs)
        if "assignments" not in launched.facts:  # Its check held the candidate back.
            follows = {FOLLOWS_TAG: runs[0]}
            runs += [_execute(instance, "place", collection, placing_config(dict(config)), follows)]
            launched = _results(instance, runs)
    return launched


def _execute(
    instance: dg.DagsterInstance,
    job: str,
    collection: str,
    run_config: dict[str, Any],
    tags: dict[str, str],
) -> str:
    with _vouched_for(instance) as run_id:
        try:
            defs.resolve_job_def(job).execute_in_process(
                run_config | QUIET, instance, partition_key=collection, run_id=run_id, tags=tags
            )
        except DagsterAssetCheckFailedError:
            pass
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except (dg.Failure, dg.DagsterError) as error:
            if isinstance(cause := error.__cause__, InputError | Fault | OSError):
                raise cause from cause.__cause__
            raise
    return run_id


def _results(instance: dg.DagsterInstance, run_ids: list[str]) -> Launched:
    launched = Launched(run_ids[0])
    for entry in (entry for run_id in run_ids for entry in instance.all_logs(run_id, RESULTS)):
        if made := entry.asset_materialization:
            facts = {name: fact.value for name, fact in made.metadata.items() if name != RECORD}
            launched.facts[made.asset_key.path[-1]] = facts
        elif (check := entry.asset_check_evaluation) and not check.passed:
            launched.warnings.append(check.description or "")
    return replace(launched, warnings=list(dict.fromkeys(launched.warnings)))


@contextmanager
def _vouched_for(instance: dg.DagsterInstance) -> Iterator[str]:
    """A new run id, with a lock that shows its process to be alive. Dead ones' runs are closed."""
    folder, run_id = home() / "locks" / "launched", str(uuid.uuid4())
    alive = FileLock(folder / run_id)
    with lock("dagster"):
        for path in folder.glob("*"):
            with suppress(Timeout), FileLock(path, timeout=0):
                close_dead_run(instance, path.name)
                path.unlink()
        alive.acquire()
    try:
        yield run_id
    finally:
        alive.release()
