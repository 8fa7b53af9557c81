"""A source made of files: one, a folder of them or those of a pattern, here or in a bucket."""

import contextlib
import io
import itertools
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pandas as pd

from covey.ops.errors import InputError
from covey.ops.images.columns import PREFIX, column_named, require_column, uniform, unsigned
from covey.ops.images.containers import Place
from covey.ops.images.entries import (
    COLUMNS,
    LEFT_UNREAD,
    MAX_FILE_BYTES,
    PASSED_OVER,
    TOO_LARGE,
    Entry,
    Reader,
    Source,
    as_text,
    checked,
    describe_file,
    entries_of,
    entry_table,
    file_stamp,
    from_text,
    has_image_header,
    refusing,
    unreadable_on_error,
)
from covey.ops.images.folder import (
    ARCHIVE_SUFFIXES,
    LIST_SUFFIXES,
    PARQUET_SUFFIXES,
    VIDEO_SUFFIXES,
    Folder,
    is_named_as_image,
    may_be_image,
)
from covey.ops.images.limits import NO_MEMORY, Unreadable
from covey.ops.images.names import composed, folder_labels, plain_path
from covey.ops.images.objects import describe_objects, object_readers
from covey.ops.images.shards import Listed, Shard, best_kind, by_container, open_container
from covey.ops.parallel import in_threads
from covey.ops.progress import progress_bar
from covey.ops.store.remote import look_up
from covey.ops.store.urls import is_url

FILES_AT_ONCE = 16
SHARDS_AT_ONCE = 8  # In a bucket.
TABLE_SUFFIXES = (*PARQUET_SUFFIXES, *LIST_SUFFIXES)
CONTAINER_SUFFIXES = (*ARCHIVE_SUFFIXES, *TABLE_SUFFIXES)
ARCHIVE_IN_PATH = re.compile(rf"[^/]*({'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})/", re.I)


class Files(Source):
    """`root` is a file, a folder or a URL."""

    def __init__(self, root: str, pattern: str | None = None, location: str | None = None) -> None:
        whole = posixpath.join(root, pattern) if pattern else root
        super().__init__(None if is_url(root) else Path(root), location or as_text(whole))
        self._root, self._pattern = root, pattern
        self._waiting = SHARDS_AT_ONCE if is_url(root) else None
        self._unshown = pd.DataFrame()
        self.known_to_hold_vectors: bool | None = None

    @property
    def holds_vectors(self) -> bool:
        if self.known_to_hold_vectors is None:
            # A folder of photos gives itself away at once.
            files = Folder(self._root, self._pattern).files()
            is_photos = self.path and any(is_named_as_image(place.name) for place in files)
            shards = [] if is_photos else self._chosen({})[1]
            self.known_to_hold_vectors = best_kind(shards) == "vectors"
        return self.known_to_hold_vectors

    def require_usable(self) -> None:
        """A local file that will not do is refused before any work."""
        if not (self.path and self.path.is_file()):
            return
        if self._root.lower().endswith(CONTAINER_SUFFIXES):
            self.known_to_hold_vectors = self.holds_vectors
        elif self._root.lower().endswith(VIDEO_SUFFIXES) and not self.unread_suffixes:
            raise InputError(f"{self.location} is a video. Give --frames-every SECONDS.")
        elif not (self._is_unread(self._root) or has_image_header(os.fsencode(self._root))):
            raise InputError(
                f"Cannot use {self.location} as a source. "
                "Give a folder, or a .parquet, .csv, .zip or .tar file."
            )

    def scan(self, labels: str | None = None, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
        if earlier is None or not set(COLUMNS) <= set(earlier):
            earlier = entry_table([])
        before = entries_of(earlier)
        loose, shards = self._chosen(by_container(earlier, before))
        self.known_to_hold_vectors = best_kind(shards) == "vectors"
        if labels and labels.strip().lower() != "folders":
            self._require_label_column(labels, shards)
        parts = [*self._read(shards), Listed(loose)]
        entries = [entry for part in parts for entry in part.entries]
        self._describe_outside(entries, before)
        images = entry_table(entries).join(_joined_columns(parts).add_prefix(PREFIX))
        is_shown = images["reason"] != PASSED_OVER
        self._unshown, images = images[~is_shown], images[is_shown].reset_index(drop=True)
        self.passed_over += len(self._unshown)
        found = self._labels(labels, images) if labels and len(images) else None
        images["label"] = pd.Series(found, images.index, dtype="str")
        return images.drop(columns=[name for name in images if _is_empty_column(images[name])])

    def to_remember(self, images: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([images, self._unshown.filter(images.columns)], ignore_index=True)

    def stamps(self) -> dict[str, str | None]:
        loose, archives, tables = self._survey()
        files = [(entry.url or os.fsdecode(entry.file or b""), entry.stamp) for entry in loose]
        # A result that is written among photos is no arrival.
        shards = [some for some in (archives, tables) if len(some) >= _named(loose)]
        files += [(place.address, place.stamp) for some in shards for place in some]
        return {name: stamp or file_stamp(os.fsencode(name)) for name, stamp in files if name}

    def with_slashes(self, path: str) -> str:
        is_listed = self._root.lower().endswith(TABLE_SUFFIXES)
        return plain_path(path) if is_listed else ARCHIVE_IN_PATH.sub("", path, count=1)

    def readers(self, images: pd.DataFrame) -> Iterator[tuple[str, Reader]]:
        # Earlier releases stored neither `url` nor `container`.
        images = images.reindex(columns=["image_id", "size", "row", "file", "url", "container"])
        is_file, is_object = images["file"].notna(), images["url"].notna()
        yield from super().readers(images[is_file])
        yield from object_readers(images[is_object])
        inside = images[~is_file & ~is_object].sort_values("row")
        for name, rows in inside.groupby("container", dropna=False):
            ids = rows["image_id"].tolist()[::-1]
            try:
                for data in self._contents(name, rows["row"].tolist(), rows["size"].tolist()):
                    image_id = ids.pop()
                    yield image_id, checked(image_id, data.__bytes__)
            except InputError as error:  # It has gone, or been damaged, since the scan.
                yield from ((image_id, refusing(str(error).partition(". ")[0])) for image_id in ids)

    def open(self, row: pd.Series) -> IO[bytes]:
        if pd.notna(row["file"]):
            return super().open(row)
        with unreadable_on_error():
            if pd.notna(row["url"]):
                return Place(row["url"]).open()
            if row["size"] > MAX_FILE_BYTES:
                raise Unreadable(TOO_LARGE)
            size = int(row["size"])  # On Ray, a column with gaps arrives as floats.
            with contextlib.suppress(InputError):
                for data in self._contents(row["container"], [row["row"]], [size]):
                    return io.BytesIO(data)
        raise Unreadable("its archive has changed")

    def _contents(self, container: object, rows: list[int], sizes: list[int]) -> Iterator[bytes]:
        place = Place(self._root)
        if isinstance(container, str):
            place = Place(f"{self._root}/{container}", container)
            if self.path and not os.path.exists(place.address):
                place = Place(from_text(place.address), container)
        return open_container(place, self.settings).contents(rows, sizes)

    def _is_unread(self, name: str) -> bool:
        return name.lower().endswith(self.unread_suffixes)

    def _survey(self) -> tuple[list[Entry], list[Place], list[Place]]:
        """The images, the archives and the tables, in order of name. None is read."""
        self.passed_over = self.passed_videos = 0
        if place := self._as_one_file():
            name = place.address.lower()
            if name.endswith(CONTAINER_SUFFIXES):
                return ([], [place], []) if name.endswith(ARCHIVE_SUFFIXES) else ([], [], [place])
            return [_loose_entry(place, as_text(os.path.basename(place.address)))], [], []
        folder = Folder(self._root, self._pattern)
        loose, archives, tables = [], [], []
        for place in sorted(folder.files(), key=lambda place: place.name):
            name = place.name.lower()
            if is_named_as_image(name):
                loose.append(_loose_entry(place, place.name))
            elif place.size is None and not os.path.isfile(place.address):
                self.passed_over += 1
            elif name.endswith(ARCHIVE_SUFFIXES):
                archives.append(place)
            elif name.endswith(PARQUET_SUFFIXES):
                tables.append(place)
            elif self._is_unread(name) or _may_be_image(place):
                loose.append(_loose_entry(place, place.name))
            else:
                self.passed_over += 1
                self.passed_videos += name.endswith(VIDEO_SUFFIXES)
        self.passed_over += folder.passed_over
        loose += [Entry(name, reason=reason) for name, reason in folder.unlisted.items()]
        return sorted(loose, key=lambda entry: entry.path), archives, tables

    def _as_one_file(self) -> Place | None:
        if self.path:
            return Place(self._root) if self.path.is_file() else None
        if self._root.lower().endswith(CONTAINER_SUFFIXES) and (found := look_up(self._root)):
            return Place(self._root, "", found.stamp, found.size)
        return None

    def _chosen(self, earlier: dict[str, Listed]) -> tuple[list[Entry], list[Shard]]:
        """Of images, archives and tables, those of which there are most. So a backup or a result
        among photos is passed over, and so is a logo among shards."""
        loose, archives, tables = self._survey()
        photos = _named(loose)

        def as_shards(places: list[Place]) -> list[Shard]:
            if len(places) < photos:
                return []
            shards = [Shard(place, self.settings, self.unread_suffixes) for place in places]
            for shard in shards:
                shard.recall(earlier.get(shard.place.name))
            list(in_threads(lambda shard: shard.kind, shards, self._waiting))
            return shards

        shards = as_shards(max(archives, tables, key=len))
        if archives and best_kind(shards) in ("paths", None):  # The tables only describe them.
            shards = as_shards(archives)
        if photos and best_kind(shards) != "images":
            shards = []
        if shards and best_kind(shards) is None:
            raise shards[0].error  # type: ignore[misc]
        kept = [entry for entry in loose if entry.reason or not shards]
        self.passed_over += len(loose) - len(kept) + len(archives) + len(tables) - len(shards)
        return kept, shards

    def _read(self, shards: list[Shard]) -> Iterator[Listed]:
        if not (kind := best_kind(shards)):
            return
        if len(shards) == 1:
            with progress_bar("Reading", shards[0].count, "row") as bar:
                yield shards[0].read(kind, bar.update)
            return
        with progress_bar("Reading", len(shards), "shard") as bar:
            for listed in in_threads(lambda one: one.read(kind, int), shards, self._waiting):
                yield listed
                bar.update()

    def _describe_outside(self, entries: list[Entry], before: list[Entry]) -> None:
        """Fill in those that are files or objects of their own."""
        # A local file's fault may pass, and costs little to find again.
        known: dict = {one.file: one for one in before if one.file and one.stamp and not one.reason}
        known |= {
            one.url: one for one in before if one.url and one.reason not in (NO_MEMORY, LEFT_UNREAD)
        }
        for entry in entries if self.unread_suffixes else ():
            if self._is_unread(entry.url or os.fsdecode(entry.file or b"")):
                entry.reason = LEFT_UNREAD
                entry.stamp = file_stamp(entry.file) if entry.file else entry.stamp
        files = [entry for entry in entries if entry.file and not entry.reason]
        objects = [entry for entry in entries if entry.url]
        # Threads would only fight over the interpreter if most files need no reading.
        each = map if len(known) > len(files) / 2 else in_threads
        described = each(
            lambda some: [describe_file(entry, known) for entry in some],
            itertools.batched(files, FILES_AT_ONCE, strict=False),
        )
        with progress_bar("Reading", len(files) + len(objects), "file") as bar:
            for some in described:
                bar.update(len(some))
            for _ in describe_objects(objects, known):
                bar.update()

    def _require_label_column(self, labels: str, shards: list[Shard]) -> None:
        """Before the reading, where that can be told."""
        if not shards and not self.unread_suffixes:
            raise InputError(
                f"A folder has no column {labels!r}. "
                "Use --labels folders to take labels from the subfolders."
            )
        names = [shard.column_names for shard in shards]
        if shards and None not in names:
            every = dict.fromkeys(name for some in names for name in some or ())
            require_column(labels, list(every), self.location)

    def _labels(self, labels: str, images: pd.DataFrame) -> list[str | None]:
        names = [name.removeprefix(PREFIX) for name in images if name.startswith(PREFIX)]
        means_folders = labels.strip().lower() == "folders" and not column_named(labels, names)
        if labels == "folders" or means_folders:
            found = folder_labels(map(self.with_slashes, images["path"]))
        else:
            cells = images[PREFIX + require_column(labels, names, self.location)].tolist()
            found = [
                None if pd.isna(cell) else composed(str(cell)).strip() or None for cell in cells
            ]
        if not any(found):
            raise InputError(
                f"--labels {labels} labels no image in {self.location}. "
                "Name a column that has values, or keep each class in its own folder."
            )
        return found


def _loose_entry(place: Place, name: str) -> Entry:
    if place.size is None:
        return Entry(name, file=os.fsencode(place.address))
    return Entry(name, url=place.address, stamp=place.stamp, size=place.size)


def _may_be_image(place: Place) -> bool:
    if place.size is None:
        return has_image_header(os.fsencode(place.address))
    return may_be_image(place.name, place.size)


def _named(loose: list[Entry]) -> int:
    """How many are surely meant. An object of an odd name has not been looked at yet."""
    return sum(bool(entry.file or (entry.url and is_named_as_image(entry.path))) for entry in loose)


def _joined_columns(parts: list[Listed]) -> pd.DataFrame:
    starts = itertools.accumulate((len(part.entries) for part in parts), initial=0)
    frames = [
        part.columns.set_axis(part.columns.index + start)
        for part, start in zip(parts, starts, strict=False)
        if part.columns.size
    ]
    joined = pd.concat(frames) if frames else pd.DataFrame()
    return pd.DataFrame({name: unsigned(uniform(joined[name])) for name in joined})


def _is_empty_column(cells: pd.Series) -> bool:
    return str(cells.name).startswith(PREFIX) and bool(cells.isna().all())
