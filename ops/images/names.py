"""Paths as people write them: with either kind of slash, and either form of an accent."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

SPLIT = re.compile(
    r"(.*[-_ ])?(train(?:ing)?|test(?:ing)?|val(?:id|idation)?|dev|eval)"
    r"([-_ ]?(?:set|data|images|\d*))",
    re.IGNORECASE,
)


def composed(text: str) -> str:
    """A Mac stores é as e and an accent, and a keyboard gives it as one letter."""
    return unicodedata.normalize("NFC", text)


def plain_path(path: str) -> str:
    """The same for all ways to write one path."""
    return posixpath.normpath(composed(path).strip().replace("\\", "/"))


class Finder:
    """Finds the files that a list names. A relative path starts at `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, path: str) -> Path:
        """A file of exactly that name comes first."""
        file = self._folder / os.path.expanduser(path)
        if os.path.exists(file):
            return file
        file = self._folder
        for part in Path(os.path.expanduser(plain_path(path))).parts:
            name = os.fsdecode(part.encode("utf-8", "surrogateescape"))  # In any locale.
            file /= self._names_in(file).get(part, name)
        return file

    def _names_in(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            try:
                names = sorted(os.listdir(os.fsencode(folder)))
            except OSError, ValueError:
                names = []
            self._listings[folder] = {
                composed(name.decode("utf-8", "surrogateescape")): os.fsdecode(name)
                for name in names
            }
        return self._listings[folder]


def folder_labels(paths: Iterable[str]) -> list[str | None]:
    """Each path's folder, without the levels that only divide a data set into train and test."""
    folders = [path.rpartition("/")[0] for path in paths]
    parts = {folder: PurePosixPath(composed(folder)).parts for folder in set(folders)}
    splits = split_folders(set(parts.values()))
    labels = {
        folder: [name for depth, name in enumerate(names, 1) if names[:depth] not in splits]
        for folder, names in parts.items()
    }
    kept = labels if any(labels.values()) else parts
    text = {folder: str(PurePosixPath(*names)) if names else None for folder, names in kept.items()}
    return [text[folder] for folder in folders]


def split_folders(folders: set[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """`train` is a split beside `test`, or alone above the classes. Beside `car` it is a class."""
    children = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    splits = set()
    for parent, names in children.items():
        families = defaultdict(list)
        for found in filter(None, map(SPLIT.fullmatch, names)):
            families[(found[1] or "").lower()].append((*parent, found[0]))
        for family in families.values():
            if len(family) > 1 or (len(names) == 1 and family[0] in children):
                splits.update(family)
    return splits
