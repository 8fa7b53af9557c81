"""Everything that Dagster loads."""

import dagster as dg

from covey.assets.resource import collection_resource
from covey.assets.stages import ASSETS
from covey.pipelines.automation import place_arrivals, recluster
from covey.pipelines.jobs import cluster, place

defs = dg.Definitions(
    assets=ASSETS,
    jobs=[cluster, place],
    schedules=[recluster],
    sensors=[place_arrivals],
    resources={"collection": collection_resource},
    # The stages form one chain, and a process for each would import PyTorch nine times.
    executor=dg.in_process_executor,
)
