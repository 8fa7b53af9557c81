"""What users would run in covey's place. Each takes embeddings and imports only what it needs."""

import warnings

import numpy as np

DINOV2_SMALL, SIGLIP_2 = "facebook/dinov2-small", "google/siglip2-base-patch16-224"


def kmeans(vectors: np.ndarray, n_clusters: int, seed: int, starts: int = 10) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    return KMeans(n_clusters, n_init=starts, random_state=seed).fit_predict(normalize(vectors))


def umap_hdbscan(vectors: np.ndarray, seed: int | None) -> np.ndarray:
    """Noise is given to the nearest clustered point. With no seed, UMAP uses every core."""
    from sklearn.cluster import HDBSCAN
    from sklearn.neighbors import KNeighborsClassifier
    from umap import UMAP

    reducer = UMAP(
        15, 10, "cosine", min_dist=0, random_state=seed, n_jobs=-1 if seed is None else 1
    )
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        points = reducer.fit_transform(vectors)
    labels = HDBSCAN(min_cluster_size=15, copy=True).fit_predict(points)
    if (labels < 0).all():
        return labels
    return KNeighborsClassifier(1).fit(points[labels >= 0], labels[labels >= 0]).predict(points)
