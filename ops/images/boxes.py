"""A row for each annotated box of a source's images."""

import json
import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

import pandas as pd
from PIL import Image

from covey.ops.errors import InputError
from covey.ops.images.annotations import Annotated, Box, annotation_files, read_annotations
from covey.ops.images.columns import PREFIX
from covey.ops.images.cutouts import Cut, Cutouts, as_cutouts, as_wholes, cutout_id, encoded
from covey.ops.images.decode import decode
from covey.ops.images.entries import Reader, Source, as_text, file_stamp, from_text
from covey.ops.images.exif import QUARTER_TURNS
from covey.ops.images.limits import MAX_PIXELS, Unreadable
from covey.ops.images.pairing import pair

CLASS = "class"
CLASS_NAMES = (CLASS, "classes", "label", "labels", "category")  # Each means it to --labels.
SAME_SHAPE = 0.02  # Resizing rounds each side.
# By EXIF orientation: whether the stored x, and the stored y, run backward in the upright picture.
MIRRORED = {2: (1, 0), 3: (1, 1), 4: (0, 1), 6: (0, 1), 7: (1, 1), 8: (1, 0)}


class Boxes(Cutouts):
    def __init__(self, inner: Source, annotations: str) -> None:
        super().__init__(inner)
        self.annotations = Path(from_text(annotations))

    def scan(self, labels: str | None = None, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
        return self._boxes(self.inner.scan, labels)

    def scan_again(self, labels: str | None, caches: Path) -> pd.DataFrame:
        return self._boxes(lambda column: self.inner.scan_again(column, caches), labels)

    def stamps(self) -> dict[str, str | None]:
        files = annotation_files(self.annotations)
        return super().stamps() | {str(file): file_stamp(os.fsencode(file)) for file in files}

    def cuts(self, cutouts: pd.DataFrame) -> Iterator[tuple[list[str], Callable[[], Cut]]]:
        boxes: dict[str, dict[str, str]] = {}
        for scene, image_id, box in cutouts[["whole_image_id", "image_id", "box"]].to_numpy():
            boxes.setdefault(scene, {})[image_id] = box
        scenes = as_wholes(cutouts).drop_duplicates("image_id")
        for scene, read in self.inner.readers(scenes):
            yield list(boxes[scene]), partial(_crops, read, boxes[scene])

    def scene(self, row: pd.DataFrame) -> tuple[Image.Image, tuple[int, ...]]:
        """The upright photo of a scan's one row, and the edges of the box in it."""
        for _, read in self.inner.readers(as_wholes(row)):
            return decode(read(), MAX_PIXELS), _edges(row["box"].iloc[0])
        raise Unreadable("its row has gone")

    def _boxes(
        self, scan: Callable[[str | None], pd.DataFrame], labels: str | None
    ) -> pd.DataFrame:
        if self.inner.holds_vectors:
            raise InputError(f"{self.location} holds vectors, which have no boxes to cut out.")
        annotations = read_annotations(self.annotations)
        by_class = (labels or "").strip().lower() in CLASS_NAMES
        photos = scan(None if by_class else labels)
        places = [
            as_text(os.fsdecode(file)) if isinstance(file, bytes) else self.with_slashes(path)
            for file, path in zip(photos["file"], photos["path"], strict=True)
        ]
        paired = pair(annotations, places)
        if not any(isinstance(row, int) for _, row in paired):
            example = next(one.names[-1] for one in annotations if one.boxes)
            raise InputError(
                f"No box in {self.annotations} can be matched with one image of {self.location}. "
                f"Give a source that has images such as {example}."
            )
        rows = pd.DataFrame(
            list(dict.fromkeys(_rows(paired, photos))),
            columns=["photo", "path", "box", "width", "height", CLASS, "reason"],
        )
        rows = rows.sort_values("photo", kind="stable", ignore_index=True)
        self.passed_over = self.inner.passed_over + int((~photos.index.isin(rows["photo"])).sum())
        table = _table(rows, photos)
        return table.assign(label=table[PREFIX + CLASS]) if by_class else table


def _rows(paired: list[tuple[Annotated, int | str]], photos: pd.DataFrame) -> Iterator[tuple]:
    """A box whose photo is not there has the number after the last photo's."""
    facts = photos[["path", "width", "height", "orientation", "reason"]].to_numpy()
    for annotated, photo in paired:
        if isinstance(photo, str):
            path = as_text(str(PurePosixPath(annotated.names[-1])))
            yield len(photos), path, None, 0, 0, None, photo
            continue
        path, width, height, orientation, reason = facts[photo]
        if fault := reason if isinstance(reason, str) else annotated.fault:
            yield photo, path, None, 0, 0, None, as_text(fault)
            continue
        for box in annotated.boxes:
            yield photo, path, *_placed(box, annotated, (width, height), orientation)


def _placed(box: Box, annotated: Annotated, stored: tuple[int, int], orientation: int) -> tuple:
    """The box in whole pixels of the upright photo, its size, its class and any fault."""
    if not all(abs(edge) < MAX_PIXELS for edge in box.edges):
        return None, 0, 0, box.name, "the box is not four numbers"
    width, height = upright = stored[::-1] if orientation in QUARTER_TURNS else stored
    drawn_on = (1, 1) if annotated.in_shares else annotated.size or upright
    left, top, right, bottom = (edge / drawn_on[at % 2] for at, edge in enumerate(box.edges))
    if not (annotated.in_shares or _have_same_shape(drawn_on, upright)):
        if not _have_same_shape(drawn_on, stored):
            sizes = (
                f"{drawn_on[0]:g} x {drawn_on[1]:g} pixels, and the image has {width} x {height}"
            )
            return None, 0, 0, box.name, f"the box was drawn on {sizes}"
        # The tool ignored the photo's orientation.
        backward = MIRRORED.get(orientation, (0, 0))
        xs = (1 - right, 1 - left) if backward[0] else (left, right)
        ys = (1 - bottom, 1 - top) if backward[1] else (top, bottom)
        (left, right), (top, bottom) = ys, xs
    edges = [round(share * upright[at % 2]) for at, share in enumerate((left, top, right, bottom))]
    inside = [min(max(edge, 0), upright[at % 2]) for at, edge in enumerate(edges)]
    if edges[2] <= edges[0] or edges[3] <= edges[1]:
        return _text(edges), 0, 0, box.name, "the box has no area"
    if inside[2] == inside[0] or inside[3] == inside[1]:
        return _text(edges), 0, 0, box.name, f"the box is outside its image of {width} x {height}"
    return _text(inside), inside[2] - inside[0], inside[3] - inside[1], box.name, None


def _have_same_shape(size: tuple[float, float], other: tuple[float, float]) -> bool:
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=SAME_SHAPE)


def _text(edges: list[int]) -> str:
    """As COCO has it. Without the brackets a spreadsheet would make one number of it."""
    left, top, right, bottom = edges
    return json.dumps([left, top, right - left, bottom - top])


def _edges(text: str) -> tuple[int, ...]:
    left, top, width, height = json.loads(text)
    return left, top, left + width, top + height


def _table(rows: pd.DataFrame, photos: pd.DataFrame) -> pd.DataFrame:
    numbers = photos.select_dtypes("int64").dtypes
    wholes = photos.reindex(rows["photo"]).reset_index(drop=True)
    wholes = wholes.fillna(dict.fromkeys(numbers.index, 0)).astype(numbers)
    wholes["file"] = wholes["file"].where(wholes["file"].notna(), None)
    text = rows[["path", "box", CLASS, "reason"]].astype("str")
    ids = [
        None if pd.isna(scene) or pd.isna(box) else cutout_id(scene, box)
        for scene, box in zip(wholes["image_id"], text["box"], strict=True)
    ]
    if PREFIX + CLASS in wholes:
        wholes = wholes.rename(columns={PREFIX + CLASS: f"{PREFIX}image_{CLASS}"})
    return as_cutouts(wholes).assign(
        **text[["path", "box", "reason"]],
        **rows[["width", "height"]],
        **{PREFIX + CLASS: text[CLASS]},
        image_id=pd.Series(ids, dtype="str"),
        size=wholes["size"] // rows.groupby("photo")["photo"].transform("size"),
        orientation=1,
    )


def _crops(read: Reader, boxes: dict[str, str]) -> Cut:
    photo = decode(read(), MAX_PIXELS)
    return {image_id: encoded(photo.crop(_edges(box))) for image_id, box in boxes.items()}  # type: ignore[arg-type]
