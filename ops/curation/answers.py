"""The assignments table: a version's answer for each image, with the corrections on top."""

from functools import cached_property

import numpy as np
import pandas as pd

from covey.ops.curation.corrections import CorrectionLog
from covey.ops.store.collection import Collection
from covey.ops.store.versions import Version

UNKNOWN_REASON = "like nothing in the model"


class Answers:
    """What a collection says now, or what one of its versions says with today's corrections."""

    def __init__(self, collection: Collection, version: Version | None = None) -> None:
        self.collection = collection
        self.version = version or collection.require_published()
        self.log = CorrectionLog(collection)
        self.wishes = self.log.wishes()
        self.output = collection.output(self.version, "assignments")

    @cached_property
    def images(self) -> pd.DataFrame:
        return self.collection.output(self.version, "images").table()

    @cached_property
    def members(self) -> pd.DataFrame:
        """One row per distinct image, by id: cluster, confidence, near_copy_of and reason."""
        members = self.output.table("members")
        members["cluster"] = self.log.apply(members["cluster"], self.version.corrections)
        members.loc[members["reason"].notna(), "cluster"] = -1
        moved = members.index.get_indexer(pd.Index(self.wishes.pins, dtype="str"))
        members["confidence"] = np.where(
            np.isin(np.arange(len(members)), moved) & (members["cluster"] >= 0),
            1.0,
            members["confidence"],
        )
        return members

    @cached_property
    def table(self) -> pd.DataFrame:
        labelled = self.version.settings.labels is not None
        return assignments_table(self.images, self.members, self.wishes.names, labelled=labelled)

    @property
    def sizes(self) -> pd.Series:
        """Files in each cluster, by cluster id."""
        clusters = self.table["cluster"]
        return clusters[clusters >= 0].value_counts().sort_index()


def members_table(
    ids: pd.Index,
    clusters: np.ndarray,
    confidence: np.ndarray,
    near_copy_of: object = None,
    failures: dict[str, str] | None = None,
) -> pd.DataFrame:
    """`failures` are images whose headers could be read, but not their pixels."""
    types = {"cluster": "int64", "confidence": "float64", "near_copy_of": "str", "reason": "str"}
    unplaced = {"cluster": -1, "confidence": 0.0, "near_copy_of": None}
    placed = {"cluster": clusters, "confidence": confidence, "near_copy_of": near_copy_of}
    failed = pd.Series(failures or {}, pd.Index(sorted(failures or {}), dtype="str"), dtype="str")
    parts = [
        pd.DataFrame({**placed, "reason": None}, index=ids),
        pd.DataFrame({**unplaced, "reason": failed}),
    ]
    return pd.concat([part.astype(types) for part in parts]).rename_axis("image_id")


def assignments_table(
    images: pd.DataFrame, members: pd.DataFrame, names: dict[int, str], *, labelled: bool = False
) -> pd.DataFrame:
    """One row per source image. Rows join on the content hash, never on position."""
    images = images.reset_index(drop=True)
    member = members.reindex(images["image_id"]).reset_index(drop=True)
    reason = images["reason"].fillna(member["reason"])
    cluster = member["cluster"].where(reason.isna()).fillna(-1).astype("int64")
    is_unknown = reason.isna() & (cluster < 0)
    first_path = images.dropna(subset="image_id").drop_duplicates("image_id").set_index("image_id")
    is_copy = images["image_id"].duplicated() & reason.isna()

    def path_of(ids: pd.Series) -> pd.Series:
        return first_path["path"].reindex(ids).reset_index(drop=True)

    table = pd.DataFrame(
        {
            "path": images["path"],
            "image_id": images["image_id"],
            "status": np.select([reason.notna(), is_unknown], ["unreadable", "unknown"], "clustered"),
            "cluster": cluster,
            "cluster_name": cluster.map(names).astype("str"),
            "confidence": member["confidence"].where(cluster >= 0, 0.0),
            "duplicate_of": path_of(images["image_id"]).where(is_copy),
            "near_duplicate_of": path_of(member["near_copy_of"]),
            "reason": reason.mask(is_unknown, UNKNOWN_REASON),
        }
    )
    return table.assign(label=images["label"]) if labelled else table
