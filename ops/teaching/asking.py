"""Which images are most worth a person's answer."""

import numpy as np

from covey.ops.teaching.linear import Sample, directions_of, likeness

FIRST_FOR_EACH_CLASS = 2  # Until then a margin says little, and typical images teach more.
MOST_TYPICAL = 300  # Each takes a pass over all pairs of the sample. The rest are taken in order.
CANDIDATES_FOR_EACH, MOST_CANDIDATES = 4, 2000
TOO_ALIKE = 0.7  # A likeness at which one answer does for two images.


def most_helpful(
    sample: Sample,
    sampled: np.ndarray,
    vectors: np.ndarray,
    answered: np.ndarray,
    is_open: np.ndarray,
    *,
    unseen: np.ndarray,
    margins: np.ndarray | None,
    classes: int,
    count: int,
) -> np.ndarray:
    """Rows of `vectors`: typical ones, one of each `unseen` cluster, then the least certain.

    `sampled` has the row of each image of the sample, or -1. `answered` are vectors.
    """
    is_open, count = is_open.copy(), min(count, is_open.sum())
    wanted = count if margins is None else FIRST_FOR_EACH_CLASS * classes - len(answered)
    herd, chosen = _Herd(sample, answered), list[int]()
    while len(chosen) < min(count, MOST_TYPICAL):
        candidates = (sampled >= 0) & is_open[sampled]
        if len(chosen) >= wanted:
            seen = [-1, *unseen[chosen].tolist()]
            candidates &= ~np.isin(unseen[sampled], seen)
        if not candidates.any():
            break
        chosen.append(sampled[herd.next(candidates)])
        is_open[chosen[-1]] = False
    rest, missing = np.flatnonzero(is_open), count - len(chosen)
    if margins is not None and missing:
        rest = rest[np.argsort(margins[rest], kind="stable")]
        best = rest[: min(CANDIDATES_FOR_EACH * missing, MOST_CANDIDATES)]
        order = _repeats_last(directions_of(sample.features.of(vectors[best])))
        rest[: len(best)] = best[order]
    return np.r_[chosen, rest[:missing]].astype(int)


class _Herd:
    """MaxHerding: each next image stands for most of those that are unlike any answered one."""

    def __init__(self, sample: Sample, answered: np.ndarray) -> None:
        self._sample, self._answered = sample, answered
        self._covered: np.ndarray | None = None

    def next(self, candidates: np.ndarray) -> int:
        sample, rows = self._sample, np.flatnonzero(candidates)
        if self._covered is None:
            alike = likeness(sample.directions, directions_of(sample.features.of(self._answered)))
            self._covered = alike.max(axis=1, initial=0)
        covering = sample.likeness[rows]
        gains = np.maximum(covering, self._covered, out=covering).sum(axis=1)
        best = int(rows[gains.argmax()])
        self._covered = np.maximum(self._covered, sample.likeness[best])
        return best


def _repeats_last(rows: np.ndarray) -> np.ndarray:
    """An order for directions that are sorted best first."""
    are_alike, is_repeat = likeness(rows, rows) > TOO_ALIKE, np.zeros(len(rows), bool)
    for place in range(len(rows)):
        if not is_repeat[place]:
            is_repeat[place + 1 :] |= are_alike[place, place + 1 :]
    return np.argsort(is_repeat, kind="stable")
