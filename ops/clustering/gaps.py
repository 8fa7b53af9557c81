"""Groups that a wide gap sets apart, however small they are beside the rest."""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from covey.ops.clustering.neighborhood import SAMPLE, Neighborhood, spread_sample
from covey.ops.clustering.search import linked_pieces
from covey.ops.clustering.space import by_blocks

SMALLEST_GROUP = 4  # Fewer are taken for shots of one scene.
MOST_GROUPS = SAMPLE // SMALLEST_GROUP  # Later steps compare every cluster with every other.
# An outlier's neighbors may lie in a tight group. It is no link if it is this many times as far
# from them as their own neighbors are.
STRAY = 1.5
REACH = 2  # Standard deviations past the mean, of members' squared distances from their center.
# A gap is empty if no member comes nearer to the other center than this share of it, squared.
# In few dimensions, the pieces of one cloud lie side by side with centers well apart.
EMPTY_SHARE = 0.7


def cut_at_gaps(neighborhood: Neighborhood, labels: np.ndarray) -> np.ndarray:
    """Two groups with a wide gap between them are two, even if all others are farther apart."""
    pieces = _pieces(neighborhood, labels)
    sizes = pd.Series(pieces).value_counts().iloc[:MOST_GROUPS]
    nodes_of = pd.Series(pieces).groupby(pieces).indices
    groups: dict[int, list[np.ndarray]] = {}
    for piece in sizes.index[sizes >= SMALLEST_GROUP]:
        groups.setdefault(labels[nodes_of[piece][0]], []).append(nodes_of[piece])
    labels = labels.copy()
    for cluster, inside in groups.items():
        if len(inside) > 1:
            nodes = np.flatnonzero(labels == cluster)
            part = _parts(neighborhood, nodes, inside)
            labels[nodes] = np.where(part == 0, cluster, labels.max() + part)
    return np.unique(labels, return_inverse=True)[1]


def with_missed_groups(neighborhood: Neighborhood, labels: np.ndarray, share: float) -> np.ndarray:
    """For `labels` learned from a `share` of the nodes, which scatter the groups that it missed."""
    pieces = _pieces(neighborhood, np.zeros(len(neighborhood), int))
    _, first, sizes = np.unique(pieces, return_index=True, return_counts=True)
    is_missed = (sizes >= SMALLEST_GROUP) & (sizes * share < 2 * SMALLEST_GROUP)
    of_piece = labels[first]
    gathered = np.where(is_missed[pieces], of_piece[pieces], labels)
    return cut_at_gaps(neighborhood, gathered)


def _pieces(neighborhood: Neighborhood, labels: np.ndarray) -> np.ndarray:
    """What hangs together inside each cluster, by as many neighbors as any group can supply."""
    close = neighborhood.plain_neighbors[:, : SMALLEST_GROUP - 1]
    distances = 1 - neighborhood.plain_similarities[:, : SMALLEST_GROUP - 1]
    is_near = distances <= STRAY * distances[close, -1]
    return linked_pieces(close, is_near & (labels[close] == labels[:, None]))


def _parts(neighborhood: Neighborhood, nodes: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    """A part for each of `nodes`. Two `groups` share one if either reaches the other's center,
    or if members lie in the way between their centers."""
    directions = neighborhood.centered.directions
    groups = [group[spread_sample(len(group), SAMPLE)] for group in groups]
    centers = np.stack([directions(group).mean(axis=0) for group in groups])
    lengths = np.square(centers).sum(axis=1)

    def away(points: np.ndarray) -> np.ndarray:
        return np.square(points).sum(axis=1, keepdims=True) - 2 * points @ centers.T + lengths

    joined = []
    for own, (group, gaps) in enumerate(zip(groups, away(centers), strict=True)):
        members = away(directions(group))
        reach = members[:, own].mean() + REACH * members[:, own].std()
        joined.append((gaps <= reach) | (members.min(axis=0) < EMPTY_SHARE * gaps))
    part = connected_components(np.array(joined))[1]
    if not part.any():
        return np.zeros(len(nodes), int)
    return part[by_blocks(lambda rows: away(directions(nodes[rows])).argmin(axis=1), len(nodes))]
