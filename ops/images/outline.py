"""A picture in few gray pixels, at which most pairs already differ."""

from typing import NamedTuple

import numpy as np

from covey.ops.images.alignment import OUTLINE_SIDE, gray

LEAST_SIDE = 4 * OUTLINE_SIDE  # Of the pixels to draw it from, if the file has as many.


class Outline(NamedTuple):
    levels: np.ndarray
    is_wide: bool

    @classmethod
    def of(cls, pixels: np.ndarray) -> Outline:
        return cls(gray(pixels, (OUTLINE_SIDE, OUTLINE_SIDE)), pixels.shape[1] > pixels.shape[0])
