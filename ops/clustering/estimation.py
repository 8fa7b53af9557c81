"""The clustering stages in one call, on vectors in memory, with no store and no past."""

from dataclasses import dataclass

import numpy as np

from covey.ops.clustering.first_clusters import find_clusters
from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.pseudo_labels import pseudo_labels_of
from covey.ops.clustering.retraining import final_clusters
from covey.ops.settings import Settings


@dataclass(frozen=True)
class Estimate:
    """`labels` and `confidence` have a value for each vector. The largest cluster is 0."""

    neighborhood: Neighborhood
    head: Head
    labels: np.ndarray
    confidence: np.ndarray
    has_structure: bool


def cluster_vectors(
    vectors: np.ndarray, settings: Settings, originals: np.ndarray | None = None
) -> Estimate:
    neighborhood = Neighborhood.of(vectors, originals)
    first = find_clusters(neighborhood, settings)
    pseudo = pseudo_labels_of(neighborhood, first.head, first.labels)
    final = final_clusters(neighborhood, first.head, first.labels, pseudo, settings)
    head, labels = final.head, final.labels
    order = np.argsort(-np.bincount(labels[neighborhood.node_of]), kind="stable")
    head, labels = Head(head.weight[order], head.bias[order]), np.argsort(order)[labels]
    confidence = final.confidence[neighborhood.node_of]
    return Estimate(
        neighborhood, head, labels[neighborhood.node_of], confidence, first.facts["has_structure"]
    )
