"""The two jobs. Every front door runs these."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from covey.assets import graph
from covey.assets.declaration import Declared

type Job = Any  # Dagster does not export the type that `define_asset_job` returns.
PLACING = (graph.answers, graph.images, graph.placement)
PUBLISHING = (graph.assignments, graph.champion, graph.evaluation, graph.report)


def cluster_job(prefix: Sequence[str]) -> Job:
    return _job(
        prefix,
        "cluster",
        # With `placement`, which does nothing here: Dagster would ask about an input left out.
        [*graph.ASSETS],
        "Cluster a collection and publish the result. For a new collection, add a partition with "
        "its name and set resources.collection.config.source.",
    )


def place_job(prefix: Sequence[str]) -> Job:
    description = "Place new images with the published model, without clustering again."
    return _job(prefix, "place", [*PLACING, *PUBLISHING], description)


def prefixed(prefix: Sequence[str], name: str) -> str:
    return "_".join([*prefix, name])


def _job(prefix: Sequence[str], name: str, assets: list[Declared], description: str) -> Job:
    return dg.define_asset_job(
        prefixed(prefix, name),
        [dg.AssetKey([*prefix, asset.name]) for asset in assets],
        description=description,
        # The stages form one chain, and a process for each would import PyTorch each time.
        executor_def=dg.in_process_executor,
    )
