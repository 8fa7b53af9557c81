"""Images that are objects in a bucket, fetched many at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from covey.ops.images.entries import (
    MAX_FILE_BYTES,
    TOO_LARGE,
    Entry,
    Reader,
    checked,
    recall,
    refusing,
    unreadable_on_error,
)
from covey.ops.images.folder import is_named_as_image
from covey.ops.images.limits import Unreadable
from covey.ops.parallel import in_threads
from covey.ops.store.remote import AT_ONCE, fetch, look_up

BYTES_AT_ONCE = 2**27


def describe_objects(entries: list[Entry], known: dict) -> Iterator[Entry]:
    """Only those are fetched that have changed since the scan that `known` is of."""
    unlisted = [entry for entry in entries if entry.stamp is None]
    urls = (str(entry.url) for entry in unlisted)
    for entry, stored in zip(unlisted, in_threads(look_up, urls, AT_ONCE), strict=True):
        if stored:
            entry.stamp, entry.size = stored.stamp, stored.size
        else:
            entry.reason = "no such object"
    new = []
    for entry in entries:
        if entry.size > MAX_FILE_BYTES:
            entry.reason = entry.reason or TOO_LARGE
        if entry.reason or recall(entry, known.get(entry.url)):
            yield entry
        else:
            new.append(entry)
    yield from in_threads(_describe, new, _threads([entry.size for entry in new]))


def object_readers(images: pd.DataFrame) -> Iterator[tuple[str, Reader]]:
    """Fetched ahead, so that no core waits for the network."""
    readers = in_threads(_fetched, images["url"], _threads(images["size"].tolist()))
    for image_id, read in zip(images["image_id"], readers, strict=True):
        yield image_id, checked(image_id, read)


def _describe(entry: Entry) -> Entry:
    try:
        is_meant = entry.row >= 0 or is_named_as_image(entry.path)
        entry.describe(_fetched(str(entry.url))(), is_meant=is_meant)
    except Unreadable as error:
        entry.reason, entry.stamp = str(error), None
    return entry


def _fetched(url: str) -> Reader:
    try:
        with unreadable_on_error():
            return fetch(url).__bytes__
    except Unreadable as error:
        return refusing(str(error))


def _threads(sizes: list[int]) -> int:
    return int(np.clip(BYTES_AT_ONCE * len(sizes) // (sum(sizes) + 1), 2, AT_ONCE))
