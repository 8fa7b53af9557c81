"""Vectors kept in memory by a process that makes many edits or searches.

A split needs one cluster's vectors, but they are spread over every shard of the store, and reading
those takes most of its time. An image's vector never changes, so what is held cannot go stale.
"""

import threading
from pathlib import Path

import pandas as pd

from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.vectors import Embedded

MOST_VALUES = 2**27  # 512 MiB. More are held only for a search, which needs them all.
_held: dict[Path, Embedded] = {}  # By the store they came from. There is one at most.
_loading = threading.Lock()


class HoldingEncoder(Encoder):
    def can_hold(self, ids: pd.Index) -> bool:
        return len(ids) * self.spec.dimensions <= MOST_VALUES

    def hold(self, ids: pd.Index) -> Embedded:
        """In place of whatever was held before."""
        with _loading:
            if self.store.path not in _held or not _held[self.store.path].ids.equals(ids):
                _held.clear()
                _held[self.store.path] = self.store.require(ids)
            return _held[self.store.path]

    def stored(self, ids: pd.Index) -> Embedded:
        return self._from_memory(ids) or super().stored(ids)

    def available(self, ids: pd.Index) -> Embedded:
        """Those of `ids` that have a vector."""
        return self._from_memory(ids) or self.store.load(ids)

    def _from_memory(self, ids: pd.Index) -> Embedded | None:
        with _loading:
            held = _held.get(self.store.path)
        if held is None or ((rows := held.ids.get_indexer(ids)) < 0).any():
            return None
        return held.take(rows)
