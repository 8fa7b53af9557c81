"""From the bytes of a file to the picture that a person sees."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
import pi_heif
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from covey.ops.errors import first_line

MAX_PIXELS = 300_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
SKETCH_SIDE = 8
SKETCH_LENGTH = 3 * SKETCH_SIDE**2

pi_heif.register_heif_opener()
# Pillow's own limit would refuse a 200-megapixel phone photo.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Pillow warns of odd metadata in pictures that it reads well. The rest get a reason in their row.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Unreadable(Exception):
    """One image cannot be used. The message is the reason given in its row."""


class NotAnImage(Unreadable):
    """The contents are in no format that covey reads."""


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Image.Image]:
    too_large = f"more than the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        image = Image.open(file, formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Unreadable(too_large)
        yield image
    except UnidentifiedImageError as error:
        raise NotAnImage("not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise Unreadable(too_large) from error
    except Unreadable, MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise nearly every type on damaged files.
        raise Unreadable(f"damaged image: {first_line(error)}") from error


def measure(file: IO[bytes]) -> tuple[int, int]:
    """Width and height as stored, from the header alone."""
    with _opened(file) as image:
        return image.size


def decode(data: bytes, at_least: int) -> Image.Image:
    """The first frame as upright 8-bit RGB. A JPEG may come scaled down, to `at_least` a side."""
    with _opened(io.BytesIO(data)) as image:
        is_deep_color = re.search(r"'(RGB[AX]?|R);16[BLN]'", str(getattr(image, "tile", "")))
        image.draft(None, (at_least, at_least))
        _turn_upright(image)
        if image.mode == "F" or image.mode.startswith("I"):
            image = _to_8_bits(np.asarray(image))
        elif is_deep_color:
            image = _with_low_bytes(image, data)
        if image.has_transparency_data:
            return _on_background(image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")


def square(image: Image.Image, side: int) -> np.ndarray:
    """The central square at `side` pixels, as uint8 of shape (side, side, 3)."""
    return np.asarray(ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC))


def sketch(pixels: np.ndarray) -> np.ndarray:
    """A tiny thumbnail, by which near-copies are told from images that are merely alike."""
    small = Image.fromarray(pixels).resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX)
    return np.asarray(small).ravel()


def _turn_upright(image: Image.Image) -> None:
    image.load()
    # Pillow turns the pixels and then rewrites the metadata, which one mistyped tag can upset.
    with suppress(TypeError, ValueError, struct.error):
        ImageOps.exif_transpose(image, in_place=True)


def _with_low_bytes(high: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps the high byte of 16-bit color. Read in the other order, it keeps the low one."""
    low: Any = Image.open(io.BytesIO(data), formats=FORMATS)

    def swapped(mode: str) -> str:
        return mode[:-1] + ("L" if mode.endswith("B") else "B")

    low.tile = [
        tile._replace(
            args=swapped(tile.args)
            if isinstance(tile.args, str)
            else (swapped(tile.args[0]), *tile.args[1:])
        )
        for tile in low.tile
    ]
    _turn_upright(low)
    image = _to_8_bits((np.asarray(high, np.uint16) << 8 | np.asarray(low))[..., :3])
    if high.mode == "RGBA":
        image.putalpha(high.getchannel("A"))
    return image


def _to_8_bits(values: np.ndarray) -> Image.Image:
    """Scale by the smallest usual range that holds the data: sensors put 12 bits in 16."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    if low >= -0.1 and high <= 1.1:  # Resampling overshoots a little.
        low, high = 0, 1 if high > 0.1 else high
    elif low >= 0 and high < 2**16 and (values == values.round()).all():
        low, high = 0, next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if high < 2**bits)
    elif low >= 0:
        low = 0
    scaled = (values - low) * (255 / ((high - low) or 1))
    return Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))


def _on_background(image: Image.Image) -> Image.Image:
    """On white, unless the artwork is itself white and would vanish."""
    alpha = image.getchannel("A")
    brightness = ImageStat.Stat(image.convert("L"), alpha)
    is_white = brightness.count[0] > 0 and brightness.mean[0] > 240
    background = Image.new("RGB", image.size, (64, 64, 64) if is_white else (255, 255, 255))
    background.paste(image, mask=alpha)
    return background
