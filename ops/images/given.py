"""Images and vectors that a program passes in, as sources."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from covey.ops.images.entries import Entry, Reader, Source, as_text, describe_file, entry_table
from covey.ops.images.tables import vector_entry


class GivenImages(Source):
    """Each item is a path, the bytes of a file, or {bytes, path}."""

    def __init__(self, items: list[Any], names: list[str] | None = None) -> None:
        super().__init__(None, "the input")
        self.items, self.names = items, names
        self.contents: dict[str | None, bytes] = {}

    def scan(self, labels: str | None = None, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
        return entry_table(list(self._entries()))

    def _entries(self) -> Iterator[Entry]:
        for row, item in enumerate(self.items):
            name = self.names[row] if self.names else str(row)
            if isinstance(item, dict):
                name, item = item.get("path") or name, item.get("bytes") or item.get("path")
            if isinstance(item, bytes | bytearray):
                entry = Entry(name, row=row)
                entry.describe(bytes(item))
                self.contents[entry.image_id] = bytes(item)
            elif isinstance(item, str | os.PathLike):
                entry = describe_file(Entry(as_text(os.fspath(item)), file=os.fsencode(item)), {})
            else:
                entry = Entry(name, reason="neither a path nor the bytes of a file")
            yield entry

    def readers(self, images: pd.DataFrame) -> Iterator[tuple[str, Reader]]:
        in_memory = images["file"].isna()
        yield from super().readers(images[~in_memory])
        for image_id in images["image_id"][in_memory]:
            yield image_id, self.contents[image_id].__bytes__


class GivenVectors(Source):
    holds_vectors = True

    def __init__(self, vectors: list[np.ndarray], names: list[str] | None, length: int) -> None:
        super().__init__(None, "the input")
        self.vectors, self.names, self.length = vectors, names, length

    def scan(self, labels: str | None = None, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
        return entry_table(
            [
                vector_entry(self.names and self.names[row], row, vector.ravel(), self.length)
                for row, vector in enumerate(self.vectors)
            ]
        )

    def readers(self, images: pd.DataFrame) -> Iterator[tuple[str, Reader]]:
        for image_id, row in zip(images["image_id"], images["row"], strict=True):
            yield image_id, self.vectors[row].tobytes
