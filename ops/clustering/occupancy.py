"""Methods can leave clusters empty. A few are refilled."""

import numpy as np


def with_every_cluster(points: np.ndarray, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """Give each empty cluster one side of the most scattered one, cut across its longest axis."""
    labels = labels.astype(np.int64)
    for empty in np.setdiff1d(np.arange(n_clusters), labels):
        groups = [np.flatnonzero(labels == cluster) for cluster in np.unique(labels)]
        rows = max(groups, key=lambda rows: (len(rows) * points[rows].var(axis=0).sum(), len(rows)))
        centered = points[rows] - points[rows].mean(axis=0)
        along = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1]
        count = np.clip((along < 0).sum(), 1, len(rows) - 1)
        labels[rows[np.argsort(along)[:count]]] = empty
    return labels
