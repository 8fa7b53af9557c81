"""A version's other columns on the page: as an image's facts, as filters, and what is followed."""

from functools import cached_property

import numpy as np
import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.curation.columns import CLASH_PREFIX, carried_columns
from covey.ops.errors import InputError
from covey.ops.images.columns import PLACE_COLUMNS
from covey.ops.images.names import composed
from covey.ops.report import follows
from covey.ops.report.facets import cell_text, facet
from covey.ops.report.record import Json

MOST_COLUMNS = 40  # With their texts' length, this bounds the stored report.
LONGEST_TEXT = 200
MOST_OFFERED = 300  # Of a column's values. Others can be typed.


class Columns:
    """A row for each row of the version's assignments `table`."""

    def __init__(self, answers: Answers, table: pd.DataFrame) -> None:
        self._answers, self._table = answers, table

    @cached_property
    def every(self) -> pd.DataFrame:
        return carried_columns(self._answers.images).dropna(axis=1, how="all")

    @cached_property
    def shown(self) -> pd.DataFrame:
        return self._table.filter(PLACE_COLUMNS).join(self.every.iloc[:, :MOST_COLUMNS])

    @cached_property
    def facets(self) -> dict[str, pd.Categorical]:
        found = {str(name): facet(values) for name, values in self.shown.items() if name != "box"}
        return {name: groups for name, groups in found.items() if np.ptp(groups.codes)}

    @cached_property
    def followed(self) -> dict[str, float]:
        """By the clusters as they were published. The scores speak for the true labels."""
        labels = composed(self._answers.version.settings.labels or "").strip().casefold()
        is_label = self.every.columns.str.casefold().isin([labels, CLASH_PREFIX + labels])
        return follows.shares_explained(self._table, self.every.loc[:, ~is_label])

    @property
    def warning(self) -> str:
        return follows.warning(self.followed)

    def overview(self) -> Json:
        return {
            "followed": list(self.followed.items()),
            "warning": self.warning,
            "can_filter": self._varies,
            "has_boxes": "box" in self._table,
        }

    def facts(self, rows: list[int]) -> list[list[tuple[str, str]]]:
        cells = self.shown.iloc[rows].astype(object).to_numpy()
        return [
            [
                (name, cell_text(value)[:LONGEST_TEXT])
                for name, value in zip(self.shown, row, strict=True)
                if not pd.isna(value)
            ]
            for row in cells
        ]

    def offered(self) -> list[Json]:
        """Each filter, with its commonest values in their own order."""
        filters = []
        for name, groups in self.facets.items():
            counts = pd.Series(groups).value_counts(sort=False)
            common = counts[counts.rank(method="first", ascending=False) <= MOST_OFFERED]
            values = [[text, count] for text, count in common.items() if len(text) <= LONGEST_TEXT]
            filters.append({"name": name, "values": values, "is_whole": len(values) == len(counts)})
        return filters

    def values_of(self, rows: np.ndarray) -> list[list[str | None]]:
        """For each row, what it has for each filter."""
        texts = {
            name: pd.Series(groups[rows]).astype("str") for name, groups in self.facets.items()
        }
        table = pd.DataFrame({name: text.str[:LONGEST_TEXT] for name, text in texts.items()})
        return table.reindex(range(len(rows))).to_numpy(object, na_value=None).tolist()

    def matching(self, wanted: dict[str, str]) -> np.ndarray:
        matches = np.ones(len(self._table), bool)
        for name, text in wanted.items():
            if name not in self.facets:
                raise InputError(f"The images do not differ in a column “{name}”.")
            matches &= self.facets[name] == text
        return matches

    @cached_property
    def _varies(self) -> bool:
        return any(values.nunique(dropna=False) > 1 for _, values in self.shown.items())
