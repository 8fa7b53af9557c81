"""Several methods on one neighborhood, judged without labels."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from covey.ops.clustering.first_clusters import find_clusters
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.scoring import cluster_quality
from covey.ops.clustering.separation import separation
from covey.ops.errors import InputError
from covey.ops.settings import ClusterSettings
from covey.ops.training.loop import Diverged


@dataclass(frozen=True)
class Comparison:
    # A row for each method. One that failed has only `seconds` and `failure`.
    table: pd.DataFrame
    agreement: pd.DataFrame  # The ARI of each pair of methods.
    labels: pd.DataFrame  # A column for each method that finished, and a row for each image id.


def compare_methods(
    neighborhood: Neighborhood, ids: pd.Index, settings: ClusterSettings, methods: list[str]
) -> Comparison:
    """Each method's own result, before retraining. `ids` name the neighborhood's vectors."""
    rows: dict[str, dict[str, object]] = {}
    labels = pd.DataFrame(index=ids)
    for method in methods:
        started = time.perf_counter()
        try:
            found = find_clusters(neighborhood, settings.model_copy(update={"method": method}))
        except (Diverged, InputError) as error:  # Its stored batch_size may not suit this k.
            rows[method] = {"seconds": time.perf_counter() - started, "failure": str(error)}
            continue
        rows[method] = {
            "seconds": time.perf_counter() - started,
            "separation": separation(neighborhood, found.labels)[1],
            "quality": cluster_quality(neighborhood, found.labels)[1],
            "score": found.facts["score"],
        }
        labels[method] = found.labels[neighborhood.node_of]
    agreement = labels.corr(adjusted_rand_score)
    columns = ["seconds", "separation", "quality", "score", "agreement", "failure"]
    table = pd.DataFrame.from_dict(rows, orient="index").reindex(columns=columns)
    table["agreement"] = agreement.mask(np.eye(len(agreement), dtype=bool)).mean()
    return Comparison(table.rename_axis("method"), agreement, labels)
