"""The figure that people are shown: how clearly images belong to their clusters, from 0 to 1."""

import numpy as np

from covey.ops.clustering.linkage import own_and_next
from covey.ops.clustering.neighborhood import Neighborhood, sample_with_each
from covey.ops.clustering.scoring import neighbors_sharing

# In silhouette. Without stretching, noise keeps even clear groups at a fraction of the first.
CLEAR_MARGIN, CLEAR_PLAIN_MARGIN = 0.4, 0.1


def separation(neighborhood: Neighborhood, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Of each cluster, and overall.

    An image counts if it is clearly nearer to its cluster than to the next, and then as far as its
    neighbors share the cluster. Alone, the second would be high for any few large clusters.
    """
    if not labels.any():
        return np.zeros(1), 0.0
    rows, sizes = sample_with_each(labels), np.bincount(labels)
    own, following = own_and_next(neighborhood.points[rows], labels[rows], np.arange(len(rows)), 1)
    is_alone = sizes[labels[rows]] == 1
    own[is_alone] = np.inf if is_alone.mean() > 0.5 else np.median(own[~is_alone])
    margin = CLEAR_MARGIN if neighborhood.is_stretched else CLEAR_PLAIN_MARGIN
    counted = (own < (1 - margin) * following) * neighbors_sharing(neighborhood, labels)[rows]
    each = np.bincount(labels[rows], counted) / np.bincount(labels[rows])
    return each, float(each @ sizes / len(labels))
