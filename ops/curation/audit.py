"""`covey audit`: labels that are probably wrong, and pictures that leak between splits."""

import numpy as np
import pandas as pd

from covey.ops.clustering.label_doubt import doubt_labels
from covey.ops.clustering.small_copies import small_copies
from covey.ops.curation.answers import Answers
from covey.ops.curation.members import are_among
from covey.ops.errors import InputError
from covey.ops.images.columns import PLACE_COLUMNS
from covey.ops.images.splits import find_leaks, find_splits
from covey.ops.settings import MAX_CLUSTERS


def audit(answers: Answers) -> pd.DataFrame:
    """A row for each readable file, most doubtful first. Corrections have no part in it."""
    name, images = answers.collection.name, answers.images
    images = images[images["reason"].isna() & are_among(images["image_id"], answers.readable_ids)]
    labels, classes = pd.factorize(images["label"], sort=True)
    if not len(classes) and find_splits(images).nunique() < 2:
        raise InputError(
            f"{name} has no labels to audit, and no splits. "
            f"Run `covey run --name {name} --labels COLUMN|folders` first."
        )
    if len(classes) > MAX_CLUSTERS:
        raise InputError(
            f"{name} has {len(classes):,} different labels, and the limit is {MAX_CLUSTERS:,}. "
            "Give --labels a column of classes."
        )
    ids = images["image_id"]
    pictures = ids.map(answers.found["near_copy_of"].dropna()).astype("str")
    pictures = pictures.where(are_among(pictures, ids), ids)  # Its original may have gone since.
    rows, originals = pd.factorize(pictures, sort=True)
    embedded = answers.encoder.stored(originals)
    found = doubt_labels(embedded.vectors, rows, labels)
    table = pd.DataFrame(
        {
            "path": images["path"],
            "label": images["label"],
            "suggested": classes.array.take(found.suggested, allow_fill=True),
            "doubt": found.doubt,
            "is_suspect": found.is_suspect,
            "leaks_from": leaks_from(images, rows, embedded.sketches),
            "image_id": ids,
        }
    )
    table = table.join(images.filter(PLACE_COLUMNS))
    return table.iloc[np.argsort(-found.doubt, kind="stable")].reset_index(drop=True)


def leaks_from(images: pd.DataFrame, rows: np.ndarray, sketches: np.ndarray) -> pd.Series:
    """`rows` gives each file's sketch, which its exact and near copies share."""
    if (splits := find_splits(images)).nunique() > 1:
        pixel_counts = np.zeros(len(sketches), int)
        np.maximum.at(pixel_counts, rows, images["width"] * images["height"])
        rows = small_copies(sketches, pixel_counts)[rows]
    return find_leaks(images["path"], splits, pd.Series(rows, images.index))
