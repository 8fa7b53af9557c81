"""Small copies of the large photos that this process has embedded, so that its search for
near-copies and its report need not decode them again."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from covey.ops.images.decode import square, without_excess
from covey.ops.images.outline import LEAST_SIDE, Outline

SIDE = 96
LEAST_BYTES = 200_000  # A smaller file is quick to decode again.
MOST_HELD = 4000  # Past this, the report's pictures are a small share of a run.


class Preview(NamedTuple):
    middle: np.ndarray
    outline: Outline | None


_held: dict[str, Preview] = {}


def preview_of(data: bytes, image: Image.Image) -> Preview | None:
    if len(data) < LEAST_BYTES or min(image.size) < SIDE:
        return None
    outline = Outline.of(np.asarray(image)) if min(image.size) >= LEAST_SIDE else None
    return Preview(small_square(image, SIDE), outline)


def small_square(image: Image.Image, side: int) -> np.ndarray:
    return square(without_excess(image, 2 * side), side)


def keep_preview(image_id: str, preview: Preview | None) -> None:
    if preview is not None:
        if len(_held) >= MOST_HELD:
            _held.clear()
        _held[image_id] = preview


def previews(ids: list[str], side: int) -> dict[str, np.ndarray]:
    """Square pixels for those of `ids` that are held."""
    held = ((image_id, _held.get(image_id)) for image_id in ids if side <= SIDE)
    return {key: square(Image.fromarray(small.middle), side) for key, small in held if small}


def held_outline(image_id: str) -> Outline | None:
    preview = _held.get(image_id)
    return preview.outline if preview else None
