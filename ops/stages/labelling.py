"""The stored form of a head and its answers, which `clusters` and `classifier` both output."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.report.thumbnails import save_contact_sheet
from covey.ops.stages.run import Run
from covey.ops.store.outputs import Output

HEAD_FILE = "head.safetensors"


@dataclass(frozen=True)
class Labelling:
    """`labels` has a row of `head` for each node. Row i of the head is cluster `cluster_ids[i]`."""

    head: Head
    cluster_ids: np.ndarray
    labels: np.ndarray

    @property
    def clusters(self) -> np.ndarray:
        return self.cluster_ids[self.labels]

    def save(self, path: Path, hood: Neighborhood, ids: pd.Index, **by_node: np.ndarray) -> None:
        """A table at `path` with a row for each image, near-copies too, and the head beside it."""
        columns = {"cluster": self.clusters, **by_node}
        by_image = {name: values[hood.node_of] for name, values in columns.items()}
        pd.DataFrame({"image_id": ids, **by_image}).to_parquet(path)
        save_file({**self.head.arrays(), "cluster_ids": self.cluster_ids}, path.parent / HEAD_FILE)

    @classmethod
    def load(cls, output: Output, hood: Neighborhood) -> tuple[Labelling, pd.DataFrame]:
        """With the table's rows for the nodes."""
        arrays = load_file(output.file(HEAD_FILE))
        nodes = output.table().iloc[hood.rows]
        labels = pd.Index(arrays["cluster_ids"]).get_indexer(nodes["cluster"])
        return cls(Head.from_arrays(arrays), arrays["cluster_ids"], labels), nodes


def save_best_of_each(
    folder: Path, run: Run, ids: pd.Index, clusters: np.ndarray, merit: np.ndarray
) -> None:
    """A contact sheet with a row for each of the largest clusters."""
    table = pd.DataFrame({"image_id": ids, "cluster": clusters, "merit": merit})
    largest = table["cluster"][table["cluster"] >= 0].value_counts().index[:10]
    rows = [
        table[table["cluster"] == cluster].nlargest(10, "merit")["image_id"].tolist()
        for cluster in sorted(largest)
    ]
    save_contact_sheet(folder, run.source, run.input("images").table(), rows)
