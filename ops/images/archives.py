"""zip and tar files, read in place. No member is ever written to a disk."""

import bz2
import errno
import gzip
import io
import lzma
import posixpath
import re
import tarfile
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any, NamedTuple

import pandas as pd

from covey.ops.errors import InputError, first_line
from covey.ops.images.containers import Container
from covey.ops.images.entries import (
    LEFT_UNREAD,
    MAX_FILE_BYTES,
    PASSED_OVER,
    TOO_LARGE,
    Entry,
    as_text,
)
from covey.ops.images.folder import is_hidden, is_named_as_image, may_be_image
from covey.ops.images.side_files import is_side_file, side_columns

# Photos barely shrink, and scans and masks some tens of times. Deflate can reach a thousand.
MOST_GROWTH, ALWAYS_ALLOWED = 100, 2**28
UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
    b"\x28\xb5\x2f": zstd.open,
}
DAMAGE = (
    *(OSError, EOFError, UnicodeError, NotImplementedError, tarfile.TarError, zipfile.BadZipFile),
    *(zlib.error, lzma.LZMAError, zstd.ZstdError),
)
ZIP_ENCRYPTED, ZIP_UTF8 = 0x1, 0x800


class Member(NamedTuple):
    name: str
    row: int
    size: int
    read: Callable[[], bytes]  # Only until the next member is taken.
    fault: str | None = None
    same_as: str | None = None  # The name of which it is a hard link.


class Archive(Container):
    @abstractmethod
    def members(self, file: IO[bytes], allowed: int) -> Iterator[Member]: ...

    def entries(self, unread_suffixes: tuple[str, ...]) -> Iterator[Entry]:
        self._names: list[str | None] = []
        self._side_files: dict[str, bytes] = {}
        seen: dict[str, Entry] = {}
        try:
            with self.place.open() as file:
                allowed = max(MOST_GROWTH * file.seek(0, io.SEEK_END), ALWAYS_ALLOWED)
                file.seek(0)
                for member in self.members(file, allowed):
                    name = _plain_name(member.name)
                    if member.same_as and (first := seen.get(_plain_name(member.same_as))):
                        entry: Entry | None = replace(first, path=self._path_of(name))
                    else:
                        entry = self._entry(name, member, unread_suffixes)
                    if entry:
                        seen[name] = entry
                        self._names.append(name if entry.image_id else None)
                        yield entry
        except DAMAGE as error:
            cause = f"cut off or damaged ({first_line(error)})"
            if _may_pass(error):
                raise InputError(
                    f"Cannot read {self.place.address}: {first_line(error)}."
                ) from error
            if not seen:
                raise InputError(f"{self.place.address} is {cause}. Copy it again.") from error
            self._names.append(None)
            name = self.place.name or as_text(posixpath.basename(self.place.address))
            yield Entry(name, reason=f"the rest of the archive is {cause}")

    def other_columns(self) -> pd.DataFrame:
        return side_columns(self._names, self._side_files)

    def _entry(self, name: str, member: Member, unread_suffixes: tuple[str, ...]) -> Entry | None:
        entry = Entry(self._path_of(name), row=member.row)
        if re.match(r"/|[A-Za-z]:/", name) or ".." in name.split("/"):
            return replace(entry, reason="its name leads outside the archive")
        if is_hidden(name):
            return replace(entry, reason=PASSED_OVER)
        if not member.fault and name.lower().endswith(unread_suffixes):
            return replace(entry, reason=LEFT_UNREAD, size=member.size)
        if not member.fault and is_side_file(name, member.size):
            with suppress(zipfile.BadZipFile, zlib.error):
                self._side_files[name] = member.read()
            return None
        if not may_be_image(name, member.size):
            return replace(entry, reason=PASSED_OVER)
        entry.reason = TOO_LARGE if member.size > MAX_FILE_BYTES else member.fault
        if not entry.reason:
            self._describe(entry, member)
        elif not is_named_as_image(name):
            entry.reason = PASSED_OVER
        return entry

    def _describe(self, entry: Entry, member: Member) -> None:
        entry.describe(member.read(), is_meant=is_named_as_image(member.name))

    def _path_of(self, name: str) -> str:
        return f"{self.place.name}/{name}" if self.place.name else name

    def _require_within(self, unpacked: int, allowed: int) -> None:
        if unpacked > allowed:
            raise InputError(
                f"{self.place.address} unpacks past the limit of {MOST_GROWTH} times its size. "
                "If you trust it, unpack it and give the folder."
            )

    @contextmanager
    def _reopened(self) -> Iterator[IO[bytes]]:
        try:
            with self.place.open() as file:
                yield file
        except DAMAGE as error:
            raise InputError(f"Cannot read {self.place.address}: {first_line(error)}.") from error


class Zip(Archive):
    """A member's row is its place in the archive's directory."""

    def members(self, file: IO[bytes], allowed: int) -> Iterator[Member]:
        archive = zipfile.ZipFile(file)
        listed = archive.infolist()
        sizes = (info.file_size for info in listed if info.file_size <= MAX_FILE_BYTES)
        self._require_within(sum(sizes), allowed)
        for row, info in sorted(enumerate(listed), key=lambda pair: pair[1].header_offset):
            if not info.is_dir():
                fault = "it needs a password" if info.flag_bits & ZIP_ENCRYPTED else None
                read = lambda info=info: archive.open(info).read(info.file_size)  # noqa: E731
                yield Member(_zip_name(info), row, info.file_size, read, fault)

    def contents(self, rows: list[int], sizes: list[int]) -> Iterator[bytes]:
        with self._reopened() as file:
            archive = zipfile.ZipFile(file)
            listed = archive.infolist()
            for row, size in zip(rows, sizes, strict=True):
                data = b""  # Whose hash tells that the archive has changed.
                if row < len(listed) and not listed[row].flag_bits & ZIP_ENCRYPTED:
                    with suppress(*DAMAGE):
                        data = archive.open(listed[row]).read(size)
                yield data

    def _describe(self, entry: Entry, member: Member) -> None:
        try:
            super()._describe(entry, member)
        except DAMAGE as error:  # Unlike a tar's, the other members do not depend on this one.
            if _may_pass(error):
                raise
            entry.reason = f"cannot be unpacked: {first_line(error)}"


class Tar(Archive):
    """A member's row is the position of its bytes in the unpacked stream."""

    def members(self, file: IO[bytes], allowed: int) -> Iterator[Member]:
        stream, require_within = _unpacked(file), self._require_within

        class Header(tarfile.TarInfo):
            def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
                # Here, since tarfile reads a long name or other metadata whole, whatever its size.
                if stream is not file:
                    require_within(stream.tell() + self.size, allowed)
                return super()._proc_member(archive)  # type: ignore[misc]

            @classmethod
            def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
                try:
                    return super().fromtarfile(archive)
                except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
                    raise
                except tarfile.HeaderError as error:  # tarfile would take it for the end.
                    raise tarfile.ReadError(str(error)) from error

        def read(info: tarfile.TarInfo) -> bytes:
            if len(data := stream.read(info.size)) < info.size:
                raise EOFError("unexpected end of data")
            return data

        for info in tarfile.TarFile(fileobj=stream, tarinfo=Header, encoding="utf-8"):
            if not info.isdir():
                if stream is not file:
                    require_within(info.offset_data + info.size, allowed)
                is_plain = info.isreg() and not info.issparse()
                yield Member(
                    *(info.name, info.offset_data, info.size, lambda info=info: read(info)),
                    fault=None if is_plain else "a link or special file in an archive",
                    same_as=info.linkname if info.islnk() else None,
                )

    def contents(self, rows: list[int], sizes: list[int]) -> Iterator[bytes]:
        with self._reopened() as file:
            stream = _unpacked(file)
            for row, size in zip(rows, sizes, strict=True):
                stream.seek(row)
                yield stream.read(size)


def _may_pass(error: Exception) -> bool:
    """The disk's fault, which must not be remembered as the archive's. A bad offset is EINVAL."""
    return isinstance(error, OSError) and error.errno not in (None, 0, errno.EINVAL)


def _unpacked(file: IO[bytes]) -> IO[bytes]:
    unpack = UNPACKERS.get(file.read(3))
    file.seek(0)
    return unpack(file) if unpack else file


def _plain_name(name: str) -> str:
    return as_text(re.sub(r"^(\./)+", "", name.replace("\\", "/")))


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Macs and Linux write UTF-8 without saying so."""
    if not info.flag_bits & ZIP_UTF8:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename
