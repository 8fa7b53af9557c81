"""Retraining, of a head on cached vectors or of the network on pixels."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.pseudo_labels import PseudoLabels
from covey.ops.curation.continuity import settle
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.spec import SPEC_FILE, WEIGHTS_FILE, copy_encoder
from covey.ops.errors import Fault
from covey.ops.settings import RetrainingSettings
from covey.ops.stages.handles import (
    Classifier,
    Clusters,
    Embeddings,
    Neighbors,
    Network,
    Pictures,
    TrustedLabels,
)
from covey.ops.stages.labelling import Labelling
from covey.ops.stages.neighbors import load_neighborhood
from covey.ops.stages.store import CURVES_FILE, Work, stage
from covey.ops.store.files import write_json
from covey.ops.store.outputs import Facts


@stage(Classifier, version=3)
def retrain_classifier(
    work: Work,
    pictures: Pictures,
    encoder: Network,
    embeddings: Embeddings,
    neighbors: Neighbors,
    clusters: Clusters,
    pseudo_labels: TrustedLabels,
    settings: RetrainingSettings,
) -> Facts:
    from covey.ops.clustering.retraining import final_clusters, retrain_head

    neighborhood, ids = load_neighborhood(embeddings, neighbors)
    first, nodes = Labelling.load(clusters, neighborhood)
    table = pseudo_labels.table()
    pseudo = PseudoLabels(
        ids[neighborhood.rows].get_indexer(table["image_id"]),
        pd.Index(first.cluster_ids).get_indexer(table["cluster"]),
        table["grounds"].to_numpy(str),
    )
    stayed = nodes["earlier"].to_numpy() == first.clusters
    shaped, moved = nodes["shaped"].to_numpy(), nodes["moved"].to_numpy()

    def relabel(seen: Neighborhood, head: Head) -> np.ndarray:
        return settle(seen, first.labels, head, stayed, shaped, moved)

    on_pixels = settings.retrains_network and encoder.facts["runtime"] != "given"
    train = partial(_on_pixels, work, pictures, encoder, ids) if on_pixels else retrain_head
    final = final_clusters(neighborhood, first.head, first.labels, pseudo, settings, train, relabel)
    if final.rejected:
        for name in (SPEC_FILE, WEIGHTS_FILE):
            (work.folder / name).unlink(missing_ok=True)
    if "trained_by" in encoder.facts and not (work.folder / SPEC_FILE).exists():
        copy_encoder(encoder.path, work.folder)  # The method's network is the model's.
    write_json(work.folder / CURVES_FILE, final.curves)
    replace(first, head=final.head, labels=final.labels).save(
        work.folder / "classifier.parquet",
        neighborhood,
        ids,
        confidence=final.confidence,
        retrained=first.cluster_ids[final.retrained],
    )
    trained = "the network, on pixels" if on_pixels else "a head, on cached vectors"
    return {
        "rows": len(ids),
        "trained": trained if final.curves else "nothing",
        "rejected": final.rejected,
        "relabelled": int((final.retrained != first.labels).sum()),
        "mean_confidence": round(float(final.confidence.mean()), 4),
        "corrections": clusters.facts["corrections"],
    }


def _on_pixels(
    work: Work,
    pictures: Pictures,
    encoder: Network,
    ids: pd.Index,
    neighborhood: Neighborhood,
    head: Head,
    pseudo: PseudoLabels,
    settings: RetrainingSettings,
) -> tuple[Neighborhood, Head, dict[str, list[float]]]:
    """Like `retrain_head`. The new network is left in the work's folder."""
    from covey.ops.clustering.network_retraining import retrain_network

    source, images = pictures.source, pictures.rows_of(ids)
    backbone, head, curves = retrain_network(
        encoder.load(),
        neighborhood.space,
        head,
        pseudo,
        source,
        images.iloc[neighborhood.rows],
        settings,
        work.checkpoint,
        work.machine,
    )
    backbone.save(work.folder)
    embedded, failures, _ = Encoder(work.folder).embed_new(source, images, work.machine)
    if failures:
        raise Fault("Images changed while the network was being retrained. Run again.")
    return neighborhood.moved_to(embedded.vectors), head, curves
