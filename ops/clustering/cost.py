"""The one measure that proposes and chooses clusters, and the two steps that lower it.

A partition costs the share of the variance that it leaves unexplained, as in k-means, plus a price
times the entropy of its sizes. So a cut must explain more the more images it parts, and a large
group is not halved merely for being large. Labels here run from 0, and every one occurs.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.special import entr, xlogy

from covey.ops.clustering.head import membership

PRICE_WITH_K = 0.08
PRICE_WITHOUT_K = 0.23  # Here it alone holds the number of clusters down.
MOST_ROUNDS = 10


def entropy(counts: np.ndarray) -> float:
    """scipy.stats has it too, but takes a third of a second to import."""
    return float(entr(counts / counts.sum()).sum())


def cost(points: np.ndarray, labels: np.ndarray, price: float) -> float:
    sizes = np.bincount(labels)
    offsets = membership(labels) @ points / sizes[:, None] - points.mean(axis=0, dtype=np.float64)
    explained = sizes @ np.square(offsets).sum(axis=1) / len(labels)
    return float(1 - explained / _variance(points) + price * entropy(sizes))


def reassigned(points: np.ndarray, labels: np.ndarray, price: float) -> np.ndarray:
    """Lloyd's rounds, in which a larger cluster draws more. They stop before one is emptied."""
    price *= _variance(points)
    for _ in range(MOST_ROUNDS):
        sizes = np.bincount(labels).astype(np.float32)
        centers = membership(labels) @ points / sizes[:, None]
        draw = (price * np.log(sizes) - np.square(centers).sum(axis=1)) / 2
        nearest = (points @ centers.T + draw).argmax(axis=1)
        if (nearest == labels).all() or not np.bincount(nearest, minlength=len(sizes)).all():
            break
        labels = nearest
    return labels


def merges(
    points: np.ndarray, labels: np.ndarray, price: float | None, up_to: float = np.inf
) -> Iterator[np.ndarray]:
    """Join the groups of `labels` pair by pair. Each step yields the cluster of every group.

    The next pair is the cheapest at `price`, or with None the first that a rising price would join.
    It ends when that cost, or that price, would pass `up_to`.
    """
    sizes = np.bincount(labels).astype(np.float64)
    centers = membership(labels) @ points / sizes[:, None] / np.sqrt(_variance(points))
    products, cluster = centers @ centers.T, np.arange(len(sizes))

    def costs_of(rows: np.ndarray) -> np.ndarray:
        own, both = sizes[rows, None], sizes[rows, None] + sizes
        distances = products.diagonal()[rows, None] + products.diagonal() - 2 * products[rows]
        lost = own * sizes / both * distances
        saved = xlogy(both, both) - xlogy(own, own) - xlogy(sizes, sizes)
        is_other = (cluster == np.arange(len(sizes))) & (cluster != rows[:, None])
        return np.where(is_other, lost / saved if price is None else lost - price * saved, np.inf)

    costs = costs_of(cluster)
    yield cluster.copy()
    for _ in range(len(sizes) - 1):
        kept, ended = pair = list(divmod(int(costs.argmin()), len(sizes)))
        if costs[kept, ended] > up_to:
            return
        shares = sizes[pair] / sizes[pair].sum()
        products[kept] = shares @ products[pair]
        products[:, kept] = products[:, pair] @ shares
        sizes[kept] += sizes[ended]
        cluster[cluster == ended] = kept
        costs[kept] = costs[:, kept] = costs_of(np.array([kept]))[0]
        costs[ended] = costs[:, ended] = np.inf
        yield np.unique(cluster, return_inverse=True)[1]


def merged_down(
    points: np.ndarray, labels: np.ndarray, count: int, price: float | None
) -> np.ndarray:
    """Each point's cluster once `merges` has left `count` of them."""
    steps = merges(points, labels, price)
    return next(itertools.islice(steps, labels.max() + 1 - count, None))[labels]


def _variance(points: np.ndarray) -> float:
    """Of unit vectors."""
    return max(1 - float(np.square(points.mean(axis=0, dtype=np.float64)).sum()), 1e-9)
