"""`covey.Clusterer`: the clustering stages as a scikit-learn estimator over vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from covey.ops.clustering.confidence import node_confidence
from covey.ops.clustering.first_clusters import find_clusters
from covey.ops.clustering.head import Head
from covey.ops.clustering.levels import coarser_level, finer_level
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.pseudo_labels import choose_pseudo_labels
from covey.ops.clustering.retraining import rejection, retrain_head
from covey.ops.clustering.scoring import cluster_quality
from covey.ops.errors import InputError
from covey.ops.settings import validated


class Clusterer(ClusterMixin, BaseEstimator):
    """Neighbors, SCAN, pseudo labels and SPICE retraining, for embeddings compared by cosine.

    `n_clusters`, `method`, `sizes` and `retraining` are the settings of those names in
    docs/reference.md. Clusters are numbered from the largest down.

    After `fit`, each row has `labels_`, `confidence_`, `coarser_labels_` and `finer_labels_`.
    `n_clusters_`, `quality_`, `cluster_quality_` and `has_structure_` describe the whole.
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        method: str = "scan",
        random_state: Any = 0,
        *,
        sizes: str = "any",
        retraining: str = "fixmatch",
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.random_state = random_state
        self.sizes = sizes
        self.retraining = retraining

    def fit(self, X: ArrayLike, y: object = None) -> "Clusterer":
        """`y` is ignored."""
        options = self.get_params()
        seed = options.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        settings = validated({"source": "", "seed": int(seed) % 2**31, **options})
        hood = Neighborhood.of(validate_data(self, X, dtype=np.float32))
        if settings.n_clusters != "auto" and settings.n_clusters > len(hood):
            raise InputError(
                f"n_clusters is {settings.n_clusters}, but there are only n_samples={len(hood)} "
                "distinct vectors. Ask for fewer, or for 'auto'."
            )
        found = find_clusters(hood, settings)
        head, labels = found.head, found.labels
        if settings.retraining != "none" and len(head) > 1:
            probability = head.probability_of(hood.points, labels)
            pseudo = choose_pseudo_labels(labels, probability, hood.close(len(head)))
            retrained = retrain_head(hood, head, pseudo, settings.seed)[0]
            if not rejection(hood, labels, relabelled := retrained.predict(hood.points)):
                head, labels = retrained, relabelled
        order = np.argsort(-np.bincount(labels[hood.node_of]), kind="stable")
        labels = np.argsort(order)[labels]
        self._space, self._head = hood.space, Head(head.weight[order], head.bias[order])
        self.labels_ = labels[hood.node_of]
        self.confidence_ = node_confidence(hood, labels, self._head)[hood.node_of]
        self.coarser_labels_ = coarser_level(hood, labels)[hood.node_of]
        self.finer_labels_ = finer_level(hood, labels, settings.seed)[hood.node_of]
        self.n_clusters_ = len(head)
        self.cluster_quality_, self.quality_ = cluster_quality(hood, labels)
        self.has_structure_ = found.facts["has_structure"]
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
        return self._space.stretched(self._space.centered(vectors))
