"""Which of one partition's clusters are which of another's, by the members that they share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

LEAST_SHARE = 0.25  # Of its members, for a cluster to count as the continuation of another.


def shared_members(before: np.ndarray, after: np.ndarray) -> pd.DataFrame:
    """Counts by earlier cluster (rows) and later cluster (columns). -1 is no cluster."""
    both = pd.DataFrame({"before": before, "after": after})[(before >= 0) & (after >= 0)]
    return both.value_counts().unstack(fill_value=0).sort_index().sort_index(axis=1)


def inherited_ids(before: np.ndarray, after: np.ndarray, preferred: set[int]) -> dict[int, int]:
    """The earlier id for each later cluster that has one, such that most images keep their id.

    When two clusters become one, a `preferred` id (one with a name) outlives the other.
    """
    counts = shared_members(before, after)
    if counts.empty:
        return {}
    shared = counts.to_numpy(float)
    mostly_went = shared > shared.sum(axis=1, keepdims=True) / 2
    mostly_went &= shared >= LEAST_SHARE * shared.sum(axis=0)
    # A few strays in common do not make two clusters the same one.
    alike = shared >= LEAST_SHARE * np.minimum(shared.sum(axis=1)[:, None], shared.sum(axis=0))
    worth = alike * shared + (mostly_went & counts.index.isin(preferred)[:, None]) * shared.sum()
    from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

    pairs = zip(*linear_sum_assignment(worth, maximize=True), strict=True)
    return {
        int(counts.columns[new]): int(counts.index[old]) for old, new in pairs if worth[old, new]
    }


@dataclass(frozen=True)
class Changes:
    """How a version differs from the one that was published before it."""

    added: int
    removed: int
    moved: int
    born: list[int]  # New clusters, mostly of images that had none.
    split: list[tuple[int, int]]  # A cluster, and the new one that left it.
    merged: list[tuple[int, int]]  # A cluster that ended, and the one that took most of it.
    retired: list[int]  # Clusters that ended with their members gone or scattered.

    @classmethod
    def between(cls, before: pd.Series, after: pd.Series) -> Changes:
        """Both hold clusters by image id."""
        earlier = before.reindex(after.index, fill_value=-1).to_numpy()
        counts = shared_members(earlier, after.to_numpy())
        born, split, merged, retired = [], [], [], []
        sizes_before, sizes_after = before.value_counts(), after.value_counts()
        for new in sorted(set(sizes_after.index) - set(sizes_before.index) - {-1}):
            if new in counts.columns and 2 * counts[new].max() > sizes_after[new]:
                split.append((int(counts[new].idxmax()), int(new)))
            else:
                born.append(int(new))
        for old in sorted(set(sizes_before.index) - set(sizes_after.index) - {-1}):
            if old in counts.index and 2 * counts.loc[old].max() > sizes_before[old]:
                merged.append((int(old), int(counts.loc[old].idxmax())))
            else:
                retired.append(int(old))
        return cls(
            len(after.index.difference(before.index)),
            len(before.index.difference(after.index)),
            int(((earlier >= 0) & (earlier != after.to_numpy())).sum()),
            born,
            split,
            merged,
            retired,
        )

    def __str__(self) -> str:
        images = {"added": self.added, "removed": self.removed, "moved": self.moved}
        clusters = {
            "born": list(map(str, self.born)),
            "split": [f"{new} from {old}" for old, new in self.split],
            "merged": [f"{old} into {new}" for old, new in self.merged],
            "retired": list(map(str, self.retired)),
        }
        parts = [", ".join(f"{count} {verb}" for verb, count in images.items() if count)]
        for verb, items in clusters.items():
            if items:
                more = f" and {len(items) - 6} more" if len(items) > 6 else ""
                parts.append(f"{verb}: cluster {', '.join(items[:6])}{more}")
        return "; ".join(filter(None, parts)) or "no image changed cluster"
