"""Partitions into k clusters, by methods that fail in different ways."""

from collections.abc import Iterator

import numpy as np

from covey.ops.clustering.graph import (
    communities,
    merged_down,
    neighbor_graph,
    shared_neighbor_graph,
    spectral_points,
)
from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import SAMPLE, Neighborhood, spread_sample
from covey.ops.clustering.pseudo_labels import choose_pseudo_labels
from covey.ops.clustering.scoring import partition_score
from covey.ops.clustering.space import by_blocks, unit
from covey.ops.methods.kmeans import kmeans
from covey.ops.parallel import serial_blas

# (likeness, evenness) for `merges`: from joining what looks alike to joining what is small.
MERGE_RULES = ((30, 1), (6, 1), (12, 2), (6, 3), (20, 5))
POLISHING_ROUNDS = 2


def plain_kmeans(vectors: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """What users write by hand: ten starts on unit vectors. Many are sampled to fit it."""
    fitted = kmeans(unit(vectors[spread_sample(len(vectors), SAMPLE)]), n_clusters, 10, seed)
    with serial_blas():
        return by_blocks(lambda rows: fitted.predict(unit(vectors[rows])), len(vectors))


def ranked_proposals(neighborhood: Neighborhood, n_clusters: int, seed: int) -> list[np.ndarray]:
    """Different partitions that use every cluster, the best by the label-free score first."""
    if n_clusters in (1, len(neighborhood)):
        return [np.arange(len(neighborhood)) % n_clusters]
    complete = filter(
        lambda labels: is_complete(labels, n_clusters), _raw(neighborhood, n_clusters, seed)
    )
    distinct = _distinct([polished(neighborhood, labels) for labels in _distinct(list(complete))])
    return sorted(distinct, key=lambda labels: -partition_score(neighborhood, labels))


def best_proposal(neighborhood: Neighborhood, n_clusters: int, seed: int) -> np.ndarray:
    sample, _ = neighborhood.sample()
    labels = ranked_proposals(sample, n_clusters, seed)[0]
    return (
        labels
        if sample is neighborhood
        else Head.discriminant(sample.points, labels).predict(neighborhood.points)
    )


def is_complete(labels: np.ndarray, n_clusters: int) -> bool:
    return bool(np.bincount(labels, minlength=n_clusters).all())


def polished(neighborhood: Neighborhood, labels: np.ndarray) -> np.ndarray:
    """Redraw the boundaries from the cores of the clusters, unless that would empty one."""
    n_clusters = labels.max() + 1
    for _ in range(POLISHING_ROUNDS):
        core = choose_pseudo_labels(labels, np.ones(len(labels)), neighborhood.close(n_clusters))
        redrawn = Head.discriminant(neighborhood.points[core.nodes], core.labels).predict(
            neighborhood.points
        )
        if not is_complete(redrawn, n_clusters) or (redrawn == labels).all():
            break
        labels = redrawn
    return labels


def _raw(neighborhood: Neighborhood, n_clusters: int, seed: int) -> Iterator[np.ndarray]:
    for start in range(2):
        yield kmeans(
            neighborhood.main_coordinates(n_clusters), n_clusters, 2, seed + start
        ).labels_.astype(int)
    room = max(2, len(neighborhood) // n_clusters)
    wide = neighbor_graph(neighborhood.neighbors[:, :room])
    for graph in (wide, neighbor_graph(neighborhood.close(n_clusters, plain=True))):
        yield kmeans(spectral_points(graph, n_clusters, seed), n_clusters, 2, seed).labels_.astype(
            int
        )
    for graph, spare in (
        (shared_neighbor_graph(neighborhood.neighbors[:, : min(15, room)]), 1.5),
        (wide, 3),
    ):
        groups = communities(graph, n_clusters + min(round(spare * n_clusters), 120), seed)
        for rule in MERGE_RULES:
            yield merged_down(graph, neighborhood.points, groups, n_clusters, rule)


def _distinct(partitions: list[np.ndarray]) -> list[np.ndarray]:
    """Without those that differ from an earlier one only in names and a few images."""
    kept: list[np.ndarray] = []
    for labels in partitions:
        if not any(_nearly_equal(labels, other) for other in kept):
            kept.append(labels)
    return kept


def _nearly_equal(first: np.ndarray, second: np.ndarray) -> bool:
    pairs = np.sort(np.unique(first * (second.max() + 1) + second, return_counts=True)[1])
    return pairs[: -(first.max() + 1)].sum() <= 0.002 * len(first)
