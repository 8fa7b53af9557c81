"""Scoring a published version against true labels. No other stage reads them."""

import pandas as pd

from covey.ops.report.scores import PLOT_FILE, TITLES
from covey.ops.stages.handles import (
    Candidate,
    Classifier,
    Clusters,
    Embeddings,
    Evaluation,
    Snapshot,
)
from covey.ops.stages.store import Store, Work, stage
from covey.ops.store.outputs import Facts

MOST_CLASSES = 5000  # More than this is a column of ids, and its confusion table would be huge.
type Steps = tuple[Embeddings, Clusters, Classifier, int]


def evaluate(store: Store, published: Snapshot) -> Evaluation:
    """The version keeps the result, for its report."""
    collection, version = store.collection, published.answers.version
    steps = None
    if version.outcome == "clustered":
        steps = (
            Embeddings.of(collection, version),
            Clusters.of(collection, version),
            Classifier.of(collection, version),
            version.settings.seed,
        )
    scored = store.once(score, Candidate.of(collection, version), steps)
    stages = {**version.stages, Evaluation.folder: scored.fingerprint}
    if scored.facts and stages != version.stages:
        collection.store_version(version.model_copy(update={"stages": stages}))
    return scored


@stage(Evaluation, version=1)
def score(work: Work, published: Candidate, steps: Steps | None) -> Facts:
    """ACC, NMI and ARI over the readable files that have a label. An unknown one is wrong."""
    table = published.table()
    if "label" not in table:
        return {}
    table = table[table["label"].notna() & (table["status"] != "unreadable")]
    if table.empty or table["label"].nunique() > MOST_CLASSES:
        return {}
    from covey.ops.clustering.metrics import scores
    from covey.ops.report.confusion import plot_confusion

    answers = {
        step: clusters.reindex(table["image_id"], fill_value=-1).to_numpy()
        for step, clusters in (_answers_on_the_way(*steps) if steps else {}).items()
    }
    answers["published"] = table["cluster"].to_numpy()
    classes = table["label"].to_numpy(object)
    results = {step: scores(classes, clusters) for step, clusters in answers.items()}
    titles = {step: f"{TITLES[step]}: ACC {results[step]['acc']:.3f}" for step in answers}
    plot_confusion(work.folder / PLOT_FILE, classes, answers, titles)
    return {
        f"{step}_{name}": round(value, 4)
        for step, result in results.items()
        for name, value in result.items()
    }


def _answers_on_the_way(
    embeddings: Embeddings, clusters: Clusters, classifier: Classifier, seed: int
) -> dict[str, pd.Series]:
    from covey.ops.clustering.proposals import plain_kmeans

    first = clusters.table().set_index("image_id")["cluster"]
    kmeans = plain_kmeans(embeddings.load().vectors, first.nunique(), seed)
    answers = {"kmeans": pd.Series(kmeans, first.index), "clusters": first}
    if classifier.facts["trained"] != "nothing":
        answers["classifier"] = classifier.table().set_index("image_id")["retrained"]
    return answers
