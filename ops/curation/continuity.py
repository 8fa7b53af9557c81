"""Carrying a published clustering on: its ids, its corrections, and its place unless beaten."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covey.ops.clustering.confidence import FAMILIAR_NEIGHBORS, familiarity
from covey.ops.clustering.cost import entropy
from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import SAMPLE, Neighborhood, sample_with_each, spread_sample
from covey.ops.clustering.scoring import graph_score, level_score, partition_score
from covey.ops.clustering.search import linked_pieces, search
from covey.ops.curation.decisions import Decisions
from covey.ops.curation.matching import inherited_ids, shared_members

UNNUMBERED = 2**40  # New clusters count from here until they are given ids.
# Every earlier image that changes its id breaks someone's join. This is the price, in units of
# score, if all of them did.
CHANGE_COST = 0.4
# An earlier image leaves its cluster only when the head finds another this much likelier, and
# most of its neighbors are there.
RELUCTANCE = 4.0
COLLAPSED = 0.5
CLEARLY_WORSE = 0.15
LEAST_BORN = 8
STRANGE_PERCENTILE = 10


@dataclass(frozen=True)
class PreviousClusters:
    """What the published version and the corrections say of each node."""

    clusters: np.ndarray  # -1 for a node that has none.
    moved: np.ndarray  # Whether a person put it there.
    decisions: Decisions

    @classmethod
    def of(
        cls, neighborhood: Neighborhood, ids: pd.Index, published: pd.Series, decisions: Decisions
    ) -> PreviousClusters:
        """`ids` name the neighborhood's input vectors. A near-copy can speak for its original,
        unless a person moved it: that was said of the copy alone."""
        by_row, remembered, pins = (
            pd.Series(known, dtype="int64").reindex(ids, fill_value=-1).to_numpy()
            for known in (published, decisions.members, decisions.pins)
        )
        # Images that were away for a run come back to the cluster that a person named or shaped.
        by_row = np.where(by_row >= 0, by_row, remembered)
        clusters, speaking = np.full(len(neighborhood), -1), (by_row >= 0) & (pins < 0)
        clusters[neighborhood.node_of[speaking]] = by_row[speaking]
        own, moved = (
            np.where(pins >= 0, pins, by_row)[neighborhood.rows],
            pins[neighborhood.rows] >= 0,
        )
        clusters = np.where(own >= 0, own, clusters)
        return cls(clusters, moved, decisions)

    @property
    def known(self) -> np.ndarray:
        return self.clusters >= 0

    def extended(self, neighborhood: Neighborhood) -> np.ndarray:
        """The published partition, with the new nodes placed in it."""
        return _filled(neighborhood, self.clusters)

    def changed_share(self, clusters: np.ndarray) -> float:
        return float(np.mean(clusters[self.known] != self.clusters[self.known]))


def carry_on(
    neighborhood: Neighborhood,
    fresh: np.ndarray,
    earlier: PreviousClusters,
    *,
    auto: bool,
    prefer_published: bool,
) -> np.ndarray:
    """A cluster id for each node, given a `fresh` partition that knows nothing of the past."""
    if not earlier.known.any():
        return fresh + UNNUMBERED
    n_clusters = fresh.max() + 1
    named = earlier.decisions.names.keys() & earlier.clusters.tolist()
    has_room = auto or prefer_published or len(named) <= n_clusters
    fresh = with_earlier_ids(neighborhood, fresh, earlier, keep_named=has_room)
    if not prefer_published:
        return fresh
    score = level_score if auto else partition_score

    def worth(clusters: np.ndarray) -> float:
        return score(neighborhood, compact(clusters)) - CHANGE_COST * earlier.changed_share(
            clusters
        )

    best = earlier.extended(neighborhood)
    # With k given, only a person's merges leave room for another cluster.
    room = len(neighborhood) if auto else n_clusters - len(np.unique(best))
    for number, group in enumerate(_new_kinds(neighborhood, earlier)[:room] if room > 0 else []):
        best = np.where(group, 2 * UNNUMBERED + number, best)
    if not auto:
        is_rival = len(np.unique(fresh)) == len(np.unique(best))
        return fresh if is_rival and worth(fresh) > worth(best) else best
    # One change at a time, so that the other clusters stay put.
    steps = [fresh == born for born in np.unique(fresh[fresh >= UNNUMBERED])]
    steps += [best == ended for ended in np.setdiff1d(best[best < UNNUMBERED], fresh)]
    best_worth = worth(best)
    for nodes in steps:
        candidate = np.where(nodes, fresh, best)
        if (candidate_worth := worth(candidate)) > best_worth:
            best, best_worth = candidate, candidate_worth
    has_births = (best >= 2 * UNNUMBERED).any()
    return fresh if worth(fresh) > best_worth and not has_births else best


def _new_kinds(neighborhood: Neighborhood, earlier: PreviousClusters) -> list[np.ndarray]:
    """Masks of the groups that hold mostly new images, like each other and unlike the earlier ones.

    A group also takes in the few of its kind that came early and were given another cluster.
    """
    new = np.flatnonzero(~earlier.known)
    if len(new) < LEAST_BORN:
        return []
    known = neighborhood.centered[
        np.flatnonzero(earlier.known)[spread_sample(earlier.known.sum(), SAMPLE)]
    ]
    usual = familiarity(
        search(known, known, FAMILIAR_NEIGHBORS + 1)[1][:, min(1, len(known) - 1) :]
    )
    familiar = familiarity(search(known, neighborhood.centered[new], FAMILIAR_NEIGHBORS)[1])
    is_strange = np.isin(
        np.arange(len(neighborhood)), new[familiar < np.percentile(usual, STRANGE_PERCENTILE)]
    )
    close = neighborhood.neighbors[:, :FAMILIAR_NEIGHBORS]
    is_core = is_strange & ((~earlier.known)[close].mean(axis=1) > 0.5)
    component = linked_pieces(close, is_core[:, None] & is_core[close])
    is_free = ~earlier.moved & ~np.isin(earlier.clusters, list(earlier.decisions.shaped))
    groups = []
    for label in np.flatnonzero(np.bincount(component) >= LEAST_BORN // 2):
        group = component == label
        for _ in range(3):
            group |= is_free & (group[close].mean(axis=1) > 0.5)
        keeps_to_itself = group[close[group]].mean() >= 0.75
        if group.sum() >= LEAST_BORN and keeps_to_itself and earlier.known[group].mean() < 0.5:
            groups.append(group)
            is_free &= ~group
    return groups


def with_earlier_ids(
    neighborhood: Neighborhood, fresh: np.ndarray, earlier: PreviousClusters, *, keep_named: bool
) -> np.ndarray:
    """`fresh` under the ids of the clusters that it continues, and obeying the corrections."""
    decisions = earlier.decisions
    targets = set(decisions.pins.values())
    inherited = inherited_ids(earlier.clusters, fresh, set(decisions.names) | targets)
    clusters = np.array([inherited.get(new, new + UNNUMBERED) for new in range(fresh.max() + 1)])[
        fresh
    ]
    wanted = targets | set(decisions.names) if keep_named else targets
    kept = np.isin(earlier.clusters, list(decisions.shaped | (wanted - set(inherited.values()))))
    if kept.any():
        # A fresh cluster that mostly covers kept ones is their double: its other nodes are placed.
        covered = pd.Series(kept[earlier.known]).groupby(clusters[earlier.known]).mean()
        doubles = covered.index[covered > 0.5]
        clusters = np.where(
            kept, earlier.clusters, np.where(np.isin(clusters, doubles), -1, clusters)
        )
    return _filled(neighborhood, np.where(earlier.moved, earlier.clusters, clusters))


def settle(
    neighborhood: Neighborhood,
    first: np.ndarray,
    head: Head,
    stayed: np.ndarray,
    shaped: np.ndarray,
    moved: np.ndarray,
) -> np.ndarray:
    """The head's labels, but for nodes that have reason to keep their `first` one.

    Those that `stayed` in their published cluster leave it reluctantly. Those in a cluster that a
    person `shaped` leave it only after a neighbor that a person `moved`, which never leaves.
    """
    points = neighborhood.points
    labels = head.predict(points)
    odds = head.probability_of(points, labels) / (head.probability_of(points, first) + 1e-12)
    close = neighborhood.close(len(head))
    follows = (moved[close] & (first[close] == labels[:, None])).any(axis=1)
    plain = neighborhood.close(len(head), plain=True)
    is_drawn = (odds >= RELUCTANCE) & ((first[plain] == labels[:, None]).mean(axis=1) > 0.5)
    return np.where(moved | (stayed & ~follows & (shaped | ~is_drawn)), first, labels)


def reason_to_hold_back(
    neighborhood: Neighborhood, clusters: np.ndarray, earlier: PreviousClusters
) -> str:
    """Why `clusters` must not replace the published ones, or nothing. One graph judges both."""
    counts = shared_members(earlier.clusters, clusters)
    if counts.empty:
        return ""
    # How many clusters the earlier images fill, in effect.
    before, after = (np.exp(entropy(counts.sum(axis=axis).to_numpy())) for axis in (1, 0))
    published = compact(earlier.extended(neighborhood))
    # Joining the parts of groups that a large k had cut up is no collapse.
    new, old = (graph_score(neighborhood, x, earlier.known) for x in (compact(clusters), published))
    if after <= COLLAPSED * before and new < old - CLEARLY_WORSE:
        return f"it packs the earlier images into about {after:.0f} cluster(s), from {before:.0f}"
    new, old = (graph_score(neighborhood, labels) for labels in (compact(clusters), published))
    if new < old - CLEARLY_WORSE:
        return f"its label-free score is {new:.2f}, against {old:.2f} for the published one"
    return ""


def compact(clusters: np.ndarray) -> np.ndarray:
    return np.unique(clusters, return_inverse=True)[1]


def _filled(neighborhood: Neighborhood, clusters: np.ndarray) -> np.ndarray:
    known = clusters >= 0
    ids, labels = np.unique(clusters[known], return_inverse=True)
    if known.all():
        return clusters
    taught = sample_with_each(labels)
    head = Head.discriminant(neighborhood.points[np.flatnonzero(known)[taught]], labels[taught])
    return np.where(known, clusters, ids[head.predict(neighborhood.points)])
