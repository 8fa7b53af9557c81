"""How far a column explains the clusters. Those that follow the camera are seldom of use."""

import re

import numpy as np
import pandas as pd

from covey.ops.clustering.cost import entropy
from covey.ops.curation.columns import CLASH_PREFIX, COVEYS_NAMES, SIZE_COLUMNS
from covey.ops.images.columns import PLACE_COLUMNS
from covey.ops.report.facets import facet

MOST_ROWS = 5000
SHUFFLES = (10, 200)  # The first few dismiss most columns.
LEAST_DEVIATIONS = 5  # Above the shuffles' mean. Their tail is long, and a table has many columns.
LEAST_SHARE = 0.02
WARNING_SHARE = 0.25
# Clusters that follow one of these do what they are for.
CLASS_NAME = re.compile(r"(.*[_ ])?(label|class|category|target)([_ ]?(id|name))?", re.IGNORECASE)


def shares_explained(table: pd.DataFrame, columns: pd.DataFrame) -> dict[str, float]:
    """For the `columns` that tell more of an assignments `table` than chance does, most first."""
    rows = table[(table["cluster"] >= 0) & table["duplicate_of"].isna()]
    # Rows that are near-copies, or are of one file, would agree by no merit of the column.
    rows = rows[rows["near_duplicate_of"].isna()].sample(frac=1, random_state=0)
    if any(name in table for name in PLACE_COLUMNS):
        rows = rows.drop_duplicates("path")
    rows = rows[:MOST_ROWS]
    clusters = pd.factorize(rows["cluster"])[0]
    shares = {}
    for name, values in columns.loc[rows.index].items():
        as_ranges, as_they_are = facet(values).codes, pd.factorize(values)[0]
        has_ranges = as_ranges.max(initial=0) != as_they_are.max(initial=0)
        groupings = [as_ranges, as_they_are] if has_ranges else [as_ranges]
        if share := max(share_explained(clusters, groups + 1) for groups in groupings):
            shares[str(name)] = round(share, 3)
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def share_explained(clusters: np.ndarray, groups: np.ndarray) -> float:
    """The mutual information beyond that of shuffled groups, over the clusters' entropy, or 0."""
    if not (whole := _entropy(clusters)):
        return 0
    offsets, rng = groups.astype(np.int64) * (clusters.max() + 1), np.random.default_rng(0)
    joint = _entropy(offsets + clusters)  # The only term that a shuffle changes.
    for count in SHUFFLES:
        by_chance = [_entropy(offsets + rng.permutation(clusters)) for _ in range(count)]
        if (gain := np.mean(by_chance) - joint) < LEAST_SHARE * whole:
            return 0
    is_clear = gain > LEAST_DEVIATIONS * np.std(by_chance) and joint < min(by_chance)
    return float(gain / whole) if is_clear else 0


def warning(shares: dict[str, float]) -> str:
    """Empty unless the clusters largely follow something that they are unlikely to be meant to."""
    strong = [
        f"“{name}” ({share:.0%})"
        for name, share in shares.items()
        if share >= WARNING_SHARE and not _is_expected(name)
    ]
    if not strong:
        return ""
    return (
        f"The clusters follow {', '.join(strong[:3])}. "
        "If that is not what you mean to sort by, name the groups with --classes."
    )


def _is_expected(name: str) -> bool:
    """A class, an earlier result of covey's, or the size, which often goes with the subject."""
    is_result = name.startswith(CLASH_PREFIX) and COVEYS_NAMES.fullmatch(name[len(CLASH_PREFIX) :])
    return bool(is_result or CLASS_NAME.fullmatch(name) or name in SIZE_COLUMNS)


def _entropy(values: np.ndarray) -> float:
    return float(entropy(np.unique(values, return_counts=True)[1]))
