"""Laying a person's classes over the clusters that covey found.

The result follows from a version and the log alone. So an undo is exact, and answers outlast
re-runs and encoders.
"""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from covey.ops.curation.classes import Classes
from covey.ops.curation.decisions import Decisions
from covey.ops.curation.held_vectors import HoldingEncoder
from covey.ops.encoders.vectors import Embedded
from covey.ops.errors import Fault
from covey.ops.teaching.lesson import NONE, Examples, Lesson, Said, Verdicts, learn
from covey.ops.teaching.linear import Sample
from covey.ops.teaching.words import Words

SAMPLE = 2000  # Members are in order of content hash, so the first are a fair sample.


@dataclass(frozen=True, eq=False)
class Teacher:
    """What stays the same from one answer to the next. Its sample is of the model's own images,
    so placing new ones changes no earlier image."""

    encoder: HoldingEncoder
    classes: Classes | None
    sample_ids: pd.Index

    @classmethod
    def of(cls, encoder: HoldingEncoder, classes: Classes | None, members: pd.DataFrame) -> Teacher:
        originals = members.index[members["reason"].isna() & members["near_copy_of"].isna()]
        return cls(encoder, classes, originals[:SAMPLE])

    @cached_property
    def sampled(self) -> Embedded:
        sampled = self.encoder.available(self.sample_ids)
        if not len(sampled.ids):
            raise Fault(f"Vectors are missing from {self.encoder.store.path}. Run it again.")
        return sampled

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.sampled.vectors)

    @cached_property
    def words(self) -> Words | None:
        if not (self.classes and self.classes.are_read):
            return None
        return Words.read(self.sample, self.classes.vectors, self.classes.class_of)


@dataclass(frozen=True, eq=False)
class Teaching:
    """`found` is a members table with nothing laid over it."""

    teacher: Teacher
    found: pd.DataFrame
    decisions: Decisions

    @cached_property
    def names(self) -> dict[int, str]:
        return class_names(self.teacher.classes, self.decisions)

    @cached_property
    def embedded(self) -> Embedded:
        return self.teacher.encoder.hold(self.found.index[self._is_readable])

    @cached_property
    def examples(self) -> tuple[pd.Index, np.ndarray]:
        """An image that has left the source still teaches, for as long as it has a vector."""
        ids = pd.Index(list(self.decisions.teaching), dtype="str")
        rows = self.embedded.ids.get_indexer(ids)
        here = self.embedded.take(rows[rows >= 0])
        if (rows >= 0).all():
            return here.ids, here.vectors
        gone = _departed(self.teacher.encoder, tuple(ids[rows < 0]))
        return here.ids.append(gone.ids), np.r_[here.vectors, gone.vectors]

    @cached_property
    def lesson(self) -> Lesson | None:
        teacher, teaching = self.teacher, self.decisions.teaching
        if not is_taught(teacher.classes, self.decisions):
            return None
        said, (ids, vectors) = self._said(), self.examples
        answers, origins = self.decisions.answers, self.decisions.origins
        listed, fair = ids.tolist(), answers.keys() - self.decisions.moved
        answered = np.array([teaching[image] for image in listed], np.int64)
        found = self.found_of(ids, absent=answered)
        examples = Examples(
            vectors,
            found,
            said.columns_of(answered) % len(said.ids),
            np.array([image in fair for image in listed], bool),
            len(set().union(*(origins.get(one, {one}) for one in set(teaching.values())))),
            np.unique(found[np.array([image in answers for image in listed], bool)]),
        )
        return learn(
            said, examples, teacher.sample, self.found_of(teacher.sampled.ids), teacher.words
        )

    @cached_property
    def found_clusters(self) -> np.ndarray:
        """For the rows of `embedded`."""
        return self.found["found"].to_numpy()[self._is_readable]

    @cached_property
    def verdicts(self) -> Verdicts | None:
        """For the rows of `embedded`."""
        lesson = self.lesson
        return lesson.verdicts(self.embedded.vectors, self.found_clusters) if lesson else None

    def found_of(self, ids: pd.Index, absent: np.ndarray | int = NONE) -> np.ndarray:
        rows = self.found.index.get_indexer(ids)
        return np.where(rows >= 0, self.found["found"].to_numpy()[rows], absent)

    @cached_property
    def _is_readable(self) -> np.ndarray:
        return self.found["reason"].isna().to_numpy()

    def _said(self) -> Said:
        decisions, classes = self.decisions, self.teacher.classes
        heirs = (
            [decisions.heirs_of(one) for one in classes.names]
            if classes and classes.are_read
            else []
        )
        named = decisions.named_as_found.intersection(self.found["found"].unique().tolist())
        taught = {heir for some in heirs for heir in some} | set(decisions.teaching.values())
        clusters = np.array(sorted((named | taught) - {NONE}), np.int64)
        keys = pd.Series([self.names.get(one, one) for one in clusters.tolist()], dtype=object)
        columns, _ = keys.factorize()
        ids = np.r_[clusters[~keys.duplicated()], NONE]
        sharing = np.zeros((len(heirs) + 1, len(ids)), np.float32)
        for row, some in enumerate(heirs):
            np.add.at(sharing[row], columns[np.searchsorted(clusters, some)], 1 / len(some))
        sharing[-1, -1] = 1
        return Said(ids, clusters, columns, np.isin(clusters, list(named)), sharing)


def is_taught(classes: Classes | None, decisions: Decisions) -> bool:
    return bool(decisions.answers or decisions.examples or (classes and classes.are_read))


def class_names(classes: Classes | None, decisions: Decisions) -> dict[int, str]:
    """By cluster id: the classes in words, then the names in the order that people gave them."""
    in_words = classes.names if classes else {}
    return {
        cluster: name
        for cluster, name in in_words.items()
        if cluster in decisions.heirs_of(cluster)
    } | decisions.names


def _departed_key(encoder: HoldingEncoder, ids: tuple[str, ...]) -> tuple[Path, tuple[str, ...]]:
    return encoder.store.path, ids


@cached(LRUCache(1), _departed_key, threading.Lock())
def _departed(encoder: HoldingEncoder, ids: tuple[str, ...]) -> Embedded:
    return encoder.store.load(pd.Index(ids, dtype="str"))
