"""covey and its peers on the same embeddings, over three seeds. Prints Markdown tables.

python -m benchmarks.accuracy                    every group of sets
python -m benchmarks.accuracy --groups fields    or photos, whole-fields, unseen
python -m benchmarks.accuracy --look             on DINOv2's part of the vectors alone
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from sklearn.metrics import adjusted_rand_score

from benchmarks import peers
from benchmarks.sets import FIELDS, FOUR_SETS, HELD_OUT, MANY_CLASSES, Labelled, embedded, long_tail
from benchmarks.tables import markdown
from covey.ops.clustering.estimation import cluster_vectors
from covey.ops.clustering.metrics import accuracy, matches
from covey.ops.clustering.separation import separation
from covey.ops.doubt import DOUBTFUL_BELOW
from covey.ops.joined import LOOK, MEANING
from covey.ops.settings import Settings
from covey.ops.store.home import home

TAIL = ", long-tailed"
APART = "fashion_products"  # Most of its classes have only a few images. It is in no mean.
# Each group's sets, those of them that are also tried with a long tail, and how many images.
GROUPS = {
    "fields": (FIELDS, tuple(name for name in FIELDS if name != APART), 600),
    "whole-fields": (FIELDS, (), None),
    "photos": ((*FOUR_SETS, *MANY_CLASSES), FOUR_SETS, 3000),
    "unseen": (HELD_OUT, HELD_OUT, 2000),
}
ENCODERS = {"DINOv2": LOOK, "SigLIP 2": MEANING}


def kmeans_accuracy(vectors: np.ndarray, classes: np.ndarray, seed: int) -> float:
    return accuracy(classes, peers.kmeans(vectors, len(set(classes)), seed))


def umap_ari(vectors: np.ndarray, classes: np.ndarray, seed: int) -> float:
    return adjusted_rand_score(classes, peers.umap_hdbscan(vectors, seed))


def peer_scores(data: Labelled, seed: int, with_umap: bool) -> dict[str, float]:
    cached, scores = Memory(home() / "peers", verbose=0).cache, {}
    for title, peer in {"k-means": kmeans_accuracy, "UMAP": umap_ari}.items():
        for encoder, part in ENCODERS.items():
            if part.stop <= data.vectors.shape[1] and (with_umap or peer is not umap_ari):
                vectors = data.vectors[:, part].copy()
                scores[f"{title}, {encoder}"] = cached(peer)(vectors, data.classes, seed)
    return scores


def measure(
    case: str, data: Labelled, seed: int, with_umap: bool
) -> tuple[dict[str, object], pd.DataFrame]:
    """A run's scores, and each of its clusters'. The seed also draws the long tail."""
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
    each, overall = separation(given.neighborhood, given.labels[given.neighborhood.rows])
    scores = {
        "covey ACC": 1 - wrong.mean(),
        "ACC, surest half": 1 - wrong[surest].mean(),
        "covey ARI": adjusted_rand_score(data.classes, auto.labels),
        "separation": overall,
        **peer_scores(data, seed, with_umap),
    }
    counts = pd.crosstab(given.labels, data.classes)
    clusters = pd.DataFrame({"separation": each, "purity": counts.max(axis=1) / counts.sum(axis=1)})
    percent = {name: 100 * value for name, value in scores.items()}
    run = {"case": case, **percent, "k": data.n_classes, "k found": auto.labels.max() + 1}
    return run, clusters.assign(case=case)


def report(runs: pd.DataFrame, clusters: pd.DataFrame) -> None:
    cases = runs.groupby("case", sort=False).mean()
    is_tailed, table = cases.index.str.endswith(TAIL), cases.copy()
    in_means = cases.index != APART
    for title, rows in {"as given": ~is_tailed, "long-tailed": is_tailed, "all": True}.items():
        if title == "all" or is_tailed.any():
            table.loc[f"**Mean, {title}**"] = cases[rows & in_means].mean()
    by_kmeans, by_umap = (list(table.filter(like=peer)) for peer in ("k-means", "UMAP"))
    columns = [*by_kmeans, "covey ACC", "ACC, surest half", "separation", *by_umap, "covey ARI"]
    print(markdown(table[[*columns, "k", "k found"]], 1), end="\n\n")
    margins = cases["covey ACC"] - cases[by_kmeans].max(axis=1)
    print("Against k-means on its better encoder:", margins.nsmallest(3).round(1).to_dict())
    plain = clusters[~clusters["case"].str.endswith(TAIL)]
    over_sets = cases["separation"].corr(cases["covey ACC"], "spearman")
    over_clusters = plain["separation"].corr(plain["purity"], "spearman")
    print(f"Separation's rank correlation: {over_sets:.2f} with the ACC of cases,", end=" ")
    print(f"{over_clusters:.2f} with the purity of clusters in the sets as given")
    is_doubtful = (plain["separation"] < DOUBTFUL_BELOW).rename("doubtful")
    print(plain.groupby(is_doubtful)["purity"].agg(["count", "mean"]).round(2), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first", type=int, help="use no more than so many images of a set")
    parser.add_argument("--look", action="store_true")
    parser.add_argument("--umap", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one a core)")
    options = parser.parse_args()
    for names, tailed, first in map(GROUPS.get, options.groups):
        data = {name: embedded(name, options.first or first) for name in names}
        if options.look:
            data = {name: one.look for name, one in data.items()}
        results = Parallel(options.jobs)(
            delayed(measure)(case, data[case.removesuffix(TAIL)], seed, options.umap)
            for case in (*names, *(name + TAIL for name in tailed))
            for seed in range(options.seeds)
        )
        runs, clusters = zip(*results, strict=True)
        report(pd.DataFrame(runs), pd.concat(clusters))


if __name__ == "__main__":
    main()
