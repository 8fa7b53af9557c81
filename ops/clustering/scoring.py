"""Judging a partition without labels. Labels here run from 0, and every one occurs."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.special import entr

from covey.ops.clustering.head import membership
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.space import unit

# Moving a few images across borders changes `partition_score` by up to this much, either way.
SCORE_NOISE = 0.05


@dataclass(frozen=True)
class Geometry:
    """A partition seen as Gaussians of one shape, in the stretched space."""

    # The mean, over clusters, of the log squared Mahalanobis distance to the nearest other. Cutting
    # a natural group in two lowers it, however large the group: k-means' loss rewards such a cut.
    separation: float
    # How much of the collection's volume the clusters explain. Lumping groups lowers it.
    tightness: float
    nearest_cosine: float

    @classmethod
    def of(cls, neighborhood: Neighborhood, labels: np.ndarray) -> Geometry:
        sizes = np.bincount(labels)
        if len(sizes) == 1:
            return cls(0, 0, -1)
        shares = sizes / len(labels)
        means = membership(labels) @ neighborhood.points / sizes[:, None]
        offsets = means - shares @ means
        ridge = (2 * np.trace(neighborhood.covariance) / means.shape[1] + 1e-6) * np.eye(
            means.shape[1]
        )
        total = neighborhood.covariance + ridge
        root = np.linalg.cholesky(total - (offsets.T * shares) @ offsets)
        whitened = scipy.linalg.solve_triangular(root, offsets.T, lower=True, check_finite=False).T
        products = whitened @ whitened.T
        distances = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
        np.fill_diagonal(distances, np.inf)
        cosines = unit(offsets if len(neighborhood.space.lift) else means)
        cosines = cosines @ cosines.T
        np.fill_diagonal(cosines, -1)
        return cls(
            separation=float(np.log(distances.min(axis=1).clip(1e-6)).mean()),
            tightness=float(-np.log(root.diagonal() / np.sqrt(total.diagonal())).sum()),
            nearest_cosine=float(cosines.max(axis=1).mean()),
        )


def entropy(counts: np.ndarray) -> float:
    """scipy.stats has it too, but takes a third of a second to import."""
    return float(entr(counts / counts.sum()).sum())


def evenness(labels: np.ndarray) -> float:
    """Near 1 only if sizes are almost exactly equal. That is no accident, so it is evidence."""
    return float(np.exp((entropy(np.bincount(labels)) - np.log(labels.max() + 1)) / 0.03))


def partition_score(
    neighborhood: Neighborhood, labels: np.ndarray, start: np.ndarray | None = None
) -> float:
    """Higher is better, among partitions into the same number of clusters.

    Sizes that a loss has evened out are no evidence, so they are read from training's `start`.
    """
    shape, sizes = Geometry.of(neighborhood, labels), evenness(labels if start is None else start)
    return shape.separation + 2 * shape.tightness / np.sqrt(labels.max() + 1) + 0.8 * sizes


def level_score(neighborhood: Neighborhood, labels: np.ndarray) -> float:
    """Higher is better, among partitions into any number of clusters."""
    shape = Geometry.of(neighborhood, labels)
    # Few clusters are always far apart. Both of these rise with their number, to offset that.
    crowding = shape.nearest_cosine - 1 / (labels.max() + 1)
    # Two or three sizes can well be equal by chance.
    return shape.separation + crowding + evenness(labels) * (1 - 1 / (labels.max() + 1)) ** 4


def graph_score(
    neighborhood: Neighborhood, labels: np.ndarray, among: np.ndarray | None = None
) -> float:
    """`0.5 H(C) - H(C | C')`, for the clusters at the two ends of a random edge from `among`."""
    rows = slice(None) if among is None else among
    starts, ends = labels[rows], labels[neighborhood.close(labels.max() + 1)[rows]]
    pairs = np.unique(starts[:, None] * (labels.max() + 1) + ends, return_counts=True)[1]
    return float(1.5 * entropy(np.bincount(starts)) - entropy(pairs))


def cluster_quality(neighborhood: Neighborhood, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """How often neighbors share a cluster, from 0 for chance to 1 for always: each, and overall."""
    sizes = np.bincount(labels)
    if len(sizes) == 1:
        return np.zeros(1), 0.0
    close = neighborhood.close(len(sizes), plain=True)
    # A cluster of four cannot fill ten places, so only as many count as it could fill.
    counted = np.arange(close.shape[1]) < np.maximum(sizes[labels, None] - 1, 1)
    agreement = (counted & (labels[close] == labels[:, None])).sum(axis=1) / counted.sum(axis=1)
    agreeing, chance = np.bincount(labels, agreement) / sizes, (sizes - 1) / (len(labels) - 1)
    overall = sizes @ (agreeing - chance) / (sizes @ (1 - chance))
    return ((agreeing - chance) / (1 - chance)).clip(0, 1), float(np.clip(overall, 0, 1))
