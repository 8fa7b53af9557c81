"""The space in which images are compared: centered, then stretched where neighbors agree."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from covey.ops.clustering.axes import main_axes
from covey.ops.clustering.weighing import weighing
from covey.ops.joined import LOOK, MEANING, is_joined
from covey.ops.sampling import spread_sample

RIDGE = 0.5  # Of the mean variance between neighbors.
CORRELATION_POWER = 2
LEVELLING = 0.25  # At 0 the widest gap drowns all others. At 0.5 every direction counts alike.
HEIGHT = 0.7  # Of the usual length of a stretched offset: see `lifted`.
MOST_DIMENSIONS, LEAST_DIMENSIONS = 384, 64  # Of the stretched space.
NEGLIGIBLE = 0.01  # Of an image's squared length.
IMAGES_WEIGHED = 2000
FLAT_DIMENSIONS = 8
ROWS_AT_ONCE, LEAST_ROWS = 16_384, 256
VALUES_AT_ONCE = 2**18
MOST_FULL_VALUES = 2**27  # 512 MiB.


def unit(vectors: np.ndarray) -> np.ndarray:
    values = np.asarray(vectors, np.float32) if vectors.dtype == np.float16 else vectors
    with np.errstate(over="ignore", under="ignore"):
        squares = np.vecdot(values, values) if values.dtype == np.float32 else np.zeros(1)
    if not ((squares > 1e-20) & (squares < 1e20)).all():
        # In float64, which is slower, the squares of neither huge nor tiny values are lost.
        squares = np.einsum("...i,...i", values, values, dtype=np.float64).clip(1e-300)
    return np.divide(values, np.sqrt(squares)[..., None], out=np.empty(values.shape, np.float32))


def by_blocks(work: Callable[[slice], np.ndarray], count: int, length: int = 1) -> np.ndarray:
    """`work` on `count` rows, a block at a time, so that its temporary arrays stay small.

    Given the `length` of a row, they stay in the processor's cache.
    """
    size = min(ROWS_AT_ONCE, max(VALUES_AT_ONCE // length, LEAST_ROWS))
    first = work(slice(size))
    if count <= size:
        return first
    whole = np.empty((count, *first.shape[1:]), first.dtype)
    whole[:size] = first
    for start in range(size, count, size):
        whole[start : start + size] = work(slice(start, start + size))
    return whole


def halved_if_large(vectors: np.ndarray) -> np.ndarray:
    """Only their directions count, and half precision holds those to a cosine of 0.9999999."""
    if vectors.size <= MOST_FULL_VALUES or vectors.shape[1] <= FLAT_DIMENSIONS:
        return vectors
    return by_blocks(lambda rows: unit(vectors[rows]).astype(np.float16), *vectors.shape)


@dataclass(frozen=True)
class Space:
    mean: np.ndarray
    lift: np.ndarray  # One value, or none: see `around`.
    projection: np.ndarray
    weighing: np.ndarray | None = None  # Of the default encoder's two views.
    height: np.ndarray | None = None  # One value, once the space is stretched.

    @classmethod
    def around(cls, vectors: np.ndarray) -> Space:
        """Centered on `vectors`, and not yet stretched."""
        length = vectors.shape[1]
        if length > FLAT_DIMENSIONS:
            blocks = np.split(vectors, range(LEAST_ROWS, len(vectors), LEAST_ROWS))
            mean = np.sum([unit(block).sum(axis=0) / len(vectors) for block in blocks], axis=0)
            lift = np.empty(0, np.float32)
        else:
            # With so few values, direction alone says too little. One more, held constant, makes
            # the cosine follow the distance.
            mean = vectors.mean(axis=0)
            lift = np.array([2 * np.linalg.norm(vectors.std(axis=0)) or 1], np.float32)
        space = cls(mean, lift, np.eye(length + len(lift), dtype=np.float32))
        if is_joined(vectors):
            some = vectors[spread_sample(len(vectors), IMAGES_WEIGHED)]
            return replace(space, weighing=weighing(unit(some[:, MEANING]), space.centered(some)))
        return space

    def offsets(self, vectors: np.ndarray) -> np.ndarray:
        if len(self.lift):
            return np.c_[vectors - self.mean, np.full(len(vectors), self.lift[0])]
        directions = unit(vectors)
        directions -= self.mean
        return self.weighed(directions)

    def centered(self, vectors: np.ndarray) -> np.ndarray:
        """Unit vectors that keep every direction, including those that the collection lacks."""
        return unit(self.offsets(vectors))

    def weighed(self, vectors: np.ndarray) -> np.ndarray:
        if self.weighing is None:
            return vectors
        return np.c_[vectors[:, LOOK], vectors[:, MEANING] @ self.weighing]

    def stretched(self, centered: np.ndarray) -> np.ndarray:
        return unit(centered @ self.projection)

    def lifted(self, offsets: np.ndarray) -> np.ndarray:
        """Stretched, and with one more value, held constant.

        Without it, a group that fills the middle, as good parts do among a few faulty ones, would
        be scattered in all directions.
        """
        if self.height is None:
            return self.stretched(offsets)
        return unit(np.c_[offsets @ self.projection, self.height.repeat(len(offsets))])

    def points(self, vectors: np.ndarray) -> np.ndarray:
        """What heads see."""
        return by_blocks(lambda rows: self.lifted(self.offsets(vectors[rows])), *vectors.shape)

    def fitted_to(self, offsets: np.ndarray, neighbors: np.ndarray) -> Space:
        """Discriminant analysis, with pairs of neighbors in place of classes.

        Directions along which neighbors differ (pose, background) shrink. Each is weighted by the
        correlation between neighbors along it, so directions of mere noise vanish.
        """
        if len(self.lift):
            return self
        centered, dimensions = unit(offsets), min(offsets.shape[1], MOST_DIMENSIONS)
        if offsets.shape[1] > dimensions:
            axes = main_axes(centered, dimensions)
            centered = centered @ axes
        else:
            axes = np.eye(dimensions, dtype=np.float32)
        centered = centered.astype(np.float64)  # For equal vectors, only rounding would differ.
        starts = np.arange(0, neighbors.size + 1, neighbors.shape[1])
        shares = np.full(neighbors.size, 1 / neighbors.shape[1])
        around = csr_array((shares, neighbors.ravel(), starts), (len(centered),) * 2) @ centered
        degree = 1 + np.bincount(neighbors.ravel(), minlength=len(centered)) / neighbors.shape[1]
        shared = centered.T @ around
        shared += shared.T
        differing = (centered * degree[:, None]).T @ centered - shared
        ridge = (RIDGE * np.trace(differing) + 1e-6 * len(centered)) / dimensions
        ratios, directions = scipy.linalg.eigh(shared, differing + ridge * np.eye(len(differing)))
        variances = 1 + np.maximum(ratios, 0)
        weights = (1 - 1 / variances) ** CORRELATION_POWER / variances**LEVELLING
        projection = axes @ directions * np.maximum(weights, 1e-3)
        projection /= np.abs(projection).max()
        projection = projection.astype(np.float32)
        squares = np.square(offsets @ projection)
        height = HEIGHT * np.sqrt(squares.sum(axis=1).mean(dtype=np.float64)) or HEIGHT
        # Most directions have all but vanished. Those that no image needs would only cost time.
        lost = squares.cumsum(axis=1)
        is_needless = (lost <= NEGLIGIBLE * (lost[:, -1:] + height**2)).all(axis=0)
        kept = max(int((~is_needless).sum()), LEAST_DIMENSIONS)
        return replace(self, projection=projection[:, -kept:].copy(), height=np.float32([height]))

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"space.{name}": value for name, value in vars(self).items() if value is not None}

    def halved(self) -> Space:
        """For storing. It keeps a cosine of 0.9999."""
        large = {name: value for name, value in vars(self).items() if np.ndim(value) == 2}
        return replace(self, **{name: value.astype(np.float16) for name, value in large.items()})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Space:
        names = [field.name for field in fields(cls) if f"space.{field.name}" in arrays]
        return cls(**{name: arrays[f"space.{name}"].astype(np.float32) for name in names})


@dataclass(frozen=True)
class Centered:
    """`rows` of `vectors`, centered as they are asked for. Stored, they would be a third copy."""

    space: Space
    vectors: np.ndarray
    rows: np.ndarray

    @classmethod
    def already(cls, centered: np.ndarray) -> Centered:
        nothing = np.empty(0, np.float32)
        origin = Space(np.zeros(centered.shape[1], np.float32), nothing, nothing)
        return cls(origin, centered, np.arange(len(centered)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, nodes: np.ndarray | slice) -> np.ndarray:
        return self._each(self.space.centered, nodes)

    def offsets(self, nodes: np.ndarray | slice) -> np.ndarray:
        return self._each(self.space.offsets, nodes)

    def directions(self, nodes: np.ndarray | slice) -> np.ndarray:
        """Unit vectors that are not centered, which would blur a group that fills the middle."""
        if len(self.space.lift):
            return self[nodes]
        if self.space.weighing is None:
            return self._each(unit, nodes)
        return self._each(lambda vectors: unit(self.space.weighed(unit(vectors))), nodes)

    def among(self, nodes: np.ndarray) -> Centered:
        return Centered(self.space, self.vectors, self.rows[nodes])

    def stretched(self, space: Space) -> np.ndarray:
        return self._each(lambda vectors: space.lifted(self.space.offsets(vectors)), slice(None))

    def _each(
        self, work: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray | slice
    ) -> np.ndarray:
        rows, length = self.rows[nodes], self.vectors.shape[1]
        return by_blocks(lambda block: work(self.vectors[rows[block]]), len(rows), length)
