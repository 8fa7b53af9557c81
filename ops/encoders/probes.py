"""Whether a cheaper form of a network still tells pictures apart as the network does."""

import numpy as np
from PIL import Image

from covey.ops.images.decode import square

TINY_SIDE = 32  # As in CIFAR.


def probe_pictures(side: int) -> np.ndarray:
    """Sixteen views of scikit-learn's two photos, as uint8 of shape (16, side, side, 3)."""
    from sklearn.datasets import load_sample_images

    views = []
    for photo in load_sample_images().images:
        tiles = [tile for row in np.array_split(photo, 2) for tile in np.array_split(row, 3, 1)]
        whole = Image.fromarray(photo)
        tiny_and_gray = Image.fromarray(square(whole, TINY_SIDE)).convert("L").convert("RGB")
        views += [whole, tiny_and_gray, *map(Image.fromarray, tiles)]
    return np.stack([square(view, side) for view in views])


def agreement(exact: np.ndarray, cheap: np.ndarray) -> float:
    """The mean cosine between two sets of vectors of the same pictures, each set centered.

    Some networks' vectors share so large an offset that their plain cosine is always near 1.
    """
    first, second = (vectors - vectors.mean(axis=0) for vectors in (exact, cheap))
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(np.mean((first * second).sum(axis=1) / np.maximum(lengths, np.finfo("f").tiny)))
