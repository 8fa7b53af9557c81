"""`covey.Clusterer`: the clustering stages as a scikit-learn estimator over vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from covey.ops.clustering.estimation import cluster_vectors
from covey.ops.clustering.levels import coarser_level, finer_level
from covey.ops.clustering.scoring import cluster_quality
from covey.ops.clustering.separation import separation
from covey.ops.settings import validated


class Clusterer(ClusterMixin, BaseEstimator):
    """Neighbors, SCAN, pseudo labels and SPICE retraining, for embeddings compared by cosine.

    `n_clusters`, `method`, `sizes`, `retraining` and `tuning` are the settings of those names in
    docs/reference.md. Clusters are numbered from the largest down. `predict` is always linear, so
    without retraining it may differ slightly from the `labels_` of a method that is not.

    After `fit`, each row has `labels_`, `confidence_`, `coarser_labels_` and `finer_labels_`.
    `n_clusters_`, `separation_`, `cluster_separation_` and `has_structure_` describe the whole.
    `quality_` and `cluster_quality_` are how often neighbors share a cluster, which flatters.
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        method: str = "scan",
        random_state: Any = 0,
        *,
        sizes: str = "any",
        retraining: str = "fixmatch",
        tuning: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.random_state = random_state
        self.sizes = sizes
        self.retraining = retraining
        self.tuning = tuning

    def fit(self, X: ArrayLike, y: object = None) -> Clusterer:
        """`y` is ignored."""
        options = self.get_params() | {"tuning": self.tuning or {}}
        seed = options.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        settings = validated({"source": "", "seed": int(seed) % 2**31, **options})
        estimate = cluster_vectors(validate_data(self, X, dtype=np.float32), settings)
        neighborhood, by_node = estimate.neighborhood, estimate.labels[estimate.neighborhood.rows]
        self._space, self._head = neighborhood.space, estimate.head
        self.labels_, self.confidence_ = estimate.labels, estimate.confidence
        self.coarser_labels_ = coarser_level(neighborhood, by_node)[neighborhood.node_of]
        self.finer_labels_ = finer_level(neighborhood, by_node, settings.seed)[neighborhood.node_of]
        self.n_clusters_, self.has_structure_ = len(estimate.head), estimate.has_structure
        self.cluster_separation_, self.separation_ = separation(neighborhood, by_node)
        self.cluster_quality_, self.quality_ = cluster_quality(neighborhood, by_node)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        points = self._points(X)
        return self._head.predict(points)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        points = self._points(X)
        return self._head.probabilities(points.astype(np.float64))

    def _points(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        vectors = validate_data(self, X, dtype=np.float32, reset=False)
        return self._space.points(vectors)
