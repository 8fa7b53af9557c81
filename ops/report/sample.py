"""Which files the stored report shows. Their number has a cap, so its size has one too."""

import numpy as np

from covey.ops.report.views import BORDERLINE, TYPICAL, Views

MOST_PICTURES = 1200
MOST_OF_A_CLUSTER = 80
SHARE_OF_A_LIST = 0.04
SHARE_UNREADABLE = 0.4  # They have no picture, so they take none of the room.


def sample(views: Views, most_pictures: int) -> np.ndarray:
    """A mask over the files. Clusters take turns, so that each has its most useful ones."""
    shown = np.zeros(len(views.catalog), bool)
    shown[[row for row, _ in views.doubtful][: round(SHARE_OF_A_LIST * most_pictures)]] = True
    for name, rows in views.lists.items():
        share = SHARE_UNREADABLE if name == "unreadable" else SHARE_OF_A_LIST
        shown[rows[: round(share * most_pictures)]] = True
    wanted = [_by_worth(views, cluster) for cluster in views.grouping.clusters]
    if wanted:
        turns = np.concatenate([np.arange(len(rows)) for rows in wanted])
        rows = np.concatenate(wanted)[np.argsort(turns, kind="stable")]
        room = most_pictures - (shown & views.catalog.is_readable).sum()
        shown[rows[~shown[rows]][:room]] = True
    return shown


def _by_worth(views: Views, cluster: int) -> np.ndarray:
    def varied(rows: np.ndarray) -> list[int]:
        return (rows[~views.catalog.is_repeat[rows]].tolist()) or rows[:1].tolist()

    rows = varied(views.grouping.clusters[cluster])
    parts = [varied(part) for part in views.grouping.finer[cluster]]
    between = np.random.default_rng(0).permutation(rows)[:MOST_OF_A_CLUSTER]
    wanted = [
        *rows[:2],
        rows[-1],
        *rows[:TYPICAL],
        *(part[0] for part in parts),
        *rows[-BORDERLINE:],
        *(row for part in parts for row in part[:TYPICAL]),
        *between.tolist(),
    ]
    return np.array(list(dict.fromkeys(wanted))[:MOST_OF_A_CLUSTER])
