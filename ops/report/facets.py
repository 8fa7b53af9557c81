"""A column's values as groups that can be named: each value, or ranges of numbers and times."""

from contextlib import suppress

import numpy as np
import pandas as pd

MOST_SINGLE_VALUES = 32
RANGES = 12


def facet(values: pd.Series) -> pd.Categorical:
    """Its categories are texts, in order. Ranges hold about as many rows as one another."""
    codes, distinct = pd.factorize(values.replace("", None), sort=True)
    if len(distinct) <= MOST_SINGLE_VALUES or (ranks := _ranks(distinct)) is None:
        return pd.Categorical.from_codes(codes, _unique(list(map(cell_text, distinct))))
    order = np.argsort(ranks, kind="stable")
    counts = np.bincount(codes[codes >= 0])[order]
    turns = (counts.cumsum() - counts) * RANGES // counts.sum()
    _, firsts, range_of = np.unique(turns, return_index=True, return_inverse=True)
    ends = zip(order[firsts], order[np.r_[firsts[1:], len(order)] - 1], strict=True)
    names = [" to ".join(dict.fromkeys(cell_text(distinct[at]) for at in end)) for end in ends]
    by_code = np.r_[range_of[np.argsort(order)], -1]
    return pd.Categorical.from_codes(by_code[codes], _unique(names))


def cell_text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.7g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def _ranks(distinct: pd.Index) -> np.ndarray | None:
    """Of values that have an order. A CSV file's numbers and times come as text."""
    if distinct.dtype != "str":
        return np.arange(len(distinct))
    with suppress(ValueError, OverflowError):
        return np.asarray(pd.to_numeric(distinct), float)
    with suppress(ValueError, OverflowError):
        return np.asarray(pd.to_datetime(distinct, format="ISO8601", utc=True).asi8)
    return None


def _unique(names: list[str]) -> pd.Index:
    """Numbers that are very close can be written alike."""
    texts = pd.Series(names, dtype="str")
    if texts.is_unique:
        return pd.Index(texts)
    return pd.Index(texts + texts.groupby(texts).cumcount().map(" ({})".format).replace(" (0)", ""))
