"""Finding files that hold the same picture. Vectors and sketches propose, and pixels decide."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from covey.ops.clustering.likely_copies import likely_copies
from covey.ops.images.same_picture import Verdict
from covey.ops.progress import progress_bar

LEADERS_AT_ONCE = 64  # Their first pairs are judged together, to keep every core busy.
THUMBNAIL = 0.25  # With under this share of a crop's pixels, the whole picture is the worse file.

type Judge = Callable[[list[tuple[int, int]]], Sequence[Verdict]]


class Pictures(Protocol):
    """The files behind the rows."""

    pixel_counts: np.ndarray
    byte_counts: np.ndarray

    def among(self, rows: np.ndarray) -> AbstractContextManager[Judge]: ...


def find_originals(vectors: np.ndarray, sketches: np.ndarray, pictures: Pictures) -> np.ndarray:
    """For each row, the row that it copies, or itself.

    The original is the uncropped file, then the largest, then the least compressed.
    """
    likely, possible = likely_copies(vectors, sketches)
    rows = np.flatnonzero(np.diff(possible.indptr))
    waiting = rows[np.lexsort((-pictures.byte_counts[rows], -pictures.pixel_counts[rows]))]
    with pictures.among(rows) as judge, progress_bar("Comparing", len(rows), "image") as bar:
        groups = _Groups(likely, possible, pictures.pixel_counts, judge)
        for batch in itertools.batched(waiting.tolist(), LEADERS_AT_ONCE, strict=False):
            groups.judge_ahead(batch)
            for leader in batch:
                groups.gather(leader, unless_bettered=True)
            bar.update(len(batch))
        for leader in waiting.tolist():  # Those that no better file took after all.
            groups.gather(leader, unless_bettered=False)
        return groups.without_doubt()


@dataclass
class _Groups:
    """A leader is compared with its likely copies, then with the possible ones of each it gains.

    So the work grows only with the number of links. And every copy has matched its original
    itself, so small changes cannot add up along a chain.
    """

    likely: csr_array
    possible: csr_array
    pixel_counts: np.ndarray
    judge: Judge

    def __post_init__(self) -> None:
        self.originals = np.full(len(self.pixel_counts), -1)
        self.is_bettered = np.zeros(len(self.pixel_counts), bool)

    def judge_ahead(self, leaders: Sequence[int]) -> None:
        pairs: list[tuple[int, int]] = []
        earlier: set[int] = set()
        for leader in leaders:
            near = self._open(self.likely, [leader])
            # One that is linked to an earlier leader may well turn out to be its copy.
            if self.originals[leader] < 0 and earlier.isdisjoint(near):
                pairs += [(leader, row) for row in near]
                earlier.add(leader)
        self.judge(pairs)

    def gather(self, leader: int, *, unless_bettered: bool) -> None:
        if self.originals[leader] >= 0 or (unless_bettered and self.is_bettered[leader]):
            return
        copies, seen, rows = [leader], {leader}, self._open(self.likely, [leader])
        while rows:
            seen.update(rows)
            gained = []
            for row, verdict in zip(rows, self.judge([(leader, row) for row in rows]), strict=True):
                is_thumbnail = self.pixel_counts[row] < THUMBNAIL * self.pixel_counts[leader]
                if verdict == Verdict.BETTER and unless_bettered and not is_thumbnail:
                    self.is_bettered[copies] = True
                    return
                if verdict != Verdict.DIFFERENT:
                    gained.append(row)
            copies += gained
            near = self._open(self.possible, [leader, *gained]) if gained else []
            rows = [row for row in near if row not in seen]
        self.originals[copies] = leader

    def without_doubt(self) -> np.ndarray:
        """The originals. A small file that also fits another has lost what tells them apart."""
        every = np.arange(len(self.originals))
        originals = np.where(self.originals < 0, every, self.originals)
        small = np.flatnonzero(self.pixel_counts < self.pixel_counts[originals])
        rivals = self.likely[small].tocoo()
        pairs = {
            (rival, row)
            for rival, row in zip(
                originals[rivals.col].tolist(), small[rivals.row].tolist(), strict=True
            )
            if rival != originals[row] and self.pixel_counts[rival] > self.pixel_counts[row]
        }
        for (_, row), verdict in zip(sorted(pairs), self.judge(sorted(pairs)), strict=True):
            if verdict == Verdict.COPY:
                originals[row] = row
        return originals

    def _open(self, links: csr_array, rows: list[int]) -> list[int]:
        """The rows that are linked to any of `rows`, and belong to no group yet."""
        near = np.unique(
            np.concatenate([links.indices[slice(*links.indptr[r : r + 2])] for r in rows])
        )
        return near[self.originals[near] < 0].tolist()
