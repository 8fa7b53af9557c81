"""WebDataset's side files, such as `0001.cls` and `0001.json` beside `0001.jpg`, as columns."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

import pandas as pd

from covey.ops.images.columns import uniform

SUFFIXES = (".cls", ".cls2", ".class", ".label", ".id", ".txt", ".text", ".caption", ".json")
MOST_BYTES = 2**16
MOST_COLUMNS = 100
MOST_VIEWS = 8  # Images that share a key. Names such as 2024.01.05.jpg only seem to.


def is_side_file(name: str, size: int) -> bool:
    return name.lower().endswith(SUFFIXES) and size <= MOST_BYTES


def side_columns(images: list[str | None], side_files: dict[str, bytes]) -> pd.DataFrame:
    """A row for each name in `images`."""
    by_stem, by_key = defaultdict(list), defaultdict(list)
    for row, image in enumerate(images):
        if image:
            by_stem[image.rpartition(".")[0]].append(row)
            by_key[_key(image)].append(row)
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for name, data in side_files.items():
        stem, _, title = name.rpartition(".")
        if not (rows := by_stem.get(stem)):
            rows, title = by_key.get(_key(name), []), name.removeprefix(f"{_key(name)}.")
        if 0 < len(rows) <= MOST_VIEWS:
            for column, value in _values(title, data).items():
                columns[column] |= dict.fromkeys(rows, value)
    fullest = Counter({name: len(cells) for name, cells in columns.items()})
    return pd.DataFrame(
        {
            name: uniform(pd.Series(columns[name], dtype=object).reindex(range(len(images))))
            for name, _ in fullest.most_common(MOST_COLUMNS)
        },
        pd.RangeIndex(len(images)),
    )


def _key(name: str) -> str:
    """Up to the first dot of its last part."""
    folder, slash, last = name.rpartition("/")
    return folder + slash + last.partition(".")[0]


def _values(title: str, data: bytes) -> dict[str, Any]:
    text = data.decode("utf-8-sig", "replace").strip()
    if not title.lower().endswith("json"):
        return {title: text or None}
    with suppress(ValueError, RecursionError):
        # Half of a surrogate pair, as in a caption that was cut short, cannot be stored.
        record = json.loads(
            json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        )
        record = record if isinstance(record, dict) else {title: record}
        return {key: value for key, value in record.items() if not isinstance(value, dict | list)}
    return {}
