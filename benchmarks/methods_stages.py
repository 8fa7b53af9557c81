"""The pipeline's stages without Dagster or MLflow, for the benchmarks that train on pixels."""

import time
from collections.abc import Iterator

from covey.ops.settings import (
    ClusterSettings,
    EncoderSettings,
    RetrainingSettings,
    Settings,
    SourceSettings,
)
from covey.ops.stages.classifier import retrain_classifier
from covey.ops.stages.clusters import cluster_images
from covey.ops.stages.embeddings import embed_images
from covey.ops.stages.encoder import choose_encoder
from covey.ops.stages.handles import Handle, Snapshot
from covey.ops.stages.images import list_images
from covey.ops.stages.neighbors import mine_neighbors
from covey.ops.stages.pseudo_labels import choose_trusted
from covey.ops.stages.start import sole_use
from covey.ops.stages.store import Store
from covey.ops.store.collection import Collection


def build_stages(name: str, settings: Settings) -> Iterator[tuple[Handle, float]]:
    """Each output up to the classifier, with its CPU seconds. Finished work is reused."""
    with sole_use(collection := Collection(name), print):
        started = time.process_time()
        for output in _outputs(Store(collection), settings):
            yield output, time.process_time() - started
            started = time.process_time()


def _outputs(store: Store, settings: Settings) -> Iterator[Handle]:
    past, only = Snapshot.now(store.collection), settings.only
    yield (images := list_images(store, past, only(SourceSettings)))
    yield (encoder := choose_encoder(store, past, images, only(EncoderSettings), retrain=False))
    yield (embeddings := embed_images(store, images, encoder))
    yield (neighbors := store.once(mine_neighbors, images.pictures, embeddings))
    seen = encoder, embeddings, neighbors
    yield (clusters := cluster_images(store, past, *seen, only(ClusterSettings), retrain=False))
    yield (trusted := store.once(choose_trusted, embeddings, neighbors, clusters))
    yield store.once(
        retrain_classifier, images.pictures, *seen, clusters, trusted, only(RetrainingSettings)
    )
