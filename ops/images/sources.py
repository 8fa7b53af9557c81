"""Which source a user has named."""

import glob
import os
import re
from pathlib import Path

from covey.ops.errors import InputError
from covey.ops.images.boxes import Boxes
from covey.ops.images.datasets import dataset_file
from covey.ops.images.entries import Source, as_text, from_text
from covey.ops.images.files import Files
from covey.ops.images.frames import Frames
from covey.ops.images.kept_tables import kept_file
from covey.ops.images.names import Finder
from covey.ops.settings import SourceSettings
from covey.ops.store.outputs import Facts
from covey.ops.store.remote import checked_url
from covey.ops.store.urls import is_url


def open_source(
    named: str | os.PathLike[str] | SourceSettings, holds_vectors: bool | None = None
) -> Source:
    """Given settings, it is read as they say: pass them wherever a collection has some."""
    if not isinstance(named, SourceSettings):
        named = SourceSettings.model_validate({"source": as_text(os.fspath(named))})
    reading = named.model_dump(include=SourceSettings.model_fields.keys() - {"source", "labels"})
    files = _files(named.source)
    files.settings = SourceSettings(source=files.location, **reading)
    files.known_to_hold_vectors = holds_vectors
    source: Source = files
    if named.boxes:
        source = Boxes(files, named.boxes)
    elif named.frames_every:
        source = Frames(files, named.frames_every)
    files.require_usable()
    return source


def recorded_source(facts: Facts) -> Source:
    """The source of an `images` output. What it holds is known, so a bucket need not be asked."""
    settings = {name: facts[name] for name in SourceSettings.model_fields.keys() & facts.keys()}
    return open_source(SourceSettings(**settings), facts.get("holds_vectors"))


def location_of(named: str | os.PathLike[str]) -> str:
    """What a collection stores to find the source again, from any working folder."""
    return _files(os.fspath(named)).location


def _files(text: str) -> Files:
    if is_url(text.strip()):
        url = checked_url(text.strip())
        parts = re.fullmatch(r"([^*]+://[^*]+?)/([^/*]*\*.*)", url)
        return Files(parts[1], parts[2]) if parts else Files(url)
    if (file := kept_file(text)) and file.exists():
        return Files(str(file), location=text)
    named = path = Path(os.path.expanduser(text)).resolve()
    if not path.exists():
        path = Path(from_text(str(path)))
    if not path.exists():
        path = Finder(Path.cwd()).find(text).resolve()
    if text and (path.is_dir() or path.is_file()):
        return Files(str(path))
    root = next(parent for parent in (named, *named.parents) if parent.is_dir())
    if glob.has_magic((pattern := named.relative_to(root)).as_posix().partition("/")[0]):
        return Files(str(root), pattern.as_posix())
    if re.fullmatch(r"[\w-]+(:\w+)?", text) and (file := dataset_file(text.lower())):
        return Files(str(file), location=text.lower())
    raise InputError(
        f"The source {text!r} does not exist. Give a folder, a table, an archive, a bucket, "
        "or the name of a torchvision data set."
    )
