"""Which images are sure enough of their cluster to teach it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood

AGREEING_SHARE = 0.8
CONFIDENT = 0.5
LEAST_SHARE = 0.4  # Of every cluster.


def local_consistency(
    labels: np.ndarray,
    probability: np.ndarray,
    neighbors: np.ndarray,
    share: float,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """SPICE's rule: how many of an image and its neighbors agree, and whether it is reliable."""
    agreeing = 1 + (labels[neighbors] == labels[:, None]).sum(axis=1)
    return agreeing, (agreeing >= share * (1 + neighbors.shape[1])) & (probability > threshold)


@dataclass(frozen=True)
class PseudoLabels:
    nodes: np.ndarray
    labels: np.ndarray
    # `reliable`; `best available`, where a cluster has too few such; or `moved`, by a person.
    grounds: np.ndarray


def pseudo_labels_of(
    neighborhood: Neighborhood, head: Head, labels: np.ndarray, moved: np.ndarray | None = None
) -> PseudoLabels:
    probability = head.probability_of(neighborhood.points, labels)
    return choose_pseudo_labels(labels, probability, neighborhood.close(len(head)), moved)


def choose_pseudo_labels(
    labels: np.ndarray,
    probability: np.ndarray,
    neighbors: np.ndarray,
    moved: np.ndarray | None = None,
) -> PseudoLabels:
    """SPICE cuts every cluster down to the poorest one. Here the poor ones are topped up."""
    agreeing, reliable = local_consistency(
        labels, probability, neighbors, AGREEING_SHARE, CONFIDENT
    )
    merit = agreeing + probability
    moved = np.zeros(len(labels), bool) if moved is None else moved
    # A person has said that an image like these belongs elsewhere, so these are in doubt too.
    doubted = (moved[neighbors] & (labels[neighbors] != labels[:, None])).any(axis=1)
    nearest = neighbors[moved]
    doubted[nearest[labels[nearest] != labels[moved, None]]] = True
    reliable &= ~doubted
    merit -= doubted * (2 + neighbors.shape[1])
    by_cluster = pd.Series(merit).groupby(labels)
    rank = by_cluster.rank(method="first", ascending=False)
    best = (rank <= np.ceil(LEAST_SHARE * by_cluster.transform("size"))).to_numpy()
    nodes = np.flatnonzero(reliable | best | moved)
    grounds = np.select([moved, reliable], ["moved", "reliable"], "best available")
    return PseudoLabels(nodes, labels[nodes], grounds[nodes])
