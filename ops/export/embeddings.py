"""A source's vectors as a Parquet file, which is itself a valid source."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.machine import Machine
from covey.ops.encoders.vectors import list_column
from covey.ops.errors import InputError
from covey.ops.export.uploads import Target, writing
from covey.ops.export.written import remember_columns
from covey.ops.images.columns import PLACE_COLUMNS
from covey.ops.images.entries import require_images
from covey.ops.images.sources import open_source
from covey.ops.settings import TRAINED_ENCODERS, Settings

ROWS_AT_ONCE = 65_536


def write_embeddings(
    settings: Settings, path: Target, machine: Machine
) -> tuple[int, pd.DataFrame]:
    """Write a row for each readable image. Returns their number, and the others with reasons."""
    source = open_source(settings)
    if source.holds_vectors:
        raise InputError(f"{source.location} already holds vectors. Give a source of images.")
    if settings.encoder in TRAINED_ENCODERS:
        raise InputError(
            f"{settings.encoder} is trained by `covey run`. "
            "Give --encoder the folder that `covey explain` then shows as the encoder."
        )
    images = source.scan()
    require_images(source, images)
    embedded, failures, _ = Encoder(ready_encoder(settings, machine)).embed_new(
        source, images, machine
    )
    images["reason"] = images["reason"].fillna(images["image_id"].map(failures).astype("str"))
    require_images(source, images)
    readable = images[images["reason"].isna()]
    vector = pa.list_(pa.float32(), embedded.vectors.shape[1])
    schema = pa.schema({"path": pa.string(), "image_id": pa.string(), "embedding": vector})
    places = pa.Table.from_pandas(readable.filter(PLACE_COLUMNS), preserve_index=False)
    schema = pa.schema([*schema, *places.schema])
    with writing(path) as partial, pq.ParquetWriter(partial, schema) as writer:
        remember_columns(path, schema.names)
        for start in range(0, len(readable), ROWS_AT_ONCE):
            rows = readable.iloc[start : start + ROWS_AT_ONCE]
            vectors = embedded.vectors[embedded.ids.get_indexer(rows["image_id"])]
            columns = [rows["path"].tolist(), rows["image_id"].tolist(), list_column(vectors)]
            columns += places.slice(start, ROWS_AT_ONCE).columns
            writer.write_table(pa.table(columns, schema=schema))
    return len(readable), images.loc[images["reason"].notna(), ["path", "reason"]]
