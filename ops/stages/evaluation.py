"""Scoring a finished answer against true labels. It is the only place that reads them."""

from pathlib import Path

import pandas as pd

from covey.ops.stages.run import Run
from covey.ops.store.outputs import Facts

MOST_CLASSES = 5000  # More than this is a column of ids, and its confusion table would be huge.
TITLES = {
    "kmeans": "k-means",
    "clusters": "first clusters",
    "classifier": "retrained",
    "published": "published",
}


def evaluate(run: Run, table: pd.DataFrame, folder: Path, *, every_stage: bool) -> Facts:
    """ACC, NMI and ARI over the clustered files that have a label, and their confusion plot."""
    from covey.ops.clustering.metrics import scores
    from covey.ops.report.confusion import plot_confusion

    table = table[table["label"].notna() & (table["cluster"] >= 0)]
    if table.empty or table["label"].nunique() > MOST_CLASSES:
        return {}
    by_image = _earlier_answers(run) if every_stage else {}
    answers = {stage: answer[table["image_id"]].to_numpy() for stage, answer in by_image.items()}
    answers["published"] = table["cluster"].to_numpy()
    classes = table["label"].to_numpy(object)
    results = {stage: scores(classes, clusters) for stage, clusters in answers.items()}
    titles = {stage: f"{TITLES[stage]}: ACC {results[stage]['acc']:.3f}" for stage in answers}
    plot_confusion(folder / "confusion.png", classes, answers, titles)
    return {
        f"{stage}_{name}": round(value, 4)
        for stage, result in results.items()
        for name, value in result.items()
    }


def _earlier_answers(run: Run) -> dict[str, pd.Series]:
    from covey.ops.clustering.proposals import plain_kmeans
    from covey.ops.stages.neighbors import neighborhood

    first = run.input("clusters").table().set_index("image_id")["cluster"]
    vectors = neighborhood(run)[0].centered.vectors
    kmeans = plain_kmeans(vectors, first.nunique(), run.settings.seed)
    answers = {"kmeans": pd.Series(kmeans, first.index), "clusters": first}
    if (classifier := run.input("classifier")).facts["trained"] != "nothing":
        answers["classifier"] = classifier.table().set_index("image_id")["retrained"]
    return answers
