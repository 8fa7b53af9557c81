"""k-means, which also starts the centers of other methods."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from covey.ops.parallel import serial_blas

if TYPE_CHECKING:
    from sklearn.cluster import KMeans


def kmeans(points: np.ndarray, n_clusters: int, starts: int, seed: int) -> KMeans:
    # Late: a run with nothing to do imports this module too.
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with serial_blas(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(n_clusters, n_init=starts, random_state=seed).fit(points)
