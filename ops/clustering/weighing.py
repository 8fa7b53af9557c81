"""Weighing the default encoder's two views, so that images are near when they mean the same."""

import numpy as np
import scipy.linalg
from scipy.special import softmax

from covey.ops.clustering.space import unit
from covey.ops.encoders.vocabulary import built_in_vocabulary
from covey.ops.joined import LOOK, MEANING
from covey.ops.sampling import spread_sample

LOOK_WEIGHT = 0.4  # Against 1 for the meaning.
WORD_SHARPNESS = 100  # Near SigLIP's own factor from cosines to logits.
WORD_POWER = 0.3  # 0 ignores the words, and 0.5 keeps nothing but how well each of them fits.
IMAGES_ASKED = 2000
DIMENSIONS = 384


def weighing(vectors: np.ndarray, centered: np.ndarray) -> np.ndarray:
    """A projection for `centered`, which are joined `vectors`.

    The meaning is stretched along the directions in which the words that fit this collection
    differ. What has no noun, such as style, background and blur, shrinks.
    """
    rows = spread_sample(len(vectors), IMAGES_ASKED)
    projection = scipy.linalg.block_diag(
        np.eye(LOOK.stop, dtype=np.float32), _along_words(vectors[rows, MEANING])
    )
    weighed = centered[rows] @ projection
    for part, weight in ((LOOK, LOOK_WEIGHT), (MEANING, 1)):
        scale = weight / max(np.linalg.norm(weighed[:, part]), 1e-6)
        projection[:, part] *= scale
        weighed[:, part] *= scale
    return projection @ np.linalg.eigh(weighed.T @ weighed)[1][:, -DIMENSIONS:]


def _along_words(meanings: np.ndarray) -> np.ndarray:
    words = built_in_vocabulary().vectors
    use = softmax(WORD_SHARPNESS * unit(meanings) @ words.T, axis=1).mean(axis=0)
    spread = (words - use @ words) * np.sqrt(use)[:, None]
    variances, directions = np.linalg.eigh(spread.T @ spread)
    return directions * variances.clip(0) ** WORD_POWER
