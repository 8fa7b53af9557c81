"""Comparing pairs of a source's images: on all cores, in bounded memory, and each pair once."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from covey.ops.images.decode import Unreadable, decode
from covey.ops.images.differences import is_jpeg
from covey.ops.images.entries import Source, distinct
from covey.ops.images.previews import held_outline
from covey.ops.images.raw import without_raw
from covey.ops.images.same_picture import MOST_PIXELS, Picture, Verdict, compare
from covey.ops.images.unseen import Unseen
from covey.ops.parallel import in_threads
from covey.ops.store.files import replacing

RULES = "4"  # Raise it when verdicts change, so that remembered ones are made again.
HELD_BYTES = 2**28
HELD_OUTLINES = 2048  # Of 16 KiB each.

type Pairs = list[tuple[int, int]]


class Comparisons:
    """Row i is the image `ids[i]` of a scan. Verdicts last from run to run in the file `memory`."""

    def __init__(
        self, source: Source, images: pd.DataFrame, ids: pd.Index, memory: Path | None = None
    ) -> None:
        self.source, self.ids, self.memory = source, ids, memory
        self.images = distinct(images)
        self.images = self.images.iloc[pd.Index(self.images["image_id"]).get_indexer(ids)]
        self.pixel_counts = (self.images["width"] * self.images["height"]).to_numpy()
        self.byte_counts = self.images["size"].to_numpy()
        self.made = 0

    @contextmanager
    def among(self, rows: np.ndarray) -> Iterator[Callable[[Pairs], list[Verdict]]]:
        """A call that judges pairs of `rows`. An image that cannot be read is like no other."""
        known, used, ids = self._remembered(), {}, self.ids.to_numpy()
        with tempfile.TemporaryDirectory() as folder:
            pictures = cache(lambda: _Pictures(self.source, self.images.iloc[rows], Path(folder)))

            def judge(pairs: Pairs) -> list[Verdict]:
                keys = [(ids[first], ids[second]) for first, second in pairs]
                if new := [key for key in keys if key not in known]:
                    verdicts = (in_threads if len(new) > 1 else map)(pictures().compare, new)
                    known.update(zip(new, verdicts, strict=True))
                    self.made += len(new)
                used.update({key: known[key] for key in keys if known[key] is not None})
                return [Verdict(known[key] or 0) for key in keys]

            yield judge
        if self.memory and (self.made or len(used) != len(known)):
            table = pd.DataFrame(list(used), columns=["first", "second"], dtype="str")
            table = table.assign(verdict=np.array(list(used.values()), np.int8), rules=RULES)
            with replacing(self.memory) as file:
                table.to_parquet(file, write_page_checksum=True)

    def _remembered(self) -> dict[tuple[str, str], int | None]:
        """A damaged file counts as absent."""
        if self.memory is None:
            return {}
        try:
            table = pq.read_table(self.memory, page_checksum_verification=True).to_pandas()
            rows = table.loc[table["rules"] == RULES, ["first", "second", "verdict"]]
        except OSError, pa.ArrowException, UnicodeDecodeError, KeyError:
            return {}
        return {(first, second): verdict for first, second, verdict in rows.to_numpy()}


class _Pictures:
    """Images by id, in any order, with the latest kept decoded."""

    def __init__(self, source: Source, images: pd.DataFrame, folder: Path) -> None:
        sizes = zip(images["width"], images["height"], strict=True)
        self.sizes = dict(zip(images["image_id"], sizes, strict=True))
        self.picture = lru_cache(HELD_OUTLINES)(self._picture)
        self.unseen = lru_cache(HELD_OUTLINES)(lambda key: Unseen.of(self._data(key)))
        held: LRUCache = LRUCache(HELD_BYTES, lambda pixels: pixels.nbytes)
        self.decoded = cached(held, lock=Lock())(self._decoded)
        in_table = images["file"].isna()
        self.readers = dict(source.readers(images[~in_table]))
        # A table can only be read from end to end, so its images wait on disk.
        for image_id, read in source.readers(images[in_table]):
            with suppress(Unreadable):
                (folder / image_id).write_bytes(read())
                self.readers[image_id] = (folder / image_id).read_bytes

    def compare(self, pair: tuple[str, str]) -> Verdict | None:
        with suppress(Unreadable):
            if all(image_id in self.readers for image_id in pair):
                return self._compare(pair)
        return None

    def _compare(self, pair: tuple[str, str]) -> Verdict:
        if not (verdict := compare(*map(self.picture, pair))):
            return verdict
        first, second = map(self.unseen, pair)
        agree = first.agrees_with(second)
        if agree and first.has_alpha and second.has_alpha:  # White parts do not show on white.
            agree = bool(compare(*(self.picture(image_id, True) for image_id in pair)))
        return verdict if agree else Verdict.DIFFERENT

    def _data(self, image_id: str) -> bytes:
        return without_raw(self.readers[image_id]())

    def _picture(self, image_id: str, on_black: bool = False) -> Picture:
        data, size = self._data(image_id), self.sizes[image_id]
        most_halvings = 3 if is_jpeg(data) else 0  # Other formats are decoded whole in any case.

        def pixels(side: int) -> np.ndarray:
            halvings = int(np.clip(np.log2(min(size) / max(side, 1)), 0, most_halvings))
            return self.decoded(image_id, min(size) >> halvings, on_black)

        return Picture.of(data, size, pixels, None if on_black else held_outline(image_id))

    def _decoded(self, image_id: str, side: int, on_black: bool) -> np.ndarray:
        image = decode(self.readers[image_id](), side, on_black=on_black)
        times = round((image.width * image.height / MOST_PIXELS) ** 0.5)
        return np.asarray(image.reduce(times) if times > 1 else image)
