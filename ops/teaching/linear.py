"""Ridge regression on vectors. All that is taught is linear, so one product shows its effect."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from covey.ops.clustering.space import FLAT_DIMENSIONS
from covey.ops.joined import LOOK, MEANING, is_joined

MEANING_SHARE = 2 / 3  # Of the variance. The look has the rest.
CONSTANT = 0.3  # One more feature, the same for all, which lets a class be commoner than another.
BLOCK = 256
SMOOTHING = 1 / 300  # The ridge for each image of a sample.


@dataclass(frozen=True)
class Features:
    """Directions, centered on a collection, with a mean squared length of 1."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def around(cls, vectors: np.ndarray) -> Features:
        directions = vectors / _lengths(vectors)
        variances, scale = directions.var(axis=0), np.empty(vectors.shape[1], np.float32)
        views = [(LOOK, 1 - MEANING_SHARE), (MEANING, MEANING_SHARE)]
        for view, share in views if is_joined(vectors) else [(slice(None), 1)]:
            scale[view] = np.sqrt(share / max(variances[view].sum(), 1e-8))
        return cls(directions.mean(axis=0), scale)

    def of(self, vectors: np.ndarray) -> np.ndarray:
        rows = np.full((len(vectors), len(self.mean) + 1), CONSTANT, np.float32)
        centered = np.divide(vectors, _lengths(vectors), out=rows[:, :-1])
        centered -= self.mean
        centered *= self.scale
        return rows

    def times(self, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`of(vectors) @ weights`, without a copy of the vectors."""
        scaled = (weights[:-1] * self.scale[:, None]).astype(np.float32)
        return vectors @ scaled / _lengths(vectors) + (CONSTANT * weights[-1] - self.mean @ scaled)

    def weights_for(self, directions: np.ndarray) -> np.ndarray:
        """Those that give a vector's cosine to each column of `directions`."""
        return np.r_[directions / self.scale[:, None], [self.mean @ directions / CONSTANT]]


class Grams:
    """`features.T @ features` of a table that grows. Whole blocks are kept, and always added in
    the same order, so the result does not depend on what was asked before."""

    def __init__(self) -> None:
        self._kept: tuple[np.ndarray, np.ndarray | float] = np.empty((0, 0)), 0.0

    def of(self, features: np.ndarray) -> np.ndarray:
        known, gram = self._kept
        if not np.array_equal(known, features[: len(known)]):
            known, gram = features[:0], 0.0
        whole = len(features) - len(features) % BLOCK
        for start in range(len(known), whole, BLOCK):
            gram = gram + features[start:][:BLOCK].T @ features[start:][:BLOCK]
        self._kept = features[:whole], gram
        return gram + features[whole:].T @ features[whole:]


class Ridge:
    """Factored once, by rows or by columns, whichever are fewer."""

    def __init__(self, features: np.ndarray, strength: float, grams: Grams | None = None) -> None:
        self.features, self.strength = features, strength
        self._by_rows = len(features) < features.shape[1]
        gram = features @ features.T if self._by_rows else (grams or Grams()).of(features)
        gram[np.diag_indices_from(gram)] += strength
        self._factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)

    def weights(self, targets: np.ndarray) -> np.ndarray:
        targets = targets.astype(np.float32)  # Or the features would be copied to match.
        if self._by_rows:
            return self.features.T @ self._solve(targets)
        return self._solve(self.features.T @ targets)

    def surprise(self, targets: np.ndarray) -> np.ndarray:
        """The inverse of the rows' covariance, times `targets`."""
        return (targets - self.features @ self.weights(targets)) / self.strength

    def _solve(self, values: np.ndarray) -> np.ndarray:
        return scipy.linalg.cho_solve(self._factor, values, check_finite=False)


class Sample:
    """Some of a collection's images, which stand for all that nobody has answered."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors, self.features = vectors, Features.around(vectors)
        self.rows, self.grams = self.features.of(vectors), Grams()

    def spread(self, shares: np.ndarray, levelling: float) -> np.ndarray:
        """Weights that give each image the classes of those like it. `shares` has a row for each.

        With a `levelling` of 1, a small class pulls as hard as a large one.
        """
        sizes = shares.mean(axis=0) * np.count_nonzero(shares.any(axis=0))
        return self._ridge.weights(shares / (sizes + 0.01) ** levelling)

    @cached_property
    def likeness(self) -> np.ndarray:
        return likeness(self.directions, self.directions)

    @cached_property
    def directions(self) -> np.ndarray:
        return directions_of(self.rows)

    @cached_property
    def _ridge(self) -> Ridge:
        return Ridge(self.rows, SMOOTHING * len(self.rows))


def directions_of(features: np.ndarray) -> np.ndarray:
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def likeness(directions: np.ndarray, others: np.ndarray) -> np.ndarray:
    """1 for the same direction, and about 0.15 for unrelated ones."""
    return np.exp(2 * (directions @ others.T - 1))


def _lengths(vectors: np.ndarray) -> np.ndarray | float:
    if vectors.shape[1] <= FLAT_DIMENSIONS:  # With so few values, direction alone says too little.
        return 1.0
    return np.sqrt(np.vecdot(vectors, vectors))[:, None].clip(1e-30)
