"""Average linkage, cut where the silhouette is best. It finds groups that the graph cannot see:
those with fewer members than an image has neighbors."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.spatial.distance import squareform

from covey.ops.clustering.head import membership
from covey.ops.clustering.neighborhood import spread_sample
from covey.ops.clustering.search import linked_pieces

LEVELS_TRIED = 40
JUDGES = 2000  # So many points give a silhouette to within 0.01.


def linked_partition(points: np.ndarray, nearest: np.ndarray, least: int) -> np.ndarray:
    """Of unit `points`, each of which starts out joined to its `nearest`.

    Fewer than `least` points make no cluster: they join the nearest that is one.
    """
    from scipy.cluster.hierarchy import fcluster, linkage  # Late: few runs need it.

    pieces = linked_pieces(nearest, np.ones(nearest.shape, bool))
    if not pieces.any():
        return pieces.astype(int)
    means = _means(points, pieces)
    tree = linkage(squareform(1 - means @ means.T, checks=False).clip(0), "average")

    def level(count: int) -> np.ndarray:
        return fcluster(tree, count, "maxclust") - 1

    judge = silhouettes(points, pieces, least)
    labels = level(best_count(lambda count: judge(level(count)), len(means)))[pieces]
    # Linkage never takes a merge back, so some points are nearer to another cluster by now.
    nearest_cluster = _distances(points, labels, np.arange(len(points)), least).argmin(axis=1)
    return np.unique(nearest_cluster, return_inverse=True)[1]


def silhouette(points: np.ndarray, labels: np.ndarray, least: int) -> float:
    """How much nearer unit `points` are to the rest of their cluster than to the next cluster.

    It compares pairs of points. Centers would flatter small clusters, since the mean of a few
    points in many dimensions is far from every other mean.
    """
    return silhouettes(points, labels, least)(np.arange(labels.max() + 1))


def silhouettes(
    points: np.ndarray, pieces: np.ndarray, least: int
) -> Callable[[np.ndarray], float]:
    """The silhouette for any cluster of each piece. The points are read only once."""
    judges, piece_sizes = spread_sample(len(points), JUDGES), np.bincount(pieces)
    sums = (membership(pieces) @ points) @ points[judges].T

    def of(cluster: np.ndarray) -> float:
        sizes, own = np.bincount(cluster, piece_sizes), cluster[pieces[judges]]
        if (sizes >= least).sum() < 2:
            return 0.0
        distances = _mean_distances((membership(cluster) @ sums).T, sizes, own, least)
        inside, outside = (part[sizes[own] >= least] for part in _own_and_next(distances, own))
        return float(
            np.sum((outside - inside) / np.maximum(outside, inside).clip(1e-6)) / len(judges)
        )

    return of


def own_and_next(
    points: np.ndarray, labels: np.ndarray, rows: np.ndarray, least: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean distance from each of `rows` to the rest of its cluster, and to the next cluster."""
    return _own_and_next(_distances(points, labels, rows, least), labels[rows])


def best_count(score: Callable[[int], float], most: int) -> int:
    """The number of clusters, from 2 to `most`, that scores best: a coarse search, then finer."""
    score, fewest = cache(score), 2
    while True:
        tried = np.unique(np.geomspace(fewest, most, LEVELS_TRIED).round().astype(int)).tolist()
        best = int(np.argmax([score(count) for count in tried]))
        if len(tried) > most - fewest:
            return int(tried[best])
        fewest, most = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]


def _distances(points: np.ndarray, labels: np.ndarray, rows: np.ndarray, least: int) -> np.ndarray:
    """From each of `rows` to each cluster, the mean cosine distance to the other members."""
    sums = points[rows] @ (membership(labels) @ points).T
    return _mean_distances(sums, np.bincount(labels), labels[rows], least)


def _mean_distances(sums: np.ndarray, sizes: np.ndarray, own: np.ndarray, least: int) -> np.ndarray:
    """The same, from each row's summed cosines to each cluster."""
    distances = 1 - sums / sizes.astype(np.float32)
    distances[np.arange(len(own)), own] *= sizes[own] / np.maximum(sizes[own] - 1, 1)
    distances[:, sizes < least] = np.inf
    return distances


def _own_and_next(distances: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.arange(len(own)), own
    inside = distances[places]
    distances[places] = np.inf
    return inside, distances.min(axis=1)


def _means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return membership(labels) @ points / np.bincount(labels)[:, None].astype(np.float32)
