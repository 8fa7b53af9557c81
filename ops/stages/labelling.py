"""The stored form of a head and its answers, which `clusters` and `classifier` both output."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.store.outputs import Output, save_table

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

    def save(
        self, path: Path, neighborhood: Neighborhood, ids: pd.Index, **by_node: np.ndarray
    ) -> None:
        """A table at `path` with a row for each image, near-copies too, and the head beside it."""
        columns = {"cluster": self.clusters, **by_node}
        by_image = {name: values[neighborhood.node_of] for name, values in columns.items()}
        save_table(pd.DataFrame({"image_id": ids, **by_image}), path)
        save_file({**self.head.arrays(), "cluster_ids": self.cluster_ids}, path.parent / HEAD_FILE)

    @classmethod
    def load(cls, output: Output, neighborhood: Neighborhood) -> tuple[Labelling, pd.DataFrame]:
        """With the table's rows for the nodes."""
        arrays = load_file(output.file(HEAD_FILE))
        nodes = output.table().iloc[neighborhood.rows]
        labels = pd.Index(arrays["cluster_ids"]).get_indexer(nodes["cluster"])
        return cls(Head.from_arrays(arrays), arrays["cluster_ids"], labels), nodes
