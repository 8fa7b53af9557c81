"""A first cluster for each image, under the ids that the collection already has."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.curation.continuity import UNNUMBERED, PreviousClusters, carry_on, compact
from covey.ops.settings import ClusterSettings
from covey.ops.stages.encoder import METHOD_LABELS, METHOD_WEIGHTS_FILE
from covey.ops.stages.handles import Clusters, Embeddings, Neighbors, Network, Snapshot
from covey.ops.stages.labelling import Labelling
from covey.ops.stages.neighbors import load_neighborhood
from covey.ops.stages.store import CURVES_FILE, Store, Work, digest, stage
from covey.ops.store.files import write_json
from covey.ops.store.outputs import Facts

if TYPE_CHECKING:
    from covey.ops.clustering.first_clusters import FirstClusters


def cluster_images(
    store: Store,
    previous: Snapshot,
    encoder: Network,
    embeddings: Embeddings,
    neighbors: Neighbors,
    settings: ClusterSettings,
    *,
    retrain: bool,
) -> Clusters:
    published = previous.whole(Clusters)
    # Else each run would take the last one's result as new input, and publish for ever.
    if (
        published
        and published.facts["question"] == _question(previous, neighbors, settings)
        and not (retrain and published.facts["prefers_published"])
    ):
        return published
    prefer_published = not retrain and previous.was_made_with(
        encoder.origin.settings | settings.in_effect()
    )
    return store.once(
        partition, previous, encoder, embeddings, neighbors, settings, prefer_published
    )


@stage(Clusters, version=6)
def partition(
    work: Work,
    previous: Snapshot,
    encoder: Network,
    embeddings: Embeddings,
    neighbors: Neighbors,
    settings: ClusterSettings,
    prefer_published: bool,
) -> Facts:
    neighborhood, ids = load_neighborhood(embeddings, neighbors)
    found = _first_clusters(encoder, neighborhood, ids, settings)
    before = previous.answers.found["cluster"] if previous.version else pd.Series(dtype="int64")
    earlier = PreviousClusters.of(neighborhood, ids, before, previous.log.decisions())
    is_auto = settings.n_clusters == "auto"
    # With k given, a cluster whose images have all gone must be replaced.
    is_complete = is_auto or set(before) <= {-1, *earlier.clusters}
    clusters = carry_on(
        neighborhood,
        found.labels,
        earlier,
        auto=is_auto,
        prefer_published=prefer_published and is_complete,
    )
    first = _labelling(
        neighborhood, _numbered(work, neighborhood, clusters), found.labels, found.head
    )
    first.save(
        work.folder / "clusters.parquet",
        neighborhood,
        ids,
        shaped=np.isin(earlier.clusters, list(earlier.decisions.shaped)),
        probability=first.head.probability_of(neighborhood.points, first.labels),
        earlier=earlier.clusters,
        moved=earlier.moved,
    )
    write_json(work.folder / CURVES_FILE, found.curves)
    if found.weights:
        save_file(found.weights, work.folder / METHOD_WEIGHTS_FILE)
    sizes = np.bincount(first.labels[neighborhood.node_of])
    changed = earlier.changed_share(first.clusters) if earlier.known.any() else 0
    return {
        "rows": len(ids),
        "clusters": len(sizes),
        "smallest": int(sizes.min()),
        "largest": int(sizes.max()),
        **found.facts,
        "prefers_published": prefer_published,
        "changed_share": round(changed, 4),
        "corrections": previous.corrections,
        "question": _question(previous, neighbors, settings),
    }


def _question(previous: Snapshot, neighbors: Neighbors, settings: ClusterSettings) -> str:
    """What calls for a new partition. Names and the published version only shape one."""
    return digest(partition.version, neighbors, settings, previous.log.regroupings())


def _first_clusters(
    encoder: Network, neighborhood: Neighborhood, ids: pd.Index, settings: ClusterSettings
) -> FirstClusters:
    """A method that trained the network has answered already, for the images that it saw."""
    from covey.ops.clustering.first_clusters import adopt_clusters, find_clusters
    from covey.ops.clustering.fitting import Fitted

    if "trained_by" in encoder.facts:
        wanted = int(settings.n_clusters)
        answered = encoder.table(METHOD_LABELS).set_index("image_id")["cluster"]
        labels = (
            answered.reindex(ids).groupby(neighborhood.node_of).first().dropna().astype("int64")
        )
        # The network stays pinned while images come and go. In time too few of them are its own.
        if labels.nunique() > wanted / 2 and len(labels) >= wanted:
            nodes, fitted = labels.index.to_numpy(), Fitted(labels.to_numpy())
            return adopt_clusters(neighborhood, nodes, fitted, wanted, settings)
    return find_clusters(neighborhood, settings)


def _numbered(work: Work, neighborhood: Neighborhood, clusters: np.ndarray) -> np.ndarray:
    """New clusters get ids that were never used, the largest first."""
    sizes = pd.Series(clusters[neighborhood.node_of]).value_counts()
    new = sizes.index[sizes.index >= UNNUMBERED]
    ids = dict(zip(new, work.new_cluster_ids(len(new)), strict=True))
    return pd.Series(clusters).map(lambda cluster: ids.get(cluster, cluster)).to_numpy()


def _labelling(
    neighborhood: Neighborhood, clusters: np.ndarray, fresh: np.ndarray, head: Head
) -> Labelling:
    """The fresh head if `clusters` only renames its labels, and else one fitted to them."""
    pairs = np.unique(np.c_[fresh, clusters], axis=0)
    if len(pairs) == len(head) == len(np.unique(clusters)):
        return Labelling(head, pairs[:, 1].copy(), fresh)
    labels = compact(clusters)
    return Labelling(Head.discriminant(neighborhood.points, labels), np.unique(clusters), labels)
