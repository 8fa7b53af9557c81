"""The data behind each view of the page, for the server and the stored report alike."""

import json
from functools import cached_property

import numpy as np
import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.curation.explanations import clusters_in, corrections_of
from covey.ops.doubt import DOUBTFUL_BELOW
from covey.ops.errors import InputError
from covey.ops.report import record
from covey.ops.report.attention import alike_clusters, doubtful_images
from covey.ops.report.catalog import Catalog, File
from covey.ops.report.grouping import Grouping
from covey.ops.report.novelty import last_look
from covey.ops.report.record import Json
from covey.ops.store.versions import Version

TYPICAL, BORDERLINE = 4, 4  # On a card.
NEIGHBORS = 12
NEAREST_CLUSTERS = 6
QUEUED_IMAGES, QUEUED_PAIRS = 48, 4
MAP_POINTS = 3000
MOST_FOUND = 1000
VERSIONS_OF_AN_IMAGE = 12


class Views:
    """One state of a collection. They count every file, and show those that `shown` allows."""

    WHOLE = ("overview", "levels", "queue", "map", "history")  # The views that take no argument.

    def __init__(self, answers: Answers, catalog: Catalog | None = None) -> None:
        self.answers = answers
        self.catalog = Catalog(answers) if catalog is None else catalog
        self.grouping = Grouping(answers, self.catalog)
        self.looked = last_look(answers.collection)
        self.shown = np.ones(len(self.catalog), bool)

    def overview(self) -> Json:
        answers, version = self.answers, self.answers.version
        separations = record.separations(answers, self.catalog.separations)
        in_force = answers.log.in_force()
        return {
            "name": answers.collection.name,
            "state": state_of(version, len(answers.log)),
            "version": version.model_dump(include={"number", "created", "previous", "changes"}),
            "has_pictures": self.catalog.has_pictures,
            "has_words": self.catalog.has_words,
            "files": len(self.catalog),
            "separation": answers.output.facts.get("separation"),
            "doubtful_below": DOUBTFUL_BELOW,
            "notices": record.notices(answers),
            "columns": self.catalog.columns.overview(),
            "scores": record.scores(answers),
            "counts": {
                **{name: len(rows) for name, rows in self.lists.items()},
                "new": len(self.lists["were_unknown"]) + len(self.lists["arrived"]),
                "problems": sum(len(self.lists[kind]) for kind in self.catalog.problems),
                "duplicates": int(self.catalog.is_repeat.sum()),
            },
            "undo": str(in_force[max(in_force)]) if in_force else None,
            "redo": answers.redoable and str(answers.redoable),
            "latest": max(in_force, default=-1),
            "can_audit": self.catalog.can_audit,
            "problems": list(self.catalog.problems),
            "empty_classes": [
                {"id": cluster, "name": answers.names[cluster], "typical": []}
                for cluster in (answers.classes.names if answers.classes else ())
                if cluster in answers.names and cluster not in self.grouping.clusters
            ],
            "clusters": [
                {
                    "id": cluster,
                    "name": answers.names.get(cluster),
                    # Working them out is slow, and a name hides its cluster's.
                    "suggested": None
                    if cluster in answers.names
                    else answers.suggested_names.get(cluster),
                    "separation": separations.get(cluster),
                    **self._card(rows),
                }
                for cluster, rows in self.grouping.clusters.items()
            ],
        }

    def levels(self) -> Json:
        return {
            "coarser": self.grouping.coarser,
            "finer": {
                cluster: [self._card(rows) for rows in parts]
                for cluster, parts in self.grouping.finer.items()
            },
        }

    def cluster(self, cluster: int) -> Json:
        self._require(cluster)
        nearest = self.grouping.nearest_clusters(cluster)[:NEAREST_CLUSTERS]
        return {"nearest": [{"id": id_, "similarity": round(cos, 2)} for id_, cos in nearest]}

    def listing(self, group: str, start: int = 0, count: int | None = None) -> Json:
        """`group` is one of `lists`, a cluster's id, or `ID.N` for a cluster's Nth part."""
        return self.page_of(self._rows(group), start, count)

    def found(self, text: str, like: str, start: int, count: int) -> Json:
        """A listing of the best for some words, for the image with the id `like`, or for both."""
        index = self.catalog.index
        best = index.best(text, index.vector_of(like) if like else None, MOST_FOUND)
        return self.page_of(self.catalog.rows_of(best.index.tolist()), start, count)

    def ids(self, group: str) -> list[str]:
        return self.catalog.table["image_id"].iloc[self._rows(group)].dropna().unique().tolist()

    def queue(self) -> Json:
        pairs = alike_clusters(self.grouping, self.answers.decisions, QUEUED_PAIRS)
        images = [{"file": File(row), "other": to} for row, to in self.doubtful if self.shown[row]]
        return {"images": images, "pairs": pairs}

    def map(self) -> Json:
        catalog = self.catalog
        rows = catalog.first_file[catalog.first_file >= 0]  # By content hash, so at random.
        rows = rows[self.shown[rows]]
        turn = pd.Series(rows).groupby(self.grouping.cluster[rows]).cumcount().clip(upper=3)
        rows = rows[np.argsort(turn.to_numpy(), kind="stable")[:MAP_POINTS]]
        places = catalog.atlas.places[catalog.member[rows]].astype(float).round(4)
        return {"files": _files(rows), "places": places.tolist()}

    def image(self, image_id: str) -> Json:
        if (row := self.catalog.row_of(image_id)) is None:
            raise InputError("The collection has no such image.")
        return self.images([row])[image_id]

    def images(self, rows: list[int]) -> dict[str, Json]:
        """By image id: the neighbors and the history of each of these readable files."""
        catalog, answers = self.catalog, self.answers
        ids = catalog.table["image_id"].iloc[rows].tolist()
        versions = {
            version.number: clusters_in(answers.collection, version, ids)
            for version in answers.collection.recent_versions(VERSIONS_OF_AN_IMAGE)
        }
        others = np.flatnonzero(self.shown & catalog.is_readable & ~catalog.is_copy)
        points = catalog.atlas.points[catalog.member[others]]
        details = {}
        for row, image_id, facts in zip(rows, ids, catalog.columns.facts(rows), strict=True):
            member = catalog.member[row]
            nearest = others[np.argsort(-(points @ catalog.atlas.points[member]))[: NEIGHBORS + 1]]
            corrections = corrections_of(answers, image_id, self.grouping.cluster[row])
            details[image_id] = {
                "columns": facts,
                "neighbors": _files(nearest[catalog.member[nearest] != member][:NEIGHBORS]),
                "versions": [[number, then.get(image_id)] for number, then in versions.items()],
                "corrections": list(map(record.correction, corrections[-5:])),
            }
        return details

    def history(self) -> Json:
        return record.history(self.answers)

    @cached_property
    def lists(self) -> dict[str, np.ndarray]:
        readable, is_clustered = self.catalog.is_readable, self.grouping.cluster >= 0
        kept = readable & ~self.grouping.is_excluded
        is_new, was_unknown = self.catalog.novelty(self.looked)
        were_unknown = was_unknown & is_clustered
        return {
            "unknown": np.flatnonzero(kept & ~is_clustered),
            "excluded": np.flatnonzero(self.grouping.is_excluded),
            **{kind: np.flatnonzero(has & kept) for kind, has in self.catalog.problems.items()},
            "were_unknown": np.flatnonzero(were_unknown),
            "arrived": np.flatnonzero(is_new & kept & ~were_unknown),
            "duplicates": self.catalog.duplicates,
            "unreadable": np.flatnonzero(~readable),
        }

    @cached_property
    def doubtful(self) -> list[tuple[int, int]]:
        # A moved image has a confidence of 1, so an answered case leaves the queue.
        return doubtful_images(self.grouping, QUEUED_IMAGES)

    def to_json(self, view: object) -> tuple[str, list[str]]:
        """The view with each file described once, and the ids of the pictures that it shows."""
        places: dict[int, int] = {}
        data = json.dumps(
            view,
            default=lambda file: {"$": places.setdefault(file.row, len(places))},
            separators=(",", ":"),
        )
        rows = list(places)
        grouping, fixed = self.grouping, self.catalog.descriptions[rows]
        changing = (grouping.cluster, grouping.confidence, grouping.is_excluded)
        files = list(zip(*fixed.T, *(values[rows].tolist() for values in changing), strict=True))
        text = f'{{"files":{json.dumps(files, separators=(",", ":"))},"data":{data}}}'
        return text, fixed[self.catalog.is_readable[rows], 0].tolist()

    def page_of(self, rows: np.ndarray, start: int, count: int | None) -> Json:
        shown = rows[self.shown[rows]]
        return {"total": len(rows), "shown": len(shown), "files": _files(shown[start:][:count])}

    def _card(self, rows: np.ndarray) -> Json:
        shown = rows[self.shown[rows]]
        varied = shown[~self.catalog.is_repeat[shown]]
        shown = varied if len(varied) else shown
        typical, borderline = shown[:TYPICAL], shown[TYPICAL:][-BORDERLINE:]
        return {"size": len(rows), "typical": _files(typical), "borderline": _files(borderline)}

    def _rows(self, group: str) -> np.ndarray:
        if group in self.lists:
            return self.lists[group]
        cluster, _, part = group.partition(".")
        rows = self._require(int(cluster) if cluster.isdecimal() else -1)
        if not part:
            return rows
        parts = self.grouping.finer[int(cluster)]
        if not part.isdecimal() or not 1 <= int(part) <= len(parts):
            raise InputError(f"Cluster {cluster} has no part {part}.")
        return parts[int(part) - 1]

    def _require(self, cluster: int) -> np.ndarray:
        if cluster not in self.grouping.clusters:
            raise InputError("There is no such cluster. It may have been merged into another.")
        return self.grouping.clusters[cluster]


def state_of(version: Version, corrections: int) -> list[int | str]:
    """With the date, since a collection that is deleted and made again counts from 1 again."""
    return [version.number, corrections, version.created]


def _files(rows: np.ndarray) -> list[File]:
    return list(map(File, rows.tolist()))
