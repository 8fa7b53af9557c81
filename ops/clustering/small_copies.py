"""Copies of pictures so small that saving them again can hide a difference.

They are not proved to be near-copies, so clustering counts both. A leak is worth telling anyway.
"""

import numpy as np

from covey.ops.clustering.search import linked_pieces, nearest_neighbors
from covey.ops.clustering.space import by_blocks, unit

SMALL_PIXELS = 64**2
MOST_CHANGE = 8  # Between two sketches, in levels of 255, as a root mean square.
STANDS_OUT, NEIGHBORS = 0.25, 4  # Of the distance to the last of so many.


def small_copies(sketches: np.ndarray, pixel_counts: np.ndarray) -> np.ndarray:
    """A group for each row. A small picture joins those that are far nearer than any other."""
    is_small = (pixel_counts > 0) & (pixel_counts < SMALL_PIXELS)  # Vectors have no pixels.
    if not is_small.any() or len(sketches) <= NEIGHBORS:
        return np.arange(len(sketches))
    points = sketches.astype(np.float32)
    points -= points.mean(axis=0)
    # One more value, held constant, makes the cosine follow the distance.
    lift = np.full(len(points), 2 * np.linalg.norm(points.std(axis=0)) + 1, np.float32)
    near = nearest_neighbors(unit(np.c_[points, lift]), NEIGHBORS)[0]

    def changes_of(rows: slice) -> np.ndarray:
        differences = points[near[rows]] - points[rows, None]
        return np.sqrt(np.square(differences).mean(axis=2))

    changes = by_blocks(changes_of, len(points))
    most = np.minimum(MOST_CHANGE, STANDS_OUT * changes.max(axis=1, keepdims=True))
    return linked_pieces(near, (changes < most) & is_small[:, None])
