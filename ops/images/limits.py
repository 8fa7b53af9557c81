"""Why an image is refused, and how much memory decoding may take."""

import threading
from contextlib import AbstractContextManager, nullcontext

MAX_PIXELS = 300_000_000
MAX_SAMPLE_BYTES = 2**30  # Of deep or many-band pixels. It admits 150 megapixels of 16-bit color.
MAX_METADATA_BYTES = 64 * 2**20
LARGE_BYTES = 2**28  # Every core may hold this much at once. A 60-megapixel photo needs less.

TOO_MANY_PIXELS = f"more than the limit of {MAX_PIXELS // 10**6} megapixels"
NO_MEMORY = "too large for the free memory"

_large = threading.Lock()


class Unreadable(Exception):
    """One image cannot be used. The message is the reason given in its row."""


class NotAnImage(Unreadable):
    """The contents are in no format that covey reads."""


def require_within_limits(size: tuple[int, int], sample_bytes: int) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Unreadable(TOO_MANY_PIXELS)
    if sample_bytes > MAX_SAMPLE_BYTES:
        raise Unreadable(f"its pixels take more than the limit of {MAX_SAMPLE_BYTES >> 30} GiB")


def room_for(size_in_bytes: int) -> AbstractContextManager[object]:
    """Large images take turns, so that their memory does not multiply with the threads."""
    return _large if size_in_bytes > LARGE_BYTES else nullcontext()
