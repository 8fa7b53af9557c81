"""The assignments table: a version's answer for each image, with the corrections on top."""

import os
import threading
from collections.abc import Hashable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from covey.ops.curation.classes import Classes
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.curation.decisions import Decisions
from covey.ops.curation.held_vectors import HoldingEncoder
from covey.ops.curation.log_entry import Correction
from covey.ops.curation.meanings import Meanings, load_meanings, updated_meanings
from covey.ops.curation.members import as_found, completed, overlaid
from covey.ops.curation.naming import own_vocabulary, suggest_names
from covey.ops.curation.teacher import Teacher, Teaching, class_names, is_taught
from covey.ops.encoders.spec import SPEC_FILE
from covey.ops.encoders.vocabulary import Vocabulary
from covey.ops.errors import InputError
from covey.ops.images.columns import PLACE_COLUMNS
from covey.ops.images.entries import Source, as_text, file_stamp
from covey.ops.images.names import Finder, plain_path
from covey.ops.store.collection import Collection
from covey.ops.store.files import file_digest
from covey.ops.store.outputs import Output
from covey.ops.store.versions import Version

UNKNOWN_REASON = "like nothing in the model"
NO_CLASS_REASON = "fits none of the classes"


class Answers:
    """What a collection says now, or what one of its versions says with today's corrections."""

    def __init__(
        self, collection: Collection, version: Version | None = None, corrections: int | None = None
    ) -> None:
        """`corrections` is a length that the log once had, to see it as it was then."""
        self.collection = collection
        self.version = version or collection.require_published()
        self.log = CorrectionLog(collection, corrections)
        if len(self.log) < self.version.corrections:  # Reading that far names the lost entry.
            self.log = CorrectionLog(collection, self.version.corrections)
        self.output = collection.output(self.version, "assignments")

    @cached_property
    def decisions(self) -> Decisions:
        return self.log.decisions()

    @cached_property
    def model_version(self) -> Version:
        return self.collection.version(self.version.model)

    @cached_property
    def encoder(self) -> HoldingEncoder:
        """The one whose vectors the model reads: retraining on pixels makes its own."""
        return model_encoder(
            *(self.collection.output(self.version, stage) for stage in ("encoder", "classifier"))
        )

    @cached_property
    def images(self) -> pd.DataFrame:
        return _stored_images(self.collection.output(self.version, "images")).copy(deep=False)

    @cached_property
    def found(self) -> pd.DataFrame:
        """The members as clustered, merged, split and moved, with no class laid over them."""
        stored, seen = self._published_members, self.version.corrections
        clusters = self.log.apply(stored["found"], seen)
        return as_found(stored, clusters, self.log.confidences(stored["found_confidence"], seen))

    @cached_property
    def source(self) -> Source:
        from covey.ops.images.sources import recorded_source

        return recorded_source(self.collection.output(self.version, "images").facts)

    @cached_property
    def members(self) -> pd.DataFrame:
        """One row per distinct image, by id, with MEMBER_COLUMNS."""
        if not self.is_taught:
            return overlaid(self.found, self.decisions, None)
        if len(self.log) == self.version.corrections:  # Then no vector need be read.
            return self._published_members
        return overlaid(self.found, self.decisions, self.teaching.verdicts)

    @cached_property
    def classes(self) -> Classes | None:
        return Classes.of(self._model_output) if self.version.settings.classes else None

    @property
    def is_taught(self) -> bool:
        return is_taught(self.classes, self.decisions)

    @cached_property
    def names(self) -> dict[int, str]:
        return class_names(self.classes, self.decisions)

    @property
    @cached(LRUCache(1), lambda self: _identity(self._model_output), threading.Lock())
    def teacher(self) -> Teacher:
        return Teacher.of(self.encoder, self.classes, _stored_members(self._model_output))

    @property
    @cached(LRUCache(2), lambda self: (_identity(self.output), self.log.stamp), threading.Lock())
    def teaching(self) -> Teaching:
        """Kept, since the next edit and the next question start from it."""
        return Teaching(self.teacher, self.found, self.decisions)

    @cached_property
    def _model_output(self) -> Output:
        return self.collection.output(self.model_version, "assignments")

    @cached_property
    def _published_members(self) -> pd.DataFrame:
        return _stored_members(self.output)

    @cached_property
    def readable_ids(self) -> pd.Index:
        return self.found.index[self.found["reason"].isna()]

    @cached_property
    def meanings(self) -> Meanings:
        if not (stored := load_meanings(self.output)):
            return {}
        before, after = self._published_members["cluster"], self.members["cluster"]
        return updated_meanings(stored, self.encoder, before, after)

    @cached_property
    def own_vocabulary(self) -> Vocabulary | None:
        return own_vocabulary(self._model_output)

    @cached_property
    def suggested_names(self) -> dict[int, str]:
        return suggest_names(self.meanings, self.own_vocabulary) if self.meanings else {}

    @cached_property
    def table(self) -> pd.DataFrame:
        return assignments_table(
            *(self.images, self.members, self.names, self.suggested_names),
            labelled=self.version.settings.labels is not None,
        )

    @property
    def redoable(self) -> Correction | None:
        """Not from before this version, whose clusters may be others."""
        return self.log.redoable(since=self.version.corrections)

    @property
    def cluster_ids(self) -> list[int]:
        return sorted(set(self.members["cluster"].unique().tolist()) - {-1})

    def find_cluster(self, wanted: int | str) -> int:
        """By id, or else by name."""
        empty = self.names.keys() & ({*self.classes.names} if self.classes else set())
        by_id = {str(cluster): cluster for cluster in sorted({*self.cluster_ids, *empty})}
        named = [cluster for cluster in by_id.values() if self.names.get(cluster) == wanted]
        if (cluster := by_id.get(str(wanted))) is not None:
            if named and cluster not in named and (self.classes or self.is_taught):
                raise InputError(
                    f"{wanted} is a cluster's id, and the name of cluster {named[0]}. "
                    f"Give id:{wanted} or id:{named[0]}."
                )
            return cluster
        if not named and (number := str(wanted).removeprefix("id:")) in by_id:
            return by_id[number]
        if len(named) > 1:
            raise InputError(f"Clusters {named} are all named {wanted!r}. Give one of those ids.")
        if not named:
            some = ", ".join(list(by_id)[:30]) + (", ..." if len(by_id) > 30 else "")
            raise InputError(f"{self.collection.name} has no cluster {wanted!r}. Its ids: {some}.")
        return named[0]

    def row_of(self, path: str, *, readable: bool = False) -> pd.Series:
        """By its path in the table or its image id, or else by the contents of the file there."""
        table, text = self.table, as_text(path)
        rows = table[(table["path"] == text) | (table["image_id"] == text)]
        if rows.empty:
            rows = table[table["path"].map(plain_path) == plain_path(text)]
        if rows.empty:
            path = str(Finder(Path()).find(path))
            rows = table[self.images["file"].to_numpy() == os.fsencode(os.path.realpath(path))]
        if rows.empty and os.path.isfile(path):
            rows = table[table["image_id"] == file_digest(Path(path))]
        if rows.empty:
            raise InputError(
                f"{self.collection.name} has no image {text!r}. "
                "Give a path from its assignments, or run it again if the file is new."
            )
        if rows["image_id"].nunique() > 1:
            raise InputError(f"Several images have the path {text!r}. Give one's image_id instead.")
        if readable and rows["status"].iloc[0] == "unreadable":
            raise InputError(f"{text!r} is unreadable ({rows['reason'].iloc[0]}). Leave it out.")
        return rows.iloc[0]


def current_answers(collection: Collection) -> Answers:
    """Shared while nothing changes, since an edit starts from what the page last showed."""
    return _shared(Answers(collection))


def _state(answers: Answers) -> Hashable:
    """Of one `Collection` object, as its lock can be taken again only through that."""
    version = answers.version.model_dump_json()
    return answers.collection, version, _identity(answers.output), answers.log.stamp


@cached(LRUCache(1), _state, threading.Lock())
def _shared(answers: Answers) -> Answers:
    return answers


def _identity(output: Output) -> Hashable:
    """An output never changes, but it can be damaged and made again."""
    return output.path, *(file_stamp(os.fsencode(output.path / name)) for name in output.files)


@cached(LRUCache(1), _identity, threading.Lock())
def _stored_images(output: Output) -> pd.DataFrame:
    return output.table()


@cached(LRUCache(2), _identity, threading.Lock())
def _stored_members(output: Output) -> pd.DataFrame:
    """Kept for the next edit: reading and hashing the ids would be most of its time."""
    return completed(output.table("members"))


def model_encoder(encoder: Output, classifier: Output) -> HoldingEncoder:
    return HoldingEncoder(classifier.path if SPEC_FILE in classifier.files else encoder.path)


def assignments_table(
    images: pd.DataFrame,
    members: pd.DataFrame,
    names: dict[int, str],
    suggested_names: dict[int, str],
    *,
    labelled: bool = False,
) -> pd.DataFrame:
    """One row per source image. Rows join on the content hash, never on position."""
    images = images.reset_index(drop=True)
    member = members.reindex(images["image_id"]).reset_index(drop=True)
    reason = images["reason"].fillna(member["reason"])
    cluster = member["cluster"].where(reason.isna()).fillna(-1).astype("int64")
    is_decided, is_excluded = (member[name].eq(True) for name in ("is_decided", "is_excluded"))
    is_unknown = reason.isna() & (cluster < 0) & ~is_excluded
    why_unknown = np.where(is_decided | (member["found"] >= 0), NO_CLASS_REASON, UNKNOWN_REASON)
    first_path = images.dropna(subset="image_id").drop_duplicates("image_id").set_index("image_id")
    is_copy = images["image_id"].duplicated() & reason.isna()

    def path_of(ids: pd.Series) -> pd.Series:
        return first_path["path"].reindex(ids).reset_index(drop=True)

    table = pd.DataFrame(
        {
            "path": images["path"],
            "image_id": images["image_id"],
            "status": np.select(
                [reason.notna(), is_excluded, is_unknown],
                ["unreadable", "excluded", "unknown"],
                "clustered",
            ),
            "cluster": cluster,
            "cluster_name": cluster.map(names).astype("str"),
            "confidence": member["confidence"].where(cluster >= 0, 0.0),
            "duplicate_of": path_of(images["image_id"]).where(is_copy),
            "near_duplicate_of": path_of(member["near_copy_of"]),
            "reason": reason.mask(is_unknown, pd.Series(why_unknown, dtype="str")),
            "suggested_name": cluster.map(suggested_names).astype("str"),
            "decided_by": np.where(is_decided, "person", "model"),
            "problem": member["problem"],
        }
    )
    table = table.join(images.filter(PLACE_COLUMNS))
    return table.assign(label=images["label"]) if labelled else table
