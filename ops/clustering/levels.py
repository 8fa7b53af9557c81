"""How many clusters there are, and the levels around them."""

import numpy as np

from covey.ops.clustering.cost import PRICE_WITH_K, merged_down, merges, reassigned
from covey.ops.clustering.gaps import SMALLEST_GROUP, cut_at_gaps
from covey.ops.clustering.head import Head, membership
from covey.ops.clustering.linkage import best_count, linked_partition, silhouette, silhouettes
from covey.ops.clustering.neighborhood import Neighborhood, sample_with_each
from covey.ops.clustering.proposals import TRIALS, pieces, propose
from covey.ops.clustering.scoring import level_price, level_score
from covey.ops.clustering.space import by_blocks, unit
from covey.ops.clustering.structure import has_structure, stands_out

FINER_BY = 2.5
SMALLEST_PART = 5
LEAST_FOR_COST = 100  # In a smaller collection, pieces hold several kinds.
FEW = 200  # Up to here, stretching makes groups even in photos of one thing.
CLEARLY_BETTER = 0.04  # In silhouette, which linkage aims at and the cost does not.


def natural_partition(neighborhood: Neighborhood, seed: int) -> np.ndarray:
    """The clusters that the collection has: one, if it has no structure."""
    points = neighborhood.centered.directions(slice(None))
    found = (_among_few if len(neighborhood) <= FEW else _among_many)(neighborhood, points, seed)
    apart = _apart(neighborhood)
    found = apart if found is None else cut_at_gaps(neighborhood, found)
    return apart if apart.max() == found.max() else found  # Gaps draw the better borders.


def partition_into(neighborhood: Neighborhood, n_clusters: int, seed: int) -> np.ndarray:
    """The cost would rather halve a huge group than set a tiny one apart, however clear it is.

    So if wide gaps leave just that many groups, and none of them has parts, those are taken.
    """
    apart = _apart(neighborhood)
    if 1 < n_clusters == apart.max() + 1 == natural_partition(neighborhood, seed).max() + 1:
        return apart
    return propose(neighborhood, n_clusters, seed)


def halves(neighborhood: Neighborhood) -> np.ndarray:
    """0 or 1 for every node, however many there are."""
    sample, _ = neighborhood.sample()
    labels = partition_into(sample, 2, seed=0)
    if sample is neighborhood:
        return labels
    return Head.discriminant(sample.points, labels).predict(neighborhood.points)


def _apart(neighborhood: Neighborhood) -> np.ndarray:
    return cut_at_gaps(neighborhood, np.zeros(len(neighborhood), int))


def _among_few(neighborhood: Neighborhood, points: np.ndarray, seed: int) -> np.ndarray | None:
    """The cost always finds groups here, so linkage says whether there is structure."""
    least = 3  # Two photos are often alike by chance.
    linked = linked_partition(points, neighborhood.plain_neighbors[:, :1], least)
    if not stands_out(points, linked, least, seed):
        return None
    if len(neighborhood) < LEAST_FOR_COST:
        return linked
    level = _cheapest_level(neighborhood, seed)
    return linked if _is_better(neighborhood, points, linked, level, least) else level


def _among_many(neighborhood: Neighborhood, points: np.ndarray, seed: int) -> np.ndarray | None:
    """The cheapest level, unless that lumps small groups or has too many to test."""
    least = 2  # Shots of one scene come out as they are, and so are told from groups by size.
    level = _cheapest_level(neighborhood, seed)
    structured = has_structure(neighborhood, level, seed)
    linked = linked_partition(points, neighborhood.plain_neighbors[:, :1], least)
    lumps = level.max() < linked.max() and _is_better(neighborhood, points, linked, level, least)
    are_groups = np.median(np.bincount(linked)[linked]) >= SMALLEST_GROUP
    if (lumps or structured is None) and are_groups and stands_out(points, linked, least, seed):
        return linked
    return level if structured else None


def _is_better(
    neighborhood: Neighborhood,
    points: np.ndarray,
    linked: np.ndarray,
    level: np.ndarray,
    least: int,
) -> bool:
    if level_score(neighborhood, linked) > level_score(neighborhood, level):
        return True
    return silhouette(points, linked, least) > silhouette(points, level, least) + CLEARLY_BETTER


def _cheapest_level(neighborhood: Neighborhood, seed: int) -> np.ndarray:
    """Pieces, joined until no pair is worth joining.

    Merging on would in time lower the cost again, as a few huge clusters have so little entropy.
    """
    points, found = neighborhood.points, []
    for trial in range(TRIALS):
        labels = pieces(neighborhood, 1, TRIALS * seed + trial)
        for _ in range(2):
            *_, joined = merges(points, labels, None, up_to=level_price(neighborhood))
            labels = reassigned(points, joined[labels], PRICE_WITH_K)
        found.append(labels)
    return _without_strays(points, max(found, key=lambda labels: level_score(neighborhood, labels)))


def _without_strays(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Those too few to be a group join the nearest that is one."""
    sizes = np.bincount(labels)
    is_group = sizes >= min(SMALLEST_GROUP, int(sizes.max()))
    nearest = (points @ unit(membership(labels) @ points)[is_group].T).argmax(axis=1)
    return np.where(is_group[labels], (is_group.cumsum() - 1)[labels], nearest)


def coarser_level(neighborhood: Neighborhood, labels: np.ndarray) -> np.ndarray:
    """Whole clusters joined into at most half as many groups."""
    if labels.max() < 2:
        return np.zeros(len(labels), int)
    rows = sample_with_each(labels)
    points, some = neighborhood.centered[rows], labels[rows]  # Stretching evens out the gaps.
    tree = {step.max() + 1: step for step in merges(points, some, 0)}
    most = max(2, len(tree) // 2)
    judge = silhouettes(points, some, 1)
    return tree[best_count(lambda count: judge(tree[count]), most)][labels]


def finer_level(neighborhood: Neighborhood, labels: np.ndarray, seed: int) -> np.ndarray:
    """Each cluster divided into its own parts. No part spans two clusters."""
    sample, nodes = neighborhood.sample()
    wanted = min(round(FINER_BY * (labels.max() + 1)), len(sample) // SMALLEST_PART)
    parts = np.zeros(len(sample), int)
    if wanted > labels.max() + 1:
        parts = merged_down(sample.points, pieces(sample, wanted, seed), wanted, 0)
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
