"""One open collection: its current views, the edits made to it, and its background work."""

import importlib
import threading
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel

from covey.ops.curation import edits
from covey.ops.curation.answers import current_answers
from covey.ops.curation.corrections import Correction, CorrectionLog
from covey.ops.errors import Fault, InputError
from covey.ops.report.catalog import Catalog
from covey.ops.report.novelty import mark_seen
from covey.ops.report.teaching import images_changed
from covey.ops.report.views import Views, state_of
from covey.ops.store.collection import Collection
from covey.review.pictures import Pictures
from covey.review.reclustering import Reclustering
from covey.review.refresh import Refresher


class Edit(BaseModel, extra="forbid"):
    kind: Literal[
        "rename", "merge", "split", "move", "answer", "exclude", "include", "apart", "undo", "redo"
    ]
    cluster: int = -1
    clusters: list[int] = []
    images: list[str] = []
    text: str = ""
    answer: str | None = None  # A class's name, or None for none of them.
    corrections: int | None = None  # The length of the log that the page was showing.


class Look(BaseModel, extra="forbid"):
    version: int


class OpenCollection:
    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self.refresher = Refresher(collection.name)
        self.reclustering = Reclustering(collection)
        self._views: Views | None = None
        self._pictures: Pictures | None = None
        self._prepared_for: Catalog | None = None
        self._lock = threading.Lock()

    @property
    def state(self) -> list[int | str]:
        """Changes with every version and correction, whoever makes it."""
        entries = CorrectionLog.stored_length(self.collection)
        return state_of(self.collection.require_published(), entries)

    @property
    def views(self) -> Views:
        with self._lock:
            last = self._views
            if last and self.state == state_of(last.answers.version, len(last.answers.log)):
                return last
            answers = current_answers(self.collection)
            if last and last.answers.version == answers.version:
                self._views = Views(answers, last.catalog)
            else:
                self._views = Views(answers, Catalog(answers))
                self._pictures = Pictures(answers, self._views.catalog)
            return self._views

    @property
    def pictures(self) -> Pictures:
        """Of the version that was last viewed."""
        _ = self._pictures or self.views
        assert self._pictures
        return self._pictures

    def prepare_to_split(self) -> None:
        """Load what a split needs while the person is still looking at the cluster."""
        views = self.views

        def prepare() -> None:
            encoder, ids = views.answers.encoder, views.answers.readable_ids
            if encoder.can_hold(ids):
                with suppress(Fault):  # The split itself says that vectors are missing.
                    encoder.hold(ids)
            for slow_to_import in ("covey.ops.clustering.levels", "sklearn.cluster"):
                importlib.import_module(slow_to_import)

        if self._prepared_for is not views.catalog:
            self._prepared_for = views.catalog
            threading.Thread(target=prepare).start()

    def edit(self, edit: Edit) -> dict[str, Any]:
        """What was done, the cluster that the images went to, and how many others followed."""
        before, correction = self.views, self._apply(edit)
        self.refresher.ask()
        after = self.views
        return {
            **_described(edit, correction),
            "changed": images_changed(before, after, but=list(correction.before)),
            "state": state_of(after.answers.version, len(after.answers.log)),
        }

    def mark_seen(self, version: int) -> None:
        mark_seen(self.collection, self.collection.version(version))
        with self._lock:
            if last := self._views:
                self._views = Views(last.answers, last.catalog)
        self.refresher.ask()

    def activity(self) -> dict[str, Any]:
        # The run first: once it has ended, the state must be the one that it left.
        status = self.reclustering.status()
        return {**status, "state": self.state, "failure": self.refresher.failure}

    def close(self) -> None:
        self.reclustering.stop()
        self.refresher.finish()

    def _apply(self, edit: Edit) -> Correction:
        collection = self.collection
        match edit.kind:
            case "rename":
                return edits.rename(collection, edit.cluster, edit.text)
            case "merge":
                return edits.merge(collection, edit.clusters)
            case "split":
                return edits.split(collection, edit.cluster)
            case "move":
                return edits.move(collection, edit.images, edit.cluster)
            case "answer":
                return edits.answer(collection, dict.fromkeys(edit.images, edit.answer))
            case "exclude":
                return edits.exclude(collection, edit.images)
            case "include":
                return edits.include(collection, edit.images)
            case "apart":
                if len(edit.clusters) != 2:
                    raise InputError("Only two clusters can be marked as different. Name two.")
                return edits.keep_apart(collection, *edit.clusters)
        with collection.edit_lock:
            if edit.corrections not in (None, len(CorrectionLog(collection))):
                raise InputError("A correction was just made elsewhere. Look, then try again.")
            return edits.undo(collection) if edit.kind == "undo" else edits.redo(collection)


def _described(edit: Edit, correction: Correction) -> dict[str, Any]:
    if edit.kind == "move" and set(correction.before.values()) == {correction.cluster}:
        kept = f"kept {len(correction.before)} image(s) in cluster {correction.cluster}"
        return {"text": kept, "cluster": correction.cluster}
    if edit.kind == "undo":
        returned_to = next(iter(correction.sources), correction.cluster)
        return {"text": f"took back: {correction}", "cluster": returned_to}
    return {"text": str(correction), "cluster": correction.cluster}
