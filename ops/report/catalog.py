"""A version's files, in the form that the page reads them. No correction changes any of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.curation.meanings import MEANINGS_FILE
from covey.ops.curation.search import Index
from covey.ops.images.problems import PROBLEMS
from covey.ops.images.splits import find_splits
from covey.ops.report.atlas import Atlas
from covey.ops.report.columns import Columns
from covey.ops.report.novelty import Novelty
from covey.ops.sampling import spread_sample

ENOUGH_TO_SEE_SPLITS = 2000


@dataclass(frozen=True)
class File:
    """Stands for a row of the assignments in a view, until the view is written as JSON."""

    row: int


class Catalog:
    def __init__(self, answers: Answers) -> None:
        self.table = answers.output.table("assignments")
        if "problem" not in self.table:  # An earlier release stored it.
            self.table = self.table.assign(problem=None)
        self.atlas = Atlas.of(answers)
        self.has_pictures = answers.encoder.spec.runtime != "given"
        self.has_words = MEANINGS_FILE in answers.output.files
        self.index = Index(answers)
        self.columns = Columns(answers, self.table)
        self.is_readable = (self.table["status"] != "unreadable").to_numpy()
        self.is_copy = self.table["duplicate_of"].notna().to_numpy()
        self.is_repeat = self.is_copy | self.table["near_duplicate_of"].notna().to_numpy()
        # For each file, its row of the members and of the atlas. It means nothing if unreadable.
        self.member = answers.members.index.get_indexer(self.table["image_id"])
        self._ids, self._near_copy_of = answers.members.index, answers.members["near_copy_of"]
        self._answers = answers
        self._novelties: dict[int, Novelty] = {}

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def first_file(self) -> np.ndarray:
        """For each member, the row of its first file, or -1 if it is unreadable."""
        first, rows = np.full(len(self._ids), -1), np.flatnonzero(self.is_readable & ~self.is_copy)
        first[self.member[rows]] = rows
        return first

    @cached_property
    def descriptions(self) -> np.ndarray:
        """For each file, the first of data.js's FILE_FIELDS. Rows of a table are slow to take."""
        table = self.table[["image_id", "path", "duplicate_of", "near_duplicate_of", "problem"]]
        fault = self.table["reason"].mask(self.is_readable)
        return table.assign(fault=fault).to_numpy(object, na_value=None)

    @cached_property
    def problems(self) -> dict[str, np.ndarray]:
        """A mask of the files for each kind."""
        return {kind: (self.table["problem"] == kind).to_numpy() for kind in PROBLEMS}

    @cached_property
    def separations(self) -> dict[int, float]:
        """By cluster, as published. Format 1 has none."""
        clusters = self._answers.output.table("clusters").set_index("cluster")
        return clusters["separation"].to_dict() if "separation" in clusters else {}

    @cached_property
    def can_audit(self) -> bool:
        images = self._answers.images
        some = images.iloc[spread_sample(len(images), ENOUGH_TO_SEE_SPLITS)]
        return bool(images["label"].notna().any() or find_splits(some).nunique() > 1)

    @cached_property
    def audit(self) -> pd.DataFrame:
        from covey.ops.curation.audit import audit  # Every report would wait for its imports.

        return audit(self._answers)

    def novelty(self, looked: int) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the files that are new since that version, and that were unknown since."""
        if looked not in self._novelties:
            self._novelties = {looked: Novelty.since(looked, self._answers)}
        novelty = self._novelties[looked]
        return novelty.is_new[self.member], novelty.was_unknown[self.member]

    def row_of(self, image_id: str) -> int | None:
        row = self.first_file[self._ids.get_loc(image_id)] if image_id in self._ids else -1
        return int(row) if row >= 0 else None

    def rows_of(self, ids: list[str]) -> np.ndarray:
        """The first file of each of `ids` that is a readable image, in their order."""
        members = self._ids.get_indexer(pd.Index(ids, dtype="str").unique())
        rows = self.first_file[members[members >= 0]]
        return rows[rows >= 0]

    @cached_property
    def duplicates(self) -> np.ndarray:
        """The rows of each picture that is repeated, each followed by those of its repeats."""
        repeats = np.flatnonzero(self.is_repeat & self.is_readable)
        near = self._ids.get_indexer(self._near_copy_of.iloc[self.member[repeats]])
        originals = self.first_file[np.where(near >= 0, near, self.member[repeats])]
        leaders = np.setdiff1d(originals, repeats)
        rows = np.r_[leaders, repeats]
        return rows[np.argsort(np.r_[leaders, originals], kind="stable")]
