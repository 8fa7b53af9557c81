"""Images of more than 8 bits a value, other than TIFFs. Of color, Pillow keeps only the top 8."""

import math
import struct
from contextlib import suppress
from typing import IO, cast

import numpy as np
from PIL import ExifTags, Image, ImageFile

from covey.ops.images.samples import Samples

PNG_DEPTH_AT = 24
JPEG2000_START, JPEG2000_DEPTH_AT = b"\xff\x4f\xff\x51", 42
JPEG2000_HEADER_BYTES = 2**20


def is_deep(image: Image.Image, file: IO[bytes]) -> bool:
    if image.mode == "F" or image.mode.startswith("I"):
        return True
    if image.format == "PNG":
        file.seek(PNG_DEPTH_AT)
        return file.read(1) == b"\x10"
    if image.format == "PPM":  # The tile ends with the largest value, unless that is 255.
        settings = cast(ImageFile.ImageFile, image).tile[0].args
        return isinstance(settings, tuple) and settings[-1] > 255
    if image.format == "JPEG2000" and image.mode != "CMYK":
        file.seek(0)
        header = file.read(JPEG2000_HEADER_BYTES)
        start = header.find(JPEG2000_START)
        return start >= 0 and (header[start + JPEG2000_DEPTH_AT] & 0x7F) + 1 > 8
    return False


class DeepImage:
    """One that Pillow has opened, which reads only its header."""

    def __init__(self, image: Image.Image, file: IO[bytes]) -> None:
        self._image, self._file, self.size = image, file, image.size
        depth = 4 if image.mode in ("I", "F") else 2
        self.sample_bytes = math.prod(image.size) * len(image.getbands()) * depth

    @property
    def orientation(self) -> int:
        with suppress(TypeError, ValueError, struct.error):
            # A PNG's own method would decode the pixels to look behind them.
            return Image.Image.getexif(self._image).get(ExifTags.Base.Orientation, 1)
        return 1

    def samples(self) -> Samples:
        import cv2
        import imagecodecs

        if self._image.format not in ("PNG", "JPEG2000") and self._image.mode != "RGB":
            return Samples.of(np.asarray(self._image))
        self._file.seek(0)
        if self._image.format == "PPM":
            data = np.frombuffer(self._file.read(), np.uint8)
            return Samples.of(np.asarray(cv2.imdecode(data, cv2.IMREAD_UNCHANGED))[..., ::-1])
        read = imagecodecs.png_decode if self._image.format == "PNG" else imagecodecs.jpeg2k_decode
        return Samples.of(read(self._file.read()))
