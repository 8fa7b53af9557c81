"""Near-copies among vectors that come with no pictures."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from covey.ops.clustering.space import FLAT_DIMENSIONS, by_blocks, unit

MOST_DISTANCE = 0.01
SHARE_OF_SPACING = (
    0.05  # Of the usual distance to a fifth neighbor: each encoder has its own scale.
)


def originals_by_vectors(vectors: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """For each row, the first row that it nearly equals, or itself.

    A copy must be near its original itself, so a slow pan does not chain into one picture.
    """
    originals = np.arange(len(vectors))
    if not neighbors.size or vectors.shape[1] <= FLAT_DIMENSIONS:
        return originals
    spacing = np.median(distances(vectors, originals, neighbors[:, :5][:, -1]))
    most = min(MOST_DISTANCE, SHARE_OF_SPACING * spacing) + 1e-9
    links = []
    rows = originals
    for column in neighbors.T:  # Only rows that matched lately are worth asking again.
        near = distances(vectors, rows, column[rows]) <= most
        links.append(np.stack([rows[near], column[rows[near]]]))
        if len(links) >= 2:
            rows = np.union1d(links[-1][0], links[-2][0])
    pairs = np.concatenate(links, axis=1)
    linked = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(vectors),) * 2)
    group = connected_components(linked, directed=False)[1]
    waiting = np.unique(pairs)
    while len(waiting):
        leaders = pd.Series(waiting).groupby(group[waiting]).transform("first").to_numpy()
        placed = distances(vectors, waiting, leaders) <= most
        originals[waiting[placed]] = leaders[placed]
        waiting = waiting[~placed]
    return originals


def distances(vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One less the cosine, for each pair of rows."""

    def between(pairs: slice) -> np.ndarray:
        return np.square(unit(vectors[first[pairs]]) - unit(vectors[second[pairs]])).sum(axis=1) / 2

    return by_blocks(between, len(first), vectors.shape[1])
