"""People's corrections: an append-only log, kept apart from every model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged, read_record, write_json
from covey.ops.store.versions import now


class Correction(BaseModel, frozen=True):
    kind: Literal["rename", "merge", "split", "move", "undo"]
    created: str = Field(default_factory=now)
    cluster: int = -1  # The cluster that is named, or that receives images.
    sources: list[int] = []  # The clusters that a merge absorbs, a split divides or a move empties.
    name: str | None = None
    before: dict[str, int] = {}  # The id of each image that changed cluster, and where it was.
    staying: list[str] = []  # Some images that were in `cluster`, or stayed out of it in a split.
    confidences: dict[str, float] = {}  # What moved images had before, for an undo to restore.
    undoes: int | None = None  # A position in the log, from 0.

    def __str__(self) -> str:
        sources = ", ".join(map(str, self.sources))
        return {
            "rename": f"named cluster {self.cluster} {self.name!r}",
            "merge": f"merged {sources} into cluster {self.cluster}",
            "split": f"split cluster {self.cluster} off {sources} ({len(self.before)} images)",
            "move": f"moved {len(self.before)} image(s) to cluster {self.cluster}",
            "undo": "undid a correction",
        }[self.kind]


@dataclass
class Decisions:
    """What the corrections still in force ask of any clustering."""

    names: dict[int, str] = field(default_factory=dict)
    pins: dict[str, int] = field(default_factory=dict)  # Moved images and their clusters.
    shaped: set[int] = field(default_factory=set)  # Clusters that were merged or split.
    members: dict[str, int] = field(default_factory=dict)  # Some of those, and of named clusters.


class CorrectionLog:
    def __init__(self, collection: Collection, length: int | None = None) -> None:
        """The whole log, or as it was at an earlier `length`."""
        self.collection, self.folder = collection, collection.path / "corrections"
        if length is None:
            length = self.stored_length(collection)
        self.entries = [self._read(position) for position in range(length)]

    @staticmethod
    def stored_length(collection: Collection) -> int:
        """Counting any entries whose files are lost."""
        names = (file.stem for file in collection.path.glob("corrections/*.json"))
        ends = (int(name) + 1 for name in names if name.isdecimal())
        return max(collection.state.corrections, max(ends, default=0))

    def __len__(self) -> int:
        return len(self.entries)

    def append(self, correction: Correction) -> None:
        """The caller has held the collection's edit lock since it read the log."""
        write_json(self._path(len(self)), correction.model_dump())
        self.entries.append(correction)
        with self.collection.changing_state() as state:
            state.corrections = len(self)

    def in_force(self) -> dict[int, Correction]:
        undone = {entry.undoes for entry in self.entries}
        return {
            position: entry
            for position, entry in enumerate(self.entries)
            if entry.kind != "undo" and position not in undone
        }

    def regroupings(self) -> list[int]:
        """The positions of the corrections in force that change any image's cluster."""
        return [at for at, entry in self.in_force().items() if entry.kind != "rename"]

    def decisions(self) -> Decisions:
        decisions = Decisions()
        for entry in self.in_force().values():
            if entry.kind != "move":
                home = entry.sources[0] if entry.kind == "split" else entry.cluster
                decisions.members |= dict.fromkeys(entry.staying, home)
                decisions.members |= dict.fromkeys(entry.before, entry.cluster)
            if entry.kind == "rename":
                decisions.names[entry.cluster] = entry.name or ""
            elif entry.kind == "move":
                decisions.pins |= dict.fromkeys(entry.before, entry.cluster)
            elif entry.kind == "split":
                decisions.shaped |= {entry.cluster, *entry.sources}
                decisions.pins |= dict.fromkeys(entry.before.keys() & decisions.pins, entry.cluster)
            else:
                decisions.shaped = decisions.shaped - set(entry.sources) | {entry.cluster}
                for places in (decisions.pins, decisions.members):
                    places |= {i: entry.cluster for i, at in places.items() if at in entry.sources}
                for source in entry.sources:
                    if (name := decisions.names.pop(source, "")) and not decisions.names.get(
                        entry.cluster
                    ):
                        decisions.names[entry.cluster] = name
        decisions.names = {cluster: name for cluster, name in decisions.names.items() if name}
        return decisions

    def apply(self, clusters: pd.Series, seen: int) -> pd.Series:
        """Bring clusters, indexed by image id, up to date from the first `seen` entries."""
        values = clusters.to_numpy(copy=True)
        for entry, reverse in self._pending(seen):
            before = pd.Series(entry.before, dtype="int64")
            rows = clusters.index.get_indexer(before.index)
            rows, was = rows[rows >= 0], before.to_numpy()[rows >= 0]
            if reverse and entry.kind == "split":
                values[values == entry.cluster] = entry.sources[0]
            elif reverse:  # But not to a cluster that a later run has ended.
                exists = np.isin(was, [-1, *entry.sources]) | np.isin(was, values)
                values[rows[exists]] = was[exists]
            elif entry.kind == "merge":
                values[np.isin(values, entry.sources)] = entry.cluster
            elif entry.kind == "split":
                values[rows[values[rows] == entry.sources[0]]] = entry.cluster
            else:
                values[rows] = entry.cluster
        return pd.Series(values, clusters.index)

    def confidences(self, stored: pd.Series, seen: int) -> pd.Series:
        """The same for confidence, which is 1 for as long as an image's move is in force."""
        changes: dict[str, float] = {}
        for entry, reverse in self._pending(seen):
            if reverse:
                changes |= entry.confidences
        changes |= dict.fromkeys(self.decisions().pins, 1.0)
        values, rows = stored.to_numpy(copy=True), stored.index.get_indexer(list(changes))
        values[rows[rows >= 0]] = np.array(list(changes.values()))[rows >= 0]
        return pd.Series(values, stored.index)

    def _path(self, position: int) -> Path:
        return self.folder / f"{position:08}.json"

    def _read(self, position: int) -> Correction:
        try:
            return read_record(self._path(position), Correction)
        except Damaged as error:
            remedy = 'Restore it, or write {"kind": "undo"} in it to give up that one correction.'
            raise Damaged(self._path(position), remedy) from error

    def _pending(self, seen: int) -> list[tuple[Correction, bool]]:
        """What is still to apply, and whether in reverse: that undoes one of the first `seen`."""
        in_force = self.in_force()
        pending = []
        for position, entry in enumerate(self.entries[seen:], seen):
            if position in in_force:
                pending.append((entry, False))
            elif entry.undoes is not None and entry.undoes < seen:
                pending.append((self.entries[entry.undoes], True))
        return pending
