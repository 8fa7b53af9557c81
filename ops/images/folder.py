"""The files under a folder, or under a prefix in a bucket, and what their names say of them."""

import glob
import mimetypes
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from covey.ops.images.containers import Place
from covey.ops.images.entries import as_text
from covey.ops.store.home import home
from covey.ops.store.remote import listing
from covey.ops.store.urls import is_url

# A file named like this gets a row even if it cannot be read. Others must look like an image.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".heic", ".heif", ".avif", ".mpo", ".ppm", ".pgm", ".jp2", ".jxl", ".psd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".crw", ".nrw", ".pef", ".srw", ".sr2", ".rwl", ".x3f", ".mrw", ".3fr", ".iiq"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv"),
)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
PARQUET_SUFFIXES = (".parquet", ".pq")
LIST_SUFFIXES = (".csv", ".tsv", ".txt")
MOST_GUESSED_BYTES = 2**26
TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every machine.
EXPORT_MARKER = ".covey-export"  # In a folder that `covey export` made of a source's own images.
SYSTEM_FOLDERS = frozenset(
    {"@eadir", "@recycle", "#recycle", "#snapshot", "$recycle.bin", "__macosx"}
)


def is_named_as_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def may_be_image(name: str, size: int) -> bool:
    """Whether it is worth fetching or unpacking, to see."""
    if is_named_as_image(name):
        return True
    kind = TYPES.guess_file_type(name)[0] or "image/"
    return kind.startswith(("image/", "application/octet")) and 0 < size <= MOST_GUESSED_BYTES


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part.lower() in SYSTEM_FOLDERS for part in name.split("/"))


class Folder:
    """With a `pattern`, only the files whose paths within it match."""

    def __init__(self, root: str, pattern: str | None = None) -> None:
        self.root, self.passed_over = root, 0
        self.unlisted: dict[str, str] = {}  # Subfolders, and why.
        self._fits = re.compile(
            glob.translate(pattern or "**", recursive=True, include_hidden=True)
        )
        self._depth = pattern.count("/") + 1 if pattern and "**" not in pattern else None

    def files(self) -> Iterator[Place]:
        self.passed_over, self.unlisted = 0, {}
        for place in self._objects() if is_url(self.root) else self._walk():
            if self._fits.match(place.name):
                if is_hidden(place.name):
                    self.passed_over += 1
                else:
                    yield place

    def _objects(self) -> Iterator[Place]:
        found = listing(self.root, self._depth)
        marked = (posixpath.split(stored.url) for stored in found)
        exports = tuple(
            f"{at}/" for at, name in marked if name == EXPORT_MARKER and at != self.root
        )
        for url, size, stamp in found:
            if url.startswith(exports):
                self.passed_over += 1
            else:
                name = url.removeprefix(self.root).lstrip("/") or posixpath.basename(url)
                yield Place(url, name, stamp, size)

    def _name(self, path: str) -> str:
        return as_text(path.removeprefix(os.path.join(self.root, "")).replace(os.sep, "/"))

    def _walk(self) -> Iterator[Place]:
        """Each folder once. Links come last, so that a file keeps its real path if it has one."""

        def report(error: OSError) -> None:
            self.unlisted[self._name(error.filename)] = f"cannot list the folder: {error.strerror}"

        visited, roots = {str(home())}, [self.root]
        for root in roots:
            for folder, subfolders, names in os.walk(root, onerror=report):
                if os.path.realpath(folder) in visited and folder != self.root:
                    subfolders.clear()
                    continue
                visited.add(os.path.realpath(folder))
                if self._name(os.path.join(folder, "")).count("/") + 1 == self._depth:
                    subfolders.clear()
                kept = sorted(
                    name
                    for name in subfolders
                    if not is_hidden(name)
                    and not os.path.exists(os.path.join(folder, name, EXPORT_MARKER))
                )
                self.passed_over += len(subfolders) - len(kept)
                subfolders[:] = kept
                paths = (os.path.join(folder, name) for name in kept)
                # A link to a folder above the source would take in all of its siblings.
                roots += [
                    path
                    for path in paths
                    if os.path.islink(path)
                    and not Path(self.root).is_relative_to(os.path.realpath(path))
                ]
                for path in (os.path.join(folder, name) for name in names):
                    yield Place(path, self._name(path))
