"""`covey.Curator`: corrections, search, new images and versions of one collection."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from covey.ops.curation import accuracy, edits, questions, upkeep
from covey.ops.curation.answers import Answers, current_answers
from covey.ops.curation.columns import with_columns
from covey.ops.curation.log_entry import Correction
from covey.ops.errors import Fault, InputError
from covey.ops.images.columns import PLACE_COLUMNS, places_in_files
from covey.ops.settings import Settings, validated
from covey.ops.store.collection import Collection

if TYPE_CHECKING:
    from covey.assets.deletion import Deleted
    from covey.ops.export.assignments import Exported

PathLike = str | os.PathLike[str]


class Curator:
    """A published collection. A cluster is given by its id or its name.

    Every change shows at once in `assignments`, `assign`, the report and MLflow's champion.
    """

    def __init__(self, name: str) -> None:
        self.collection = Collection.existing(name)
        if self.collection.state.published is None:  # One that is damaged can be rolled back from.
            self.collection.require_published()

    @property
    def settings(self) -> Settings:
        return self.collection.settings or self.collection.require_published().settings

    @property
    def assignments(self) -> pd.DataFrame:
        answers = current_answers(self.collection)
        return with_columns(answers.table, answers.images)

    def assign(
        self,
        source: PathLike,
        *,
        boxes: PathLike | None = None,
        frames_every: float | None = None,
        **columns: str,
    ) -> pd.DataFrame:
        """Place the images of `source` with the published model. Nothing is stored.

        Unless told otherwise, frames are taken from videos as the collection takes its own.
        `columns` are `image_column`, `path_column` or `embedding_column`, for a table.
        """
        from covey.ops.curation.model import PublishedModel
        from covey.ops.images.entries import require_images
        from covey.ops.images.sources import location_of, open_source

        if frames_every is None and not boxes:
            frames_every = self.settings.frames_every
        reading = {"boxes": boxes, "frames_every": frames_every, **columns}
        opened = open_source(validated({"source": location_of(source), **reading}))
        images = opened.scan()
        if images.empty:
            require_images(opened, images)
        table = PublishedModel.of(Answers(self.collection)).assign(opened, images)
        return with_columns(table, images)

    def search(
        self, text: str | None = None, *, like: PathLike | None = None, n: int = 20
    ) -> pd.DataFrame:
        """The `n` images that best fit the words, the example or both: `path` and `score`.

        `like` is any image file, or a path in the assignments.
        """
        from covey.ops.curation.search import search

        return search(Answers(self.collection), text, None if like is None else os.fspath(like), n)

    def audit(self) -> pd.DataFrame:
        """Labels that are probably wrong, most doubtful first, and leaks between splits."""
        from covey.ops.curation.audit import audit

        table = audit(Answers(self.collection))
        return table.drop(columns=["image_id", *PLACE_COLUMNS], errors="ignore").join(
            places_in_files(table)
        )

    def export(
        self,
        out: PathLike,
        *,
        version: int | None = None,
        min_confidence: float | None = None,
        duplicates: bool = True,
        problems: bool = True,
        embeddings: bool = False,
        links: bool = False,
    ) -> Exported:
        """Write a new .parquet or .csv file, or else a folder with a folder for each cluster."""
        from covey.ops.export.assignments import export

        chosen = None if version is None else self.collection.version(version)
        return export(
            Answers(self.collection, chosen),
            out,
            min_confidence=min_confidence,
            duplicates=duplicates,
            problems=problems,
            embeddings=embeddings,
            links=links,
        )

    def rename(self, cluster: int | str, text: str) -> Correction:
        return self._shown(edits.rename(self.collection, cluster, text))

    def merge(self, *clusters: int | str) -> Correction:
        """The first cluster absorbs the others."""
        return self._shown(edits.merge(self.collection, clusters))

    def split(self, cluster: int | str) -> Correction:
        """The smaller part gets a new id, which is the result's `cluster`."""
        return self._shown(edits.split(self.collection, cluster))

    def move(self, paths: PathLike | Iterable[PathLike], to: int | str) -> Correction:
        return self._shown(edits.move(self.collection, self._ids(paths), to))

    def exclude(self, paths: PathLike | Iterable[PathLike]) -> Correction:
        """They keep their rows, with the status `excluded`, and are in no cluster or folder."""
        return self._shown(edits.exclude(self.collection, self._ids(paths)))

    def include(self, paths: PathLike | Iterable[PathLike]) -> Correction:
        return self._shown(edits.include(self.collection, self._ids(paths)))

    def ask(self, n: int | None = None, *, random: bool = False) -> pd.DataFrame:
        """The images whose answers would help most, or a fair sample for `accuracy`."""
        count = n if n is not None else 100 if random else 20
        return questions.ask(Answers(self.collection), count, random=random)

    def answer(self, table: PathLike | pd.DataFrame) -> Correction:
        """Take a table with `path` and `answer` (or `label`), or its file, as one correction."""
        from covey.ops.curation.answer_files import answers_by_image, read_answers

        folder = Path()
        if not isinstance(table, pd.DataFrame):
            file = Path(table).expanduser()
            table, folder = read_answers(file), file.parent
        if not (given := answers_by_image(current_answers(self.collection), table, folder)):
            raise InputError("The table has no answer for a readable image. Fill some in.")
        return self._shown(edits.answer(self.collection, given))

    def accuracy(self) -> pd.DataFrame:
        """From the last answered fair sample: a row for all images, then one for each class."""
        return accuracy.measure(Answers(self.collection))

    def redo(self) -> Correction:
        return self._shown(edits.redo(self.collection))

    def undo(self) -> Correction:
        """Take back the latest correction that is in force, and return it."""
        return self._shown(edits.undo(self.collection))

    def rollback(self, version: int) -> None:
        upkeep.rollback(self.collection, version)
        self.refresh()

    def prune(self, keep: int = 3) -> upkeep.Pruned:
        """Delete old versions, and every picture of an image that the published one lacks."""
        from covey.assets.announcing import announce, drop_old_records, drop_pictures_in_dagster
        from covey.pipelines.instance import open_instance

        pruned = upkeep.prune(self.collection, keep)
        with open_instance() as instance:
            drop_pictures_in_dagster(self.collection, instance)
            try:
                announce(self.collection, instance)
                drop_old_records(self.collection)
            except Fault as error:
                raise Fault(
                    f"MLflow still has old models and pictures, so prune again. {error}"
                ) from error
        return pruned

    def delete(self) -> Deleted:
        """Remove the collection, with its corrections and all else that is only its own."""
        from covey.assets.deletion import delete
        from covey.pipelines.instance import open_instance

        with open_instance() as instance:
            return delete(self.collection.name, instance)

    def refresh(self) -> None:
        """Bring the stored report, MLflow's champion and Dagster up to date with the collection."""
        from covey.assets.announcing import announce
        from covey.pipelines.instance import open_instance

        try:
            with open_instance() as instance:
                announce(self.collection, instance)
        except Fault as error:
            raise Fault(
                f"The change is saved, and the next run will tell MLflow. {error}"
            ) from error

    def _ids(self, paths: PathLike | Iterable[PathLike]) -> list[str]:
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        answers = current_answers(self.collection)
        return [answers.row_of(os.fspath(path), readable=True)["image_id"] for path in listed]

    def _shown(self, correction: Correction) -> Correction:
        self.refresh()
        return correction
