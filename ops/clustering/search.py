"""Nearest neighbors by inner product, with FAISS: exact when few, approximate when many."""

from itertools import combinations_with_replacement

import faiss
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from covey.ops.clustering.gpu_search import MOST_NEIGHBORS, search_on_gpu, uses_gpu
from covey.ops.clustering.inverted_lists import InvertedLists
from covey.ops.clustering.outlines import SHORTLIST, best_listed, outlined
from covey.ops.parallel import in_threads

EXACT_UP_TO = 20_000
EXACT_UP_TO_ON_GPU = 2_000_000
TRIAL_QUERIES = 1000
JUDGED_NEIGHBORS = 10  # Any more are spares, to stand in for copies.
QUERIES_AT_ONCE = 16_384
BLOCK = 500
LONG = 192  # With fewer values, a product is cheaper than turning it over.

# FAISS uses no matrix product until the queries hold this many values. With its own 128,000, a
# thousand short queries took eleven times as long.
faiss.cvar.distance_compute_blas_threshold = 4096


def is_exact(count: int) -> bool:
    return count <= (EXACT_UP_TO_ON_GPU if uses_gpu() else EXACT_UP_TO)


def search(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `points` for each query, best first, and their inner products. Always exact."""
    points, queries = (np.ascontiguousarray(array, np.float32) for array in (points, queries))
    count = min(count, len(points))
    if 0 < count <= MOST_NEIGHBORS and len(queries) and uses_gpu():
        found = search_on_gpu(points, queries, count)
    else:
        found = faiss.knn(queries, points, count, metric=faiss.METRIC_INNER_PRODUCT)
    return found[1], found[0]


def nearest_neighbors(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` other rows for each row, best first, and their inner products."""
    points = np.ascontiguousarray(points, np.float32)
    if not is_exact(len(points)):
        return _approximate(points, count)
    if len(points) > BLOCK and points.shape[1] >= LONG and not uses_gpu():
        return _by_halves(points, min(count, len(points) - 1))
    return exact_neighbors(points, slice(None), count)


def exact_neighbors(
    points: np.ndarray, rows: np.ndarray | slice, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The same for only some `rows`, however many points there are."""
    return _without(np.arange(len(points))[rows], *search(points, points[rows], count + 1))


def linked_pieces(neighbors: np.ndarray, is_link: np.ndarray) -> np.ndarray:
    """Each node's connected component, over only the edges that `is_link` marks."""
    edges = np.nonzero(is_link)[0], neighbors[is_link]
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(len(neighbors),) * 2)
    return connected_components(graph, directed=False)[1]


def recall(points: np.ndarray, neighbors: np.ndarray) -> float:
    """The share of true neighbors that were found, for rows on which no search was tuned."""
    rows = _trial_rows(len(points), seed=1)
    true = exact_neighbors(points, rows, neighbors.shape[1])[0]
    return float((true[:, :, None] == neighbors[rows, None, :]).any(axis=2).mean())


def _without(
    own: np.ndarray, rows: np.ndarray, similarities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # Among equal vectors a row need not come first in its own results, or be there at all.
    dropped = rows == own[:, None]
    dropped[:, -1] |= ~dropped.any(axis=1)
    shape = (len(rows), rows.shape[1] - 1)
    return rows[~dropped].reshape(shape), similarities[~dropped].reshape(shape)


def _trial_rows(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).choice(count, min(count, TRIAL_QUERIES), replace=False)


def _by_halves(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Exact. Each product of two blocks serves both, which FAISS would work out twice."""
    best, rows = faiss.ResultHeap(len(points), count + 1, keep_max=True), np.arange(len(points))
    blocks = [slice(start, start + BLOCK) for start in range(0, len(points), BLOCK)]

    def product(pair: tuple[slice, slice]) -> tuple[slice, slice, np.ndarray]:
        return *pair, points[pair[0]] @ points[pair[1]].T

    with threadpool_limits(1):
        for first, second, scores in in_threads(product, combinations_with_replacement(blocks, 2)):
            best.add_result_subset(rows[first], scores, rows[second])
            if first != second:
                best.add_result_subset(rows[second], scores.T, rows[first])
        best.finalize()
    return _without(rows, best.I, best.D)


def _approximate(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    trial = _trial_rows(len(points), seed=0)
    true = exact_neighbors(points, trial, min(count, JUDGED_NEIGHBORS))[0]
    shortlist = max(SHORTLIST, count + 1)
    outlines, is_listed = outlined(points, trial, true, shortlist)
    index = InvertedLists.of(outlines)
    lists = index.lists_needed(outlines[trial], true, is_listed)
    rows = np.empty((len(points), count), np.int32)
    similarities = np.empty(rows.shape, np.float32)

    def fill(own: np.ndarray) -> None:
        faiss.omp_set_num_threads(1)  # It holds for this thread only.
        if outlines is points:
            found = index.search(points[own], count + 1, lists)
        else:
            listed = index.search(outlines[own], shortlist, lists)[0]
            found = best_listed(points, own, listed, count + 1)
        rows[own], similarities[own] = _without(own, *found)

    # Queries from the same lists open the same lists, which makes the products large.
    order = np.concatenate(index.members)
    with threadpool_limits(1):
        list(in_threads(fill, np.split(order, range(QUERIES_AT_ONCE, len(order), QUERIES_AT_ONCE))))
    if len(short := np.flatnonzero(rows[:, -1] < 0)):  # NumPy would read -1 as the last row.
        rows[short], similarities[short] = exact_neighbors(points, short, count)
    return rows, similarities
