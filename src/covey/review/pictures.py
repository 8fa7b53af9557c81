"""Pictures of a version's images, by id. Each is encoded afresh, so no file is served as it is."""

import contextlib
import threading
from collections import deque

import numpy as np

from covey.ops.curation.answers import Answers
from covey.ops.errors import InputError
from covey.ops.images.boxes import Boxes
from covey.ops.images.cutouts import are_cutouts
from covey.ops.images.decode import Unreadable, decode
from covey.ops.images.entries import Reader, file_reader
from covey.ops.report.catalog import Catalog
from covey.ops.report.scene import scene
from covey.ops.report.thumbnails import jpeg, tile
from covey.ops.store.remote import Unreachable

SIDES = {"small": 192, "large": 1400, "scene": 1400}
MOST_EXPECTED = 4000
READ_AHEAD_BYTES = 64 * 2**20


class Pictures:
    def __init__(self, answers: Answers, catalog: Catalog) -> None:
        self._answers, self._catalog = answers, catalog
        self._files = answers.images["file"].to_numpy()
        self._expected: deque[str] = deque(maxlen=MOST_EXPECTED)
        self._read_ahead: dict[str, Reader] = {}
        self._lock = threading.Lock()

    def expect(self, ids: list[str]) -> None:
        """A view that shows these has just been sent."""
        self._expected.extendleft(reversed(ids))

    def jpeg(self, image_id: str, size: str) -> bytes | None:
        """None unless the id is one of the version's images, and a file of it is unchanged."""
        row = self._catalog.row_of(image_id)
        if row is None or size not in SIDES or not self._catalog.has_pictures:
            return None
        if data := self._encoded(image_id, row, size):
            return data
        # Whoever tidies the duplicates may well delete the first file and keep a copy.
        catalog = self._catalog
        copies = np.flatnonzero(catalog.is_copy & (catalog.member == catalog.member[row])).tolist()
        return next(filter(None, (self._encoded(image_id, copy, size) for copy in copies)), None)

    def _encoded(self, image_id: str, row: int, size: str) -> bytes | None:
        with contextlib.suppress(Unreadable, InputError, Unreachable):
            if size == "scene":
                if not isinstance(self._answers.source, Boxes):
                    return None
                box = self._answers.images.iloc[[row]]
                return jpeg(np.asarray(scene(self._answers.source, box, SIDES[size])))
            if read := self._reader(image_id, row):
                side = SIDES[size]
                image = decode(read(), side)
                if size == "small":
                    return jpeg(tile(image, side, is_box="box" in self._catalog.table))
                image.thumbnail((side, side))
                return jpeg(np.asarray(image))
        return None

    def _reader(self, image_id: str, row: int) -> Reader | None:
        # Not through the source, whose sorting of one row takes longer than making its picture.
        if isinstance(file := self._files[row], bytes):
            return file_reader(image_id, file)
        with self._lock:
            images, source = self._answers.images, self._answers.source
        own = images.iloc[[row]]
        if own.filter(["url"]).notna().any(axis=None) and not are_cutouts(own).any():
            return next(source.readers(own))[1]
        with self._lock:
            # Reading one image of a Parquet file passes over all before it, so take many.
            if image_id not in self._read_ahead:
                ahead = list(self._expected)
                ahead = ahead[ahead.index(image_id) :] if image_id in ahead else ahead
                wanted = images.iloc[self._catalog.rows_of([image_id, *ahead])]
                fits = wanted["size"].cumsum() - wanted["size"] < READ_AHEAD_BYTES
                self._read_ahead = dict(source.readers(wanted[fits]))
            return self._read_ahead.get(image_id)
