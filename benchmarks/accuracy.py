"""covey and its peers on the same embeddings, over three seeds. Prints Markdown tables.

python -m benchmarks.accuracy              the sets that the defaults were chosen on
python -m benchmarks.accuracy --held-out   the sets that they were not
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from sklearn.metrics import adjusted_rand_score

from benchmarks import peers
from benchmarks.sets import FOUR_SETS, HELD_OUT, MANY_CLASSES, Labelled, embedded, long_tail
from benchmarks.tables import markdown
from covey.ops.clustering.estimation import cluster_vectors
from covey.ops.clustering.metrics import accuracy, matches
from covey.ops.settings import Settings
from covey.ops.store.home import home

SEEDS = (0, 1, 2)
TAIL = ", long-tailed"


def peer_scores(vectors: np.ndarray, classes: np.ndarray, seed: int) -> dict[str, float]:
    return {
        "k-means ACC": accuracy(classes, peers.kmeans(vectors, len(set(classes)), seed)),
        "probe ACC": np.mean(peers.linear_probe(vectors, classes, seed) == classes),
        "UMAP + HDBSCAN ARI": adjusted_rand_score(classes, peers.umap_hdbscan(vectors, seed)),
    }


def measure(case: str, data: Labelled, seed: int) -> dict[str, object]:
    """The seed also draws the long tail."""
    if case.endswith(TAIL):
        data = data.take(long_tail(data.classes, seed))
    given, auto = (
        cluster_vectors(
            data.vectors, Settings(source=case, n_clusters=k, seed=seed), data.originals
        )
        for k in (data.n_classes, "auto")
    )
    wrong = ~matches(data.classes, given.labels)
    surest = np.argsort(-given.confidence, kind="stable")[: len(wrong) // 2]
    cached_peers = Memory(home() / "peers", verbose=0).cache(peer_scores)
    scores = {
        "covey ACC": 1 - wrong.mean(),
        "covey ARI, no k": adjusted_rand_score(data.classes, auto.labels),
        "error": wrong.mean(),
        "error, surest half": wrong[surest].mean(),
        **cached_peers(data.vectors, data.classes, seed),
    }
    percent = {name: 100 * value for name, value in scores.items()}
    return {"case": case, "k found": auto.labels.max() + 1, **percent}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one a core)")
    options = parser.parse_args()
    even, others = (HELD_OUT, ()) if options.held_out else (FOUR_SETS, MANY_CLASSES)
    tailed = [name + TAIL for name in even]
    data = {name: embedded(name) for name in (*even, *others)}
    cases = [*even, *tailed, *others]
    runs = pd.DataFrame(
        Parallel(options.jobs)(
            delayed(measure)(case, data[case.removesuffix(TAIL)], seed)
            for case in cases
            for seed in SEEDS
        )
    )
    table = runs.groupby("case", sort=False).mean()
    for title, names in {"even": even, "long-tailed": tailed, "all": cases}.items():
        table.loc[f"**Mean, {title}**"] = table.loc[list(names)].mean()
    columns = ["k-means ACC", "covey ACC", "probe ACC", "UMAP + HDBSCAN ARI", "covey ARI, no k"]
    print(markdown(table[[*columns, "k found"]], 1), end="\n\n")
    print(markdown(table.loc[list(even), ["error", "error, surest half"]], 2), end="\n\n")
    for title in ("even", "long-tailed"):
        ours, theirs = 100 - table.loc[f"**Mean, {title}**", ["covey ACC", "k-means ACC"]]
        print(f"Error as a share of k-means', {title}: {ours / theirs:.3f}")
    margins = runs["covey ACC"] - runs["k-means ACC"]
    worst = runs["case"][margins.idxmin()]
    print(f"Worst single run against k-means: {margins.min():+.1f} points, on {worst}")


if __name__ == "__main__":
    main()
