"""A table or list that a program gives as a source. Its collection keeps it as Parquet, so that
schedules, the review page and other machines can read it too."""

import io
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from covey.ops.errors import InputError
from covey.ops.images.columns import is_text
from covey.ops.images.entries import as_text
from covey.ops.images.tables import BATCH_BYTES, FOLDER_KEY
from covey.ops.store.collection import Collection
from covey.ops.store.files import file_digest, partial_name, seal
from covey.ops.store.home import home
from covey.ops.store.urls import without_credentials

LOCATION = re.compile(r"table:([\w.-]+)/([0-9a-f]{32})")


def keep_table(given: Any, name: str | None, check: Callable[[Path], object]) -> tuple[str, str]:
    """The collection's name and the source's location. Only what passes `check` is kept."""
    table = _as_table(given)
    table = table.replace_schema_metadata(
        {key: value for key, value in (table.schema.metadata or {}).items() if key != b"pandas"}
        | {FOLDER_KEY: os.fsencode(os.getcwd())}
    )
    home().mkdir(parents=True, exist_ok=True)
    partial = partial_name(home() / "table.parquet")
    try:
        rows = max(1, len(table) * BATCH_BYTES // max(table.nbytes, BATCH_BYTES))
        pq.write_table(table, partial, row_group_size=rows)
        try:
            check(partial)
        except InputError as error:
            raise InputError(str(error).replace(str(partial.resolve()), "The table")) from None
        digest = file_digest(partial)[:32]
        collection = Collection(name or f"table-{digest[:8]}")
        file = collection.tables / f"{digest}.parquet"
        if not file.exists() or file_digest(file)[:32] != digest:
            file.parent.mkdir(parents=True, exist_ok=True)
            seal(partial, partial.stat().st_mode)
            partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
    return collection.name, f"table:{collection.name}/{digest}"


def kept_file(location: str) -> Path | None:
    """It is found through the home, which may have been moved."""
    parts = LOCATION.fullmatch(location)
    return Collection(parts[1]).tables / f"{parts[2]}.parquet" if parts else None


def _as_table(given: Any) -> pa.Table:
    if isinstance(given, Mapping):
        given = pd.DataFrame(dict(given))
    if isinstance(given, pd.DataFrame):
        levels = [name for name in given.index.names if name and name not in given]
        frame = given.reset_index(levels) if levels else given
        table = pa.table([_array(cells) for _, cells in frame.items()], list(map(str, frame)))
    elif hasattr(given, "__arrow_c_stream__") and hasattr(given, "schema"):
        table = pa.table(given)
    elif isinstance(given, Iterable) and not isinstance(given, bytes):
        items = given.to_pylist() if isinstance(given, pa.Array | pa.ChunkedArray) else list(given)
        cells = _array(pd.Series(items, dtype=object))
        is_vectors = pa.types.is_list(cells.type)
        table = pa.table(
            {"path" if is_text(cells.type) else "embedding" if is_vectors else "image": cells}
        )
    else:
        raise InputError(
            f"Cannot use a {type(given).__name__} as a source. "
            "Give a path, a DataFrame, a pyarrow table or a list of paths."
        )
    if not len(table):
        raise InputError("The source has no rows. Give a table or list with some images.")
    for position, column in enumerate(table.columns):
        chunks = list(map(_masked, column.chunks))
        table = table.set_column(position, table.field(position).name, pa.chunked_array(chunks))
    return table


def _masked(cells: pa.Array) -> pa.Array:
    """Without the credentials of any URL, also in cells such as `{bytes, path}`."""
    if is_text(cells.type):
        texts = [text and without_credentials(text) for text in cells.to_pylist()]
        return pa.array(texts, pa.string())
    if pa.types.is_struct(cells.type) and cells.type.num_fields:
        parts = list(map(_masked, cells.flatten()))
        return pa.StructArray.from_arrays(parts, cells.type.names, mask=cells.is_null())
    return cells


def _array(cells: pd.Series) -> pa.Array:
    if pd.api.types.is_object_dtype(cells):
        cells = pd.Series(list(map(_storable, cells)), dtype=object)
    kind = cells.cat.categories.dtype if cells.dtype == "category" else cells.dtype
    if not isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):  # Parquet has no plain form.
        with suppress(pa.ArrowException, OverflowError):
            values = pa.array(cells, from_pandas=True)
            # It refuses some types, such as that of an empty dict.
            pq.write_table(pa.table({"cells": values[:1]}), pa.BufferOutputStream())
            return values
    texts = cells.astype(object).map(str, na_action="ignore").astype("str")
    return pa.array(texts, pa.string(), from_pandas=True)


def _storable(cell: Any) -> Any:
    if isinstance(cell, os.PathLike | str):
        return as_text(os.fspath(cell))
    if isinstance(cell, Image.Image):
        cell.save(buffer := io.BytesIO(), "TIFF" if cell.mode in ("CMYK", "F", "I") else "PNG")
        return buffer.getvalue()
    return np.asarray(cell) if hasattr(cell, "__array__") and np.ndim(cell) else cell
