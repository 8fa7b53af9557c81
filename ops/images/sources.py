"""Which kind of source a user has named."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from covey.ops.errors import InputError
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
from covey.ops.images.names import Finder
from covey.ops.images.tables import CsvList, ParquetImages, open_parquet


class SingleImage(Source):
    def entries(self, label_column: str | None, known: dict) -> Iterator[Entry]:
        yield describe_file(Entry(as_text(self.path.name), file=os.fsencode(self.path)), known)


def open_source(location: str | os.PathLike[str]) -> Source:
    text = os.fspath(location)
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
