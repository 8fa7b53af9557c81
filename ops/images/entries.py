"""What every kind of source offers: a list of entries, and their bytes."""

import contextlib
import hashlib
import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from threading import Lock
from typing import IO

import pandas as pd
import pyarrow as pa
from cachetools import LRUCache

from covey.ops.errors import InputError
from covey.ops.images.decode import Header, measure, read_header
from covey.ops.images.limits import NO_MEMORY, NotAnImage, Unreadable
from covey.ops.settings import SourceSettings
from covey.ops.store.files import replacing, settled_stamp

MAX_FILE_BYTES = 2**30
CHEAP_TO_HASH = 2**18
CHANGED = "the file changed during the run"
Reader = Callable[[], bytes]
# By name and stamp. A run reads a photo several times, and a large one is slow to hash.
_file_hashes, _file_hashes_lock = LRUCache[tuple[object, ...], str](100_000), Lock()

COLUMNS = {
    "path": "str",
    "image_id": "str",
    "size": "int64",
    "width": "int64",
    "height": "int64",
    "orientation": "int64",
    "exif_time": "str",
    "exif_camera": "str",
    "reason": "str",
    "label": "str",
    "row": "int64",
    "file": "object",
    "url": "str",
    "container": "str",
    "stamp": "str",
    "container_stamp": "str",
}
DESCRIBED = ("image_id", "size", *Header._fields)  # What `Entry.describe` learns from the bytes.
STAMPS = ["stamp", "container_stamp"]
LEFT_UNREAD = "not an image"
PASSED_OVER = "passed over"  # It gets no row, and is remembered so as not to be fetched again.
TOO_LARGE = f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB"


@dataclass(slots=True)
class Entry:
    """One source image. It lives in `file`, at `url`, or else in `row` of a table or archive."""

    path: str
    image_id: str | None = None
    size: int = 0
    width: int = 0
    height: int = 0
    orientation: int = 1
    exif_time: str | None = None
    exif_camera: str | None = None
    reason: str | None = None
    label: str | None = None
    row: int = -1
    file: bytes | None = None  # Bytes, because a file's name need not be valid text.
    url: str | None = None
    container: str | None = None  # That table or archive, unless it is the source itself.
    stamp: str | None = None  # Changes whenever the file does, which saves hashing it again.
    container_stamp: str | None = None

    def describe(self, data: bytes, *, is_meant: bool = True) -> None:
        """Unless it `is_meant` as an image, it is passed over if it is none."""
        self.image_id, self.size = content_hash(data), len(data)
        try:
            if not data:
                raise NotAnImage("empty file")
            for name, value in read_header(io.BytesIO(data))._asdict().items():
                setattr(self, name, value)
        except Unreadable as error:
            is_other = isinstance(error, NotAnImage) and not is_meant
            self.reason = PASSED_OVER if is_other else str(error)


class Source(ABC):
    """A place that holds images. `location` is what a collection stores to find it again."""

    # Files with these endings get a row too, whose reason is LEFT_UNREAD, for a wrapper to open.
    unread_suffixes: tuple[str, ...] = ()
    passed_videos = 0  # Loose ones, among `passed_over`.

    def __init__(self, path: Path | None, location: str) -> None:
        self.path = path  # What a machine must have mounted to read it. None for a bucket.
        self.location = location
        self.settings = SourceSettings.model_validate({"source": location})  # What opens it again.
        self.passed_over = 0

    @property
    def holds_vectors(self) -> bool:
        return False

    @abstractmethod
    def scan(self, labels: str | None = None, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
        """One row per image. Files that match their stamp in an `earlier` scan are not read."""

    def scan_again(self, labels: str | None, caches: Path) -> pd.DataFrame:
        """A scan that reads only what has changed since the last one with this folder."""
        cache, last = caches / "scan.parquet", None
        with contextlib.suppress(OSError, pa.ArrowException):
            last = pd.read_parquet(cache, page_checksum_verification=True)
        images = self.scan(labels, last)
        with replacing(cache) as partial:
            self.to_remember(images).to_parquet(
                partial, compression="zstd", write_page_checksum=True
            )
        return images

    def to_remember(self, images: pd.DataFrame) -> pd.DataFrame:
        """What the next scan should have as `earlier`."""
        return images

    def stamps(self) -> dict[str, str | None]:
        """By file, what changes when it does. None of them is read."""
        return {}

    def with_slashes(self, path: str) -> str:
        return path

    def readers(self, images: pd.DataFrame) -> Iterator[tuple[str, Reader]]:
        """For rows of a scan: the image id, and a call that gives its bytes on any thread."""
        for image_id, file in zip(images["image_id"], images["file"], strict=True):
            yield image_id, file_reader(image_id, file)

    def open(self, row: pd.Series) -> IO[bytes]:
        """The seekable file behind a row that was left unread. It may raise `Unreadable`."""
        with unreadable_on_error():
            return open(row["file"], "rb")


def entry_table(entries: list[Entry]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.Series([getattr(entry, name) for entry in entries], dtype=dtype)
            for name, dtype in COLUMNS.items()
        }
    )


def entries_of(images: pd.DataFrame) -> list[Entry]:
    order = (field.name for field in fields(Entry))
    columns = (images[name].to_numpy(object, na_value=None).tolist() for name in order)
    return [Entry(*values) for values in zip(*columns, strict=True)]


def distinct(images: pd.DataFrame) -> pd.DataFrame:
    """The first file of each readable content."""
    return images[images["reason"].isna()].drop_duplicates("image_id")


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def as_text(path: str) -> str:
    """A path that Parquet can hold: bytes that are not UTF-8 are spelled `\\xNN`."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def from_text(text: str) -> str:
    """The path that `as_text` spelled so."""
    spelled = re.sub(
        rb"\\x([89a-f][0-9a-f])", lambda hit: bytes([int(hit[1], 16)]), os.fsencode(text)
    )
    return os.fsdecode(spelled)


def checked(image_id: str, read: Reader) -> Reader:
    """A reader that refuses contents other than those that were hashed."""

    def read_and_check() -> bytes:
        data = read()
        if content_hash(data) != image_id:
            raise Unreadable(CHANGED)
        return data

    return read_and_check


def file_reader(image_id: str, file: bytes) -> Reader:
    """As `checked`, but a large file is hashed again only if it was written to since."""

    def read_and_check() -> bytes:
        data, stamp = _read_file(file)
        with _file_hashes_lock:
            known = _file_hashes.get((file, stamp))
        if (known or content_hash(data)) != image_id:
            raise Unreadable(CHANGED)
        return data

    return read_and_check


def refusing(reason: str) -> Reader:
    def refuse() -> bytes:
        raise Unreadable(reason)

    return refuse


@contextlib.contextmanager
def unreadable_on_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreadable(f"cannot read the file: {error.strerror}") from error
    except MemoryError as error:
        raise Unreadable(NO_MEMORY) from error


def _read_file(file: bytes) -> tuple[bytes, tuple[int, ...] | None]:
    """Its bytes, and a stamp if one vouches for them."""
    with unreadable_on_error():
        if not os.path.isfile(file):  # Opening a pipe would wait for ever.
            raise Unreadable("no such file")
        if os.path.getsize(file) > MAX_FILE_BYTES:
            raise Unreadable(TOO_LARGE)
        with open(file, "rb") as opened:
            before = settled_stamp(os.fstat(opened.fileno()))
            data = opened.read()
            return data, before if before == settled_stamp(os.fstat(opened.fileno())) else None


def describe_file(entry: Entry, known: dict) -> Entry:
    """Fill in an entry from its file, or from an earlier scan if the file has not changed."""
    assert entry.file is not None
    entry.stamp = file_stamp(entry.file)
    if not recall(entry, known.get(entry.file)):
        try:
            data, stamp = _read_file(entry.file)
        except Unreadable as error:
            entry.reason = str(error)
            return entry
        entry.describe(data)
        if stamp and entry.image_id and len(data) > CHEAP_TO_HASH:
            with _file_hashes_lock:
                _file_hashes[entry.file, stamp] = entry.image_id
    return entry


def recall(entry: Entry, earlier: Entry | None) -> bool:
    if earlier is None or earlier.stamp != entry.stamp:
        return False
    for name in (*DESCRIBED, "reason"):
        setattr(entry, name, getattr(earlier, name))
    return True


def file_stamp(file: bytes) -> str | None:
    try:
        status = os.stat(file)
    except OSError, ValueError:
        return None
    # Copying tools restore the modification time, but nothing can restore the change time.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def has_image_header(file: bytes) -> bool:
    try:
        with open(file, "rb") as opened:
            measure(opened)
    except NotAnImage, OSError:
        return False
    except Unreadable:
        pass
    return True


def require_images(source: Source, images: pd.DataFrame) -> None:
    if images.empty:
        raise InputError(
            f"There are no images in {source.location}. "
            "Give a source with JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC or AVIF files."
            + (" Its videos need --frames-every SECONDS." if source.passed_videos else "")
        )
    if images["reason"].notna().all():
        path, reason = images.iloc[0][["path", "reason"]]
        raise InputError(
            f"No image in {source.location} can be read ({path!r}: {reason}). Check its files."
        )
