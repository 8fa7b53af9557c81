"""Small pictures of source images, for pages and for Dagster's metadata."""

import base64
import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from covey.ops.images.decode import decode, square
from covey.ops.images.entries import Source, distinct
from covey.ops.images.pictures import read_each
from covey.ops.images.previews import previews

SHEET_FILE = "contact_sheet.jpg"
SHEET_TILE = 56


def thumbnails(
    source: Source, images: pd.DataFrame, ids: list[str], side: int
) -> dict[str, np.ndarray]:
    """Square pixels for those of `ids` that can still be read. Vectors have no pictures."""
    if source.holds_vectors:
        return {}

    def shrink(data: bytes) -> np.ndarray:
        image = decode(data, side)
        return square(image, min(side, *image.size))

    held = previews(ids, side)
    wanted = distinct(images[images["image_id"].isin(set(ids) - held.keys())])
    return held | dict(read_each(source.readers(wanted), shrink, {}))


def jpeg(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=75 if len(pixels) > 48 else 92)
    return buffer.getvalue()


def data_url(data: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def save_contact_sheet(
    folder: Path, source: Source, images: pd.DataFrame, rows: list[list[str]]
) -> None:
    """A grid of at most 10 rows of 10 images: it is copied into Dagster's event log."""
    rows = [row[:10] for row in rows[:10]]
    pictures = thumbnails(source, images, [image for row in rows for image in row], SHEET_TILE)
    if not pictures:
        return
    step = SHEET_TILE + 2
    sheet = Image.new("RGB", (step * max(map(len, rows)), step * len(rows)), "white")
    for y, row in enumerate(rows):
        for x, image_id in enumerate(row):
            if image_id in pictures:
                tile = Image.fromarray(pictures[image_id]).resize((SHEET_TILE, SHEET_TILE))
                sheet.paste(tile, (x * step, y * step))
    sheet.save(folder / SHEET_FILE, quality=60)
