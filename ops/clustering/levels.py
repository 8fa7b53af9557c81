"""How many clusters there are, and the levels around them."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix

from covey.ops.clustering.gaps import SMALLEST_GROUP, cut_at_gaps
from covey.ops.clustering.graph import (
    communities,
    merged_down,
    merges,
    neighbor_graph,
    shared_neighbor_graph,
)
from covey.ops.clustering.head import membership
from covey.ops.clustering.linkage import best_count, linked_partition, silhouette
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.proposals import is_complete, kmeans, polished
from covey.ops.clustering.scoring import evenness, level_score
from covey.ops.clustering.space import by_blocks, unit
from covey.ops.clustering.structure import has_structure, stands_out

MERGE_RULE = (30, 1)
MOST_EVEN = 40  # Past this, k-means is too seldom right.
FINER_BY = 2.5
SMALLEST_PART = 5
LEAST_FOR_GRAPH = 100  # In a smaller collection, most of 15 neighbors are of other kinds.
FEW = 200  # Up to here, stretching makes communities even in photos of one thing.
CLEARLY_BETTER = 0.04  # In silhouette, which linkage aims at and the graph does not.


def natural_partition(neighborhood: Neighborhood, seed: int) -> np.ndarray:
    """The clusters that the collection has: one, if it has no structure."""
    points = neighborhood.centered.directions(slice(None))
    found = (_among_few if len(neighborhood) <= FEW else _among_many)(neighborhood, points, seed)
    return cut_at_gaps(neighborhood, np.zeros(len(neighborhood), int) if found is None else found)


def _among_few(neighborhood: Neighborhood, points: np.ndarray, seed: int) -> np.ndarray | None:
    """The graph always has communities here, so linkage says whether there is structure."""
    least = 3  # Two photos are often alike by chance.
    linked = linked_partition(points, neighborhood.plain_neighbors[:, :1], least)
    if not stands_out(points, linked, least, seed):
        return None
    if len(neighborhood) < LEAST_FOR_GRAPH:
        return linked
    level = _graph_level(neighborhood, seed)
    return linked if _is_clearly_better(points, linked, level, least) else level


def _among_many(neighborhood: Neighborhood, points: np.ndarray, seed: int) -> np.ndarray | None:
    """The graph's level, unless that lumps small groups or has too many to test."""
    least = 2  # Shots of one scene come out as they are, and so are told from groups by size.
    level = _graph_level(neighborhood, seed)
    structured = has_structure(neighborhood, level, seed)
    linked = linked_partition(points, neighborhood.plain_neighbors[:, :1], least)
    lumps = level.max() < linked.max() and _is_clearly_better(points, linked, level, least)
    are_groups = np.median(np.bincount(linked)[linked]) >= SMALLEST_GROUP
    if (lumps or structured is None) and are_groups and stands_out(points, linked, least, seed):
        return linked
    return level if structured else None


def _is_clearly_better(
    points: np.ndarray, linked: np.ndarray, level: np.ndarray, least: int
) -> bool:
    return silhouette(points, linked, least) > silhouette(points, level, least) + CLEARLY_BETTER


def _graph_level(neighborhood: Neighborhood, seed: int) -> np.ndarray:
    """The level of the merge tree that scores best."""
    graph = shared_neighbor_graph(neighborhood.neighbors[:, :15])
    wanted = min(len(neighborhood) // 12, round(1.8 * np.sqrt(len(neighborhood))) + 20)
    groups = communities(graph, wanted, seed)
    level = _best_level(neighborhood, graph, groups, groups.max() + 1)
    rivals = [level, *_even_rivals(neighborhood, level.max() + 1, seed)]
    return polished(neighborhood, max(rivals, key=lambda labels: level_score(neighborhood, labels)))


def _even_rivals(neighborhood: Neighborhood, near: int, seed: int) -> Iterator[np.ndarray]:
    """The tree may join two classes before it joins one's two looks. If the classes are of one
    size, k-means does better, and shows it by finding such sizes."""
    for count in np.unique(np.linspace(0.5 * near, 1.15 * near, 10).round().astype(int)):
        if 3 <= count <= min(MOST_EVEN, len(neighborhood) // 10):
            labels = kmeans(neighborhood.main_coordinates(count), count, 3, seed).labels_.astype(
                int
            )
            if is_complete(labels, count) and evenness(labels) > 0.4:
                yield labels


def coarser_level(neighborhood: Neighborhood, labels: np.ndarray) -> np.ndarray:
    """Whole clusters joined into at most half as many groups."""
    if labels.max() < 2:
        return np.zeros(len(labels), int)
    graph = neighbor_graph(neighborhood.close(labels.max() + 1))
    return _best_level(neighborhood, graph, labels, max(2, (labels.max() + 1) // 2))


def finer_level(neighborhood: Neighborhood, labels: np.ndarray, seed: int) -> np.ndarray:
    """Each cluster divided into its own parts. No part spans two clusters."""
    sample, nodes = neighborhood.sample()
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
            nearest = np.unique(
                _nearest_center(neighborhood.points, rows, centers), return_inverse=True
            )[1]
        finer[rows] = first + nearest
        first += nearest.max() + 1
    return finer


def _nearest_center(points: np.ndarray, rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return by_blocks(lambda block: (points[rows[block]] @ centers.T).argmax(axis=1), len(rows))


def _best_level(
    neighborhood: Neighborhood, graph: csr_matrix, groups: np.ndarray, most: int
) -> np.ndarray:
    tree = {
        step.max() + 1: step for step in merges(graph, neighborhood.points, groups, *MERGE_RULE)
    }
    return tree[best_count(lambda count: level_score(neighborhood, tree[count][groups]), most)][
        groups
    ]
