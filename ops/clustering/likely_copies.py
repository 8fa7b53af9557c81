"""Which pairs of images are worth comparing pixel by pixel: a few for each image at most."""

import numpy as np
import scipy.fft
from scipy.sparse import csr_array

from covey.ops.clustering.search import nearest_neighbors
from covey.ops.clustering.space import Space, by_blocks, unit
from covey.ops.images.decode import SKETCH_SIDE
from covey.ops.joined import LOOK, is_joined

SEARCHED = 10
BY_SKETCH, BY_VECTOR = 3, 2  # The likely pairs that one image proposes in each way.
BROAD = 4  # So many of a sketch's lowest frequencies, each way, are searched.
SAME_SKETCH = 0.03  # Of their variance. Saving and resizing change less.
BEST_SKETCH = 0.15  # The one most alike may have changed as much as a small crop makes it.
LEAST_VARIANCE = 100  # Added to that variance, since a plain picture has none.
# A larger crop shifts the sketch further, and is known by a vector that is near too, or stands out.
SHIFTED_SKETCH = 0.6
STANDS_OUT = 0.7  # Of the distance to the last neighbor.
VERY_NEAR = 0.15  # Or this near, since the other neighbors may all be copies too.


def likely_copies(vectors: np.ndarray, sketches: np.ndarray) -> tuple[csr_array, csr_array]:
    """Links between rows, both ways: the likeliest few for each, and all that are possible."""
    if len(vectors) < 2:
        return (csr_array((len(vectors),) * 2, dtype=bool),) * 2
    sketches = sketches.reshape(-1, SKETCH_SIDE, SKETCH_SIDE, 3)
    # An encoder may put a turned or blurred picture far from its original. Sketches do not.
    looks = nearest_neighbors(_sketch_points(sketches), SEARCHED)[0]
    changes = _changes(sketches, looks)
    best = np.argsort(changes, axis=1, kind="stable")
    most = np.where(np.arange(looks.shape[1]) == 0, BEST_SKETCH, SAME_SKETCH)
    is_same = np.take_along_axis(changes, best, axis=1) <= most
    by_sketch = np.where(is_same, np.take_along_axis(looks, best, axis=1), -1)

    near, stands_out = _near_vectors(vectors)
    both_agree = by_blocks(lambda r: (near[r, :, None] == looks[r, None]).any(axis=2), len(near))
    is_crop = (stands_out | both_agree) & (_changes(sketches, near) <= SHIFTED_SKETCH)
    by_vector = np.where(is_crop, near, -1)

    first_by_vector = np.where(is_crop.cumsum(axis=1) <= BY_VECTOR, by_vector, -1)
    likely = np.c_[by_sketch[:, :BY_SKETCH], first_by_vector]
    return _links(likely), _links(np.c_[by_sketch, by_vector])


def _sketch_points(sketches: np.ndarray) -> np.ndarray:
    points = by_blocks(lambda rows: _in_any_turn(sketches[rows]), len(sketches))
    points -= points.mean(axis=0)
    # One more value, held constant, makes the cosine follow the distance.
    return unit(np.c_[points, np.full(len(points), 2 * np.linalg.norm(points.std(axis=0)) + 1)])


def _near_vectors(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's neighbors, and which of them stand out."""
    vectors = vectors[:, LOOK] if is_joined(vectors) else vectors  # Copies look alike.
    space = Space.around(vectors)
    points = by_blocks(lambda rows: space.centered(vectors[rows]), len(vectors))
    near, similarities = nearest_neighbors(points, SEARCHED)
    spacing = 1 - similarities[:, -1:] if near.shape[1] == SEARCHED else np.inf
    return near, 1 - similarities <= np.maximum(STANDS_OUT * spacing, VERY_NEAR)


def _in_any_turn(sketches: np.ndarray) -> np.ndarray:
    """Mirroring only flips the signs of cosine coefficients, and turning transposes them too."""
    waves = scipy.fft.dctn(sketches.astype(np.float32), axes=(1, 2), norm="ortho")
    sizes = np.abs(waves[:, :BROAD, :BROAD])
    across = sizes.swapaxes(1, 2)
    is_upper = np.tri(BROAD, dtype=bool)[..., None]
    ordered = np.where(is_upper, np.maximum(sizes, across), np.minimum(sizes, across))
    return ordered.reshape(len(sketches), -1)


def _changes(sketches: np.ndarray, near: np.ndarray) -> np.ndarray:
    """How each sketch, in its best turn, differs from those `near` it: about 1 if unrelated."""

    def of(rows: slice) -> np.ndarray:
        own = sketches[rows].astype(np.float32)
        turns = [np.rot90(side, turn, (1, 2)) for side in (own, own[:, ::-1]) for turn in range(4)]
        flat = np.stack(turns, axis=1).reshape(len(own), 8, -1)
        columns = []
        for column in near[rows].T:
            other = sketches[column].astype(np.float32)
            change = flat - other.reshape(len(own), 1, -1)
            error = np.einsum("ntv,ntv->nt", change, change).min(axis=1) / flat.shape[2]
            columns.append(error / (variances[rows] + variances[column] + LEAST_VARIANCE))
        return np.stack(columns, axis=1)

    variances = by_blocks(lambda rows: sketches[rows].var(axis=(1, 2)).mean(axis=1), len(sketches))
    return by_blocks(of, len(sketches))


def _links(near: np.ndarray) -> csr_array:
    """From a list of rows for each row, in which -1 is none."""
    pairs = np.nonzero(near >= 0)[0], near[near >= 0]
    links = csr_array((np.ones(len(pairs[0]), bool), pairs), shape=(len(near),) * 2)
    return links + links.T
