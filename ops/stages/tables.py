"""The tables that every set of assignments has, whether it was clustered or placed."""

from pathlib import Path

import pandas as pd

from covey.ops.curation.answers import assignments_table
from covey.ops.curation.corrections import Decisions
from covey.ops.curation.meanings import Meanings, save_meanings
from covey.ops.curation.naming import suggest_names
from covey.ops.encoders.vocabulary import Vocabulary
from covey.ops.stages.handles import Images
from covey.ops.store.outputs import Facts, save_table


def save_assignments(
    folder: Path,
    images: Images,
    members: pd.DataFrame,
    decisions: Decisions,
    meanings: Meanings,
    own_vocabulary: Vocabulary | None,
) -> Facts:
    """`members` reflect `decisions` already, but for moves of single near-copies."""
    pins = pd.Series(decisions.pins, dtype="int64")
    pins = pins[pins.index.isin(members.index[members["reason"].isna()])]
    members.loc[pins.index, "cluster"] = pins
    members.loc[pins.index, "confidence"] = 1.0
    save_table(members, folder / "members.parquet")
    save_meanings(folder, meanings)
    files, suggested = images.table(), suggest_names(meanings, own_vocabulary)
    table = assignments_table(
        files, members, decisions.names, suggested, labelled=files["label"].notna().any()
    )
    save_table(table, folder / "assignments.parquet")
    status = table["status"].value_counts()
    return {
        "rows": len(table),
        "clusters": table["cluster"][table["cluster"] >= 0].nunique(),
        **{kind: int(status.get(kind, 0)) for kind in ("clustered", "unknown", "unreadable")},
    }
