"""The cases where a person's answer is worth the most."""

import numpy as np
import pandas as pd

from covey.ops.curation.decisions import Decisions
from covey.ops.report.grouping import Grouping

CANDIDATES = 2000
DOUBTFUL_BELOW = 0.8
ALIKE_FROM = 0.6
TURN_PENALTY = 0.05


def doubtful_images(grouping: Grouping, count: int) -> list[tuple[int, int]]:
    """Rows of unsure images that lie toward another cluster, and that cluster."""
    catalog, ids = grouping.catalog, np.array(list(grouping.clusters))
    is_open = (grouping.cluster >= 0) & (grouping.confidence < DOUBTFUL_BELOW) & ~catalog.is_repeat
    rows = np.flatnonzero(is_open)
    if len(ids) < 2 or not len(rows):
        return []
    rows = rows[np.argsort(grouping.confidence[rows], kind="stable")[:CANDIDATES]]
    similarities = catalog.atlas.points[catalog.member[rows]] @ grouping.centers[ids].T
    similarities[grouping.cluster[rows, None] == ids] = -np.inf
    certainty = grouping.confidence[rows] + grouping.closeness[rows] - similarities.max(axis=1)
    # An answer teaches the model about its cluster, so no one cluster may fill the queue.
    turn = pd.Series(certainty).groupby(grouping.cluster[rows]).rank(method="first").to_numpy()
    first = np.argsort(certainty + TURN_PENALTY * turn)[:count]
    return list(zip(rows[first].tolist(), ids[similarities[first].argmax(1)].tolist(), strict=True))


def alike_clusters(grouping: Grouping, decisions: Decisions, count: int) -> list[tuple[int, int]]:
    """Pairs that may be one thing, the larger first, but for those that a person has judged."""
    ids = list(grouping.clusters)
    similarities = np.triu(grouping.centers[ids] @ grouping.centers[ids].T, 1)
    alike = np.argwhere(similarities >= ALIKE_FROM)
    pairs = [(ids[a], ids[b]) for a, b in alike[np.argsort(-similarities[tuple(alike.T)])]]
    return [
        pair
        for pair in pairs
        if not decisions.shaped.issuperset(pair) and (min(pair), max(pair)) not in decisions.apart
    ][:count]
