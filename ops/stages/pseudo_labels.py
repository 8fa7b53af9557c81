"""Stage 6: the images that will teach their cluster."""

from pathlib import Path

import pandas as pd

from covey.ops.clustering.pseudo_labels import choose_pseudo_labels
from covey.ops.stages.labelling import Labelling
from covey.ops.stages.neighbors import neighborhood
from covey.ops.stages.run import Run
from covey.ops.store.outputs import Facts, Output

CODE_VERSION = 1


def build(run: Run) -> Output:
    clusters = run.input("clusters")

    def make(folder: Path) -> Facts:
        hood, ids = neighborhood(run)
        first, nodes = Labelling.load(clusters, hood)
        probability, moved = nodes["probability"].to_numpy(), nodes["moved"].to_numpy()
        pseudo = choose_pseudo_labels(first.labels, probability, hood.close(len(first.head)), moved)
        table = pd.DataFrame(
            {
                "image_id": ids[hood.rows[pseudo.nodes]],
                "cluster": first.cluster_ids[pseudo.labels],
                "grounds": pseudo.grounds,
            }
        )
        table.to_parquet(folder / "pseudo_labels.parquet")
        reliable = table[table["grounds"] != "best available"]
        return {
            "rows": len(table),
            "share": round(len(table) / len(hood), 4),
            "reliable": len(reliable),
            "moved_by_people": int(moved.sum()),
            "clusters": len(first.head),
            "clusters_without_reliable": len(first.head) - reliable["cluster"].nunique(),
            "fewest_in_a_cluster": int(table["cluster"].value_counts().min()),
        }

    return run.build("pseudo_labels", [CODE_VERSION, clusters.fingerprint], make)
