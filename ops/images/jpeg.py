"""Telling a JPEG that lacks only its end marker from one that was cut short."""

import io
import re
import zlib

from PIL import Image

from covey.ops.images.limits import room_for

END = b"\xff\xd9"
SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
SCAN = 0xDA
# Arbitrary bits, and each restart marker in case the file stops where one is due.
FILLER = b"".join(bytes([*range(91, 250, 3), 0xFF, 0xD0 + number]) for number in range(8))


def with_end_marker(data: bytes) -> bytes | None:
    """None unless every scan is there, and no pixel depends on what comes after the data."""
    data = data.removesuffix(b"\xff")
    image = Image.open(io.BytesIO(data), formats=["JPEG"])
    if not _has_every_scan(data, len(image.getbands())):
        return None
    with room_for(4 * image.width * image.height):
        return data + END if _checksum(data + END) == _checksum(data + FILLER + END) else None


def _checksum(data: bytes) -> int:
    return zlib.crc32(Image.open(io.BytesIO(data), formats=["JPEG"]).tobytes())


def _has_every_scan(data: bytes, components: int) -> bool:
    """Whether the scans bring all 64 coefficients of each component down to their last bit."""
    finished, position = set[tuple[int, int]](), 0
    while found := SEGMENT.search(data, position):
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        if position >= len(data):
            return False
        if found[0][1] == SCAN:
            *selectors, first, last, bits = data[found.end() + 3 : position]
            if bits & 0x0F == 0:
                finished |= {(one, n) for one in selectors[::2] for n in range(first, last + 1)}
    return len(finished) == 64 * components
