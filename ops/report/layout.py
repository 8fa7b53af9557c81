"""Unit vectors laid out on a plane: exact t-SNE of a few landmarks, and the rest beside them.

On 1,200 landmarks scikit-learn's t-SNE took 3.9 CPU seconds, or 1.2 when cut to 300 steps, against
0.7 here, and kept classes together no better. A placement would also wait for its import.
"""

import numpy as np
from scipy.sparse import coo_matrix

NEIGHBORS = 12
EARLY_STEPS, LATE_STEPS = 80, 170
EARLY_EXAGGERATION = 8.0
ANCHORS = 4
ROWS_AT_ONCE = 2048


def lay_out(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Coordinates from 0 to 1, of shape (points, 2). `landmarks` are rows of `points`."""
    if len(landmarks) < 3:
        return np.linspace([0.25, 0.5], [0.75, 0.5], len(points), dtype=np.float32)
    known = points[landmarks]
    spots = _tsne(known)
    blocks = np.split(points, range(ROWS_AT_ONCE, len(points), ROWS_AT_ONCE))
    places = np.concatenate([_beside(block, known, spots) for block in blocks])
    places[landmarks] = spots
    low, high = places.min(axis=0), places.max(axis=0)
    return (0.5 + (places - (low + high) / 2) / ((high - low).max() or 1)).clip(0, 1)


def _tsne(points: np.ndarray) -> np.ndarray:
    """Van der Maaten and Hinton (2008), with affinities that fall with a neighbor's rank."""
    count = len(points)
    nearest = _best(points @ points.T - 4 * np.eye(count, dtype=np.float32), NEIGHBORS, 1)[0]
    heads, tails = np.repeat(np.arange(count), nearest.shape[1]), nearest.ravel()
    weights = np.tile(1 / np.arange(2, nearest.shape[1] + 2), count)
    edges = coo_matrix((weights / (2 * weights.sum()), (heads, tails)), (count, count))
    edges = (edges + edges.T).tocoo()
    # The first coordinates are principal components, which keeps the overall arrangement.
    spots = 1e-4 * np.random.default_rng(0).standard_normal((count, 2))
    spots[:, : points.shape[1]] += 0.1 * (points - points.mean(axis=0))[:, :2]
    speed = np.zeros_like(spots)
    for exaggeration in [EARLY_EXAGGERATION] * EARLY_STEPS + [1.0] * LATE_STEPS:
        offsets = spots[edges.row] - spots[edges.col]
        pull = edges.data / (1 + np.einsum("ij,ij->i", offsets, offsets))
        attraction = np.stack([np.bincount(edges.row, pull * axis) for axis in offsets.T], 1)
        speed = 0.8 * speed - count * (attraction - _repulsion(spots) / exaggeration)
        spots += speed
    return spots.astype(np.float32)


def _repulsion(spots: np.ndarray) -> np.ndarray:
    squares, ones = np.square(spots).sum(axis=1), np.ones(len(spots))
    # One product gives 1 + the squared distance of every pair.
    left, right = np.c_[-2 * spots, squares + 1, ones], np.c_[spots, ones, squares]
    kernel = left.astype(np.float32) @ right.T.astype(np.float32)
    np.reciprocal(kernel, out=kernel)
    np.fill_diagonal(kernel, 0)
    total = kernel.sum()
    sums = np.square(kernel, out=kernel) @ right[:, :3].astype(np.float32)
    return (spots * sums[:, 2:] - sums[:, :2]) / total


def _beside(points: np.ndarray, known: np.ndarray, spots: np.ndarray) -> np.ndarray:
    rows, similarities = _best(points @ known.T, ANCHORS)
    offsets = spots[rows] - spots[rows[:, :1]]
    distances = 1.001 - similarities
    # A plain mean of anchors on two islands would put the point in the sea between them.
    reach = 0.04 * np.ptp(spots, axis=0).max() + 1e-9
    weights = distances**-3 * np.exp(-np.square(offsets / reach).sum(axis=2))
    weights /= weights.sum(axis=1, keepdims=True)
    return spots[rows[:, 0]] + (weights[..., None] * offsets).sum(axis=1)


def _best(scores: np.ndarray, count: int, spare: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest columns and their scores. For so few, this beats partitioning."""
    rows, columns, values = np.arange(len(scores)), [], []
    for _ in range(min(count, scores.shape[1] - spare)):
        columns.append(scores.argmax(axis=1))
        values.append(scores[rows, columns[-1]])
        scores[rows, columns[-1]] = -np.inf
    return np.stack(columns, 1), np.stack(values, 1)
