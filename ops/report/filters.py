"""The page's view of the images that have chosen values in their columns."""

from collections.abc import Mapping
from urllib.parse import parse_qsl

import numpy as np

from covey.ops.errors import InputError
from covey.ops.report.catalog import File
from covey.ops.report.record import Json
from covey.ops.report.views import Views

type Choice = Mapping[str, str]  # A `cluster`, and `where`: a query string of columns and values.


def filters(views: Views) -> Json:
    return {"filters": views.catalog.columns.offered()}


def filters_of_a_report(views: Views) -> Json:
    """With the values of each image that it holds, as it has no server to ask."""
    rows = _in_order(views, views.shown)
    files = list(map(File, rows.tolist()))
    return {**filters(views), "files": files, "values": views.catalog.columns.values_of(rows)}


def listing(views: Views, choice: Choice, start: int, count: int) -> Json:
    return views.page_of(_chosen(views, choice), start, count)


def ids(views: Views, choice: Choice) -> list[str]:
    return views.catalog.table["image_id"].iloc[_chosen(views, choice)].unique().tolist()


def counts(views: Views, choice: Choice) -> Json:
    """Of each cluster, whichever is chosen."""
    clusters = views.grouping.cluster[_chosen(views, {**choice, "cluster": ""})]
    return {"counts": np.column_stack(np.unique(clusters, return_counts=True)).tolist()}


def _chosen(views: Views, choice: Choice) -> np.ndarray:
    matches = views.catalog.columns.matching(dict(parse_qsl(choice.get("where", ""))))
    if cluster := choice.get("cluster"):
        if not cluster.removeprefix("-").isdecimal():
            raise InputError("cluster must be a whole number.")
        matches &= views.grouping.cluster == int(cluster)
    return _in_order(views, matches)


def _in_order(views: Views, wanted: np.ndarray) -> np.ndarray:
    """Cluster by cluster, each from typical to doubtful."""
    rows = np.concatenate([*views.grouping.clusters.values(), views.lists["unknown"]])
    return rows[wanted[rows]]
