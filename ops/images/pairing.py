"""Which image of a source each annotation is about. Names often repeat from folder to folder."""

import re
from collections import defaultdict
from functools import cache
from pathlib import PurePosixPath

from covey.ops.images.annotations import Annotated
from covey.ops.images.names import SPLIT, plain_path

type Folder = tuple[str, ...]
type Origin = tuple[Folder, Folder]  # An annotation's group, and any folder in its image's name.

NO_IMAGE = "the source has no such image"
SEVERAL_IMAGES = "several images of the source have this name"


def pair(annotations: list[Annotated], paths: list[str]) -> list[tuple[Annotated, int | str]]:
    """Each with its place in `paths`, or why it has none. Those of other folders are left out."""
    images = _Images(paths, has_splits=len(set(map(_split, {a.group for a in annotations}))) > 1)
    origins = [(one.group, PurePosixPath(one.names[0]).parent.parts) for one in annotations]
    meant = list(map(images.meant_by, annotations, origins, strict=True))
    # A group whose names merely recur in a folder gives way to the folder's own.
    claims = defaultdict(set)
    for origin, rows in zip(origins, meant, strict=True):
        for row in rows:
            claims[row].add(origin)
    beaten = set()
    for folder, rivals in {(images.folders[row], frozenset(some)) for row, some in claims.items()}:
        most = max(_likeness(origin, folder) for origin in rivals)
        beaten |= {(origin, folder) for origin in rivals if _likeness(origin, folder) < most}
    found = [
        (annotated, [row for row in rows if (origin, images.folders[row]) not in beaten])
        for annotated, origin, rows in zip(annotations, origins, meant, strict=True)
    ]
    here = {annotated.file or annotated.group for annotated, rows in found if rows}
    return [
        (annotated, rows[0] if len(rows) == 1 else SEVERAL_IMAGES if rows else NO_IMAGE)
        for annotated, rows in found
        if (annotated.file or annotated.group) in here
        and (annotated.boxes or (annotated.fault and rows))
    ]


class _Images:
    def __init__(self, paths: list[str], *, has_splits: bool) -> None:
        images = [PurePosixPath(plain_path(path)) for path in paths]
        self.folders = [image.parent.parts for image in images]
        self._rows: dict[str, dict[Folder, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, image in enumerate(images):
            for name in (image.name, f"{image.stem}.*"):
                self._rows[name.casefold()][self.folders[row]].append(row)
        # With 0001.jpg in each of many folders, these are the same few sets over and over.
        sets = cache(lambda folders: folders)
        self._folders_of = {name: sets(frozenset(rows)) for name, rows in self._rows.items()}
        self._nearest, self._has_splits = cache(self._nearest_folders), has_splits

    def meant_by(self, annotated: Annotated, origin: Origin) -> list[int]:
        given = [PurePosixPath(name.casefold()) for name in annotated.names]
        for name in (*(one.name for one in given), *(f"{one.stem}.*" for one in given)):
            if name in self._rows:
                nearest = self._nearest(origin, self._folders_of[name])
                return [row for folder in nearest for row in self._rows[name][folder]]
        return []

    def _nearest_folders(self, origin: Origin, folders: frozenset[Folder]) -> list[Folder]:
        own = _split(origin[0]) if self._has_splits else None
        ranks = {
            folder: (_likeness(origin, folder), -len(folder))
            for folder in folders
            if not own or _split(folder) in (own, None)
        }
        best = max(ranks.values(), default=None)
        return [folder for folder, rank in ranks.items() if rank == best]


def _likeness(origin: Origin, folder: Folder) -> tuple[bool, int]:
    """A split counts apart from the words, since `val.json` goes with `valid/`."""
    group, stated = origin
    is_stated = bool(stated) and folder[-len(stated) :] == stated
    is_same_split = _split(group) is not None and _split(group) == _split(folder)
    return is_stated, len(_words(group) & _words(folder)) + is_same_split


def _words(folder: Folder) -> set[str]:
    return {word for name in folder for word in (name, *re.split(r"[\W_]+", name.casefold()))}


def _split(folder: Folder) -> str | None:
    """By the last two names. One farther up may be anything, such as `dev` or `my-test`."""
    found = next(filter(None, map(SPLIT.fullmatch, folder[:-3:-1])), None)
    return found[2].lower()[:3] if found else None
