"""Telling a collection that has groups from one that has none."""

import numpy as np

from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.proposals import kmeans
from covey.ops.clustering.scoring import cluster_quality
from covey.ops.clustering.space import Centered

TRIAL_SIZE = 2000
# Groups are real if neighbors cross their borders at most this often, relative to noise.
CROSSING_RATIO = 0.75


def has_structure(hood: Neighborhood, labels: np.ndarray, seed: int) -> bool | None:
    """Any cloud can be cut into parts. Compare with cutting a Gaussian of the same covariance.

    None if the clusters are too few or too small to tell.
    """
    sample, nodes = hood.sample(TRIAL_SIZE)
    labels = np.unique(labels[nodes], return_inverse=True)[1]
    n_clusters = labels.max() + 1
    if not 1 < n_clusters <= len(sample) // 4:
        return None
    centered = sample.centered[:]
    mean = centered.mean(axis=0)
    mixing = np.random.default_rng(seed).standard_normal((len(sample),) * 2, np.float32)
    cloud = mean + mixing @ (centered - mean) / np.sqrt(len(sample))
    noise = Neighborhood.around(hood.space, Centered.already(cloud))
    cut = np.unique(kmeans(noise.points, n_clusters, 1, seed).labels_, return_inverse=True)[1]
    crossing, in_noise = 1 - cluster_quality(sample, labels)[1], 1 - cluster_quality(noise, cut)[1]
    return crossing <= CROSSING_RATIO * in_noise
