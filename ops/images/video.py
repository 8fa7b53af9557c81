"""One video file, through the FFmpeg in OpenCV. PyAV's wheels bundle x264 and x265, under GPL."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from covey.ops.images.limits import Unreadable, require_within_limits

# FFmpeg would also take a playlist by a video's name, and fetch what that lists.
CONTAINER = re.compile(
    rb"....(ftyp|moov|mdat|wide|free|skip)|\x1aE\xdf\xa3|RIFF....AVI |FLV\x01|0&\xb2u|\0\0\x01\xba"
    rb"|(....)?G.{187}(....)?G",
    re.DOTALL,
)
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
HEAD_BYTES = 256
FARTHEST_WALK = 10_000  # In ms. A seek decodes from the key frame before, often about that far.
UNDECODABLE = "the video is damaged here"

# FFmpeg would print what a row's reason says. OpenCV reads this once, with its first video.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


class Timeline(NamedTuple):
    width: int
    height: int
    times: np.ndarray  # Of every frame, in ms and in order.
    is_cut_off: bool


def timeline(file: IO[bytes]) -> Timeline:
    """From the packets alone, which is about 30 times as quick as decoding them."""
    import cv2

    is_cut_off, times = _is_cut_off(file), []
    with _capture(file) as capture:  # Only one that decodes gives the upright size.
        width = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        height = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    require_within_limits((width, height), 0)
    with _capture(file, cv2.CAP_PROP_FORMAT, -1) as capture:
        while capture.grab():
            times.append(round(capture.get(cv2.CAP_PROP_POS_MSEC)))
    whole = np.unique(np.array(times[:-1] if is_cut_off else times, np.int64))
    if not (whole >= 0).any():
        raise Unreadable("the video is cut off" if is_cut_off else "the video has no frame to read")
    return Timeline(width, height, whole[whole >= 0], is_cut_off)


def frames(file: IO[bytes], times: list[int]) -> Iterator[Image.Image | None]:
    """Upright, at each of `times`, which rise. None for a frame that cannot be decoded."""
    import cv2

    with _capture(file) as capture:

        def step() -> float:
            return round(capture.get(cv2.CAP_PROP_POS_MSEC)) if capture.grab() else np.inf

        now = step()
        for time in times:
            # OpenCV seeks by the mean frame rate, so it can land late where the rate varies.
            margin = 0
            while time - now > FARTHEST_WALK or (now > time and margin):
                capture.set(cv2.CAP_PROP_POS_MSEC, max(0, time - margin))
                now = step()
                if now <= time or margin >= time:
                    break
                margin = 4 * margin + 1000
            while now < time:
                now = step()
            pixels = capture.retrieve()[1] if now < np.inf else None
            yield (
                None if pixels is None else Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
            )


@contextmanager
def _capture(file: IO[bytes], *options: int) -> Iterator[Any]:
    import cv2

    file.seek(0)
    if not CONTAINER.match(file.read(HEAD_BYTES)):
        raise Unreadable("not a video in a supported format")
    file.seek(0)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    stream: Any = _Stream(file)  # OpenCV takes any buffered file, though its types name its own.
    capture = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, options)
    try:
        yield capture
    finally:
        capture.release()
        if stream.error:
            raise stream.error


class _Stream(io.BufferedIOBase):
    """Keeps an error for later: one raised through FFmpeg would pass for the video's end."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.error: BaseException | None = None

    def read(self, size: int | None = -1) -> bytes:
        try:
            return b"" if self.error else self._file.read(size or 0)
        except BaseException as error:
            self.error = error
            return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError, ValueError:  # A damaged index can point anywhere.
            return -1


def _is_cut_off(file: IO[bytes]) -> bool:
    """By the bytes that an MP4, Matroska or AVI file declares. Its duration may be its sound's."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(HEAD_BYTES)
    if head.startswith(b"\x1aE\xdf\xa3") and (start := head.find(MATROSKA_SEGMENT, 0, -12) + 4) > 4:
        length = 9 - head[start].bit_length()
        unknown = 2 ** (7 * length) - 1  # As a live recording leaves it.
        declared = int.from_bytes(head[start : start + length]) & unknown
        return declared != unknown and start + length + declared > size
    position = 0
    while len(head) >= 16:
        if head.startswith(b"RIFF"):
            length = 8 + int.from_bytes(head[4:8], "little")
        elif head[4:8] in (b"ftyp", b"moov", b"moof", b"mdat", b"sidx", b"uuid", b"wide", b"free"):
            length = int.from_bytes(head[8:16] if head.startswith(b"\0\0\0\1") else head[:4])
        else:
            break
        if length < 8 or (position := position + length) > size:
            break
        file.seek(position)
        head = file.read(16)
    return position > size
