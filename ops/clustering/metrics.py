"""Scores against true labels. Nothing that trains or chooses may import this module."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix


def matches(classes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Which rows are right under the best one-to-one map. Surplus clusters count as wrong, and
    so does -1, which is no cluster."""
    is_right = clusters >= 0
    if is_right.any():
        is_right[is_right] = _paired(classes[is_right], clusters[is_right])
    return is_right


def _paired(classes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    classes, clusters = (np.unique(x, return_inverse=True)[1] for x in (classes, clusters))
    counts = contingency_matrix(classes, clusters)
    is_paired = np.zeros(counts.shape, bool)
    is_paired[linear_sum_assignment(counts, maximize=True)] = True
    return is_paired[classes, clusters]


def accuracy(classes: np.ndarray, clusters: np.ndarray) -> float:
    return float(matches(classes, clusters).mean())


def scores(classes: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    classes = pd.factorize(classes)[0]
    apart = np.where(
        clusters >= 0, clusters, -1 - np.arange(len(clusters))
    )  # Not one more cluster.
    return {
        "acc": accuracy(classes, clusters),
        "nmi": float(normalized_mutual_info_score(classes, apart)),
        "ari": float(adjusted_rand_score(classes, apart)),
    }
