"""A collection as clustering sees it: one node for each picture, and its neighbors."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from covey.ops.clustering.equal_vectors import originals_by_vectors
from covey.ops.clustering.search import exact_neighbors, nearest_neighbors
from covey.ops.clustering.space import LEAST_DIMENSIONS, Centered, Space, unit
from covey.ops.sampling import spread_sample

CLOSE_NEIGHBORS = 10
SAMPLE = 20_000  # Enough to fit a space or to propose clusters.
LEAST_TO_STRETCH = 60
FEW_COPIES = 0.02  # So small a share hardly moves the center, and is not worth a second search.


@dataclass(frozen=True)
class Neighborhood:
    """A near-copy shares the node of its original. All but `node_of` have a row for each node."""

    space: Space
    rows: np.ndarray  # Of the input vectors.
    node_of: np.ndarray  # For each input vector.
    centered: Centered
    points: np.ndarray  # Centered and stretched.
    neighbors: np.ndarray  # Among `points`.
    # Among `centered`. Stretching flatters any clustering, so it is judged on these.
    plain_neighbors: np.ndarray
    plain_similarities: np.ndarray
    _samples: dict[int, Neighborhood] = field(default_factory=dict)
    _plain_in_sample: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(cls, vectors: np.ndarray, originals: np.ndarray | None = None) -> Neighborhood:
        """`originals` has the row that each row copies, or itself. Without it, vectors decide."""
        plain = None
        if originals is None:
            centered = Centered(Space.around(vectors), vectors, np.arange(len(vectors)))
            plain = _nearest(centered[:], 2 * CLOSE_NEIGHBORS)
            originals = originals_by_vectors(vectors, plain[0])
        rows, node_of = np.unique(originals, return_inverse=True)
        if plain and len(rows) == len(vectors):
            plain = _closest(*plain)
        elif not plain or len(rows) < (1 - FEW_COPIES) * len(vectors):
            centered = Centered(Space.around(vectors[rows]), vectors, rows)
            plain = _nearest(centered[:], CLOSE_NEIGHBORS)
        else:
            centered = centered.among(rows)
            plain = _without_copies(centered, node_of, *plain)
        return cls.around(centered.space, centered, plain, rows, node_of)

    @classmethod
    def around(
        cls,
        space: Space,
        centered: Centered,
        plain: tuple[np.ndarray, np.ndarray] | None = None,
        *rows_and_nodes: np.ndarray,
    ) -> Neighborhood:
        """For vectors that are centered in `space`, which is fitted to them afresh."""
        plain = plain or _nearest(centered[:], CLOSE_NEIGHBORS)
        sample = centered.offsets(spread_sample(len(centered), SAMPLE))
        pairs = plain if len(sample) == len(centered) else _nearest(unit(sample), CLOSE_NEIGHBORS)
        if len(centered) >= LEAST_TO_STRETCH:
            space = space.fitted_to(sample, pairs[0][:, : len(centered) // 20])
        rows, node_of = rows_and_nodes or (np.arange(len(centered)),) * 2
        neighborhood = _searched(space, rows, node_of, centered, plain)
        neighborhood._plain_in_sample[SAMPLE] = pairs
        return neighborhood

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_stretched(self) -> bool:
        return self.space.height is not None

    @cached_property
    def spread_dimensions(self) -> float:
        """In how many directions the points spread, in effect."""
        some = self.points[spread_sample(len(self), SAMPLE)]
        some = some - some.mean(axis=0)
        scatter = (some.T @ some).astype(np.float64)
        return float(max(np.trace(scatter) ** 2 / max(np.square(scatter).sum(), 1e-30), 1))

    def main_coordinates(self, n_clusters: int) -> np.ndarray:
        """The coordinates that matter for so many clusters. A fitted space puts them last."""
        if not self.is_stretched:
            return self.points
        return unit(self.points[:, -max(LEAST_DIMENSIONS, 2 * n_clusters) :])

    def close(self, n_clusters: int, *, plain: bool = False) -> np.ndarray:
        """As many neighbors as clusters of the mean size could hold with room to spare."""
        count = np.clip(len(self) // (2 * n_clusters), 1, CLOSE_NEIGHBORS)
        return (self.plain_neighbors if plain else self.neighbors)[:, :count]

    def sample(self, size: int = SAMPLE) -> tuple[Neighborhood, np.ndarray]:
        """At most `size` nodes with neighbors among themselves, and which nodes they are."""
        nodes = spread_sample(len(self), size)
        if len(nodes) == len(self):
            return self, nodes
        if size not in self._samples:
            every, plain = np.arange(size), self._plain_in_sample.get(size)
            self._samples[size] = _searched(
                self.space, every, every, self.centered.among(nodes), plain
            )
        return self._samples[size], nodes

    def moved_to(self, vectors: np.ndarray) -> Neighborhood:
        """The same nodes and space, with the input vectors that another network gives."""
        centered = Centered(self.space, vectors, self.rows)
        return _searched(self.space, self.rows, self.node_of, centered)


def sample_with_each(labels: np.ndarray) -> np.ndarray:
    """About `SAMPLE` rows at most, in order, among which even the rarest label is present."""
    is_early = pd.Series(labels).groupby(labels).cumcount() < 2 * CLOSE_NEIGHBORS
    return np.union1d(spread_sample(len(labels), SAMPLE), np.flatnonzero(is_early))


def _searched(
    space: Space,
    rows: np.ndarray,
    node_of: np.ndarray,
    centered: Centered,
    plain: tuple[np.ndarray, np.ndarray] | None = None,
) -> Neighborhood:
    plain = plain or _nearest(centered[:], CLOSE_NEIGHBORS)
    points = centered.stretched(space)
    neighbors = _nearest(points, CLOSE_NEIGHBORS)[0]
    return Neighborhood(space, rows, node_of, centered, points, neighbors, *plain)


def _closest(neighbors: np.ndarray, similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return neighbors[:, :CLOSE_NEIGHBORS].copy(), similarities[:, :CLOSE_NEIGHBORS].copy()


def _without_copies(
    centered: Centered, node_of: np.ndarray, neighbors: np.ndarray, similarities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes' closest nodes, from the longer lists that every input vector has."""
    neighbors, similarities = neighbors[centered.rows], similarities[centered.rows]
    is_copy = (centered.rows[node_of] != np.arange(len(node_of)))[neighbors]
    first = np.argsort(is_copy, axis=1, kind="stable")[:, :CLOSE_NEIGHBORS]
    close = node_of[np.take_along_axis(neighbors, first, axis=1)]
    similarities = np.take_along_axis(similarities, first, axis=1)
    if len(short := np.flatnonzero((~is_copy).sum(axis=1) < CLOSE_NEIGHBORS)):
        close[short], similarities[short] = exact_neighbors(centered[:], short, CLOSE_NEIGHBORS)
    return close, similarities


def _nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if len(points) == 1:  # It is its own neighbor, so that no later step meets an empty list.
        return np.zeros((1, 1), int), np.ones((1, 1), np.float32)
    return nearest_neighbors(points, count)
