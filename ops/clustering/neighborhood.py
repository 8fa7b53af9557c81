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
    neighbors: np.ndarray  # Among `points`.
    # Among `centered`. Stretching flatters any clustering, so quality is judged on these.
    plain_neighbors: np.ndarray
    plain_similarities: np.ndarray

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        sketches: np.ndarray | None = None,
        pixels: np.ndarray | None = None,
    ) -> "Neighborhood":
        space = Space.around(vectors)
        centered = space.centered(vectors)
        plain = _nearest(centered, 2 * CLOSE_NEIGHBORS)
        originals = find_originals(vectors, plain[0], sketches, pixels)
        rows, node_of = np.unique(originals, return_inverse=True)
        if len(rows) < len(vectors):
            space = Space.around(vectors[rows])
            centered = space.centered(vectors[rows])
            plain = _nearest(centered, CLOSE_NEIGHBORS)
        return cls.around(space, centered, plain, rows, node_of)

    @classmethod
    def around(
        cls,
        space: Space,
        centered: np.ndarray,
        plain: tuple[np.ndarray, np.ndarray] | None = None,
        *rows_and_nodes: np.ndarray,
    ) -> "Neighborhood":
        """For vectors that are centered in `space`, which is fitted to them afresh."""
        close, similarities = (
            part[:, :CLOSE_NEIGHBORS].copy()
            for part in plain or _nearest(centered, CLOSE_NEIGHBORS)
        )
        if len(centered) >= LEAST_TO_STRETCH:
            sample = centered[spread_sample(len(centered), SAMPLE)]
            pairs = close if len(sample) == len(centered) else _nearest(sample, CLOSE_NEIGHBORS)[0]
            space = space.fitted_to(sample, pairs[:, : len(centered) // 20])
        rows, node_of = rows_and_nodes or (np.arange(len(centered)),) * 2
        neighbors = _nearest(space.stretched(centered), NEIGHBORS)[0]
        return cls(space, rows, node_of, centered, neighbors, close, similarities)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def points(self) -> np.ndarray:
        return self.space.stretched(self.centered)

    @cached_property
    def covariance(self) -> np.ndarray:
        mean, total = self.points.mean(axis=0, dtype=np.float64), np.zeros(())
        for start in range(0, len(self), SAMPLE):
            block = self.points[start : start + SAMPLE] - mean
            total = total + block.T @ block
        return total / len(self)

    def telling(self, n_clusters: int) -> np.ndarray:
        """The coordinates that matter for so many clusters. A fitted space puts them last."""
        count = max(64, 2 * n_clusters) if len(self) >= LEAST_TO_STRETCH else self.points.shape[1]
        return self.points[:, -count:]

    def close(self, n_clusters: int, *, plain: bool = False) -> np.ndarray:
        """As many neighbors as clusters of the mean size could hold with room to spare."""
        count = np.clip(len(self) // (2 * n_clusters), 1, CLOSE_NEIGHBORS)
        return (self.plain_neighbors if plain else self.neighbors)[:, :count]

    def sample(self, size: int = SAMPLE) -> tuple["Neighborhood", np.ndarray]:
        """At most `size` nodes with neighbors among themselves, and which nodes they are."""
        nodes = spread_sample(len(self), size)
        if len(nodes) == len(self):
            return self, nodes
        every = np.arange(size)
        return self._searched(self.centered[nodes], every, every), nodes

    def moved_to(self, centered: np.ndarray) -> "Neighborhood":
        """The same nodes and space, as another network sees them."""
        return self._searched(centered, self.rows, self.node_of)

    def _searched(
        self, centered: np.ndarray, rows: np.ndarray, node_of: np.ndarray
    ) -> "Neighborhood":
        neighbors = _nearest(self.space.stretched(centered), NEIGHBORS)[0]
        plain = _nearest(centered, CLOSE_NEIGHBORS)
        return Neighborhood(self.space, rows, node_of, centered, neighbors, *plain)


def spread_sample(count: int, size: int) -> np.ndarray:
    """Up to `size` of `count` rows, in order, and always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(count)[:size])


def _nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if len(points) == 1:  # It is its own neighbor, so that no later step meets an empty list.
        return np.zeros((1, 1), int), np.ones((1, 1), np.float32)
    return nearest_neighbors(points, count)
