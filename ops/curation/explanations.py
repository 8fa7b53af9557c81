"""Everything behind one image's answer."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

from covey.ops.curation.answers import Answers
from covey.ops.curation.log_entry import Correction
from covey.ops.curation.model import MODEL_FILE, PublishedModel
from covey.ops.store.collection import Collection
from covey.ops.store.outputs import Output
from covey.ops.store.versions import Version

NEIGHBORS_SHOWN = 8


@dataclass(frozen=True)
class Explanation:
    row: pd.Series  # Of the assignments table.
    version: Version
    encoder: Output
    checkpoint: Path
    clusters: dict[int, int | None]  # By version, as published then. None where it was absent.
    corrections: list[Correction]
    neighbors: pd.DataFrame  # image_id, path, cluster and similarity.


def explain(collection: Collection, path: str) -> Explanation:
    answers = Answers(collection)
    row = answers.row_of(path)
    return Explanation(
        row,
        answers.version,
        collection.output(answers.version, "encoder"),
        collection.output(answers.model_version, "assignments").path / MODEL_FILE,
        cluster_by_version(collection, row["image_id"]),
        corrections_of(answers, row["image_id"], row["cluster"]),
        neighbors_of(answers, None if row["status"] == "unreadable" else row["image_id"]),
    )


def cluster_by_version(collection: Collection, image_id: object) -> dict[int, int | None]:
    return {
        version.number: clusters_in(collection, version, [str(image_id)]).get(str(image_id))
        for version in collection.versions()
    }


def clusters_in(collection: Collection, version: Version, ids: list[str]) -> dict[str, int]:
    """As published then, for those of `ids` that the version had, unless it is damaged."""
    path = collection.output(version, "assignments").path / "members.parquet"
    with suppress(OSError, pa.ArrowException):
        found = pd.read_parquet(path, columns=["cluster"], filters=[("image_id", "in", ids)])
        return found["cluster"].to_dict()
    return {}


def corrections_of(answers: Answers, image_id: str, cluster: int) -> list[Correction]:
    """Those that moved the image, or that named, merged or split the cluster it is in."""
    return [
        entry
        for entry in answers.log.in_force().values()
        if image_id in entry.before
        or (
            entry.kind in ("rename", "merge", "split")
            and cluster in (entry.cluster, *entry.sources)
        )
    ]


def neighbors_of(answers: Answers, image_id: str | None) -> pd.DataFrame:
    """The nearest of the images that the model knows, and that are still in the collection."""
    similar = pd.DataFrame({"image_id": pd.Series(dtype="str"), "similarity": []})
    if image_id is not None:
        vectors = answers.encoder.stored(pd.Index([image_id])).vectors
        similar = PublishedModel.untaught(answers).most_similar(vectors[0], NEIGHBORS_SHOWN + 1)
    files = answers.table.drop_duplicates("image_id")[["image_id", "path", "cluster"]]
    return similar[similar["image_id"] != image_id].merge(files).head(NEIGHBORS_SHOWN)
