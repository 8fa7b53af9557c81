"""What a run builds on: the published version, made whole, and what people have said."""

from contextlib import suppress
from dataclasses import replace

from covey.ops.curation.answers import model_encoder
from covey.ops.curation.classes import Phrases, class_ids
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.encoders.spec import SPEC_FILE
from covey.ops.errors import Fault, InputError
from covey.ops.stages.candidate import assemble
from covey.ops.stages.handles import (
    Candidate,
    Classifier,
    Embeddings,
    Images,
    Neighbors,
    Network,
    Snapshot,
)
from covey.ops.stages.store import Store
from covey.ops.store.collection import Collection
from covey.ops.store.outputs import is_whole
from covey.ops.store.versions import Version


def read_answers(store: Store, classes: Phrases | None) -> Snapshot:
    lost = _repair_published(store)
    class_ids(store.collection, classes)  # Before any cluster, so that they count from 0.
    snapshot = Snapshot.now(store.collection)
    # Read now, so that a lost correction stops the run before its long work.
    in_force = len(snapshot.log.in_force())
    return replace(
        snapshot, news={"in_force": in_force, "lost_versions": ", ".join(map(str, lost))}
    )


def _repair_published(store: Store) -> list[int]:
    """Returns the versions that are past repair. The newest whole one is then published."""
    collection, published = store.collection, store.collection.published
    if published is None or _is_usable(collection, published):
        return []
    model = collection.version(published.model)
    if not _is_whole(collection, model):
        with suppress(Fault, InputError):
            _assemble_again(replace(store, made_by=model.made_by), model)
    lost = [
        version.number for version in collection.versions() if not _is_usable(collection, version)
    ]
    with collection.changing_state() as state:
        state.versions = [number for number in state.versions if number not in lost]
        if published.number in lost:
            state.published = max(state.versions, default=None)
    return lost


def _assemble_again(store: Store, model: Version) -> None:
    """Its ids live on in its classifier, from which its tables and model follow."""
    collection = store.collection
    images, encoder = Images.of(collection, model), Network.of(collection, model)
    if is_whole(encoder.path):
        encoder.load().embed_new(images.source, images.table(), store.machine)
    embeddings, classifier = Embeddings.of(collection, model), Classifier.of(collection, model)
    if SPEC_FILE in classifier.files:
        model_encoder(encoder, classifier).embed_new(images.source, images.table(), store.machine)
    store.once_at(
        model.stages[Candidate.folder],
        assemble,
        *(images, encoder, embeddings, embeddings.failures(), Neighbors.of(collection, model)),
        *(classifier, CorrectionLog(collection, model.corrections).decisions(), model.corrections),
        *(model.settings.seed, model.settings.vocabulary),
        *(model.settings.classes, class_ids(collection, model.settings.classes)),
    )


def _is_usable(collection: Collection, version: Version) -> bool:
    has_own_model = version.model == version.number
    return _is_whole(collection, version) and (
        has_own_model or _is_whole(collection, collection.version(version.model))
    )


def _is_whole(collection: Collection, version: Version) -> bool:
    return is_whole(collection.stage_path("assignments", version.stages["assignments"]))
