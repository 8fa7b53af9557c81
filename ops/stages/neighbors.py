"""Stage 4: each image's nearest neighbors, and the picture that it nearly copies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save_file

from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.search import is_exact, recall, uses_gpu
from covey.ops.clustering.space import Centered, Space, halved_if_large
from covey.ops.encoders.embedding import Encoder
from covey.ops.stages.run import Run
from covey.ops.store.outputs import Facts, Output
from covey.ops.store.vectors import column_matrix, list_column

CODE_VERSION = 4
SPACE_FILE = "space.safetensors"
LISTS = ("neighbors", "plain_neighbors", "plain_similarities")


def build(run: Run) -> Output:
    embeddings = run.input("embeddings")

    def make(folder: Path) -> Facts:
        ids = pd.Index(embeddings.table()["image_id"])
        vectors, sketches = _vectors_and_sketches(run, ids)
        hood = Neighborhood.of(vectors, _originals(run, ids, vectors, sketches))
        run.neighborhoods[embeddings.facts["vectors"]] = hood, ids
        _save(folder, hood, ids)
        return {
            "rows": len(ids),
            "near_copies": len(ids) - len(hood),
            "neighbors_each": hood.neighbors.shape[1],
            "mean_similarity": round(float(hood.plain_similarities.mean()), 4),
            "search": f"{'exact' if is_exact(len(hood)) else 'approximate'}, "
            f"on the {'GPU' if uses_gpu() else 'CPU'}",
            "recall": 1.0 if is_exact(len(hood)) else round(recall(hood.points, hood.neighbors), 4),
        }

    return run.build("neighbors", [CODE_VERSION, embeddings.facts["vectors"]], make)


def neighborhood(run: Run) -> tuple[Neighborhood, pd.Index]:
    """The run's neighborhood, and the image id of each of its input vectors."""
    output = run.input("neighbors")
    key = Output.open(run.collection.stage_path("embeddings", run.latest["embeddings"])).facts[
        "vectors"
    ]
    if key not in run.neighborhoods:
        table = pq.read_table(output.file("neighbors.parquet"))
        ids = pd.Index(table["image_id"].to_pandas())
        rows, node_of = np.unique(table["original"].to_numpy(), return_inverse=True)
        space = Space.from_arrays(load_file(output.file(SPACE_FILE)))
        neighbors, plain, similarities = (column_matrix(table[name])[rows] for name in LISTS)
        lists = node_of[neighbors], node_of[plain], similarities
        del table, neighbors, plain
        centered = Centered(space, _vectors_and_sketches(run, ids)[0], rows)
        hood = Neighborhood(space, rows, node_of, centered, centered.stretched(space), *lists)
        run.neighborhoods[key] = hood, ids
    return run.neighborhoods[key]


def _vectors_and_sketches(run: Run, ids: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    embedded = Encoder(run.input("encoder").path).stored(ids)
    return halved_if_large(embedded.vectors), embedded.sketches


def _originals(
    run: Run, ids: pd.Index, vectors: np.ndarray, sketches: np.ndarray
) -> np.ndarray | None:
    if run.source.holds_vectors:
        return None
    from covey.ops.clustering.near_copies import find_originals
    from covey.ops.images.comparisons import Comparisons

    memory = run.collection.path / "comparisons.parquet"
    pictures = Comparisons(run.source, run.input("images").table(), ids, memory)
    return find_originals(vectors, sketches, pictures)


def _save(folder: Path, hood: Neighborhood, ids: pd.Index) -> None:
    """Images are named by their row in this same table, which is a tenth the size of ids."""
    rows = hood.rows.astype(np.int32)
    lists = rows[hood.neighbors], rows[hood.plain_neighbors], hood.plain_similarities
    columns = {
        name: list_column(values[hood.node_of]) for name, values in zip(LISTS, lists, strict=True)
    }
    table = pa.table({"image_id": pa.array(ids), "original": rows[hood.node_of], **columns})
    pq.write_table(table, folder / "neighbors.parquet")
    save_file(hood.space.arrays(), folder / SPACE_FILE)
