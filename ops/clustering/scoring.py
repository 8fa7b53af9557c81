"""Judging a partition without labels. Labels here run from 0, and every one occurs."""

import numpy as np

from covey.ops.clustering.cost import PRICE_WITH_K, PRICE_WITHOUT_K, cost, entropy
from covey.ops.clustering.neighborhood import Neighborhood

# Training draws borders better than centers do, yet lowers `partition_score` by up to this much.
SCORE_NOISE = 0.02


def partition_score(neighborhood: Neighborhood, labels: np.ndarray) -> float:
    """Higher is better, among partitions into the same number of clusters."""
    return 1 - cost(neighborhood.points, labels, PRICE_WITH_K)


def level_score(neighborhood: Neighborhood, labels: np.ndarray) -> float:
    """Higher is better, among partitions into any number of clusters."""
    return 1 - cost(neighborhood.points, labels, PRICE_WITHOUT_K)


def graph_score(
    neighborhood: Neighborhood, labels: np.ndarray, among: np.ndarray | None = None
) -> float:
    """`0.5 H(C) - H(C | C')`, for the clusters at the two ends of a random edge from `among`."""
    rows = slice(None) if among is None else among
    starts, ends = labels[rows], labels[neighborhood.close(labels.max() + 1)[rows]]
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


def neighbor_agreement(neighborhood: Neighborhood, labels: np.ndarray) -> float:
    """How often neighbors share a cluster, from 0 for chance to 1 for always."""
    if not labels.any():
        return 0.0
    others = np.bincount(labels)[labels] - 1
    agreeing = np.mean(neighbors_sharing(neighborhood, labels) * (others > 0))
    chance = others.mean() / (len(labels) - 1)
    return float(np.clip((agreeing - chance) / (1 - chance), 0, 1))
