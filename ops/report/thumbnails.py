"""Small pictures of source images, for pages and for Dagster's metadata."""

import base64
import io

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from covey.ops.images.decode import decode
from covey.ops.images.entries import Source, distinct
from covey.ops.images.pictures import read_each
from covey.ops.images.previews import previews, small_square

SHEET_SIDE = 8  # In pictures.
SHEET_TILE = 56


def thumbnails(
    source: Source, images: pd.DataFrame, ids: list[str], side: int
) -> dict[str, np.ndarray]:
    """Square pixels for those of `ids` that can still be read. Vectors have no pictures."""
    if source.holds_vectors:
        return {}

    is_box = "box" in images

    def shrink(data: bytes) -> np.ndarray:
        return tile(decode(data, side), side, is_box=is_box)

    held = {} if is_box else previews(ids, side)  # They show only the middle.
    wanted = distinct(images[images["image_id"].isin(set(ids) - held.keys())])
    return held | dict(read_each(source.readers(wanted), shrink, {}))


def tile(image: Image.Image, side: int, *, is_box: bool) -> np.ndarray:
    """A photo's middle says enough. A box is tight already, and would lose its object's ends."""
    if not is_box:
        return small_square(image, min(side, *image.size))
    side = min(side, max(image.size))
    fitted = image.resize([max(1, length * side // max(image.size)) for length in image.size])
    return np.asarray(ImageOps.pad(fitted, (side, side), color="gray"))


def jpeg(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=75 if len(pixels) > 48 else 92)
    return buffer.getvalue()


def data_url(data: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def contact_sheet(rows: list[list[bytes]]) -> bytes:
    """Rows of JPEGs as one. It is small, as it goes into Dagster's event log."""
    step = SHEET_TILE + 2
    sheet = Image.new("RGB", (step * max([1, *map(len, rows)]), step * max(1, len(rows))), "white")
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            tile = Image.open(io.BytesIO(picture)).resize((SHEET_TILE, SHEET_TILE))
            sheet.paste(tile, (x * step, y * step))
    sheet.save(buffer := io.BytesIO(), "JPEG", quality=60)
    return buffer.getvalue()
