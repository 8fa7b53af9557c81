"""The tables that every set of assignments has, whether it was clustered or placed."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from covey.ops.curation.answers import assignments_table
from covey.ops.curation.meanings import Meanings, save_meanings
from covey.ops.curation.members import as_found, overlaid
from covey.ops.curation.naming import suggest_names
from covey.ops.curation.teacher import Teaching
from covey.ops.encoders.vocabulary import Vocabulary
from covey.ops.stages.handles import Images
from covey.ops.store.outputs import Facts, save_table


def save_assignments(
    folder: Path,
    images: Images,
    teaching: Teaching,
    meanings_of: Callable[[pd.Series], Meanings],
    own_vocabulary: Vocabulary | None,
) -> Facts:
    """The clusters of `teaching` reflect its decisions already, but for moves of near-copies."""
    found, decisions = teaching.found, teaching.decisions
    pins = pd.Series(decisions.pins, dtype="int64").reindex(found.index)
    clusters = pins.fillna(found["found"]).astype("int64")
    found = as_found(found, clusters, found["found_confidence"].where(pins.isna(), 1.0))
    members = overlaid(found, decisions, replace(teaching, found=found).verdicts)
    meanings = meanings_of(members["cluster"])
    save_table(members, folder / "members.parquet")
    save_meanings(folder, meanings)
    files, suggested = images.table(), suggest_names(meanings, own_vocabulary)
    table = assignments_table(
        files, members, teaching.names, suggested, labelled=files["label"].notna().any()
    )
    save_table(table, folder / "assignments.parquet")
    status = table["status"].value_counts()
    return {
        "rows": len(table),
        "clusters": table["cluster"][table["cluster"] >= 0].nunique(),
        **{kind: int(status.get(kind, 0)) for kind in ("clustered", "unknown", "unreadable")},
    }
