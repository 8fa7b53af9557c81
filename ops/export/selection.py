"""Which rows of the assignments an export has, and their vectors."""

import numpy as np
import pandas as pd
import pyarrow as pa

from covey.ops.curation.answers import Answers
from covey.ops.curation.columns import with_columns
from covey.ops.errors import InputError
from covey.ops.report.atlas import Atlas


def chosen_rows(
    answers: Answers, min_confidence: float | None, duplicates: bool, problems: bool
) -> pd.DataFrame:
    """The index stays that of `answers.images`."""
    table = with_columns(answers.table, answers.images)
    if min_confidence is not None:
        if not 0 <= min_confidence <= 1:
            raise InputError(f"A confidence cannot be {min_confidence}. Give one from 0 to 1.")
        table = table[(table["cluster"] >= 0) & (table["confidence"] >= min_confidence)]
    if not duplicates:
        table = table[table["duplicate_of"].isna() & table["near_duplicate_of"].isna()]
    return table if problems else table[table["problem"].isna()]


def with_embeddings(answers: Answers, table: pd.DataFrame, *, as_columns: bool) -> pd.DataFrame:
    """Adds `map_x`, `map_y` and `embedding`, or else a column for each value of the vector."""
    readable = (table["status"] != "unreadable").to_numpy()
    codes, ids = pd.factorize(table["image_id"][readable])
    vectors = answers.encoder.stored(ids).vectors[codes]
    places = np.full((len(table), 2), np.nan, np.float32)
    places[readable] = Atlas.of(answers).places[answers.members.index.get_indexer(ids)[codes]]
    table = table.assign(map_x=places[:, 0], map_y=places[:, 1])
    if as_columns:
        return table.join(pd.DataFrame(vectors, table.index[readable]).add_prefix("embedding_"))
    offsets = pa.array(np.r_[0, readable.cumsum()] * vectors.shape[1])
    lists = pa.LargeListArray.from_arrays(offsets, vectors.ravel(), mask=pa.array(~readable))
    return table.assign(embedding=lists.to_numpy(zero_copy_only=False))
