"""One start of k-means, for proposals, which make many and settle each afterwards.

scikit-learn's takes longer to import than a small collection takes to cluster, and chooses its
first centers with a pass over the points for each. FAISS's own choices are not greedy, and so
leave many small groups without a center.
"""

import math

import faiss
import numpy as np

MOST_ROUNDS = 25
SETTLED = 1e-4  # A round that lowers the variance left by less than this share is the last.
MOST_CENTERS_AT_ONCE = 16


def quick_means(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A label for each point. Some of the `count` may not occur."""
    points = np.ascontiguousarray(points - points.mean(axis=0), np.float32)
    start = points[_spread_out(points, count, np.random.default_rng(seed))]
    every_point = {"min_points_per_centroid": 1, "max_points_per_centroid": len(points)}
    kmeans = faiss.Kmeans(
        points.shape[1], count, niter=MOST_ROUNDS, early_stop_threshold=SETTLED, **every_point
    )
    kmeans.train(points, init_centroids=start)
    return kmeans.assign(points)[1]


def _spread_out(points: np.ndarray, count: int, random: np.random.Generator) -> list[int]:
    """Greedy k-means++, with the candidates for several centers measured in one product."""
    lengths, tries = np.vecdot(points, points), 2 + int(math.log(count))
    # The product of a row of each is their squared distance.
    ones = np.ones_like(lengths)
    left, right = np.c_[-2 * points, lengths, ones], np.c_[points, ones, lengths]
    chosen = [int(random.integers(len(points)))]
    nearest = right @ left[chosen[0]]
    while len(chosen) < count:
        # Early centers change the odds too much to share them.
        centers = min(1 + len(chosen) // 16, MOST_CENTERS_AT_ONCE, count - len(chosen))
        odds = nearest.clip(1e-30).cumsum(dtype=np.float64)
        drawn = np.searchsorted(odds, odds[-1] * random.random((centers, tries)))
        distances = (left[drawn.ravel()] @ right.T).reshape(centers, tries, -1)
        for candidates, after in zip(drawn, distances, strict=True):
            best = np.minimum(after, nearest, out=after).sum(axis=1).argmin()
            chosen.append(int(candidates[best]))
            nearest = after[best]
    return chosen
