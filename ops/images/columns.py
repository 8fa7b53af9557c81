"""A source's other columns, which the images table carries along and no stage learns from."""

import json

import pandas as pd
import pyarrow as pa

PREFIX = "column:"
PLACE_COLUMNS = ("frame_seconds", "box")  # They tell apart the rows of one file.
# Whole numbers stay whole where some are missing.
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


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
