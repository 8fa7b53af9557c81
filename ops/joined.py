"""The default encoder's vectors: DINOv2's unit vector (the look), then SigLIP 2's (the meaning)."""

import numpy as np

from covey.ops.sampling import spread_sample

LOOK, MEANING = slice(0, 384), slice(384, 1152)


def is_joined(vectors: np.ndarray) -> bool:
    """Told from the vectors, so that those of `covey embed` are known when they come back."""
    if vectors.shape[1] != MEANING.stop or not len(vectors):
        return False
    some = vectors[spread_sample(len(vectors), 100)].astype(np.float64)
    look, meaning = (np.linalg.norm(some[:, part], axis=1) for part in (LOOK, MEANING))
    return bool(np.allclose(look, meaning, rtol=0.01, atol=0))
