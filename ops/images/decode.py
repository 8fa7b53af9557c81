"""From the bytes of a file to the picture that a person sees."""

import io
import math
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, ImageStat, PngImagePlugin, UnidentifiedImageError

from covey.ops.errors import first_line
from covey.ops.images import exif
from covey.ops.images.deep import DeepImage, is_deep
from covey.ops.images.jpeg import with_end_marker
from covey.ops.images.limits import (
    MAX_METADATA_BYTES,
    MAX_PIXELS,
    NO_MEMORY,
    TOO_MANY_PIXELS,
    NotAnImage,
    Unreadable,
    require_within_limits,
    room_for,
)
from covey.ops.images.raw import is_raw, without_raw
from covey.ops.images.samples import Samples
from covey.ops.images.tiff import SIGNATURES, Tiff, suits_pillow

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
SKETCH_SIDE = 8
SKETCH_LENGTH = 3 * SKETCH_SIDE**2
ENOUGH_PIXELS = 2**24  # A larger deep image is scaled down toward this, to spare memory.

pi_heif.register_heif_opener()
# Pillow's own limits would refuse a 200-megapixel phone photo, and an editor's history of 1 MiB.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_METADATA_BYTES)
# Pillow warns of odd metadata in pictures that it reads well. The rest get a reason in their row.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Header(NamedTuple):
    width: int  # As stored.
    height: int
    orientation: int  # EXIF's number for what makes that upright.
    exif_time: str | None
    exif_camera: str | None


def measure(file: IO[bytes]) -> tuple[int, int]:
    """Width and height as stored, from the header alone."""
    with _opened(file) as image:
        return image.size


def read_header(file: IO[bytes]) -> Header:
    with _opened(file) as image:
        orientation, time, camera = 1, None, None
        with suppress(Exception):  # Odd tags raise nearly every type, and spoil no pixel.
            if isinstance(image, Image.Image):
                # A PNG's own method would decode the pixels to look behind them.
                tags = image.getexif() if image.format != "PNG" else Image.Image.getexif(image)
                if image.format != "TIFF":  # Whose size Pillow has turned already.
                    orientation = tags.get(ExifTags.Base.Orientation, 1)
                camera, time = exif.camera(tags), exif.time_taken(tags)
            else:
                orientation = image.orientation
        return Header(
            *image.size, int(orientation) if orientation in range(1, 9) else 1, time, camera
        )


def decode(data: bytes, at_least: int, *, on_black: bool = False) -> Image.Image:
    """The first frame as upright 8-bit RGB.

    A JPEG or a large deep image may come scaled down, to `at_least` a side.
    """
    with _opened(io.BytesIO(data)) as image:
        if not isinstance(image, Image.Image):
            with room_for(image.sample_bytes + 4 * math.prod(image.size)):
                return _as_rgb(_from_samples(image, at_least), on_black)
        try:
            return _from_pillow(image, at_least, on_black)
        except OSError:
            if image.format != "JPEG" or not (whole := with_end_marker(data)):
                raise
        return _from_pillow(Image.open(io.BytesIO(whole), formats=FORMATS), at_least, on_black)


def of_samples[T](data: bytes, describe: Callable[[Samples], T]) -> T | None:
    """What `describe` makes of a deep or scientific file's own values. None for any other."""
    with _opened(io.BytesIO(data)) as image:
        if isinstance(image, Image.Image):
            return None
        with room_for(image.sample_bytes):
            return describe(image.samples())


def without_excess(image: Image.Image, at_least: int) -> Image.Image:
    """Averaging blocks first is several times as fast as resampling a large picture."""
    factor = min(image.size) // at_least
    return image.reduce(factor) if factor > 1 else image


def square(image: Image.Image, side: int) -> np.ndarray:
    """The central square at `side` pixels, as uint8 of shape (side, side, 3)."""
    return np.asarray(ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC))


def sketch(pixels: np.ndarray) -> np.ndarray:
    """A tiny thumbnail, by which near-copies are told from images that are merely alike."""
    small = Image.fromarray(pixels).resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX)
    return np.asarray(small).ravel()


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Image.Image | DeepImage | Tiff]:
    try:
        image = _open(file)
        require_within_limits(
            image.size, 0 if isinstance(image, Image.Image) else image.sample_bytes
        )
        yield image
    except UnidentifiedImageError as error:
        raise NotAnImage("not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise Unreadable(TOO_MANY_PIXELS) from error
    except MemoryError as error:
        raise Unreadable(NO_MEMORY) from error
    except Unreadable:
        raise
    except Exception as error:  # The decoders raise nearly every type on damaged files.
        if "MAX_TEXT" in str(error):
            limit = f"the limit of {MAX_METADATA_BYTES >> 20} MiB"
            raise Unreadable(f"more metadata than {limit}") from error
        raise Unreadable(f"damaged image: {first_line(error)}") from error


def _open(file: IO[bytes]) -> Image.Image | DeepImage | Tiff:
    if is_raw(file):
        file.seek(0)
        return Image.open(io.BytesIO(without_raw(file.read())), formats=["JPEG"])
    file.seek(0)
    is_tiff = file.read(4) in SIGNATURES
    try:
        image = Image.open(file, formats=FORMATS)
    except OSError, ValueError:
        if is_tiff:
            return Tiff(file)
        raise
    if is_tiff:
        return image if suits_pillow(image) else Tiff(file)
    return DeepImage(image, file) if is_deep(image, file) else image


def _from_pillow(image: Image.Image, at_least: int, on_black: bool) -> Image.Image:
    image.draft(None, (at_least, at_least))
    with room_for(4 * image.width * image.height):
        image.load()
        return _as_rgb(image, on_black)


def _from_samples(deep: DeepImage | Tiff, at_least: int) -> Image.Image:
    image = deep.samples().picture()
    factor = min(min(image.size) // at_least, math.isqrt(math.prod(image.size) // ENOUGH_PIXELS))
    image = image.reduce(factor) if factor > 1 else image
    image.getexif()[ExifTags.Base.Orientation] = deep.orientation
    return image


def _as_rgb(image: Image.Image, on_black: bool) -> Image.Image:
    # Pillow turns the pixels and then rewrites the metadata, which one mistyped tag can upset.
    with suppress(TypeError, ValueError, struct.error):
        ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        return _on_background(image.convert("RGBA"), on_black)
    return image if image.mode == "RGB" else image.convert("RGB")


def _on_background(image: Image.Image, on_black: bool) -> Image.Image:
    """On white, unless the artwork is itself white and would vanish."""
    alpha = image.getchannel("A")
    brightness = ImageStat.Stat(image.convert("L"), alpha)
    is_white = brightness.count[0] > 0 and brightness.mean[0] > 240
    level = 0 if on_black else 64 if is_white else 255
    background = Image.new("RGB", image.size, (level,) * 3)
    background.paste(image, mask=alpha)
    return background
