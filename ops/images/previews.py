"""Small copies of the large photos that this process has decoded, so that its report need not."""

import numpy as np
from PIL import Image

from covey.ops.images.decode import square

SIDE = 96
LEAST_BYTES = 200_000  # A smaller file is quick to decode again.
MOST_HELD = 4000  # Past this, the report's pictures are a small share of a run.
_held: dict[str, np.ndarray] = {}


def preview_of(data: bytes, image: Image.Image) -> np.ndarray | None:
    if len(data) < LEAST_BYTES or min(image.size) < SIDE:
        return None
    return small_square(image, SIDE)


def small_square(image: Image.Image, side: int) -> np.ndarray:
    """Averaging blocks first is several times as fast as resampling a large picture."""
    return square(image.reduce(max(1, min(image.size) // (2 * side))), side)


def keep_preview(image_id: str, preview: np.ndarray | None) -> None:
    if preview is not None:
        if len(_held) >= MOST_HELD:
            _held.clear()
        _held[image_id] = preview


def previews(ids: list[str], side: int) -> dict[str, np.ndarray]:
    """Square pixels for those of `ids` that are held."""
    held = ((image_id, _held.get(image_id)) for image_id in ids if side <= SIDE)
    return {key: square(Image.fromarray(small), side) for key, small in held if small is not None}
