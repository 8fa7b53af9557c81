"""Noticing new files cheaply, and leaving alone those that are still being copied."""

import time

from covey.ops.images.sources import open_source
from covey.ops.settings import SourceSettings
from covey.ops.store.files import fingerprint

SETTLE_SECONDS = 20


def is_settled(stamp: object) -> bool:
    """Whether a file has gone unchanged for a while. A share's clock may run ahead of ours."""
    if not isinstance(stamp, str):
        return True
    return abs(time.time() - int(stamp.rpartition(":")[2]) / 1e9) >= SETTLE_SECONDS


def settled_listing(settings: SourceSettings) -> str | None:
    """A digest of the source's settled files, with none of them read. None if there are none."""
    stamps = open_source(settings).stamps()
    settled = {name: stamp for name, stamp in stamps.items() if is_settled(stamp)}
    return fingerprint(settled) if settled else None
