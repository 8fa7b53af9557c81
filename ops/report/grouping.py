"""Today's clusters as arrays: their members from typical to doubtful, and the other levels."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csc_matrix

from covey.ops.clustering.space import unit
from covey.ops.curation.answers import Answers
from covey.ops.report.catalog import Catalog

SMALLEST_PART = 3  # Fewer are images that were moved in from another cluster's part.


class Grouping:
    """Arrays have a value for each file. Groups hold rows of files, the most typical first."""

    def __init__(self, answers: Answers, catalog: Catalog) -> None:
        self.catalog, self._members = catalog, answers.members
        self.cluster = self._by_file("cluster", -1)
        self.confidence = np.where(self.cluster >= 0, self._by_file("confidence", 0.0), 0.0)
        self.is_excluded = self._by_file("is_excluded", False)
        clusters, points = self._members["cluster"].to_numpy(), catalog.atlas.points
        count = len(clusters)
        # A row for each cluster id, and a last one that -1 indexes.
        slots = clusters.max() + 2
        membership = csc_matrix(
            (np.ones(count, np.float32), clusters % slots, np.arange(count + 1)), (slots, count)
        )
        self.centers = unit(membership @ points)
        self.closeness = np.einsum("ij,ij->i", points, self.centers[clusters])[catalog.member]

    @cached_property
    def clusters(self) -> dict[int, np.ndarray]:
        """The largest first."""
        groups = self._groups(self.cluster)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    @cached_property
    def coarser(self) -> list[list[int]]:
        """Families of whole clusters, the largest first."""
        level, families = self._by_file("coarser", -1), dict[int, list[int]]()
        for cluster, rows in self.clusters.items():
            known = level[rows][level[rows] >= 0]
            family = int(np.bincount(known).argmax()) if len(known) else -1 - cluster
            families.setdefault(family, []).append(cluster)
        return sorted(families.values(), key=lambda ids: -sum(len(self.clusters[i]) for i in ids))

    @cached_property
    def finer(self) -> dict[int, list[np.ndarray]]:
        """Each cluster's parts, the largest first."""
        level, finer = self._by_file("finer", -1), {}
        for cluster, rows in self.clusters.items():
            part = self._with_strays_placed(rows, level[rows])
            finer[cluster] = [rows[part == one] for one in pd.Series(part).value_counts().index]
        return finer

    def nearest_clusters(self, cluster: int) -> list[tuple[int, float]]:
        """Every other cluster, and the cosine between its center and this one's."""
        others = [other for other in self.clusters if other != cluster]
        similarities = (self.centers[others] @ self.centers[cluster]).tolist()
        return sorted(zip(others, similarities, strict=True), key=lambda pair: -pair[1])

    def _with_strays_placed(self, rows: np.ndarray, part: np.ndarray) -> np.ndarray:
        """Images that were moved or placed here join the nearest of the cluster's own parts."""
        sizes = pd.Series(part).value_counts()
        parts = sizes.index[(sizes >= SMALLEST_PART) & (sizes.index >= 0)].to_numpy()
        if not len(parts):
            return np.zeros_like(part)
        points = self.catalog.atlas.points[self.catalog.member[rows]]
        centers = unit(np.stack([points[part == one].mean(axis=0) for one in parts]))
        return np.where(np.isin(part, parts), part, parts[(points @ centers.T).argmax(axis=1)])

    def _groups(self, labels: np.ndarray) -> dict[int, np.ndarray]:
        # Confidence alone would tie at the top, where it is 1 for most of a clean cluster.
        typicality = self.confidence + self.closeness
        order = np.argsort(8 * labels - typicality)
        sizes = np.bincount(labels + 1)
        groups = np.split(order, sizes.cumsum()[:-1])[1:]
        return {label: rows for label, rows in enumerate(groups) if len(rows)}

    def _by_file(self, column: str, blank: float) -> np.ndarray:
        values = self._members[column].to_numpy()[self.catalog.member]
        return np.where(self.catalog.is_readable, values, blank)
