"""Finding bursts and resized or re-saved files."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from covey.ops.clustering.space import FLAT_DIMENSIONS, unit

PAIRS_AT_ONCE = 65_536


def find_originals(
    vectors: np.ndarray,
    neighbors: np.ndarray,
    sketches: np.ndarray | None = None,
    pixels: np.ndarray | None = None,
) -> np.ndarray:
    """For each row, the row that it nearly copies, or itself. The one with most `pixels` leads.

    A copy must resemble its original itself, so a slow pan does not chain into one picture.
    """
    originals = np.arange(len(vectors))
    if not neighbors.size or vectors.shape[1] <= FLAT_DIMENSIONS:
        return originals
    test = _PairTest(vectors, neighbors, sketches)
    links = []
    rows = originals
    for column in neighbors.T:  # Only rows that matched lately are worth asking again.
        near = test(rows, column[rows])
        links.append(np.stack([rows[near], column[rows[near]]]))
        if len(links) >= 2:
            rows = np.union1d(links[-1][0], links[-2][0])
    pairs = np.concatenate(links, axis=1)
    linked = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(vectors),) * 2)
    group = connected_components(linked, directed=False)[1]
    waiting = np.unique(pairs)
    if pixels is not None:
        waiting = waiting[np.argsort(-pixels[waiting], kind="stable")]
    while len(waiting):
        leaders = pd.Series(waiting).groupby(group[waiting]).transform("first").to_numpy()
        placed = (leaders == waiting) | test(waiting, leaders)
        originals[waiting[placed]] = leaders[placed]
        waiting = waiting[~placed]
    return originals


class _PairTest:
    """Vectors alone cannot tell a copy from another sample of one texture. Sketches can."""

    def __init__(self, vectors: np.ndarray, neighbors: np.ndarray, sketches: np.ndarray | None):
        self.vectors = vectors
        self.sketches = sketches if sketches is not None and sketches.any() else None
        rank = min(4 if self.sketches is None else 19, neighbors.shape[1] - 1)
        self.spacing = self._in_blocks(self._distance, np.arange(len(vectors)), neighbors[:, rank])
        self.usual_spacing = np.median(self.spacing)
        # The mean distance between any two, since each encoder has its own scale.
        some = np.arange(0, len(vectors), 1 + len(vectors) // 5000)
        self.breadth = 1 - np.square(unit(vectors[some]).mean(axis=0)).sum()
        if self.sketches is not None:  # All digits of one kind share a layout. Few photos do.
            self.usual_change = np.median(self._compare_sketches(some, neighbors[some, rank])[0])

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self._in_blocks(self._is_near, first, second).astype(bool)

    @staticmethod
    def _in_blocks(
        work: Callable[..., np.ndarray], first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        blocks = range(0, max(len(first), 1), PAIRS_AT_ONCE)
        return np.concatenate(
            [work(first[at:][:PAIRS_AT_ONCE], second[at:][:PAIRS_AT_ONCE]) for at in blocks]
        )

    def _distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """One less the cosine."""
        return np.square(unit(self.vectors[first]) - unit(self.vectors[second])).sum(axis=1) / 2

    def _is_near(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        distance = self._distance(first, second)
        if self.sketches is None:
            return distance <= min(0.01, 0.05 * self.usual_spacing) + 1e-9
        changed, recolored = self._compare_sketches(first, second)
        resaved = (changed <= 0.005) & (recolored <= 0.02) & (distance <= 0.3)
        # Catalog shots of different products are close too, but no closer than all their kind.
        spacing = np.minimum(self.spacing[first], self.spacing[second])
        stands_out = distance <= np.minimum(0.12 * self.breadth, 0.25 * spacing)
        stands_out &= changed <= min(0.15, 0.2 * self.usual_change)
        # In a long burst nothing stands out, since all the neighbors are its other frames.
        long_burst = (changed <= 0.03) & (np.maximum(distance, spacing) <= 0.04 * self.breadth)
        return resaved | ((recolored <= 0.12) & (stands_out | long_burst))

    def _compare_sketches(
        self, first: np.ndarray, second: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How the layouts differ, from 0 to about 1 for unrelated ones, and how the colors do."""
        assert self.sketches is not None
        a, b = (self.sketches[rows].reshape(len(rows), 64, 3) / 255 for rows in (first, second))
        contrast = a.var(axis=1).mean(axis=1) + b.var(axis=1).mean(axis=1)
        changed = (a - b).var(axis=1).mean(axis=1) / (contrast + 1e-5)
        return changed, np.abs(a.mean(axis=1) - b.mean(axis=1)).max(axis=1)
