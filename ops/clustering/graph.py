"""The neighbor graph, its communities, and the tree of their merges."""

import itertools
from collections.abc import Iterator

import numpy as np
from graspologic_native import leiden_csr
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components

from covey.ops.clustering.head import membership
from covey.ops.clustering.space import unit


def neighbor_graph(neighbors: np.ndarray, weights: np.ndarray | None = None) -> csr_matrix:
    edges = _edges(neighbors, weights)
    return edges + edges.T


def shared_neighbor_graph(neighbors: np.ndarray) -> csr_matrix:
    """Each edge weighs the Jaccard overlap of its ends' lists, so stray edges count for little."""
    lists = np.c_[np.arange(len(neighbors)), neighbors]
    shared = np.stack(
        [
            (lists[:, :, None] == lists[column][:, None, :]).sum(axis=(1, 2))
            for column in neighbors.T
        ],
        axis=1,
    )
    return neighbor_graph(neighbors, shared / np.maximum(2 * lists.shape[1] - shared, 1))


def linked_pieces(neighbors: np.ndarray, is_link: np.ndarray) -> np.ndarray:
    """Each node's connected component, over only the edges that `is_link` marks."""
    graph = neighbor_graph(neighbors, is_link)
    graph.eliminate_zeros()
    return connected_components(graph)[1]


def communities(graph: csr_matrix, at_least: int, seed: int) -> np.ndarray:
    """Leiden's, at a resolution that gives `at_least` so many."""
    rows = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data.astype(float)
    resolution = max(1, at_least / 12)
    # On a graph with no weight at all, the library panics.
    while graph.data.any() and 2 * at_least <= graph.shape[0] and resolution < graph.shape[0]:
        found = leiden_csr(*rows, graph.shape[0], resolution, iterations=2, seed=seed)[1]
        labels = np.unique([found[node] for node in range(len(found))], return_inverse=True)[1]
        if labels.max() + 1 >= at_least:
            return labels
        resolution *= 1.4
    return np.arange(graph.shape[0])


def merges(
    graph: csr_matrix, points: np.ndarray, labels: np.ndarray, likeness: float, evenness: float
) -> Iterator[np.ndarray]:
    """Merge the groups of `labels` pair by pair. Each step yields the cluster of every group.

    The next pair has the largest
    `log(edges between) - evenness * log(product of volumes) + likeness * cosine of centroids`.
    """
    members = membership(labels)
    links = (members @ graph @ members.T).toarray().astype(np.float64)
    sums = (members @ points).astype(np.float64)
    products = sums @ sums.T
    log_volume = np.log(links.sum(axis=1) + 1e-9)
    length = np.sqrt(products.diagonal()) + 1e-9
    cluster = np.arange(len(links))

    def affinity(rows: np.ndarray | int) -> np.ndarray:
        cosine = products[rows] / np.multiply.outer(length[rows], length)
        volumes = np.add.outer(log_volume[rows], log_volume)
        return np.log(links[rows] + 1e-3) - evenness * volumes + likeness * cosine

    affinities = affinity(cluster)
    np.fill_diagonal(affinities, -np.inf)
    yield cluster.copy()
    for _ in range(len(links) - 1):
        kept, ended = divmod(int(affinities.argmax()), len(links))
        for table in (links, products):
            table[kept] += table[ended]
            table[:, kept] += table[:, ended]
        log_volume[kept] = np.logaddexp(log_volume[kept], log_volume[ended])
        length[kept] = np.sqrt(max(products[kept, kept], 0)) + 1e-9
        cluster[cluster == ended] = kept
        is_other = (cluster == np.arange(len(links))) & (cluster != kept)
        affinities[kept] = affinities[:, kept] = np.where(is_other, affinity(kept), -np.inf)
        affinities[ended] = affinities[:, ended] = -np.inf
        yield np.unique(cluster, return_inverse=True)[1]


def merged_down(
    graph: csr_matrix, points: np.ndarray, labels: np.ndarray, count: int, rule: tuple[float, float]
) -> np.ndarray:
    """Each node's cluster once `merges` has left `count` of them."""
    steps = merges(graph, points, labels, *rule)
    return next(itertools.islice(steps, labels.max() + 1 - count, None))[labels]


def spectral_points(graph: csr_matrix, count: int, seed: int) -> np.ndarray:
    """The leading eigenvectors, roughly: ARPACK stalls when many clusters are well apart."""
    scale = 1 / np.sqrt(np.asarray(graph.sum(axis=1)))
    walk = graph.multiply(scale).multiply(scale.T).tocsr().astype(np.float32)
    shape = (graph.shape[0], min(count + 10, graph.shape[0]))
    basis = np.random.default_rng(seed).standard_normal(shape, np.float32)
    for _ in range(4):
        for _ in range(10):
            basis = (walk @ basis + 0.5 * basis) / 1.5
        basis = np.linalg.qr(basis)[0]
    return unit(basis @ np.linalg.eigh(basis.T @ (walk @ basis))[1][:, -count:])


def _edges(neighbors: np.ndarray, weights: np.ndarray | None) -> csr_matrix:
    count, each = neighbors.shape
    values = np.ones(neighbors.size) if weights is None else weights.ravel()
    starts = np.arange(0, neighbors.size + 1, each)
    return csr_matrix((values, neighbors.ravel(), starts), shape=(count, count), copy=True)
