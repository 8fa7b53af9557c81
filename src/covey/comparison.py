"""`compare`: several methods on one collection's embeddings. It publishes and stores nothing."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from covey.ops.clustering.comparison import Comparison, compare_methods
from covey.ops.clustering.metrics import scores
from covey.ops.curation.answers import Answers
from covey.ops.errors import InputError
from covey.ops.settings import METHODS, as_choice, validated
from covey.ops.stages.handles import Embeddings, Neighbors
from covey.ops.stages.neighbors import load_neighborhood
from covey.ops.store.collection import Collection


def compare(
    name: str,
    methods: Sequence[str] = METHODS,
    n_clusters: int | str | None = None,
    seed: int | str | None = None,
) -> Comparison:
    """Run `methods` on the embeddings that the published model of `name` was made from.

    `n_clusters` defaults to the published number, and `seed` to the collection's. If the
    collection has labels, the table also has `acc`, `nmi` and `ari`.
    """
    methods = [methods] if isinstance(methods, str) else methods
    methods = list(dict.fromkeys(as_choice(method, METHODS) for method in methods))
    for method in methods or [""]:
        if method not in METHODS:
            raise InputError(f"There is no method {method!r}. Choose among {', '.join(METHODS)}.")
    collection = Collection.existing(name)
    answers = Answers(collection)
    version = answers.model_version
    given = {
        "source": version.settings.source,
        "n_clusters": len(answers.cluster_ids) if n_clusters in (None, "auto") else n_clusters,
        "seed": version.settings.seed if seed is None else seed,
    }
    # Rates and epochs that were set for a network would handicap its method here, or take hours.
    kept = {"sizes"} if version.settings.method_trains_network else {"sizes", "tuning"}
    settings = validated(version.settings.model_dump(include=kept) | given)
    neighborhood, ids = load_neighborhood(
        Embeddings.of(collection, version), Neighbors.of(collection, version)
    )
    if settings.n_clusters == "auto" or not 1 < settings.n_clusters < len(neighborhood):
        raise InputError(
            f"Methods cannot differ on {settings.n_clusters} cluster(s) of {len(neighborhood)} "
            "distinct images. Give -k a number above 1 and below the number of images."
        )
    comparison = compare_methods(neighborhood, ids, settings, methods)
    return _scored(comparison, answers.table) if "label" in answers.table else comparison


def _scored(comparison: Comparison, files: pd.DataFrame) -> Comparison:
    files = files[files["label"].notna() & files["image_id"].isin(comparison.labels.index)]
    if files.empty:
        return comparison
    classes, labels = files["label"].to_numpy(object), comparison.labels.loc[files["image_id"]]
    found = {method: scores(classes, labels[method].to_numpy()) for method in labels}
    table = comparison.table.join(pd.DataFrame.from_dict(found, orient="index"))
    return replace(comparison, table=table)
