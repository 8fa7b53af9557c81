"""A box's whole photo, with the box drawn on it."""

import pandas as pd
from PIL import Image, ImageDraw

from covey.ops.images.boxes import Boxes

OUTLINES = {"black": 9, "yellow": 6}  # One inside the other, to show on any ground.


def scene(source: Boxes, row: pd.DataFrame, side: int) -> Image.Image:
    photo, edges = source.scene(row)
    width = photo.width
    photo.thumbnail((side, side))
    left, top, right, bottom = (edge * photo.width / width for edge in edges)
    for color, line in OUTLINES.items():
        around = (left - line, top - line, right + line, bottom + line)
        ImageDraw.Draw(photo).rectangle(around, outline=color, width=line)
    return photo
