"""The data behind the teach view: the next question, the classes, and the accuracy."""

import json

import numpy as np
from pydantic import BaseModel

from covey.ops.curation import accuracy, questions
from covey.ops.curation.answers import Answers
from covey.ops.report.catalog import File
from covey.ops.report.record import Json
from covey.ops.report.views import TYPICAL, Views


class Asking(BaseModel, extra="forbid"):
    sample: bool = False
    skip: list[str] = []
    image: str = ""  # The one on show, which stays the question until it is answered or skipped.


def lesson(views: Views, asking: Asking) -> Json:
    answers = views.answers
    classes: dict[str, list[int]] = {}
    for cluster, name in answers.names.items():
        classes.setdefault(name, []).append(cluster)
    return {
        "question": _question(views, asking),
        "classes": [_class(views, name, ids) for name, ids in classes.items()],
        "answered": _last_answered(answers),
        "accuracy": _accuracy(answers) if asking.sample else None,
    }


def images_changed(before: Views, after: Views, but: list[str]) -> int:
    """How many files are in another class, or another cluster with no name."""
    if before.catalog is not after.catalog:  # A run has published meanwhile.
        return 0
    codes: dict[int | str, int] = {}

    def classes(views: Views) -> np.ndarray:
        clusters, names = views.grouping.cluster, views.answers.names
        keys = [names.get(cluster, cluster) for cluster in range(-1, clusters.max() + 1)]
        return np.array([codes.setdefault(key, len(codes)) for key in keys])[clusters + 1]

    catalog = after.catalog
    is_other = ~np.isin(catalog.member, catalog.member[catalog.rows_of(but)])
    return int(((classes(before) != classes(after)) & is_other).sum())


def _class(views: Views, name: str, clusters: list[int]) -> Json:
    groups = [rows for id_ in clusters if (rows := views.grouping.clusters.get(id_)) is not None]
    # The most typical change with every answer, and each new one is a photo to decode.
    surer = [rows[: max(TYPICAL, len(rows) // 2)] for rows in groups]
    examples = np.sort(np.concatenate(surer))[:TYPICAL].tolist() if surer else []
    return {"name": name, "size": sum(map(len, groups)), "examples": list(map(File, examples))}


def _question(views: Views, asking: Asking) -> File | None:
    for row in views.catalog.rows_of(list({asking.image} - {*asking.skip})).tolist():
        if not views.answers.members.loc[asking.image, "is_decided"]:
            return File(row)
    asked = questions.images_to_ask(views.answers, 1, random=asking.sample, skip=asking.skip)
    return next(map(File, views.catalog.rows_of(asked.tolist()).tolist()), None)


def _last_answered(answers: Answers) -> str | None:
    """The image of the latest correction, if that is one answer."""
    latest = next(reversed(answers.log.in_force().values()), None)
    if latest and latest.kind == "answer" and len(latest.answers) == 1:
        return next(iter(latest.answers))
    return None


def _accuracy(answers: Answers) -> list[Json]:
    if not accuracy.latest_check(answers):
        return []
    return json.loads(accuracy.measure(answers).to_json(orient="records"))
