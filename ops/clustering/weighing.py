"""Weighing the default encoder's two views, so that images are near when they mean the same."""

import numpy as np
from scipy.special import softmax

from covey.ops.encoders.vocabulary import built_in_vocabulary
from covey.ops.joined import LOOK, MEANING

LOOK_WEIGHT = 0.4  # Against 1 for the meaning.
WORD_SHARPNESS = 100  # Near SigLIP's own factor from cosines to logits.
WORD_POWER = 0.3  # 0 ignores the words, and 0.5 keeps nothing but how well each of them fits.


def weighing(meanings: np.ndarray, centered: np.ndarray) -> np.ndarray:
    """A matrix for the meaning, from some images' unit `meanings` and whole `centered` vectors.

    It stretches the directions in which the words that fit this collection differ. What has no
    noun, such as style, background and blur, shrinks.
    """
    words = built_in_vocabulary().vectors
    use = softmax(WORD_SHARPNESS * meanings @ words.T, axis=1).mean(axis=0)
    spread = (words - use @ words) * np.sqrt(use)[:, None]
    variances, directions = np.linalg.eigh(spread.T @ spread)
    matrix = directions * variances.clip(1e-12) ** WORD_POWER
    look, meaning = map(np.linalg.norm, (centered[:, LOOK], centered[:, MEANING] @ matrix))
    scale = look / meaning / LOOK_WEIGHT if look and meaning else 1
    return np.ascontiguousarray(scale * matrix, np.float32)
