"""Each method's own result, before retraining, on the `cifar10-test` embeddings.

python -m benchmarks.methods [METHOD...] [--seeds 3]

A method's time includes finding the neighbors. With OMP_NUM_THREADS=1, CPU seconds bound the wall
time on idle cores.
"""

import argparse
import time

import numpy as np
import pandas as pd

from benchmarks.sets import embedded
from benchmarks.tables import markdown
from covey.ops.clustering.first_clusters import find_clusters
from covey.ops.clustering.metrics import scores
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.proposals import plain_kmeans
from covey.ops.settings import METHODS, validated


def percent_scores(classes: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {name.upper(): 100 * value for name, value in scores(classes, labels).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["plain", *METHODS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", default="cifar10-test")
    options = parser.parse_args()
    data, started, rows = embedded(options.set).look, time.process_time(), []
    neighborhood = Neighborhood.of(data.vectors, data.originals)
    neighbor_seconds = time.process_time() - started
    for name in options.methods:
        for seed in range(options.seeds):
            started = time.process_time()
            if name == "plain":
                labels, agreement = plain_kmeans(data.vectors, data.n_classes, seed), 1.0
            else:
                chosen = {"source": "", "n_clusters": data.n_classes, "method": name, "seed": seed}
                found = find_clusters(neighborhood, validated(chosen))
                labels = found.labels[neighborhood.node_of]
                agreement = np.mean(found.head.predict(neighborhood.points) == found.labels)
                started -= neighbor_seconds
            measured = {
                "linear head agrees": 100 * agreement,
                "CPU seconds": time.process_time() - started,
            }
            rows.append({"method": name, **percent_scores(data.classes, labels), **measured})
    runs = pd.DataFrame(rows).groupby("method", sort=False)
    table = runs.mean()
    table.insert(1, "worst ACC", runs["ACC"].min())
    print(markdown(table.rename({"plain": "plain k-means"}), 1))


if __name__ == "__main__":
    main()
