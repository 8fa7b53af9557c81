"""Nearest neighbors by inner product, with FAISS: exact when few, approximate when many."""

import functools
import math
from typing import Any

import faiss
import numpy as np

EXACT_UP_TO = 50_000
EXACT_UP_TO_ON_GPU = 2_000_000
LISTS_PROBED = 24


def uses_gpu() -> bool:
    return faiss.get_num_gpus() > 0


def is_exact(count: int) -> bool:
    return count <= (EXACT_UP_TO_ON_GPU if uses_gpu() else EXACT_UP_TO)


def search(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `points` for each query, best first, and their inner products. Always exact."""
    points, queries = (np.ascontiguousarray(array, np.float32) for array in (points, queries))
    count = min(count, len(points))
    if uses_gpu():
        found = faiss.knn_gpu(_gpu(), queries, points, count, metric=faiss.METRIC_INNER_PRODUCT)
    else:
        found = faiss.knn(queries, points, count, metric=faiss.METRIC_INNER_PRODUCT)
    return found[1], found[0]


def nearest_neighbors(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` other rows for each row, best first, and their inner products."""
    if is_exact(len(points)):
        rows, similarities = search(points, points, count + 1)
    else:
        rows, similarities = _approximate(np.ascontiguousarray(points, np.float32), count + 1)
    # Among equal vectors a row need not come first in its own results, or be there at all.
    dropped = rows == np.arange(len(rows))[:, None]
    dropped[:, -1] |= ~dropped.any(axis=1)
    shape = (len(rows), rows.shape[1] - 1)
    return rows[~dropped].reshape(shape), similarities[~dropped].reshape(shape)


def _approximate(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    lists = round(2 * math.sqrt(len(points)))
    centers = faiss.IndexFlatIP(points.shape[1])
    index = faiss.IndexIVFFlat(centers, points.shape[1], lists, faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid, index.cp.niter = 64, 8
    index.nprobe = LISTS_PROBED
    index.train(points)
    index.add(points)
    similarities, rows = index.search(points, count)
    if (short := (rows < 0).any(axis=1)).any():  # NumPy would read -1 as the last row.
        rows[short], similarities[short] = search(points, points[short], count)
    return rows, similarities


@functools.cache
def _gpu() -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(256 << 20)  # Training needs the rest.
    return resources
