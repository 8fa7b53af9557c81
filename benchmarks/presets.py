"""What the smaller input and eight bits cost: ACC on the four sets, as the mean of three seeds."""

import numpy as np
import pandas as pd

from benchmarks.sets import FOUR_SETS, embedded
from benchmarks.tables import markdown
from covey.ops.clustering.estimation import cluster_vectors
from covey.ops.clustering.metrics import accuracy
from covey.ops.encoders.pretrained import cached_encoder
from covey.ops.settings import DINOV2, Settings


def mean_accuracy(name: str, **encoding: object) -> float:
    data = embedded(name, **encoding)
    trials = (Settings(source=name, n_clusters=data.n_classes, seed=seed) for seed in range(3))
    found = (cluster_vectors(data.vectors, settings, data.originals) for settings in trials)
    return 100 * float(np.mean([accuracy(data.classes, estimate.labels) for estimate in found]))


def main() -> None:
    encodings = {
        "fast": {"preset": "fast"},
        "default": {"preset": "default"},
        "float32, 224 px": {"encoder": str(cached_encoder(DINOV2, 224, quantize=False).path)},
    }
    table = pd.DataFrame(
        {
            name: {title: mean_accuracy(name, **how) for title, how in encodings.items()}
            for name in FOUR_SETS
        }
    )
    print(markdown(table.assign(Mean=table.mean(axis=1)), 1))


if __name__ == "__main__":
    main()
