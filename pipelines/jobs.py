"""The two jobs. Every front door runs these."""

import dagster as dg

from covey.assets.resource import PLACE_JOB
from covey.assets.stages import ASSETS, assignments, images, report

cluster = dg.define_asset_job(
    "cluster",
    ASSETS,
    description="Cluster a collection and publish the result. For a new collection, add a "
    "partition with its name and set resources.collection.config.source.",
)
place = dg.define_asset_job(
    PLACE_JOB,
    [images, assignments, report],
    description="Place new images with the published model, without clustering again.",
)
