"""Searching on fewer values: a point's outline is its place along the main axes.

Outlines draw up a shortlist for each query, and the whole points put it in order.
"""

import faiss
import numpy as np

from covey.ops.clustering.axes import main_axes
from covey.ops.sampling import spread_sample

SHORTLIST = 48
WANTED_LISTED = 0.985  # Of true neighbors. The lists that are opened lose a few more.
WIDTHS = (96, 128, 160, 192, 256, 384, 512, 768)
LEAST_HELD = 0.8  # Of the squared length. Shorter outlines are not worth a trial.
FITTED_ON = 10_000


def outlined(
    points: np.ndarray, trial: np.ndarray, true: np.ndarray, shortlist: int
) -> tuple[np.ndarray, np.ndarray]:
    """The shortest outlines that list the `true` neighbors of the `trial` rows, and which they do.

    They are `points` themselves if it takes more than half of the values.
    """
    widths = [width for width in WIDTHS if 2 * width <= points.shape[1]]
    if widths:
        sample = points[spread_sample(len(points), FITTED_ON)]
        axes = main_axes(sample, widths[-1])[:, ::-1]
        held = np.square(sample @ axes).sum(axis=0).cumsum() / np.square(sample).sum()
        for width in (width for width in widths if held[width - 1] >= LEAST_HELD):
            outlines = points @ axes[:, :width].copy()
            listed = faiss.knn(outlines[trial], outlines, shortlist, faiss.METRIC_INNER_PRODUCT)[1]
            is_listed = (true[:, :, None] == listed[:, None]).any(axis=2)
            if is_listed.mean() >= WANTED_LISTED:
                return outlines, is_listed
    return points, np.ones(true.shape, bool)


def best_listed(
    points: np.ndarray, queries: np.ndarray, listed: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best rows among those `listed` for each row in `queries`, and their inner products."""
    scores = np.empty(listed.shape, np.float32)
    asking, pointer = points[queries], faiss.swig_ptr
    # NumPy would copy every listed point first. A row of -1 scores minus infinity.
    faiss.fvec_inner_products_by_idx(  # type: ignore[attr-defined]
        *map(pointer, (scores, asking, points, listed)), points.shape[1], *listed.shape
    )
    best = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(listed, best, axis=1), np.take_along_axis(scores, best, axis=1)
