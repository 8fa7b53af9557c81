"""How sure an answer is, for images that were clustered and for images that are placed."""

import numpy as np

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import CLOSE_NEIGHBORS, Neighborhood

FAMILIAR_NEIGHBORS = 5
UNFAMILIAR_PERCENTILE = 3


def familiarity(similarities: np.ndarray) -> np.ndarray:
    """The mean cosine to the nearest few known images, from rows sorted best first."""
    return similarities[:, :FAMILIAR_NEIGHBORS].mean(axis=1)


def least_familiarity(within_collection: np.ndarray) -> float:
    """Below this, a new image is `unknown`."""
    return float(np.percentile(within_collection, UNFAMILIAR_PERCENTILE))


def confidence(
    probability: np.ndarray, agreement: np.ndarray, familiar: np.ndarray, least: float
) -> np.ndarray:
    """The head's probability, less for each neighbor that disagrees, and less for an outlier."""
    remoteness = np.maximum(1, (1 - familiar + 1e-6) / (1 - least + 1e-6))
    return np.clip(np.sqrt(probability * (0.1 + 0.9 * agreement)) / remoteness**8, 0, 1)


def node_confidence(neighborhood: Neighborhood, labels: np.ndarray, head: Head) -> np.ndarray:
    probability = head.probability_of(neighborhood.points, labels)
    # A cluster of four cannot fill ten places, so only as many count as it could fill.
    places = np.clip(np.bincount(labels)[labels] - 1, 1, CLOSE_NEIGHBORS)
    close = neighborhood.plain_neighbors
    agreeing = (labels[close] == labels[:, None]).sum(axis=1) / np.minimum(places, close.shape[1])
    familiar = familiarity(neighborhood.plain_similarities)
    return confidence(probability, np.minimum(agreeing, 1), familiar, least_familiarity(familiar))
