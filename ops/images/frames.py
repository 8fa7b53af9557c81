"""A source's images, and a frame of each of its videos every so many seconds."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covey.ops.images.cutouts import Cut, Cutouts, as_cutouts, as_wholes, cutout_id, encoded
from covey.ops.images.entries import LEFT_UNREAD, Source, content_hash
from covey.ops.images.folder import VIDEO_SUFFIXES
from covey.ops.images.limits import Unreadable
from covey.ops.images.video import UNDECODABLE, frames, timeline
from covey.ops.parallel import in_threads
from covey.ops.progress import progress_bar
from covey.ops.store.files import replacing

FRAMES_AT_ONCE = 16  # From one opening of the file. Other threads decode the next ones.
MARK_BYTES = 2**16
# What is remembered of a video: a row for each frame taken, and one for any fault.
SAMPLED = {
    "key": "str",
    "image_id": "str",
    "mark": "str",
    "size": "int64",
    "width": "int64",
    "height": "int64",
    "frame_seconds": "float64",
    "reason": "str",
}


class Frames(Cutouts):
    def __init__(self, inner: Source, every: float) -> None:
        super().__init__(inner)
        inner.unread_suffixes, self.every = VIDEO_SUFFIXES, every

    @property
    def holds_vectors(self) -> bool:
        return self.inner.holds_vectors

    def scan(self, labels: str | None = None, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
        return self._with_frames(self.inner.scan(labels), None)

    def scan_again(self, labels: str | None, caches: Path) -> pd.DataFrame:
        return self._with_frames(self.inner.scan_again(labels, caches), caches / "frames.parquet")

    def cuts(self, cutouts: pd.DataFrame) -> Iterator[tuple[list[str], Callable[[], Cut]]]:
        for _, video in cutouts.sort_values("frame_seconds").groupby(["path", "whole_image_id"]):
            for start in range(0, len(video), FRAMES_AT_ONCE):
                some = video.iloc[start : start + FRAMES_AT_ONCE]
                yield some["image_id"].tolist(), partial(self._cut, some)

    def _cut(self, rows: pd.DataFrame) -> Cut:
        times = (rows["frame_seconds"] * 1000).round().astype(int).tolist()
        with self._opened(video := as_wholes(rows).iloc[0]) as file:
            if _mark(file) != video["image_id"]:
                raise Unreadable("the file changed during the run")
            cut = [encoded(frame) if frame else UNDECODABLE for frame in frames(file, times)]
        return dict(zip(rows["image_id"], cut, strict=True))

    def _with_frames(self, files: pd.DataFrame, cache: Path | None) -> pd.DataFrame:
        self.passed_over = self.inner.passed_over
        is_video = files["reason"] == LEFT_UNREAD
        if not is_video.any():
            return files.assign(frame_seconds=np.nan)
        videos = files[is_video]
        sampled = self._sampled(videos, cache)
        wholes = videos.loc[sampled.index].assign(
            image_id=sampled["mark"].array, size=sampled["size"].array
        )
        own = sampled[["image_id", "width", "height", "frame_seconds", "reason"]]
        cutouts = as_cutouts(wholes).assign(**{name: own[name].array for name in own})
        cutouts["size"] //= cutouts.groupby(level=0)["size"].transform("size")
        cutouts = cutouts.astype(
            dict.fromkeys(cutouts.filter(like="whole_").select_dtypes("int64"), "Int64")
        )
        return pd.concat([files[~is_video], cutouts]).sort_index(kind="stable", ignore_index=True)

    def _sampled(self, videos: pd.DataFrame, cache: Path | None) -> pd.DataFrame:
        """With the index of `videos`. One whose stamp is as it was is not read again."""
        known: dict[Any, pd.DataFrame] = {}
        with suppress(OSError, KeyError, pa.ArrowException):
            if cache:
                last = pd.read_parquet(
                    cache, columns=list(SAMPLED), page_checksum_verification=True
                )
                known = dict(list(last.groupby("key")))

        def sample(video: pd.Series) -> pd.DataFrame:
            key = f"{self.every} {video['stamp']} {video['path']}"
            rows = known[key] if key in known else self._sample(video, key)
            return rows.set_axis([video.name] * len(rows))

        parts = []
        with progress_bar("Reading", len(videos), "video") as bar:
            for part in in_threads(sample, (video for _, video in videos.iterrows())):
                parts.append(part)
                bar.update()
        sampled = pd.concat(parts)
        if cache:
            has_stamp = videos["stamp"].notna()[sampled.index].to_numpy()
            # A file that could not be opened may be next time, and a list may name one twice.
            kept = sampled[has_stamp & sampled["mark"].notna().to_numpy()].drop_duplicates()
            with replacing(cache) as partial_file:
                kept.to_parquet(partial_file, index=False, write_page_checksum=True)
        return sampled

    def _sample(self, video: pd.Series, key: str) -> pd.DataFrame:
        whole: dict[str, Any] = {"key": key, "size": 0, "width": 0, "height": 0}
        rows = []
        try:
            with self._opened(video) as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
                whole |= {
                    "image_id": digest,
                    "size": file.seek(0, os.SEEK_END),
                    "mark": _mark(file),
                }
                found = timeline(file)
            whole |= {"width": found.width, "height": found.height}
            # Times are rounded to a millisecond, and so may fall just short of their turn.
            _, first = np.unique((found.times + 0.5) // (1000 * self.every), return_index=True)
            for time in found.times[first].tolist():
                frame = {"image_id": cutout_id(digest, f"{time} ms"), "frame_seconds": time / 1000}
                rows.append(whole | frame)
            if found.is_cut_off:
                raise Unreadable(f"the video is cut off after {found.times[-1] / 1000:.1f} seconds")
        except Unreadable as error:
            rows.append(whole | {"reason": str(error)})
        return pd.DataFrame(rows, columns=list(SAMPLED)).astype(SAMPLED)

    @contextmanager
    def _opened(self, video: pd.Series) -> Iterator[IO[bytes]]:
        try:
            with self.inner.open(video) as file:
                yield file
        except OSError as error:
            raise Unreadable(f"cannot read the file: {error.strerror}") from error


def _mark(file: IO[bytes]) -> str:
    """Tells whether a video is still the same. Hashing all of it for each frame would not do."""
    size, parts = file.seek(0, os.SEEK_END), []
    for start in (0, max(0, size - MARK_BYTES)):
        file.seek(start)
        parts.append(file.read(MARK_BYTES))
    return content_hash(b"%d %b" % (size, b"".join(parts)))
