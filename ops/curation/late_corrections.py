"""Corrections made while a run was at work, about clusters that the run may have ended."""

import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.curation.members import are_among


def clusters_to_keep(answers: Answers, candidate: pd.Series, seen: int) -> pd.Series:
    """The published cluster of each image that must not take the `candidate`'s.

    The candidate knew the first `seen` corrections. The later ones apply on top of it, and they
    mean what the person meant only if the clusters that they speak of are still there.
    """
    late = [entry for position, entry in answers.log.in_force().items() if position >= seen]
    if not late:
        return candidate[:0]
    before = Answers(answers.collection, answers.version, seen).found["cluster"]
    before = before[are_among(before.index, candidate.index[candidate >= 0])]
    differs = before != candidate[before.index]
    kept_share = (~differs).groupby(before).mean()
    kept = set()
    for entry in late:
        if entry.kind in ("merge", "split"):
            kept |= {entry.cluster, *entry.sources}
        else:
            targets = {entry.cluster, *entry.answers.values()} - {-1}
            kept |= {target for target in targets if kept_share.get(target, 1) <= 0.5}
    return before[before.isin(kept) & differs]
