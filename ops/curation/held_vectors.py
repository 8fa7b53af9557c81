"""Vectors kept in memory by a process that makes many edits.

A split needs one cluster's vectors, but they are spread over every shard of the store, and reading
those takes most of its time. An image's vector never changes, so what is held cannot go stale.
"""

import threading
from pathlib import Path

import pandas as pd

from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.vectors import Embedded

MOST_VALUES = 2**27  # 512 MiB.
_held: dict[Path, Embedded] = {}  # By the store they came from. There is one at most.
_loading = threading.Lock()


class HoldingEncoder(Encoder):
    def hold(self, ids: pd.Index) -> None:
        """In place of whatever was held before."""
        with _loading:
            _held.clear()
            if len(ids) * self.spec.dimensions <= MOST_VALUES:
                _held[self.store.path] = self.store.load(ids)

    def stored(self, ids: pd.Index) -> Embedded:
        with _loading:
            held = _held.get(self.store.path)
        if held is None or ((rows := held.ids.get_indexer(ids)) < 0).any():
            return super().stored(ids)
        return held.take(rows)
