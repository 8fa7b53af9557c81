"""A file that holds many images, or names them: a table or an archive, here or in a bucket."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Literal, cast

import pandas as pd

from covey.ops.images.entries import Entry
from covey.ops.settings import SourceSettings
from covey.ops.store.remote import RemoteFile
from covey.ops.store.urls import is_url

Kind = Literal["images", "vectors", "paths"]


@dataclass(frozen=True, slots=True)
class Place:
    address: str  # A path or a URL.
    name: str = ""  # Within the source. Empty if it is the source.
    stamp: str | None = None
    size: int | None = None  # If a listing has told it.

    def open(self) -> IO[bytes]:
        if is_url(self.address):
            return cast(IO[bytes], RemoteFile(self.address, self.size))
        return open(self.address, "rb")


class Container(ABC):
    """One that is damaged raises `InputError`."""

    kind: Kind = "images"
    # Of its entries and its other columns, if they are known beforehand.
    count = 0
    column_names: list[str] | None = None

    def __init__(self, place: Place, settings: SourceSettings) -> None:
        self.place, self.settings = place, settings

    @abstractmethod
    def entries(self, unread_suffixes: tuple[str, ...]) -> Iterator[Entry]:
        """Those that lie outside it have only their `file` or `url` filled in."""

    @abstractmethod
    def other_columns(self) -> pd.DataFrame:
        """A row for each of the entries that have just been listed."""

    def contents(self, rows: list[int], sizes: list[int]) -> Iterator[bytes]:
        """The bytes of entries that lie inside it, for rising `rows`."""
        return iter(())
