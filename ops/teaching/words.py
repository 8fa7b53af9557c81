"""Classes in words: what their phrases say of each image, before anyone has answered."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from covey.ops.clustering.space import unit
from covey.ops.joined import MEANING
from covey.ops.teaching.linear import Sample

# Some phrases fit every image better than others do. Removing all of that lead would assume
# classes of one size, and cost 13 points on groceries, whose classes are uneven.
LEAD_REMOVED = 0.5
ROUNDS, SHARPNESS, PULL, LEVELLING = 3, 4, 5, 0.35  # Of spreading guesses to similar images.
GUESS_SHARPNESS = 2
# An image fits a phrase if its cosine is within reach of the phrase's best ones.
BEST_FITS, REACH, LOWEST_BAR, HIGHEST_BAR = 0.98, 0.05, 0.05, 0.08
CLEAR_FIT = 0.1
# Of the images' cosines to one class less those to all. Below it, the phrases mean much the same to
# the model, and their leads are all noise.
LEAST_CONTRAST = 0.008


@dataclass(frozen=True)
class Words:
    weights: np.ndarray  # On features: a column for each class, then one for each phrase.
    bars: np.ndarray  # By phrase.
    are_telling: np.ndarray  # One value: whether the model can tell the classes apart by them.

    @classmethod
    def read(cls, sample: Sample, phrases: np.ndarray, class_of: np.ndarray) -> Words:
        """`phrases` are unit vectors, and `class_of` numbers their classes from 0."""
        classes = unit(np.eye(class_of.max() + 1, dtype=np.float32)[class_of].T @ phrases)
        plain, by_phrase = (_fit_weights(sample, vectors) for vectors in (classes, phrases))
        plain -= plain.mean(axis=1, keepdims=True)
        contrast = (sample.rows @ plain).std(axis=0).mean()
        are_telling = len(classes) == 1 or contrast >= LEAST_CONTRAST
        # Features are centered, so the constant holds each phrase's lead.
        plain[-1] *= 1 - LEAD_REMOVED if are_telling else 0
        weights = plain = _standardized(sample, plain)
        for _ in range(ROUNDS):
            guesses = softmax(SHARPNESS * (sample.rows @ weights), axis=1)
            weights = plain + PULL * sample.spread(guesses, LEVELLING)
        reach = REACH if are_telling else np.inf
        best = np.quantile(sample.rows @ by_phrase, BEST_FITS, axis=0)
        return cls(
            np.c_[GUESS_SHARPNESS * _standardized(sample, weights), by_phrase],
            np.clip(best - reach, LOWEST_BAR, HIGHEST_BAR).astype(np.float32),
            np.array([are_telling]),
        )

    def shares(self, products: np.ndarray) -> np.ndarray:
        """From features times `weights`: a column for each class, and a last for fitting none."""
        logits, fits = np.split(products, [-len(self.bars)], axis=1)
        fits_none = (fits.max(axis=1) < self.bars[fits.argmax(axis=1)])[:, None]
        return np.c_[softmax(logits, axis=1) * ~fits_none, fits_none]

    def fit_clearly(self, products: np.ndarray) -> np.ndarray:
        return products[:, -len(self.bars) :].max(axis=1) >= CLEAR_FIT


def _fit_weights(sample: Sample, phrases: np.ndarray) -> np.ndarray:
    directions = np.zeros((MEANING.stop, len(phrases)), np.float32)
    directions[MEANING] = 2**0.5 * phrases.T  # The meaning is one of two equal parts.
    return sample.features.weights_for(directions)


def _standardized(sample: Sample, weights: np.ndarray) -> np.ndarray:
    return weights / max((sample.rows @ weights).std(), 1e-6)
