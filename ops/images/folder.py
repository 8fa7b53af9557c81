"""A folder of image files, searched recursively."""

import os
from collections.abc import Callable, Iterator

from covey.ops.errors import InputError
from covey.ops.images.entries import (
    LEFT_UNREAD,
    Entry,
    Source,
    as_text,
    describe_file,
    file_stamp,
    has_image_header,
)
from covey.ops.parallel import in_threads
from covey.ops.progress import progress_bar
from covey.ops.store.home import home

# A file named like this gets a row even if it cannot be read. Others must look like an image.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".heic", ".heif", ".avif", ".mpo", ".ppm", ".pgm", ".jp2", ".jxl", ".psd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".crw", ".nrw", ".pef", ".srw", ".sr2", ".rwl", ".x3f", ".mrw", ".3fr", ".iiq"),
)
FILES_AT_ONCE = 16
EXPORT_MARKER = ".covey-export"  # In a folder that `covey export` made of a source's own images.
SYSTEM_FOLDERS = frozenset(
    {"@eadir", "@recycle", "#recycle", "#snapshot", "$recycle.bin", "__macosx"}
)


class Folder(Source):
    def entries(self, label_column: str | None, known: dict) -> Iterator[Entry]:
        if label_column:
            raise InputError(
                f"A folder has no column {label_column!r}. "
                "Use --labels folders to take labels from the subfolders."
            )
        entries = self.list_files()

        def describe(start: int) -> list[Entry]:
            some = entries[start : start + FILES_AT_ONCE]
            return [entry if entry.reason else describe_file(entry, known) for entry in some]

        # Threads would only fight over the interpreter if most files need no reading.
        each = map if len(known) > len(entries) / 2 else in_threads
        with progress_bar("Reading", len(entries), "file") as bar:
            for described in each(describe, range(0, len(entries), FILES_AT_ONCE)):
                yield from described
                bar.update(len(described))

    def stamps(self) -> dict[str, str | None]:
        files = [entry.file for entry in self.list_files() if entry.file]
        return {os.fsdecode(file): file_stamp(file) for file in files}

    def list_files(self) -> list[Entry]:
        """Every image file in order of path, with nothing but its place filled in."""
        entries = []

        def entry_at(path: str, reason: str | None = None) -> Entry:
            relative = path.removeprefix(os.path.join(self.path, "")).replace(os.sep, "/")
            return Entry(as_text(relative), file=os.fsencode(path), reason=reason)

        def report(error: OSError) -> None:
            entries.append(entry_at(error.filename, f"cannot list the folder: {error.strerror}"))

        for path in self._walk(report):
            named_as_image = os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES
            if os.path.basename(path).startswith("."):
                self.passed_over += 1
            elif path.lower().endswith(self.unread_suffixes) and os.path.isfile(path):
                entries.append(entry_at(path, LEFT_UNREAD))
                entries[-1].stamp = file_stamp(os.fsencode(path))
            elif named_as_image or (os.path.isfile(path) and has_image_header(os.fsencode(path))):
                entries.append(entry_at(path))
            else:
                self.passed_over += 1
        return sorted(entries, key=lambda entry: entry.path)

    def _walk(self, report: Callable[[OSError], None]) -> Iterator[str]:
        """Each folder once. Links come last, so that a file keeps its real path if it has one."""
        visited = {str(home())}
        roots = [str(self.path)]
        for root in roots:
            for folder, subfolders, names in os.walk(root, onerror=report):
                if os.path.realpath(folder) in visited and folder != str(self.path):
                    subfolders.clear()
                    continue
                visited.add(os.path.realpath(folder))
                kept = sorted(
                    name
                    for name in subfolders
                    if not name.startswith(".")
                    and name.lower() not in SYSTEM_FOLDERS
                    and not os.path.exists(os.path.join(folder, name, EXPORT_MARKER))
                )
                self.passed_over += len(subfolders) - len(kept)
                subfolders[:] = kept
                paths = (os.path.join(folder, name) for name in kept)
                # A link to a folder above the source would take in all of its siblings.
                roots += [
                    path
                    for path in paths
                    if os.path.islink(path) and not self.path.is_relative_to(os.path.realpath(path))
                ]
                yield from (os.path.join(folder, name) for name in names)
