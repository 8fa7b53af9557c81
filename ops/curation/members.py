"""The members table: one row per distinct image, by id.

`cluster` and `confidence` are what a person sees. `found` and `found_confidence` are what they were
before classes were laid over them, and are what the next clustering carries on from.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covey.ops.curation.corrections import rows_of
from covey.ops.curation.decisions import Decisions
from covey.ops.teaching.lesson import Verdicts

# Each column's type, and its value for an image that has no cluster.
MEMBER_COLUMNS = {
    "cluster": ("int64", -1),
    "confidence": ("float64", 0.0),
    "coarser": ("int64", -1),
    "finer": ("int64", -1),
    "near_copy_of": ("str", None),
    "reason": ("str", None),
    "found": ("int64", -1),
    "found_confidence": ("float64", 0.0),
    "is_decided": ("bool", False),
    "is_excluded": ("bool", False),
    "problem": ("str", None),
}


def members_table(placed: pd.DataFrame, failures: dict[str, str]) -> pd.DataFrame:
    """`placed` is by image id. `failures` are images whose headers could be read, but no more."""
    failed = pd.Series(failures, pd.Index(sorted(failures), dtype="str"), dtype="str")
    table = pd.concat([completed(placed), completed(pd.DataFrame({"reason": failed}))])
    return table.rename_axis("image_id").sort_index()


def completed(table: pd.DataFrame) -> pd.DataFrame:
    """With every column. A table that an earlier release stored lacks some."""
    blanks = {name: blank for name, (_, blank) in MEMBER_COLUMNS.items()}
    if "cluster" in table:
        blanks |= {"found": table["cluster"], "found_confidence": table.get("confidence", 0.0)}
    table = table.assign(**{name: blank for name, blank in blanks.items() if name not in table})
    types = {name: kind for name, (kind, _) in MEMBER_COLUMNS.items()}
    return table[list(types)].astype(types)


def as_found(members: pd.DataFrame, clusters: pd.Series, confidences: pd.Series) -> pd.DataFrame:
    """In these clusters, with nothing laid over them. All three have the same rows."""
    found = np.where(members["reason"].isna().to_numpy(), clusters.to_numpy(), -1)
    confidence = np.where(found >= 0, confidences.to_numpy(), 0.0)
    return members.assign(
        cluster=found,
        confidence=confidence,
        found=found,
        found_confidence=confidence,
        is_decided=False,
        is_excluded=False,
    )


def overlaid(found: pd.DataFrame, decisions: Decisions, verdicts: Verdicts | None) -> pd.DataFrame:
    """With what people decided, and what that teaches: `verdicts` on the readable images."""
    clusters, confidences = (
        found[name].to_numpy(copy=True) for name in ("found", "found_confidence")
    )
    is_readable = found["reason"].isna().to_numpy()
    if verdicts:
        clusters[is_readable], confidences[is_readable] = verdicts.over(confidences[is_readable])
    is_decided, is_excluded = np.zeros(len(found), bool), mask_of(found.index, decisions.excluded)
    rows, decided = rows_of(found.index, decisions.pins | decisions.answers)
    clusters[rows], confidences[rows], is_decided[rows] = decided, 1, True
    if verdicts:  # A near-copy goes with its original.
        copies = np.flatnonzero(found["near_copy_of"].notna().to_numpy() & ~is_decided)
        originals = found.index.get_indexer(found["near_copy_of"].iloc[copies])
        clusters[copies[originals >= 0]] = clusters[originals[originals >= 0]]
    clusters[is_excluded | ~is_readable] = -1
    return found.assign(
        cluster=clusters,
        confidence=np.where(clusters >= 0, confidences, 0.0),
        is_decided=(is_decided | is_excluded) & is_readable,
        is_excluded=is_excluded & is_readable,
    )


def are_among(texts: pd.Series | pd.Index, known: pd.Series | pd.Index) -> np.ndarray:
    """As `texts.isin(known)`, for which pandas would convert each of `known` in Python."""
    wanted, among = (pa.array(some.astype("str"), pa.large_string()) for some in (texts, known))
    return pc.is_in(wanted, among).to_numpy(zero_copy_only=False)


def mask_of(ids: pd.Index, some: Iterable[str]) -> np.ndarray:
    mask, rows = np.zeros(len(ids), bool), ids.get_indexer(list(some))
    mask[rows[rows >= 0]] = True
    return mask
