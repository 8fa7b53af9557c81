"""The part of a picture that a network was trained to see."""

import math
from typing import Literal

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel

BICUBIC = Image.Resampling.BICUBIC


class Crop(BaseModel, frozen=True):
    """As in timm: the picture is made square by `mode`, and the middle `share` of it is kept."""

    share: float = 1.0
    mode: Literal["center", "squash", "border"] = "center"

    def least_side(self, side: int) -> int:
        """How large a picture must be decoded, for `side` pixels to be left."""
        return math.ceil(side / self.share)

    def pixels(self, image: Image.Image, side: int) -> np.ndarray:
        """As uint8 of shape (side, side, 3)."""
        whole = self.least_side(side)
        if self.mode == "squash":
            image = image.resize((whole, whole), BICUBIC)
        elif self.mode == "border":
            size = [math.ceil(length * whole / max(image.size)) for length in image.size]
            small = image.resize(size, BICUBIC)
            image = Image.new("RGB", (whole, whole), "gray")
            image.paste(small, ((whole - small.width) // 2, (whole - small.height) // 2))
        return np.asarray(ImageOps.fit(image, (side, side), BICUBIC, bleed=(1 - self.share) / 2))


CENTRAL_SQUARE = Crop()
WHOLE_PICTURE = Crop(mode="squash")
