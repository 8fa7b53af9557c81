"""Labelled vectors in any number, drawn around the DINOv2 embeddings of 1,000 CIFAR-10 images."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from benchmarks.sets import Labelled, embedded

SEED_IMAGES = 1000
ROWS_AT_ONCE = 20_000
type Drawn = tuple[np.ndarray, np.ndarray]  # Vectors, and their classes.


@cache
def seed_vectors() -> Labelled:
    return embedded("cifar10-test", SEED_IMAGES).look


def lookalikes(real: Labelled, count: int) -> Iterator[Drawn]:
    """Blocks from a Gaussian for each class, with its mean.

    A hundred images span only a hundred directions, which would make searches too easy. So half
    of a class's covariance is its own, and half is that of all classes.
    """
    random = np.random.default_rng(count)
    classes = [real.vectors[real.classes == label] for label in range(real.n_classes)]
    shared = _within(real)
    roots = [_root((np.cov(vectors.T) + shared) / 2) for vectors in classes]
    for start in range(0, count, ROWS_AT_ONCE):
        labels = random.integers(len(classes), size=min(ROWS_AT_ONCE, count - start))
        drawn = random.standard_normal((len(labels), len(shared)), np.float32)
        for label, (vectors, root) in enumerate(zip(classes, roots, strict=True)):
            drawn[labels == label] = vectors.mean(axis=0) + drawn[labels == label] @ root
        yield drawn, labels


def many_classes(real: Labelled, count: int, n_classes: int) -> Drawn:
    """Each class lies around one real vector, and spreads as the real classes do."""
    random = np.random.default_rng(count)
    labels = random.integers(n_classes, size=count)
    noise = random.standard_normal((count, real.vectors.shape[1]), np.float32)
    return real.vectors[labels] + noise @ _root(_within(real)), labels


def widened(vectors: np.ndarray, length: int) -> np.ndarray:
    """Random features of `vectors`. They are not linear, so they spread in every direction."""
    weights = np.random.default_rng(0).standard_normal((vectors.shape[1], length), np.float32)
    return np.maximum(vectors @ weights, 0)


def _within(real: Labelled) -> np.ndarray:
    classes = range(real.n_classes)
    return np.mean([np.cov(real.vectors[real.classes == label].T) for label in classes], axis=0)


def _root(covariance: np.ndarray) -> np.ndarray:
    variances, directions = np.linalg.eigh(covariance)
    return (directions * np.sqrt(variances.clip(0))).T.astype(np.float32)
