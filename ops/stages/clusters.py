"""Stage 5: a first cluster for each image, under the ids that the collection already has."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.curation.answers import Answers
from covey.ops.curation.continuity import UNNUMBERED, Earlier, carry_on, compact
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.errors import InputError
from covey.ops.stages.encoder import METHOD_LABELS, METHOD_WEIGHTS_FILE
from covey.ops.stages.labelling import Labelling
from covey.ops.stages.neighbors import neighborhood
from covey.ops.stages.run import CURVES_FILE, Run
from covey.ops.store.files import fingerprint, write_json
from covey.ops.store.outputs import Facts, Output, is_whole

if TYPE_CHECKING:
    from covey.ops.clustering.first_clusters import FirstClusters

CODE_VERSION = 3


def build(run: Run) -> Output:
    collection, settings, neighbors = run.collection, run.settings, run.input("neighbors")
    _require_enough_pictures(run, neighbors.facts["rows"] - neighbors.facts["near_copies"])
    with collection.edit_lock:
        published = collection.published
        answers = published and Answers(collection, published)
    log = answers.log if answers else CorrectionLog(collection)
    question = fingerprint(
        CODE_VERSION, neighbors.fingerprint, settings.shaping(), log.regroupings()
    )
    prefer_published = bool(
        published and published.settings.shaping() == settings.shaping() and not run.retrain
    )
    # Names protect clusters, so they shape a new answer, though they never call for one.
    key = [question, published and published.number, prefer_published, sorted(log.wishes().names)]
    digest = _already_answered(run, question) or fingerprint("clusters", key)

    def make(folder: Path) -> Facts:
        hood, ids = neighborhood(run)
        found = _first_clusters(run, hood, ids)
        before = answers.members["cluster"] if answers else pd.Series(dtype="int64")
        earlier = Earlier.of(hood, ids, before, log.wishes())
        is_auto = settings.n_clusters == "auto"
        # With k given, a cluster whose images have all gone must be replaced.
        is_complete = is_auto or set(before) <= {-1, *earlier.clusters}
        clusters = carry_on(
            hood,
            found.labels,
            earlier,
            auto=is_auto,
            prefer_published=prefer_published and is_complete,
        )
        first = _labelling(hood, _numbered(run, hood, clusters, digest), found.labels, found.head)
        probability = first.head.probability_of(hood.points, first.labels)
        by_node = {"probability": probability, "earlier": earlier.clusters, "moved": earlier.moved}
        shaped = np.isin(earlier.clusters, list(earlier.wishes.shaped))
        first.save(folder / "clusters.parquet", hood, ids, shaped=shaped, **by_node)
        write_json(folder / CURVES_FILE, found.curves)
        if found.weights:
            save_file(found.weights, folder / METHOD_WEIGHTS_FILE)
        sizes = np.bincount(first.labels[hood.node_of])
        return {
            "rows": len(ids),
            "clusters": len(sizes),
            "smallest": int(sizes.min()),
            "largest": int(sizes.max()),
            **found.facts,
            "prefers_published": prefer_published,
            "changed_share": round(earlier.changed_share(first.clusters), 4)
            if earlier.known.any()
            else 0,
            "corrections": len(log),
            "question": question,
        }

    return run.build_at("clusters", digest, make)


def _first_clusters(run: Run, hood: Neighborhood, ids: pd.Index) -> FirstClusters:
    """A method that trained the network has answered already, for the images that it saw."""
    from covey.ops.clustering.first_clusters import adopt_clusters, find_clusters
    from covey.ops.clustering.fitting import Fitted

    settings = run.settings
    if settings.method_trains_network:
        answered = run.input("encoder").table(METHOD_LABELS).set_index("image_id")["cluster"]
        labels = answered.reindex(ids).groupby(hood.node_of).first().dropna().astype("int64")
        # The network stays pinned while images come and go. In time too few of them are its own.
        if labels.nunique() > int(settings.n_clusters) / 2 and len(labels) >= int(
            settings.n_clusters
        ):
            nodes, fitted = labels.index.to_numpy(), Fitted(labels.to_numpy())
            return adopt_clusters(hood, nodes, fitted, int(settings.n_clusters), settings)
    return find_clusters(hood, settings)


def _already_answered(run: Run, question: str) -> str | None:
    """The published clusters, if nothing that shaped them has changed. Else each run would
    take the last one's answer as new input, and publish for ever."""
    if (published := run.collection.published) is None:
        return None
    path = run.collection.stage_path("clusters", published.stages["clusters"])
    if not is_whole(path):
        return None
    facts = Output.open(path).facts
    is_same = facts["question"] == question and not (run.retrain and facts["prefers_published"])
    return path.name if is_same else None


def _require_enough_pictures(run: Run, count: int) -> None:
    wanted = run.settings.n_clusters
    if wanted != "auto" and wanted > count:
        raise InputError(
            f"k is {wanted}, but there are only {count} distinct images once near-copies count "
            "as one. Give a smaller -k, or -k auto."
        )


def _numbered(run: Run, hood: Neighborhood, clusters: np.ndarray, digest: str) -> np.ndarray:
    """New clusters get ids that were never used, the largest first."""
    sizes = pd.Series(clusters[hood.node_of]).value_counts()
    new = sizes.index[sizes.index >= UNNUMBERED]
    ids = dict(zip(new, run.collection.new_cluster_ids(len(new), digest), strict=True))
    return pd.Series(clusters).map(lambda cluster: ids.get(cluster, cluster)).to_numpy()


def _labelling(
    hood: Neighborhood, clusters: np.ndarray, fresh: np.ndarray, head: Head
) -> Labelling:
    """The fresh head if `clusters` only renames its labels, and else one fitted to them."""
    pairs = np.unique(np.c_[fresh, clusters], axis=0)
    if len(pairs) == len(head) == len(np.unique(clusters)):
        return Labelling(head, pairs[:, 1].copy(), fresh)
    labels = compact(clusters)
    return Labelling(Head.discriminant(hood.points, labels), np.unique(clusters), labels)
