"""Camera RAW files, read as the largest JPEG that the camera put inside."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from covey.ops.images.limits import Unreadable
from covey.ops.images.tiff import RGB

Tag = ExifTags.Base
# Canon's CR2, CR3 and CRW, Olympus, Panasonic, Fujifilm, Minolta, Sigma and Phase One.
SIGNATURE = re.compile(
    rb"II\*\0....CR\x02|....ftypcrx |II....HEAPCCDR|IIR[OS]|MMOR|IIU\0|FUJIFILM|\0MRM|FOVb"
    rb"|II\*\0....IIII.waR",
    re.DOTALL,
)
SENSOR_COLORS = (32803, 34892)  # TIFF's color filter array and linear raw.
VENDOR_COMPRESSIONS = (32767, 32769, 32770, 32772, 34713, 65000, 65535)
PIECES = (Tag.StripOffsets, Tag.TileOffsets)
WANTED_TAGS = (
    *(Tag.DNGVersion, Tag.PhotometricInterpretation, Tag.Compression, Tag.Make),
    *(Tag.ImageWidth, Tag.SubIFDs, *PIECES),
)
MOST_DIRECTORIES = 16
LEAST_SIDE = 400  # Cameras' thumbnails have 160 to 320 pixels, and their previews 570 or more.
JPEG_START = re.compile(rb"\xff\xd8\xff[\xc4\xdb\xdd\xe0-\xef\xfe]")
AFTER_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
# Sensor data is often a lossless JPEG, whose frame has another marker than these.
VIEWABLE_FRAMES, SCAN, END = (0xC0, 0xC1, 0xC2), 0xDA, 0xD9


class Preview(NamedTuple):
    longer_side: int
    start: int
    end: int | None  # None if it is cut short.


def is_raw(file: IO[bytes]) -> bool:
    """Most kinds pass for a TIFF whose first page is a thumbnail."""
    file.seek(0)
    if SIGNATURE.match(file.read(16)):
        return True
    directories = list(_directories(file))
    return any(map(_is_sensor_data, directories)) and not _is_plain_picture(directories[0])


def without_raw(data: bytes) -> bytes:
    """A RAW file's preview, with the file's orientation, time and camera. Others as they are."""
    if not is_raw(io.BytesIO(data)):
        return data
    best = max(_previews(data), key=lambda found: found.longer_side, default=None)
    if best is None or best.longer_side < LEAST_SIDE:
        held = f"only a thumbnail of {best.longer_side} pixels" if best else "no JPEG preview"
        raise Unreadable(f"a camera RAW file with {held}: export it as JPEG")
    if best.end is None:
        raise Unreadable("a camera RAW file whose preview is cut short or damaged")
    return b"\xff\xd8" + _exif_segment(data) + data[best.start + 2 : best.end]


def _is_sensor_data(tags: dict[int, Any]) -> bool:
    return (
        Tag.DNGVersion in tags
        or tags.get(Tag.PhotometricInterpretation) in SENSOR_COLORS
        or (tags.get(Tag.Compression) in VENDOR_COMPRESSIONS and Tag.Make in tags)
    )


def _is_plain_picture(tags: dict[int, Any]) -> bool:
    """A first page that is worth reading as the TIFF that it is."""
    width = tags.get(Tag.ImageWidth)
    is_large = isinstance(width, int) and width >= LEAST_SIDE
    return is_large and tags.get(Tag.PhotometricInterpretation) == RGB


def _directories(file: IO[bytes]) -> Iterator[dict[int, Any]]:
    """The tags that matter here, of a TIFF's first page and of the images under it."""
    file.seek(0)
    if not (header := file.read(8)).startswith((b"II*\0", b"MM\0*")):
        return
    with suppress(Exception):  # Pillow raises nearly every type on damaged tags.
        offsets = [ImageFileDirectory_v2(header).next]
        for offset in offsets:
            directory = ImageFileDirectory_v2(header)
            file.seek(offset or 0)
            directory.load(file)
            yield (tags := {int(tag): directory[tag] for tag in WANTED_TAGS if tag in directory})
            offsets += _several(tags.get(Tag.SubIFDs, ()))[: MOST_DIRECTORIES - len(offsets)]


def _several(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _previews(data: bytes) -> Iterator[Preview]:
    """Makers each keep theirs in another place, so they are found by their own markers."""
    # A lossy DNG holds its sensor data as ordinary JPEGs.
    sensor_data = {
        start
        for tags in _directories(io.BytesIO(data))
        if tags.get(Tag.PhotometricInterpretation) in SENSOR_COLORS
        for tag in PIECES
        for start in _several(tags.get(tag, ()))
    }
    searched = 0
    while found := JPEG_START.search(data, searched):
        preview, searched = _walk(data, found.start())
        if preview and preview.start not in sensor_data:
            yield preview


def _walk(data: bytes, start: int) -> tuple[Preview | None, int]:
    """The viewable JPEG that begins at `start`, and where to look for the next."""
    position, side, has_scan = start + 2, 0, False
    while data[position : position + 1] == b"\xff" and position + 1 < len(data):
        marker = data[position + 1]
        if marker == END and has_scan:
            return Preview(side, start, position + 2), position
        if marker in VIEWABLE_FRAMES and data[position + 4 : position + 5] == b"\x08":
            side = max(int.from_bytes(data[position + at : position + at + 2]) for at in (5, 7))
        if marker == 0xD8 or (marker == SCAN and not side):
            break
        position += 1 if marker == 0xFF else 2 + int.from_bytes(data[position + 2 : position + 4])
        if marker == SCAN:
            has_scan, following = True, AFTER_SCAN.search(data, position)
            position = following.start() if following else len(data)
    return (Preview(side, start, None) if has_scan else None), position


def _exif_segment(data: bytes) -> bytes:
    """Empty if the file has no tags beside the preview's own, as with Fujifilm."""
    kept = Image.Exif()
    # A CR3 has each directory as a TIFF in a box of its own.
    boxes = [data.find(name, 0, 2**16) + 4 for name in (b"CMT1", b"CMT2")]
    for start in boxes if data[4:8] == b"ftyp" else [0]:
        with suppress(Exception):
            # Olympus and Panasonic have put their own number in the header.
            header = {b"II": b"II*\0", b"MM": b"MM\0*"}[data[start : start + 2]]
            (tags := Image.Exif()).load(header + data[start + 4 :])
            kept.update({tag: tags[tag] for tag in (Tag.Make, Tag.Model) if tag in tags})
            if Tag.Orientation in tags:
                kept[Tag.Orientation] = int(tags[Tag.Orientation])
            details = {**tags, **tags.get_ifd(ExifTags.IFD.Exif)}
            if time := details.get(Tag.DateTimeOriginal):
                kept[ExifTags.IFD.Exif] = {Tag.DateTimeOriginal: time}
    with suppress(Exception):
        if kept:
            return b"\xff\xe1" + (len(body := kept.tobytes()) + 2).to_bytes(2) + body
    return b""
