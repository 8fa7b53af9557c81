"""When a photo was taken and with what, as its own tags say."""

import re
from contextlib import suppress
from datetime import datetime

from PIL import ExifTags, Image

Tag = ExifTags.Base
QUARTER_TURNS = (5, 6, 7, 8)  # The orientations that swap width and height.


def time_taken(tags: Image.Exif) -> str | None:
    """By the camera's clock, which names no time zone. `DateTime` would be the last edit's."""
    details = {**tags, **tags.get_ifd(ExifTags.IFD.Exif)}
    for tag in (Tag.DateTimeOriginal, Tag.DateTimeDigitized):
        with suppress(TypeError, ValueError):  # An unset clock writes zeros or spaces.
            year, month, day, *time = map(int, re.findall(r"\d+", _text(details.get(tag)))[:6])
            return datetime(year, month, day, *time).isoformat()  # type: ignore[arg-type]
    return None


def camera(tags: Image.Exif) -> str | None:
    """Some makers repeat their name in the model's, and some do not."""
    make, model = _text(tags.get(Tag.Make)), _text(tags.get(Tag.Model))
    is_named = model.lower().startswith(make.lower().partition(" ")[0])
    return (model if is_named else f"{make} {model}".strip()) or None


def _text(value: object) -> str:
    text = value.decode("utf-8", "replace") if isinstance(value, bytes) else value
    return " ".join(text.partition("\0")[0].split()) if isinstance(text, str) else ""
