"""The nine assets. The work behind each is in the module of its name in `covey.ops.stages`."""

import dagster as dg

from covey.assets.checks import check_specs
from covey.assets.materialize import materialize
from covey.assets.partitions import collections


def stage_asset(stage: str, deps: list[str], kinds: set[str], text: str) -> dg.AssetsDefinition:
    @dg.asset(
        name=stage,
        deps=deps,
        kinds=kinds,
        description=text,
        group_name="covey",
        partitions_def=collections,
        check_specs=check_specs(stage),
        required_resource_keys={"collection"},
    )
    def asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        return materialize(context, stage)

    return asset


images = stage_asset(
    "images",
    [],
    {"parquet"},
    "One row per source image: its path, content hash and size, or why it cannot be read.",
)
encoder = stage_asset(
    "encoder",
    ["images"],
    {"pytorch"},
    "The network that turns an image into a vector: pretrained, or trained on the collection.",
)
embeddings = stage_asset(
    "embeddings",
    ["images", "encoder"],
    {"parquet"},
    "One vector per distinct image. Only content that this encoder has not seen is embedded.",
)
neighbors = stage_asset(
    "neighbors",
    ["embeddings"],
    {"parquet", "faiss"},
    "One row per distinct image: its nearest neighbors, and the picture it nearly copies, if any.",
)
clusters = stage_asset(
    "clusters",
    ["neighbors"],
    {"parquet", "pytorch"},
    "One row per image: its first cluster and probability, from the SCAN head that scores best "
    "without labels. The published clusters stay unless new ones are really better.",
)
pseudo_labels = stage_asset(
    "pseudo_labels",
    ["clusters"],
    {"parquet"},
    "One row per image whose cluster is confident and agrees with its neighbors', or that a "
    "person has moved. Every cluster has some.",
)
classifier = stage_asset(
    "classifier",
    ["pseudo_labels"],
    {"pytorch"},
    "SPICE's semi-supervised model: FixMatch on the pseudo labels. If it loses clusters or "
    "scores worse, the first clusters are kept.",
)
assignments = stage_asset(
    "assignments",
    ["images", "classifier"],
    {"parquet", "mlflow"},
    "The published answer: one row per source image, with its cluster and confidence. "
    "Its model is registered in MLflow.",
)
report = stage_asset(
    "report",
    ["assignments"],
    {"html"},
    "A self-contained gallery with each cluster's size and its typical and borderline images.",
)

ASSETS = [
    images,
    encoder,
    embeddings,
    neighbors,
    clusters,
    pseudo_labels,
    classifier,
    assignments,
    report,
]
