"""Carrying a published clustering on: its ids, its corrections, and its place unless beaten."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.scoring import level_score, partition_score
from covey.ops.curation.corrections import Wishes
from covey.ops.curation.matching import inherited_ids, shared_members

UNNUMBERED = 2**40  # New clusters count from here until they are given ids.
# Every earlier image that changes its id breaks someone's join. This is the price, in units of
# score, if all of them did.
CHANGE_COST = 1.0
# An earlier image leaves its cluster only when the head finds another this much likelier.
RELUCTANCE = 4.0
COLLAPSED = 0.5
CLEARLY_WORSE = 0.1


@dataclass(frozen=True)
class Earlier:
    """What the published version and the corrections say of each node."""

    clusters: np.ndarray  # -1 for a node that has none.
    moved: np.ndarray  # Whether a person put it there.
    wishes: Wishes

    @classmethod
    def of(cls, hood: Neighborhood, ids: pd.Index, published: pd.Series, wishes: Wishes) -> "Earlier":
        """`ids` name the neighborhood's input vectors. A near-copy can speak for its original."""
        clusters, moved = np.full(len(hood), -1), np.zeros(len(hood), bool)
        by_row = published.reindex(ids, fill_value=-1).to_numpy()
        for rows in (np.flatnonzero(by_row >= 0), hood.rows[by_row[hood.rows] >= 0]):
            clusters[hood.node_of[rows]] = by_row[rows]
        pins = pd.Series(wishes.pins, dtype="int64").reindex(ids, fill_value=-1).to_numpy()
        clusters[hood.node_of[pins >= 0]] = pins[pins >= 0]
        moved[hood.node_of[pins >= 0]] = True
        return cls(clusters, moved, wishes)

    @property
    def known(self) -> np.ndarray:
        return self.clusters >= 0

    def extended(self, hood: Neighborhood) -> np.ndarray:
        """The published partition, with the new nodes placed in it."""
        return _filled(hood, self.clusters)

    def changed_share(self, clusters: np.ndarray) -> float:
        return float(np.mean(clusters[self.known] != self.clusters[self.known]))


def carry_on(
    hood: Neighborhood, fresh: np.ndarray, earlier: Earlier, *, auto: bool, prefer_published: bool
) -> np.ndarray:
    """A cluster id for each node, given a `fresh` partition that knows nothing of the past."""
    if not earlier.known.any():
        return fresh + UNNUMBERED
    fresh = with_earlier_ids(hood, fresh, earlier, keep_named=auto or prefer_published)
    if not prefer_published:
        return fresh
    score = level_score if auto else partition_score

    def worth(clusters: np.ndarray) -> float:
        return score(hood, compact(clusters)) - CHANGE_COST * earlier.changed_share(clusters)

    best = earlier.extended(hood)
    if not auto:
        return fresh if worth(fresh) > worth(best) else best
    # One change at a time, so that a new kind of image gets a cluster and the rest stay put.
    steps = [fresh == born for born in np.unique(fresh[fresh >= UNNUMBERED])]
    steps += [best == ended for ended in np.setdiff1d(best, fresh)]
    best_worth = worth(best)
    for nodes in steps:
        candidate = np.where(nodes, fresh, best)
        if (candidate_worth := worth(candidate)) > best_worth:
            best, best_worth = candidate, candidate_worth
    return fresh if worth(fresh) > best_worth else best


def with_earlier_ids(
    hood: Neighborhood, fresh: np.ndarray, earlier: Earlier, *, keep_named: bool
) -> np.ndarray:
    """`fresh` under the ids of the clusters that it continues, and obeying the corrections."""
    wishes = earlier.wishes
    targets = set(wishes.pins.values())
    inherited = inherited_ids(earlier.clusters, fresh, set(wishes.names) | targets)
    clusters = np.array([inherited.get(new, new + UNNUMBERED) for new in range(fresh.max() + 1)])[fresh]
    wanted = targets | set(wishes.names) if keep_named else targets
    kept = np.isin(earlier.clusters, list(wishes.shaped | (wanted - set(inherited.values()))))
    if kept.any():
        # A fresh cluster that mostly covers kept ones is their double: its other nodes are placed.
        covered = pd.Series(kept[earlier.known]).groupby(clusters[earlier.known]).mean()
        doubles = covered.index[covered > 0.5]
        clusters = np.where(kept, earlier.clusters, np.where(np.isin(clusters, doubles), -1, clusters))
    return _filled(hood, np.where(earlier.moved, earlier.clusters, clusters))


def settle(
    hood: Neighborhood,
    first: np.ndarray,
    head: Head,
    points: np.ndarray,
    stayed: np.ndarray,
    shaped: np.ndarray,
    moved: np.ndarray,
) -> np.ndarray:
    """The head's labels, but for nodes that have reason to keep their `first` one.

    Those that `stayed` in their published cluster leave it reluctantly. Those in a cluster that a
    person `shaped` leave it only after a neighbor that a person `moved`, which never leaves.
    """
    labels = head.predict(points)
    odds = head.probability_of(points, labels) / (head.probability_of(points, first) + 1e-12)
    close = hood.close(len(head))
    follows = (moved[close] & (first[close] == labels[:, None])).any(axis=1)
    return np.where(moved | (stayed & ~follows & (shaped | (odds < RELUCTANCE))), first, labels)


def reason_to_hold_back(hood: Neighborhood, clusters: np.ndarray, earlier: Earlier, *, auto: bool) -> str:
    """Why `clusters` must not replace the published ones, or nothing. Both are judged on `hood`."""
    counts = shared_members(earlier.clusters, clusters)
    if counts.empty:
        return ""
    before, after = (_effective_count(counts.sum(axis=axis).to_numpy()) for axis in (1, 0))
    if after <= COLLAPSED * before:
        return f"it packs the earlier images into about {after:.0f} cluster(s), from {before:.0f}"
    score = level_score if auto else partition_score
    new, old = (score(hood, compact(labels)) for labels in (clusters, earlier.extended(hood)))
    if new < old - CLEARLY_WORSE:
        return f"its label-free score is {new:.2f}, against {old:.2f} for the published one"
    return ""


def compact(clusters: np.ndarray) -> np.ndarray:
    return np.unique(clusters, return_inverse=True)[1]


def _filled(hood: Neighborhood, clusters: np.ndarray) -> np.ndarray:
    known = clusters >= 0
    ids, labels = np.unique(clusters[known], return_inverse=True)
    filled = clusters.copy()
    filled[~known] = ids[Head.discriminant(hood.points[known], labels).predict(hood.points[~known])]
    return filled


def _effective_count(sizes: np.ndarray) -> float:
    shares = sizes / sizes.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))
