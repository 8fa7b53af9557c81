"""Every encoder and method from pixels, with no pretrained weights, on Fashion-MNIST's test set.

python -m benchmarks.methods_pixels [CASE...]

The cases that start from 20 epochs of SimCLR share one run of it, and each pays for it in full.
With OMP_NUM_THREADS=1, CPU seconds bound the wall time on idle cores.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from benchmarks.methods import percent_scores
from benchmarks.methods_stages import build_stages
from benchmarks.sets import set_file
from benchmarks.tables import markdown
from covey.ops.config_file import read_config
from covey.ops.images.decode import decode
from covey.ops.settings import validated
from covey.ops.store.files import read_json, write_json
from covey.ops.store.home import home

OWN_RESULT = {"retraining": "none"}
# About as many views as the other encoders get by default. SimCLR's own default is five times this.
SIMCLR = {"encoder": "simclr", "epochs": 20}
CASES = {
    "default-chain": {"encoder": "simclr"},
    "equal-sizes": {"encoder": "simclr", "sizes": "equal"},
    "self-labelling": {**SIMCLR, "retraining": "self-labelling"},
    "simclr": {**SIMCLR, **OWN_RESULT},
    **{name: {"encoder": name, **OWN_RESULT} for name in ("swav", "sela", "deepcluster")},
    **{
        name: {**SIMCLR, "method": name, "train_on": "pixels", **OWN_RESULT}
        for name in ("kmeans", "scan", "spice")
    },
    **{
        name: {"encoder": "scratch", "method": name, **OWN_RESULT}
        for name in ("cc", "pica", "dccm", "dec", "dcn")
    },
}


def kmeans_on_pixels(seed: int) -> dict[str, float]:
    table, started = pd.read_parquet(set_file("fashion-mnist")), time.process_time()
    pixels = np.stack([np.asarray(decode(cell["bytes"], 28))[..., 0] for cell in table["image"]])
    labels = KMeans(10, n_init=10, random_state=seed).fit_predict(pixels.reshape(-1, 784) / 255)
    scores = percent_scores(table["label"].to_numpy(object), labels)
    return {**scores, "CPU seconds": time.process_time() - started}


def measure(case: str, changes: dict[str, object]) -> dict[str, float]:
    source = {"source": str(set_file("fashion-mnist")), "n_clusters": 10, "labels": "label"}
    settings = validated({**source, **CASES[case], **changes})
    # A stage that is reused costs what it did when it was made.
    ledger = home() / "methods-pixels-seconds.json"
    costs, outputs, seconds = read_json(ledger, {}), {}, 0.0
    if settings.method_trains_network and settings.encoder != "scratch":
        start = settings.model_copy(update={"train_on": "embeddings", "method": "kmeans"})
        for output, spent in build_stages("methods-pixels", start):
            first_cost = costs.setdefault(output.fingerprint, spent)
            seconds += first_cost if output.stage in ("encoder", "embeddings") else 0
    for output, spent in build_stages("methods-pixels", settings):
        seconds += costs.setdefault(output.fingerprint, spent)
        outputs[output.stage] = output
    write_json(ledger, costs)
    files = outputs["images"].table()
    labels = outputs["classifier"].table().set_index("image_id")["cluster"][files["image_id"]]
    scores = percent_scores(files["label"].to_numpy(object), labels.to_numpy())
    return {**scores, "CPU seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["pixels", *CASES])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--config", help="a file of settings to lay over each case")
    options = parser.parse_args()
    changes = {"seed": options.seed, **(read_config(options.config) if options.config else {})}
    rows = {
        case: kmeans_on_pixels(options.seed) if case == "pixels" else measure(case, changes)
        for case in options.cases
    }
    print(markdown(pd.DataFrame(rows).T.rename({"pixels": "k-means on pixels"}), 1))


if __name__ == "__main__":
    main()
