"""Each image's nearest neighbors, and the picture that it nearly copies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save_file

from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.search import is_exact, recall, uses_gpu
from covey.ops.clustering.space import Centered, Space, halved_if_large
from covey.ops.encoders.vectors import column_matrix, list_column
from covey.ops.stages.handles import Embeddings, Neighbors, Pictures
from covey.ops.stages.store import Work, stage
from covey.ops.store.files import file_digest
from covey.ops.store.outputs import Facts

SPACE_FILE = "space.safetensors"
LISTS = ("neighbors", "plain_neighbors", "plain_similarities")
# The last one used, by the digest of its table. Several stages need it, and it is slow to load.
_loaded: dict[tuple[str, str], tuple[Neighborhood, pd.Index]] = {}


@stage(Neighbors, version=7)
def mine_neighbors(work: Work, pictures: Pictures, embeddings: Embeddings) -> Facts:
    forget_neighborhood()
    embedded = embeddings.load()
    ids, vectors, sketches = embedded.ids, halved_if_large(embedded.vectors), embedded.sketches
    del embedded
    originals = None
    if not (source := pictures.source).holds_vectors:
        from covey.ops.clustering.near_copies import find_originals
        from covey.ops.images.comparisons import Comparisons

        files = Comparisons(source, pictures.rows_of(ids), ids, work.caches / "comparisons.parquet")
        originals = find_originals(vectors, sketches, files)
    neighborhood = Neighborhood.of(vectors, originals)
    _save(work.folder, neighborhood, ids)
    _loaded[embeddings.identity, file_digest(work.folder / "neighbors.parquet")] = neighborhood, ids
    return {
        "rows": len(ids),
        "near_copies": len(ids) - len(neighborhood),
        "neighbors_each": neighborhood.neighbors.shape[1],
        "mean_similarity": round(float(neighborhood.plain_similarities.mean()), 4),
        "search": f"{'exact' if is_exact(len(neighborhood)) else 'approximate'}, "
        f"on the {'GPU' if uses_gpu() else 'CPU'}",
        "recall": 1.0
        if is_exact(len(neighborhood))
        else round(recall(neighborhood.points, neighborhood.neighbors), 4),
    }


def load_neighborhood(embeddings: Embeddings, stored: Neighbors) -> tuple[Neighborhood, pd.Index]:
    """The neighborhood, and the image id of each of its input vectors."""
    key = embeddings.identity, stored.files["neighbors.parquet"]
    if found := _loaded.get(key):
        return found
    forget_neighborhood()
    table = pq.read_table(stored.file("neighbors.parquet"))
    ids = pd.Index(table["image_id"].to_pandas())
    rows, node_of = np.unique(table["original"].to_numpy(), return_inverse=True)
    space = Space.from_arrays(load_file(stored.file(SPACE_FILE)))
    neighbors, plain, similarities = (column_matrix(table[name])[rows] for name in LISTS)
    lists = node_of[neighbors], node_of[plain], similarities
    del table, neighbors, plain
    centered = Centered(space, halved_if_large(embeddings.load().vectors), rows)
    neighborhood = Neighborhood(space, rows, node_of, centered, centered.stretched(space), *lists)
    return _loaded.setdefault(key, (neighborhood, ids))


def forget_neighborhood() -> None:
    _loaded.clear()


def _save(folder: Path, neighborhood: Neighborhood, ids: pd.Index) -> None:
    """Images are named by their row in this same table, which is a tenth the size of ids."""
    rows = neighborhood.rows.astype(np.int32)
    lists = (
        rows[neighborhood.neighbors],
        rows[neighborhood.plain_neighbors],
        neighborhood.plain_similarities,
    )
    columns = {
        name: list_column(values[neighborhood.node_of])
        for name, values in zip(LISTS, lists, strict=True)
    }
    table = pa.table({"image_id": pa.array(ids), "original": rows[neighborhood.node_of], **columns})
    pq.write_table(table, folder / "neighbors.parquet", compression="zstd")
    save_file(neighborhood.space.arrays(), folder / SPACE_FILE)
