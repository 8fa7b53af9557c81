"""A source's other columns, which the images table carries along and no stage learns from."""

import json
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from covey.ops.errors import InputError
from covey.ops.images.names import composed
from covey.ops.store.urls import without_credentials

PREFIX = "column:"
PLACE_COLUMNS = ("frame_seconds", "box")  # They tell apart the rows of one file.
# Whole numbers stay whole where some are missing.
NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


def places_in_files(images: pd.DataFrame) -> pd.DataFrame:
    """No column if a path is enough to tell a row. Else its box or time, and its id."""
    places = images.filter(PLACE_COLUMNS)
    return places.assign(image_id=images["image_id"]) if len(places.columns) else places


def source_columns(images: pd.DataFrame) -> pd.DataFrame:
    """Those of an images table, under their own names."""
    names = [name for name in images if name.startswith(PREFIX)]
    return images[names].rename(columns=lambda name: name.removeprefix(PREFIX))


def is_plain(kind: pa.DataType) -> bool:
    """Whether a cell is one value that a spreadsheet could show."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return is_text(kind) or pa.types.is_primitive(kind) or pa.types.is_decimal(kind)


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def plain_columns(table: pa.Table) -> pd.DataFrame:
    """Hugging Face stores classes as numbers, with their names in the table's metadata."""
    features = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = features.get("info", {}).get("features", {})
    columns = {}
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if pa.types.is_integer(values.type) and values.type != pa.uint64():
            values = values.cast(pa.int64())
        column = values.to_pandas(types_mapper=NULLABLE.get)
        if isinstance(feature := features.get(name), dict) and feature.get("names"):
            classes = {-1: None, **dict(enumerate(feature["names"]))}
            column = pd.Series([classes.get(id_, id_) for id_ in values.to_pylist()], dtype="str")
        columns[name] = column
    return pd.DataFrame(columns, pd.RangeIndex(len(table)))


def uniform(cells: pd.Series) -> pd.Series:
    """In one type that Parquet can hold: text, if they are of several."""
    if pd.api.types.is_float_dtype(cells):
        return cells.astype(cells.dtype.type)
    if not pd.api.types.is_object_dtype(cells):
        return cells
    try:
        values = pa.array(cells, from_pandas=True)
    except pa.ArrowException, OverflowError:
        return cells.map(str, na_action="ignore").astype("str")
    return values.to_pandas(types_mapper=NULLABLE.get).set_axis(cells.index)


def unsigned(cells: pd.Series) -> pd.Series:
    """Without the credentials in any URLs."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return cells
    urls = cells[cells.str.contains("://", regex=False, na=False)]
    return cells.mask(cells.index.isin(urls.index), urls.map(without_credentials))


def column_named(wanted: str, names: Sequence[str]) -> str | None:
    """Whatever its case, its spaces and the form of its accents."""
    if wanted in names:
        return wanted
    return next((name for name in names if spelling(name) == spelling(wanted)), None)


def require_column(wanted: str, names: Sequence[str], table: str) -> str:
    if (name := column_named(wanted, names)) is None:
        raise InputError(f"{table} has no column {wanted!r}. Its columns are: {', '.join(names)}.")
    return name


def spelling(name: str) -> str:
    return composed(name).strip().lower()
