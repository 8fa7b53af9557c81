"""The network that turns images into vectors."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from safetensors.numpy import save_file

from covey.ops.encoders.choice import given_vectors, ready_encoder
from covey.ops.encoders.spec import EncoderSpec, copy_encoder
from covey.ops.errors import InputError
from covey.ops.settings import DINOV2, TRAINED_ENCODERS, EncoderSettings, is_local
from covey.ops.stages.handles import Images, Network, Pictures, Snapshot
from covey.ops.stages.store import CURVES_FILE, Store, Work, stage
from covey.ops.store.files import fingerprint, read_json, write_json
from covey.ops.store.outputs import Facts, save_table

METHOD_LABELS = "method"
METHOD_WEIGHTS_FILE = "method.safetensors"
RECIPE = {
    *("encoder", "network", "sobel", "image_size", "start_from", "epochs"),
    *("keep_color", "keep_orientation"),
}
METHOD_RECIPE = {"method", "n_clusters", "sizes"}


@dataclass(frozen=True)
class Ready:
    """The folder of an encoder that needs no training."""

    folder: Path

    @property
    def identity(self) -> str:
        return EncoderSpec.load(self.folder).fingerprint


def choose_encoder(
    store: Store, previous: Snapshot, images: Images, settings: EncoderSettings, *, retrain: bool
) -> Network:
    published = previous.whole(Network)
    recipe = _recipe(settings, with_method=settings.method_trains_network)
    # A trained encoder stays as images come and go, or every vector would be made again.
    if published and published.facts.get("recipe") == recipe and not retrain:
        return published
    if settings.encoder in TRAINED_ENCODERS:
        start = store.once(train, images.pictures, _without_method(settings))
    elif published and _is_last_copy(previous, settings):
        return published
    else:
        start = store.once(copy, Ready(ready_encoder(settings, store.machine)))
    if settings.method_trains_network:
        return store.once(train_by_method, start, images.pictures, settings)
    return start


def no_encoder(store: Store, vectors: Images, settings: EncoderSettings) -> Network:
    if settings.encoder not in ("auto", DINOV2):  # Older collections store that default.
        raise InputError("The source holds vectors, so it takes no encoder. Leave --encoder out.")
    if settings.on_pixels:
        raise InputError("The source holds vectors, not pixels. Give --train-on embeddings.")
    return store.once(stand_in, given_vectors(vectors.table()))


@stage(Network, version=2)
def stand_in(work: Work, spec: EncoderSpec) -> Facts:
    spec.save(work.folder)
    return _facts(work.folder)


@stage(Network, version=3)
def copy(work: Work, ready: Ready) -> Facts:
    copy_encoder(ready.folder, work.folder)
    return _facts(work.folder)


@stage(Network, version=2)
def train(work: Work, pictures: Pictures, settings: EncoderSettings) -> Facts:
    from covey.ops.encoders.training import train_encoder

    backbone, curves = train_encoder(
        pictures.source, pictures.table(), settings, work.checkpoint, work.machine
    )
    backbone.save(work.folder)
    write_json(work.folder / CURVES_FILE, curves)
    facts = {**_facts(work.folder), "recipe": _recipe(settings, with_method=False)}
    if losses := curves.get("loss"):
        facts |= {"epochs": len(losses), "first_loss": losses[0], "last_loss": losses[-1]}
    return facts


@stage(Network, version=2)
def train_by_method(
    work: Work, start: Network, pictures: Pictures, settings: EncoderSettings
) -> Facts:
    """Here, and not with the clusters, so that every later stage sees the trained network."""
    from covey.ops.clustering.on_pixels import fit_on_pixels

    backbone, ids, fitted = fit_on_pixels(
        start.load(), pictures.source, pictures.table(), settings, work.checkpoint, work.machine
    )
    backbone.save(work.folder)
    save_file(fitted.weights, work.folder / METHOD_WEIGHTS_FILE)
    labels = pd.DataFrame({"image_id": ids, "cluster": fitted.labels})
    save_table(labels, work.folder / f"{METHOD_LABELS}.parquet")
    first_curves = read_json(start.path / CURVES_FILE, {})
    curves = {f"{settings.encoder}_{name}": values for name, values in first_curves.items()}
    write_json(work.folder / CURVES_FILE, curves | fitted.curves)
    recipe = _recipe(settings, with_method=True)
    return {**start.facts, **_facts(work.folder), "trained_by": settings.method, "recipe": recipe}


def _is_last_copy(previous: Snapshot, settings: EncoderSettings) -> bool:
    """Whether the published encoder is a local one whose own folder has gone."""
    assert previous.version
    name, before = settings.encoder, previous.version.settings
    is_untouched = not (before.method_trains_network or settings.method_trains_network)
    return before.encoder == name and is_untouched and is_local(name) and not Path(name).exists()


def _without_method(settings: EncoderSettings) -> EncoderSettings:
    """So that trying another method does not train its start again."""
    own = settings.model_dump(include=RECIPE | {"preset", "seed"})
    return EncoderSettings(
        **own,
        tuning={
            name: options for name, options in settings.tuning.items() if name == settings.encoder
        },
    )


def _recipe(settings: EncoderSettings, *, with_method: bool) -> str:
    """The settings whose change ends a trained encoder's stay. Published ones have it stored."""
    names, tuned = RECIPE, [settings.encoder]
    if with_method:
        names, tuned = names | METHOD_RECIPE, [*tuned, settings.method]
        tuned += ["autoencoder"] if settings.method in ("dec", "dcn") else []
    tunings = [settings.tuning.get(name, {}) for name in tuned]
    return fingerprint(settings.model_dump(include=names), tunings)


def _facts(folder: Path) -> Facts:
    spec = EncoderSpec.load(folder)
    return {
        **spec.model_dump(include={"architecture", "runtime", "dimensions", "image_size"}),
        "megabytes": round(sum(file.stat().st_size for file in folder.iterdir()) / 1e6, 1),
        "vectors": spec.fingerprint,
    }
