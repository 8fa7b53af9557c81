"""Which kind of source a user has named."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from covey.ops.errors import InputError
from covey.ops.images.boxes import Boxes
from covey.ops.images.datasets import dataset_file
from covey.ops.images.entries import (
    Entry,
    Source,
    as_text,
    describe_file,
    from_text,
    has_image_header,
)
from covey.ops.images.folder import Folder
from covey.ops.images.frames import Frames
from covey.ops.images.names import Finder
from covey.ops.images.tables import CsvList, ParquetImages, open_parquet
from covey.ops.settings import SourceSettings


class SingleImage(Source):
    def entries(self, label_column: str | None, known: dict) -> Iterator[Entry]:
        yield describe_file(Entry(as_text(self.path.name), file=os.fsencode(self.path)), known)


def open_source(named: str | os.PathLike[str] | SourceSettings) -> Source:
    """Given settings, it is read as they say: pass them wherever a collection has some."""
    if not isinstance(named, SourceSettings):
        named = SourceSettings(source=as_text(os.fspath(named)))
    reading = named.model_dump(include=SourceSettings.model_fields.keys() - {"source", "labels"})
    source = _plain_source(named.source)
    source.settings = SourceSettings(source=source.location, **reading)
    if named.boxes:
        return Boxes(source, named.boxes)
    return Frames(source, named.frames_every) if named.frames_every else source


def location_of(named: str | os.PathLike[str]) -> str:
    """What a collection stores to find the source again, from any working folder."""
    return _plain_source(os.fspath(named)).location


def _plain_source(text: str) -> Source:
    path = Path(os.path.expanduser(text)).resolve()
    if not path.exists():
        path = Path(from_text(str(path)))
    if not path.exists():
        path = Finder(Path.cwd()).find(text).resolve()
    if text and path.is_dir():
        return Folder(path)
    if path.is_file():
        if path.suffix.lower() in (".parquet", ".pq"):
            return open_parquet(path)
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            return CsvList(path)
        if has_image_header(os.fsencode(path)):
            return SingleImage(path)
        raise InputError(f"Cannot use {text} as a source. Give a folder, .parquet or .csv file.")
    if re.fullmatch(r"[\w-]+(:\w+)?", text) and (file := dataset_file(text.lower())):
        dataset = ParquetImages(file)
        dataset.location = text.lower()
        return dataset
    raise InputError(
        f"The source {text!r} does not exist. "
        "Give a folder, a .parquet or .csv file, or the name of a torchvision data set."
    )
