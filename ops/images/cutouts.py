"""Sources whose images are cut from another source's files: boxes of photos, frames of videos."""

import io
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from cachetools import LRUCache
from PIL import Image

from covey.ops.images.entries import Reader, Source, content_hash
from covey.ops.images.limits import Unreadable

# A cutout's row has these under `whole_NAME`. So its own `file` is empty, as it is no file.
OF_THE_WHOLE = ("image_id", "size", "width", "height", "orientation", "file")
MOST_LOSSLESS_PIXELS = 2**18  # A larger PNG takes longer to write than to embed.
HELD_BYTES = 2**28

type Cut = dict[str, bytes | str]  # By image id: an image file, or the reason why there is none.

# So that the stages after the embedding need not decode the same files again.
_held: LRUCache[str, bytes] = LRUCache(HELD_BYTES, len)
_held_lock = threading.Lock()


class Cutouts(Source):
    def __init__(self, inner: Source) -> None:
        self.inner, self.passed_over = inner, 0
        self.path, self.location, self.settings = inner.path, inner.location, inner.settings

    def stamps(self) -> dict[str, str | None]:
        return self.inner.stamps()

    def with_slashes(self, path: str) -> str:
        return self.inner.with_slashes(path)

    def readers(self, images: pd.DataFrame) -> Iterator[tuple[str, Reader]]:
        is_cutout = are_cutouts(images)
        yield from self.inner.readers(images[~is_cutout])
        cutouts, missing = images[is_cutout], []
        for image_id in cutouts["image_id"]:
            with _held_lock:
                data = _held.get(image_id)
            missing.append(data is None)
            if data is not None:
                yield image_id, data.__bytes__
        for ids, cut in self.cuts(cutouts[missing]) if any(missing) else ():
            shared = _SharedCut(cut)
            yield from ((image_id, partial(shared.read, image_id)) for image_id in ids)

    @abstractmethod
    def cuts(self, cutouts: pd.DataFrame) -> Iterator[tuple[list[str], Callable[[], Cut]]]:
        """The ids that one decoding gives, and a call that makes them all on any thread."""


class _SharedCut:
    """Whichever thread asks first does the work."""

    def __init__(self, make: Callable[[], Cut]) -> None:
        self._make, self._lock = make, threading.Lock()
        self._cut: Cut | None = None
        self._reason = ""

    def read(self, image_id: str) -> bytes:
        with self._lock:
            if self._cut is None:
                try:
                    self._cut = self._make()
                except Unreadable as error:
                    self._cut, self._reason = {}, str(error)
                with _held_lock:
                    _held.update(
                        (key, data) for key, data in self._cut.items() if isinstance(data, bytes)
                    )
        if isinstance(data := self._cut.get(image_id, self._reason), str):
            raise Unreadable(data)
        return data


def are_cutouts(images: pd.DataFrame) -> pd.Series:
    return images.get("whole_image_id", pd.Series(None, images.index, "str")).notna()


def as_cutouts(wholes: pd.DataFrame) -> pd.DataFrame:
    """Rows of a scan, one for each cutout, which still need their own id and size."""
    return wholes.assign(**{f"whole_{name}": wholes[name] for name in OF_THE_WHOLE}, file=None)


def as_wholes(cutouts: pd.DataFrame) -> pd.DataFrame:
    """The rows that the inner source knows."""
    return cutouts.assign(**{name: cutouts[f"whole_{name}"] for name in OF_THE_WHOLE})


def cutout_id(whole_id: str, place: str) -> str:
    """Known without decoding, and the same whichever library decodes."""
    return content_hash(f"{whole_id} {place}".encode())


def encoded(image: Image.Image) -> bytes:
    image.info.clear()  # It is upright now, whatever the whole's tags say.
    if image.width * image.height <= MOST_LOSSLESS_PIXELS:
        image.save(file := io.BytesIO(), "PNG", compress_level=1)
    else:
        image.save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()
