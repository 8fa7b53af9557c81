"""Scores against true labels. Nothing that trains or chooses may import this module."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix


def matches(classes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Which rows are right under the best one-to-one map. Surplus clusters count as wrong."""
    classes, clusters = (np.unique(x, return_inverse=True)[1] for x in (classes, clusters))
    counts = contingency_matrix(classes, clusters)
    is_paired = np.zeros(counts.shape, bool)
    is_paired[linear_sum_assignment(counts, maximize=True)] = True
    return is_paired[classes, clusters]


def accuracy(classes: np.ndarray, clusters: np.ndarray) -> float:
    return float(matches(classes, clusters).mean())


def scores(classes: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    classes = pd.factorize(classes)[0]
    return {
        "acc": accuracy(classes, clusters),
        "nmi": float(normalized_mutual_info_score(classes, clusters)),
        "ari": float(adjusted_rand_score(classes, clusters)),
    }
