"""A collection as clustering sees it: one node for each picture, and its neighbors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covey.ops.clustering.near_copies import find_originals
from covey.ops.clustering.search import nearest_neighbors
from covey.ops.clustering.space import Space

NEIGHBORS = 30
CLOSE_NEIGHBORS = 10
SAMPLE = 20_000  # Enough to fit a space or to propose clusters.
LEAST_TO_STRETCH = 60


@dataclass(frozen=True)
class Neighborhood:
    """A near-copy shares the node of its original. All but `node_of` have a row for each node."""

    space: Space
    rows: np.ndarray  # Of the input vectors.
    node_of: np.ndarray  # For each input vector.
    centered: np.ndarray
    neighbors: np.ndarray

    @classmethod
    def of(
        cls, vectors: np.ndarray, sketches: np.ndarray | None = None, pixels: np.ndarray | None = None
    ) -> "Neighborhood":
        space = Space.around(vectors)
        centered = space.centered(vectors)
        neighbors = nearest_neighbors(centered, 20)[0]
        originals = find_originals(vectors, neighbors, sketches, pixels)
        rows, node_of = np.unique(originals, return_inverse=True)
        if len(rows) < len(vectors):
            space = Space.around(vectors[rows])
            centered = space.centered(vectors[rows])
        if len(rows) >= LEAST_TO_STRETCH:
            sample = centered[spread_sample(len(rows), SAMPLE)]
            if len(sample) < len(vectors):
                neighbors = nearest_neighbors(sample, CLOSE_NEIGHBORS)[0]
            space = space.fitted_to(sample, neighbors[:, : min(CLOSE_NEIGHBORS, len(rows) // 20)])
        return cls(space, rows, node_of, centered, _neighbors(space.stretched(centered)))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def points(self) -> np.ndarray:
        return self.space.stretched(self.centered)

    def close(self, n_clusters: int) -> np.ndarray:
        """As many neighbors as clusters of the mean size could hold with room to spare."""
        return self.neighbors[:, : np.clip(len(self) // (2 * n_clusters), 1, CLOSE_NEIGHBORS)]

    def sample(self, size: int = SAMPLE) -> tuple["Neighborhood", np.ndarray]:
        """At most `size` nodes with neighbors among themselves, and which nodes they are."""
        nodes = spread_sample(len(self), size)
        if len(nodes) == len(self):
            return self, nodes
        centered, every = self.centered[nodes], np.arange(size)
        neighbors = _neighbors(self.space.stretched(centered))
        return Neighborhood(self.space, every, every, centered, neighbors), nodes


def spread_sample(count: int, size: int) -> np.ndarray:
    """Up to `size` of `count` rows, in order, and always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(count)[:size])


def _neighbors(points: np.ndarray) -> np.ndarray:
    # A lone node is its own neighbor, so that no later step meets an empty list.
    return nearest_neighbors(points, NEIGHBORS)[0] if len(points) > 1 else np.zeros((1, 1), int)
