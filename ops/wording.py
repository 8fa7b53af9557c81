"""Counts in words."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counts(table: pd.DataFrame) -> str:
    """Of an assignments table."""
    status = table["status"].value_counts()
    clusters = table["cluster"][table["cluster"] >= 0].nunique()
    parts = [f"{counted(status.get('clustered', 0), 'image')} in {counted(clusters, 'cluster')}"]
    parts += [
        f"{status[kind]:,} {kind}"
        for kind in ("unknown", "excluded", "unreadable")
        if kind in status
    ]
    return ", ".join(parts)
