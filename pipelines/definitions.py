"""Everything that Dagster loads."""

from collections.abc import Sequence

import dagster as dg

from covey.assets.graph import ASSETS
from covey.assets.io_manager import IO_MANAGER, StoreIOManager
from covey.assets.partitions import collections
from covey.assets.resource import CollectionResource
from covey.pipelines.arrivals import arrivals_sensor, held_back_sensor
from covey.pipelines.jobs import cluster_job, place_job
from covey.pipelines.schedules import overdue_sensor, recluster_schedule

__all__ = ["collections", "covey_definitions", "defs"]


def covey_definitions(key_prefix: str | Sequence[str] = ()) -> dg.Definitions:
    """For a team to merge with its own. The prefix also starts the names of jobs and sensors."""
    prefix = [key_prefix] if isinstance(key_prefix, str) else list(key_prefix)
    cluster, place = cluster_job(prefix), place_job(prefix)
    return dg.Definitions(
        assets=[asset.definition(prefix) for asset in ASSETS],
        jobs=[cluster, place],
        schedules=[recluster_schedule(prefix, cluster)],
        sensors=[
            overdue_sensor(prefix, cluster),
            arrivals_sensor(prefix, place),
            held_back_sensor(prefix, place),
        ],
        resources={"collection": CollectionResource(), IO_MANAGER: StoreIOManager()},
    )


defs = dg.Definitions.merge(covey_definitions(), dg.Definitions(executor=dg.in_process_executor))
