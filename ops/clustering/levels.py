"""A hierarchy over the neighbor graph: how many clusters there are, and the levels around them."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from covey.ops.clustering.graph import (
    communities,
    linked_pieces,
    merged_down,
    merges,
    neighbor_graph,
    shared_neighbor_graph,
)
from covey.ops.clustering.head import membership
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.proposals import is_complete, kmeans
from covey.ops.clustering.scoring import evenness, level_score
from covey.ops.clustering.space import by_blocks, unit

MERGE_RULE = (30, 1)
LEVELS_TRIED = 40
MOST_EVEN = 40  # Past this, k-means is too seldom right.
FINER_BY = 2.5
SMALLEST_PART = 5
WIDE_GAP = 3.0  # Squared distance between centers, in variances of the looser group.


def natural_partition(hood: Neighborhood, seed: int) -> np.ndarray:
    """The level of the merge tree that scores best."""
    if len(hood) < 4:
        return np.zeros(len(hood), int)
    graph = shared_neighbor_graph(hood.neighbors[:, : np.clip(len(hood) // 5, 2, 15)])
    wanted = min(len(hood) // (4 if len(hood) < 100 else 12), round(1.8 * np.sqrt(len(hood))) + 20)
    groups = communities(graph, max(2, wanted), seed)
    level = _best_level(hood, graph, groups, min(groups.max() + 1, len(hood) // 2))
    rivals = [level, *_even_rivals(hood, level.max() + 1, seed)]
    return _cut_at_gaps(hood, max(rivals, key=lambda labels: level_score(hood, labels)))


def _even_rivals(hood: Neighborhood, near: int, seed: int) -> Iterator[np.ndarray]:
    """The tree may join two classes before it joins one's two looks. If the classes are of one
    size, k-means does better, and shows it by finding such sizes."""
    for count in np.unique(np.linspace(0.5 * near, 1.15 * near, 10).round().astype(int)):
        if 3 <= count <= min(MOST_EVEN, len(hood) // 10):
            labels = kmeans(hood.telling(count), count, 3, seed).labels_.astype(int)
            if is_complete(labels, count) and evenness(labels) > 0.4:
                yield labels


def _cut_at_gaps(hood: Neighborhood, labels: np.ndarray) -> np.ndarray:
    """Two groups with a wide gap between them are two, even if all others are farther apart."""
    close = hood.plain_neighbors[:, : SMALLEST_PART - 1]
    pieces = linked_pieces(close, labels[close] == labels[:, None])
    sizes = np.bincount(pieces)
    means = membership(pieces) @ hood.centered[:] / sizes[:, None]
    variances = 1 - np.square(means).sum(axis=1)
    labels = labels.copy()
    for cluster in range(labels.max() + 1):
        rows = np.flatnonzero(labels == cluster)
        large = np.unique(pieces[rows][sizes[pieces[rows]] >= SMALLEST_PART])
        if len(large) < 2:
            continue
        spread = np.maximum.outer(variances[large], variances[large])
        part = connected_components(cdist(means[large], means[large]) ** 2 < WIDE_GAP * spread)[1]
        nearest = part[cdist(hood.centered[rows], means[large]).argmin(axis=1)]
        labels[rows] = np.where(nearest == 0, cluster, labels.max() + nearest)
    return np.unique(labels, return_inverse=True)[1]


def coarser_level(hood: Neighborhood, labels: np.ndarray) -> np.ndarray:
    """Whole clusters joined into at most half as many groups."""
    if labels.max() < 2:
        return np.zeros(len(labels), int)
    graph = neighbor_graph(hood.close(labels.max() + 1))
    return _best_level(hood, graph, labels, max(2, (labels.max() + 1) // 2))


def finer_level(hood: Neighborhood, labels: np.ndarray, seed: int) -> np.ndarray:
    """Each cluster divided into its own parts. No part spans two clusters."""
    sample, nodes = hood.sample()
    wanted = min(round(FINER_BY * (labels.max() + 1)), len(sample) // SMALLEST_PART)
    parts = np.zeros(len(sample), int)
    if wanted > labels.max() + 1:
        graph = neighbor_graph(sample.neighbors[:, :15])
        groups = communities(graph, wanted, seed)
        parts = merged_down(graph, sample.points, groups, wanted, (12, 2))
    finer, first = np.zeros(len(labels), int), 0
    for cluster in range(labels.max() + 1):
        inside = labels[nodes] == cluster
        sizes = np.bincount(parts[inside], minlength=1)
        # The slivers of parts that lie mostly in other clusters are no parts of this one.
        real = (sizes >= SMALLEST_PART) & (2 * sizes >= np.bincount(parts)[: len(sizes)])
        rows, nearest = np.flatnonzero(labels == cluster), np.zeros(1, int)
        if real.sum() > 1:
            centers = unit((membership(parts[inside]) @ sample.points[inside])[real])
            nearest = np.unique(_nearest_center(hood.points, rows, centers), return_inverse=True)[1]
        finer[rows] = first + nearest
        first += nearest.max() + 1
    return finer


def _nearest_center(points: np.ndarray, rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return by_blocks(lambda block: (points[rows[block]] @ centers.T).argmax(axis=1), len(rows))


def _best_level(hood: Neighborhood, graph: csr_matrix, groups: np.ndarray, most: int) -> np.ndarray:
    tree = {step.max() + 1: step for step in merges(graph, hood.points, groups, *MERGE_RULE)}
    scores: dict[int, float] = {}

    def best_of(counts: Iterable[int]) -> int:
        scores.update({n: level_score(hood, tree[n][groups]) for n in counts if n not in scores})
        return max(scores, key=scores.__getitem__)

    tried = np.unique(np.geomspace(2, most, LEVELS_TRIED).round().astype(int))
    near = int(np.searchsorted(tried, best_of(tried)))
    between = np.linspace(tried[max(near - 1, 0)], tried[min(near + 1, len(tried) - 1)], 15)
    return tree[best_of(between.round().astype(int))][groups]
