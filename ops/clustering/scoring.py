"""Judging a partition without labels. Labels here run from 0, and every one occurs."""

import numpy as np

from covey.ops.clustering.cost import PRICE_WITH_K, PRICE_WITHOUT_K, cost, entropy
from covey.ops.clustering.neighborhood import Neighborhood

# Training draws borders better than centers do, yet lowers `partition_score` by up to this much.
SCORE_NOISE = 0.02
FULL_PRICE_DIMENSIONS = 11
FULL_PRICE_CLUSTERS = 100


def partition_score(neighborhood: Neighborhood, labels: np.ndarray) -> float:
    """Higher is better, among partitions into the same number of clusters."""
    return 1 - cost(neighborhood.points, labels, partition_price(neighborhood, labels.max() + 1))


def level_score(neighborhood: Neighborhood, labels: np.ndarray) -> float:
    """Higher is better, among partitions into any number of clusters."""
    return 1 - cost(neighborhood.points, labels, level_price(neighborhood))


def partition_price(neighborhood: Neighborhood, n_clusters: int) -> float:
    """Among very many classes some are close, and a high price would join those for slivers."""
    return PRICE_WITH_K * _share_of_price(neighborhood) * min(1, FULL_PRICE_CLUSTERS / n_clusters)


def level_price(neighborhood: Neighborhood) -> float:
    return PRICE_WITHOUT_K * _share_of_price(neighborhood)


def _share_of_price(neighborhood: Neighborhood) -> float:
    """Among many classes each cut explains little, and the full price would lump them."""
    return min(1, FULL_PRICE_DIMENSIONS / neighborhood.spread_dimensions)


def graph_score(
    neighborhood: Neighborhood, labels: np.ndarray, among: np.ndarray | None = None
) -> float:
    """`0.5 H(C) - H(C | C')`, for the clusters at the two ends of a random edge from `among`."""
    rows = slice(None) if among is None else among
    close = neighborhood.close(labels.max() + 1)[rows]
    starts, ends = labels[rows], labels[close]
    pairs = np.unique(starts[:, None] * (labels.max() + 1) + ends, return_counts=True)[1]
    return float(1.5 * entropy(np.bincount(starts)) - entropy(pairs))


def neighbors_sharing(neighborhood: Neighborhood, labels: np.ndarray) -> np.ndarray:
    """For each node, the share of its plain neighbors that are in its cluster."""
    sizes = np.bincount(labels)
    close = neighborhood.close(len(sizes), plain=True)
    # A cluster of four cannot fill ten places, so only as many count as it could fill.
    counted = np.arange(close.shape[1]) < sizes[labels, None] - 1
    strangers = (counted & (labels[close] != labels[:, None])).sum(axis=1)
    return 1 - strangers / np.maximum(counted.sum(axis=1), 1)


def cluster_quality(neighborhood: Neighborhood, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """How often neighbors share a cluster, from 0 for chance to 1 for always: each, and overall."""
    sizes = np.bincount(labels)
    if len(sizes) == 1:
        return np.zeros(1), 0.0
    agreeing = np.bincount(labels, neighbors_sharing(neighborhood, labels)) / sizes * (sizes > 1)
    chance = (sizes - 1) / (len(labels) - 1)
    overall = sizes @ (agreeing - chance) / (sizes @ (1 - chance))
    return ((agreeing - chance) / (1 - chance)).clip(0, 1), float(np.clip(overall, 0, 1))
