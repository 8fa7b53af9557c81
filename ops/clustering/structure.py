"""Telling a collection that has groups from one that has none."""

import math

import numpy as np
import scipy.linalg

from covey.ops.clustering.axes import orthonormal
from covey.ops.clustering.linkage import linked_partition, silhouette
from covey.ops.clustering.neighborhood import Neighborhood, spread_sample
from covey.ops.clustering.quick_means import quick_means
from covey.ops.clustering.scoring import cluster_quality
from covey.ops.clustering.search import nearest_neighbors
from covey.ops.clustering.space import Centered, unit

TRIAL_SIZE = 2000
# Groups are real if neighbors cross their borders at most this often, relative to noise.
CROSSING_RATIO = 0.75
MOST_CLOUDS = 20
LEAST_LEAD = 0.03  # In silhouette. Noise in many dimensions stays within it of its clouds.


def has_structure(neighborhood: Neighborhood, labels: np.ndarray, seed: int) -> bool | None:
    """Any cloud can be cut into parts. Compare with cutting a Gaussian of the same covariance.

    None if the clusters are too few or too small to tell.
    """
    sample, nodes = neighborhood.sample(TRIAL_SIZE)
    labels = np.unique(labels[nodes], return_inverse=True)[1]
    n_clusters = labels.max() + 1
    if not 1 < n_clusters <= len(sample) // 4:
        return None
    random = np.random.default_rng(seed)
    if len(neighborhood.space.lift):  # A cloud with the lift's dimension too is harder to cut.
        noise = Neighborhood.of(_cloud(sample.centered.vectors[sample.centered.rows], random))
    else:
        cloud = Centered.already(_cloud(sample.centered[:], random))
        noise = Neighborhood.around(neighborhood.space, cloud)
    cut = np.unique(quick_means(noise.points, n_clusters, seed), return_inverse=True)[1]
    crossing, in_noise = 1 - cluster_quality(sample, labels)[1], 1 - cluster_quality(noise, cut)[1]
    return crossing <= CROSSING_RATIO * in_noise


def stands_out(points: np.ndarray, linked: np.ndarray, least: int, seed: int) -> bool:
    """Whether linkage finds better groups in unit `points` than in clouds of their covariance."""
    if not linked.any():
        return False
    sample, random = points[spread_sample(len(points), TRIAL_SIZE)], np.random.default_rng(seed)
    in_noise = []
    for _ in range(min(TRIAL_SIZE // len(sample), MOST_CLOUDS)):
        cloud = unit(_cloud(sample, random))
        cut = linked_partition(cloud, nearest_neighbors(cloud, 1)[0], least)
        in_noise.append(silhouette(cloud, cut, least))
    lead = silhouette(points, linked, least) - np.mean(in_noise)
    # Two clusters claim little, and a cloud that is long in one direction comes close to them.
    return bool(lead > LEAST_LEAD + np.std(in_noise) * np.log(linked.max()))


def _cloud(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Gaussian points with exactly the mean and covariance of `points`.

    Mere draws from that covariance add their own chance to it, which for a few points in many
    dimensions looks like groups.
    """
    mean = points.mean(axis=0)
    offsets = points - mean
    # Either way, `root` has the scatter of `offsets` in fewer rows.
    if len(points) > points.shape[1]:
        root = scipy.linalg.qr(offsets, mode="r", check_finite=False)[0][: points.shape[1]]
    else:
        root = offsets[1:] - offsets[0] / (math.sqrt(len(points)) + 1)
    draws = random.standard_normal((len(points), len(root)), np.float32)
    return mean + orthonormal(draws - draws.mean(axis=0)) @ root
