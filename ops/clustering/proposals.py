"""Partitions into k clusters, by methods that fail in different ways."""

import numpy as np

from covey.ops.clustering.cost import merged_down, reassigned
from covey.ops.clustering.neighborhood import SAMPLE, Neighborhood, spread_sample
from covey.ops.clustering.occupancy import with_every_cluster
from covey.ops.clustering.quick_means import quick_means
from covey.ops.clustering.scoring import partition_price, partition_score
from covey.ops.clustering.space import by_blocks, unit
from covey.ops.methods.kmeans import kmeans
from covey.ops.parallel import serial_blas

TRIALS = 3
MERGE_PRICES = (0, 1, None)  # Times the price of a partition.
PIECE_SIZE = 8
MOST_SPARE_PIECES = 150


def plain_kmeans(vectors: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """What users write by hand: ten starts on unit vectors. Many are sampled to fit it."""
    fitted = kmeans(unit(vectors[spread_sample(len(vectors), SAMPLE)]), n_clusters, 10, seed)
    with serial_blas():
        return by_blocks(lambda rows: fitted.predict(unit(vectors[rows])), len(vectors))


def propose(neighborhood: Neighborhood, n_clusters: int, seed: int) -> np.ndarray:
    """The best of several partitions that use every cluster.

    k-means tends to halve a large group, and merging to lump two that touch.
    """
    if n_clusters in (1, len(neighborhood)):
        return np.arange(len(neighborhood)) % n_clusters
    points, found = neighborhood.main_coordinates(n_clusters), []
    price = partition_price(neighborhood, n_clusters)
    merge_prices = [times and times * price for times in MERGE_PRICES]
    for trial in range(TRIALS):
        found.append(_every_mean(points, n_clusters, TRIALS * seed + trial))
        small = pieces(neighborhood, n_clusters, TRIALS * seed + trial)
        found += [merged_down(points, small, n_clusters, each) for each in merge_prices]
    settled = (reassigned(points, labels, price) for labels in found)
    return max(settled, key=lambda labels: partition_score(neighborhood, labels))


def pieces(neighborhood: Neighborhood, n_clusters: int, seed: int) -> np.ndarray:
    """More groups than `n_clusters`, so that few of them span two real ones."""
    spare = min(max(len(neighborhood) // PIECE_SIZE, n_clusters), MOST_SPARE_PIECES)
    count = min(n_clusters + spare, len(neighborhood))
    return _every_mean(neighborhood.main_coordinates(n_clusters), count, seed)


def _every_mean(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    return with_every_cluster(points, quick_means(points, count, seed), count)
