"""People's corrections: an append-only log, kept apart from every model."""

import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd

from covey.ops.curation.decisions import Decisions
from covey.ops.curation.log_entry import Correction
from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged, read_record, write_json

type Stamp = tuple[int, int, int]
# Entries never change, so a process reads each once. By folder, with the last one's stamp.
_known: dict[Path, tuple[Stamp | None, list[Correction]]] = {}
_decided: dict[
    Path, tuple[tuple[int, Stamp | None], Decisions]
] = {}  # The last that were added up.


class CorrectionLog:
    def __init__(self, collection: Collection, length: int | None = None) -> None:
        """The whole log, or as it was at an earlier `length`."""
        self.collection, self.folder = collection, collection.path / "corrections"
        if length is None:
            length = self.stored_length(collection)
        stamp, known = _known.get(self.folder, (None, []))
        if known and (stamp != self._stamp(len(known)) or len(_names(self.folder)) < len(known)):
            known = []  # An entry is lost, or the collection was deleted or put back.
            _known.pop(self.folder, None)
            _decided.pop(self.folder, None)
        if len(known) < length:
            known = [*known, *map(self._read, range(len(known), length))]
            _known[self.folder] = self._stamp(length), known
        self.entries = known[:length]

    @staticmethod
    def stored_length(collection: Collection) -> int:
        """Counting any entries whose files are lost."""
        names = sorted(_names(collection.path / "corrections"), reverse=True)
        stems = (name.removesuffix(".json") for name in names)
        last = next((int(stem) for stem in stems if stem.isdecimal()), -1)
        return max(collection.state.corrections, last + 1)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def stamp(self) -> tuple[int, Stamp | None]:
        """Tells it from any other log that the collection has had."""
        return len(self), self._stamp(len(self))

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

    def decisions(self) -> Decisions:
        stamp, before = _decided.get(self.folder, (None, Decisions()))
        last_but_one = len(self) - 1, self._stamp(len(self) - 1)
        if stamp == self.stamp:
            return before
        if stamp == last_but_one and self.entries[-1].kind != "undo":
            decisions = before.after(self.entries[-1])
        else:
            decisions = Decisions.of(self.in_force().values())
        _decided[self.folder] = self.stamp, decisions
        return decisions

    def regroupings(self) -> list[int]:
        """The positions of the corrections in force that call for a new version."""
        return [
            position
            for position, entry in self.in_force().items()
            if entry.examples or entry.kind not in ("rename", "apart")
        ]

    def redoable(self, since: int = 0) -> Correction | None:
        """What the last undo from position `since` on took back, if nothing new came after it."""
        redone = 0
        for entry in reversed(self.entries[since:]):
            if entry.is_redone:
                redone += 1
            elif entry.undoes is None:
                break
            elif redone:
                redone -= 1
            else:
                return self.entries[entry.undoes]
        return None

    def apply(self, clusters: pd.Series, seen: int) -> pd.Series:
        """Bring clusters, indexed by image id, up to date from the first `seen` entries."""
        values = clusters.to_numpy(copy=True)
        for are_moves, steps in itertools.groupby(self._pending(seen), _is_plain_move):
            if are_moves:  # All at once, since there may be thousands.
                targets = {image: entry.cluster for entry, _ in steps for image in entry.before}
                rows, targets_of_rows = rows_of(clusters.index, targets)
                values[rows] = targets_of_rows
                continue
            for entry, reverse in steps:
                if reverse and entry.kind == "split":
                    values[values == entry.cluster] = entry.sources[0]
                elif reverse:  # But not to a cluster that a later run has ended.
                    rows, was = rows_of(clusters.index, entry.before)
                    exists = np.isin(was, [-1, *entry.sources]) | np.isin(was, values)
                    values[rows[exists]] = was[exists]
                elif entry.kind == "merge":
                    values[np.isin(values, entry.sources)] = entry.cluster
                else:
                    rows = rows_of(clusters.index, entry.before)[0]
                    values[rows[values[rows] == entry.sources[0]]] = entry.cluster
        return pd.Series(values, clusters.index)

    def confidences(self, stored: pd.Series, seen: int) -> pd.Series:
        """The same for confidence, which is 1 for as long as an image's move is in force."""
        changes: dict[str, float] = {}
        for entry in self.entries[seen:]:
            if entry.undoes is not None and entry.undoes < seen:
                changes |= self.entries[entry.undoes].confidences
        changes |= dict.fromkeys(self.decisions().pins, 1.0)
        values = stored.to_numpy(copy=True)
        rows, confidences = rows_of(stored.index, changes)
        values[rows] = confidences
        return pd.Series(values, stored.index)

    def _path(self, position: int) -> Path:
        return self.folder / f"{position:08}.json"

    def _stamp(self, length: int) -> Stamp | None:
        if length <= 0 or not (path := self._path(length - 1)).exists():
            return None
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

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
        return [step for step in pending if step[0].changes_clusters]


def rows_of[Value](ids: pd.Index, values: dict[str, Value]) -> tuple[np.ndarray, np.ndarray]:
    """Where those keys are that `ids` has, and their values."""
    rows = ids.get_indexer(list(values))
    return rows[rows >= 0], np.array(list(values.values()))[rows >= 0]


def _names(folder: Path) -> list[str]:
    return (
        [name for name in os.listdir(folder) if name.endswith(".json")] if folder.is_dir() else []
    )


def _is_plain_move(step: tuple[Correction, bool]) -> bool:
    return step[0].kind == "move" and not step[1]
