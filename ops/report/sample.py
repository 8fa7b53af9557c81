"""Which files the stored report shows. Their number has a cap, so its size has one too."""

import numpy as np

from covey.ops.report.views import BORDERLINE, TYPICAL, Views

MOST_PICTURES = 1200
MOST_OF_A_CLUSTER = 80
MOST_OF_A_LIST = {"unknown": 48, "duplicates": 48, "unreadable": 500}


def sample(views: Views) -> np.ndarray:
    """A mask over the files. Clusters take turns, so that each has its most telling ones."""
    shown = np.zeros(len(views.catalog), bool)
    shown[[row for row, _ in views.doubtful]] = True
    for name, most in MOST_OF_A_LIST.items():
        shown[views.lists[name][:most]] = True
    wishes = [_by_worth(views, cluster) for cluster in views.grouping.clusters]
    if wishes:
        turns = np.concatenate([np.arange(len(rows)) for rows in wishes])
        rows = np.concatenate(wishes)[np.argsort(turns, kind="stable")]
        room = MOST_PICTURES - (shown & views.catalog.is_readable).sum()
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
