"""Noticing new files cheaply, and leaving alone those that are still being copied."""

import os
import time

from covey.ops.images.entries import file_stamp
from covey.ops.images.folder import Folder
from covey.ops.images.sources import open_source
from covey.ops.store.files import fingerprint

SETTLE_SECONDS = 20


def is_settled(stamp: object) -> bool:
    """Whether a file has gone unchanged for a while. A share's clock may run ahead of ours."""
    if not isinstance(stamp, str):
        return True
    return abs(time.time() - int(stamp.rpartition(":")[2]) / 1e9) >= SETTLE_SECONDS


def settled_listing(location: str) -> str | None:
    """A digest of the source's settled files, with none of them read. None if there are none."""
    source = open_source(location)
    if isinstance(source, Folder):
        files = [entry.file for entry in source.list_files() if entry.file]
    else:
        files = [os.fsencode(source.path)]
    stamps = {os.fsdecode(file): file_stamp(file) for file in files}
    settled = {name: stamp for name, stamp in stamps.items() if is_settled(stamp)}
    return fingerprint(settled) if settled else None
