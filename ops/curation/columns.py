"""What the source says of each image, beside what covey says. None of it shapes a result."""

import re

import pandas as pd

from covey.ops.images.columns import PLACE_COLUMNS, source_columns
from covey.ops.images.exif import QUARTER_TURNS

SIZE_COLUMNS = ("image_width", "image_height")
PHOTO_COLUMNS = (*SIZE_COLUMNS, "exif_time", "exif_camera")
# Whether or not this table has them: a column must mean the same in every one.
COVEYS_NAMES = re.compile(
    "path|image_id|status|cluster|cluster_name|suggested_name|confidence|reason|label|decided_by"
    r"|problem|(near_)?duplicate_of|exported_as|map_[xy]|embedding(_\d+)?|"
    + "|".join((*PLACE_COLUMNS, *PHOTO_COLUMNS)),
    re.IGNORECASE,
)
CLASH_PREFIX = "source_"


def with_columns(table: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """Rows of the assignments, with the columns of those rows of `images` after their own."""
    return table.join(carried_columns(images))


def carried_columns(images: pd.DataFrame) -> pd.DataFrame:
    """The photo's size and tags, then the source's own under names that are not covey's."""
    images = images.reset_index(drop=True)
    own = source_columns(images)
    taken, names = {name.casefold() for name in own}, []
    for name in own:
        if COVEYS_NAMES.fullmatch(name):
            while name.casefold() in taken:
                name = CLASH_PREFIX + name
            taken.add(name.casefold())
        names.append(name)
    return _photo_columns(images).join(own.set_axis(names, axis=1))


def _photo_columns(images: pd.DataFrame) -> pd.DataFrame:
    """None for vectors, which have no height. Older versions have no tags."""
    if not images["height"].any():
        return images[[]]
    images = images.reindex(columns=["width", "height", "orientation", "exif_time", "exif_camera"])
    is_turned = images["orientation"].isin(QUARTER_TURNS)
    width, height = (images[side].astype("Int64").replace(0, pd.NA) for side in ("width", "height"))
    columns = (
        width.mask(is_turned, height),
        height.mask(is_turned, width),
        pd.to_datetime(images["exif_time"].astype("str"), format="ISO8601").astype("M8[us]"),
        images["exif_camera"].astype("str"),
    )
    return pd.DataFrame(dict(zip(PHOTO_COLUMNS, columns, strict=True)))
