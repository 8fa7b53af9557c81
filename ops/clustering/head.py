"""A linear classifier over a space. Every clustering ends as one, so it can place new vectors."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array
from scipy.special import softmax

from covey.ops.clustering.space import by_blocks, unit

SHARPNESS = 10.0  # Logits for each unit of cosine.


def membership(labels: np.ndarray, n_clusters: int | None = None) -> csr_array:
    """Ones of shape (clusters, rows), so that `membership(labels) @ x` sums x by cluster."""
    shape = (n_clusters or labels.max() + 1, len(labels))
    return csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))), shape)


@dataclass(frozen=True)
class Head:
    weight: np.ndarray  # (clusters, dimensions)
    bias: np.ndarray

    @classmethod
    def toward_centroids(cls, points: np.ndarray, labels: np.ndarray, n_clusters: int) -> Head:
        weight = SHARPNESS * unit(membership(labels, n_clusters) @ points)
        return cls(weight, np.zeros(len(weight), np.float32))

    @classmethod
    def discriminant(cls, points: np.ndarray, labels: np.ndarray) -> Head:
        """The best boundaries for Gaussians of one shape. Every label must occur."""
        sizes = np.bincount(labels).astype(np.float32)
        means = membership(labels) @ points / sizes[:, None]
        within = (points.T @ points - (means.T * sizes) @ means).astype(np.float64) / len(points)
        shrinkage = (0.02 + len(within) / len(points) / 10) * np.square(within).sum()
        within += (shrinkage / max(np.trace(within), 1e-9) + 1e-5) * np.eye(len(within))
        weight = scipy.linalg.solve(within, means.T, assume_a="pos", check_finite=False).T
        bias = np.log(sizes) - (weight * means).sum(axis=1) / 2
        # Gaussians are far too sure of themselves. Scaling all logits moves no boundary.
        own = (weight * means).sum(axis=1) + bias
        spread = np.mean(own - (means @ weight.T + bias).mean(axis=1))
        scale = 0.8 * SHARPNESS / max(spread, 1e-9) if len(sizes) > 1 else 0
        return cls(*(np.array(scale * part, np.float32, order="C") for part in (weight, bias)))

    def __len__(self) -> int:
        return len(self.bias)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        return softmax(points @ self.weight.T + self.bias, axis=1)

    def predict(self, points: np.ndarray) -> np.ndarray:
        def best(rows: slice) -> np.ndarray:
            return (points[rows] @ self.weight.T + self.bias).argmax(axis=1)

        return by_blocks(best, len(points))

    def probability_of(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        def own(rows: slice) -> np.ndarray:
            return np.take_along_axis(self.probabilities(points[rows]), labels[rows, None], 1)[:, 0]

        return by_blocks(own, len(points))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"head.weight": self.weight, "head.bias": self.bias}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Head:
        return cls(arrays["head.weight"], arrays["head.bias"])
