"""The images that will teach their cluster."""

import pandas as pd

from covey.ops.clustering.pseudo_labels import pseudo_labels_of
from covey.ops.stages.handles import Clusters, Embeddings, Neighbors, TrustedLabels
from covey.ops.stages.labelling import Labelling
from covey.ops.stages.neighbors import load_neighborhood
from covey.ops.stages.store import Work, stage
from covey.ops.store.outputs import Facts, save_table


@stage(TrustedLabels, version=2)
def choose_trusted(
    work: Work, embeddings: Embeddings, neighbors: Neighbors, clusters: Clusters
) -> Facts:
    neighborhood, ids = load_neighborhood(embeddings, neighbors)
    first, nodes = Labelling.load(clusters, neighborhood)
    moved = nodes["moved"].to_numpy()
    pseudo = pseudo_labels_of(neighborhood, first.head, first.labels, moved)
    table = pd.DataFrame(
        {
            "image_id": ids[neighborhood.rows[pseudo.nodes]],
            "cluster": first.cluster_ids[pseudo.labels],
            "grounds": pseudo.grounds,
        }
    )
    save_table(table, work.folder / "pseudo_labels.parquet")
    reliable = table[table["grounds"] != "best available"]
    return {
        "rows": len(table),
        "share": round(len(table) / len(neighborhood), 4),
        "reliable": len(reliable),
        "moved_by_people": int(moved.sum()),
        "clusters": len(first.head),
        "clusters_without_reliable": len(first.head) - reliable["cluster"].nunique(),
        "fewest_in_a_cluster": int(table["cluster"].value_counts().min()),
    }
