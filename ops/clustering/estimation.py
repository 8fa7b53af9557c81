"""The clustering stages in one call, on vectors in memory, with no store and no past."""

from dataclasses import dataclass

import numpy as np

from covey.ops.clustering.confidence import node_confidence
from covey.ops.clustering.first_clusters import find_clusters
from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.pseudo_labels import choose_pseudo_labels
from covey.ops.clustering.retraining import idleness, rejection, retrain_head
from covey.ops.errors import InputError
from covey.ops.settings import Settings


@dataclass(frozen=True)
class Estimate:
    """`labels` and `confidence` have a value for each vector. The largest cluster is 0."""

    hood: Neighborhood
    head: Head
    labels: np.ndarray
    confidence: np.ndarray
    has_structure: bool


def cluster_vectors(
    vectors: np.ndarray, settings: Settings, originals: np.ndarray | None = None
) -> Estimate:
    hood = Neighborhood.of(vectors, originals)
    if settings.n_clusters != "auto" and settings.n_clusters > len(hood):
        raise InputError(
            f"n_clusters is {settings.n_clusters}, but there are only n_samples={len(hood)} "
            "distinct vectors. Ask for fewer, or for 'auto'."
        )
    found = find_clusters(hood, settings)
    head, labels = found.head, found.labels
    if settings.retraining != "none" and len(head) > 1:
        probability = head.probability_of(hood.points, labels)
        pseudo = choose_pseudo_labels(labels, probability, hood.close(len(head)))
        retrained, curves = retrain_head(hood, head, pseudo, settings)
        relabelled = retrained.predict(hood.points)
        if not (idleness(curves) or rejection(hood, labels, relabelled)):
            head, labels = retrained, relabelled
    order = np.argsort(-np.bincount(labels[hood.node_of]), kind="stable")
    head, labels = Head(head.weight[order], head.bias[order]), np.argsort(order)[labels]
    confidence = node_confidence(hood, labels, head)[hood.node_of]
    return Estimate(hood, head, labels[hood.node_of], confidence, found.facts["has_structure"])
