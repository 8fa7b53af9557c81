"""Files that torchvision's `ImageFolder` loads, with Pillow as it comes."""

import io
from contextlib import suppress

from PIL import Image, ImageFile, TiffImagePlugin

from covey.ops.images.decode import FORMATS, decode
from covey.ops.images.jpeg import END
from covey.ops.images.limits import MAX_PIXELS, room_for
from covey.ops.images.raw import is_raw, without_raw
from covey.ops.images.tiff import MOST_BANDS, suits_pillow

# ImageFolder passes over any other suffix, and fails on a class that is left with no file.
LOADED_SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".pgm", ".bmp", ".tif", ".tiff", ".webp")
LOADED_FORMATS = {
    **{kind: f".{kind.lower()}" for kind in ("PNG", "PPM", "BMP", "TIFF", "WEBP")},
    **dict.fromkeys(("JPEG", "MPO"), ".jpg"),
}
PILLOW_METADATA_BYTES = ImageFile.SAFEBLOCK  # Its limit in a PNG, where covey has not raised it.


def loadable(data: bytes) -> tuple[bytes, str, bool]:
    """The bytes to write, their usual suffix, and whether they had to be converted."""
    if is_raw(io.BytesIO(data)):
        return without_raw(data), ".jpg", True
    with suppress(OSError, ValueError), Image.open(io.BytesIO(data), formats=FORMATS) as image:
        if image.format in LOADED_FORMATS and _loads(image, data):
            return data, LOADED_FORMATS[image.format], False
    picture, converted = decode(data, MAX_PIXELS), io.BytesIO()
    if _has_large_metadata(picture):
        picture.info.clear()
    picture.save(converted, "PNG")
    return converted.getvalue(), ".png", True


def _loads(image: Image.Image, data: bytes) -> bool:
    """Only files in doubt are decoded to find out, and those may raise Pillow's error."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        in_doubt = not suits_pillow(image)
        is_by_plane = image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
        if in_doubt and (is_by_plane or image.width <= MOST_BANDS):  # Misread with no error.
            return False
    elif image.format == "PNG":
        in_doubt = b"zTXt" in data or b"iTXt" in data  # Packed text may follow the pixels.
    else:
        in_doubt = image.format == "JPEG" and not data.endswith(END)
    if in_doubt:
        with room_for(4 * image.width * image.height):
            image.load()
    return image.format != "PNG" or not _has_large_metadata(image)


def _has_large_metadata(image: Image.Image) -> bool:
    parts = (part for part in image.info.values() if isinstance(part, str | bytes))
    return any(len(part) >= PILLOW_METADATA_BYTES for part in parts)
