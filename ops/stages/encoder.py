"""Stage 2: the network that turns images into vectors."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from safetensors.numpy import save_file

from covey.ops.encoders.choice import given_vectors, is_local, ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.spec import EncoderSpec, copy_encoder
from covey.ops.errors import InputError
from covey.ops.settings import DINOV2, TRAINED_ENCODERS, Settings
from covey.ops.stages.run import CURVES_FILE, Run
from covey.ops.store.files import fingerprint, read_json, write_json
from covey.ops.store.outputs import Facts, Output, build_once, is_whole

CODE_VERSION = 1
METHOD_LABELS = "method"
METHOD_WEIGHTS_FILE = "method.safetensors"
RECIPE = {
    *("encoder", "network", "sobel", "image_size", "start_from", "epochs"),
    *("keep_color", "keep_orientation"),
}
METHOD_RECIPE = {"method", "n_clusters", "sizes"}
Make = Callable[[Path], Facts]


def build(run: Run) -> Output:
    if run.source.holds_vectors:
        return _given(run)
    settings = run.settings
    key, make = _trained(run) if settings.encoder in TRAINED_ENCODERS else _ready(run)
    if settings.method_trains_network:
        key, make = _trained_by_method(run, key, make)
    elif settings.encoder not in TRAINED_ENCODERS:
        return run.build("encoder", key, make)
    recipe = _recipe(settings, with_method=settings.method_trains_network)
    output = run.build_at("encoder", _pinned(run, recipe) or fingerprint("encoder", key), make)
    _drop_checkpoints(run, key)
    return output


def _given(run: Run) -> Output:
    if run.settings.encoder != DINOV2:
        raise InputError("The source holds vectors, so it takes no encoder. Leave --encoder out.")
    if run.settings.on_pixels:
        raise InputError("The source holds vectors, not pixels. Give --train-on embeddings.")
    spec = given_vectors(run.input("images").table())

    def make(folder: Path) -> Facts:
        spec.save(folder)
        return _facts(folder)

    return run.build("encoder", [CODE_VERSION, spec.fingerprint], make)


def _own_copy(run: Run) -> Path | None:
    """The published copy of a local encoder whose folder has gone."""
    published, name = run.collection.published, run.settings.encoder
    if not published or published.settings.encoder != name or run.settings.method_trains_network:
        return None
    copy = run.collection.stage_path("encoder", published.stages["encoder"])
    return copy if is_local(name) and not Path(name).exists() and is_whole(copy) else None


def _ready(run: Run) -> tuple[list[object], Make]:
    ready = _own_copy(run) or ready_encoder(run.settings)

    def make(folder: Path) -> Facts:
        copy_encoder(ready, folder)
        return _facts(folder)

    return [CODE_VERSION, EncoderSpec.load(ready).fingerprint], make


def _trained(run: Run) -> tuple[list[object], Make]:
    images, recipe = run.input("images"), _recipe(run.settings, with_method=False)
    key = [CODE_VERSION, recipe, run.settings.preset, run.settings.seed, images.facts["contents"]]

    def make(folder: Path) -> Facts:
        from covey.ops.encoders.training import train_encoder

        backbone, curves = train_encoder(
            run.source, images.table(), run.settings, run.checkpoint(key)
        )
        backbone.save(folder)
        write_json(folder / CURVES_FILE, curves)
        losses = curves.get("loss", [])
        training = (
            {"epochs": len(losses), "first_loss": losses[0], "last_loss": losses[-1]}
            if losses
            else {}
        )
        return {**_facts(folder), **training, "recipe": recipe}

    return key, make


def _trained_by_method(
    run: Run, start_key: list[object], make_start: Make
) -> tuple[list[object], Make]:
    """Here, and not with the clusters, so that every later stage sees the trained network."""
    images, settings = run.input("images"), run.settings
    recipe = _recipe(settings, with_method=True)
    key = [start_key, recipe, settings.preset, settings.seed, images.facts["contents"]]

    def make(folder: Path) -> Facts:
        from covey.ops.clustering.on_pixels import fit_on_pixels

        # An output of its own, so that trying another method does not train the start again.
        start_path = run.collection.stage_path("encoder", fingerprint("encoder", start_key))
        start = build_once(start_path, make_start, run.made_by)
        _drop_checkpoints(run, start_key)
        backbone, ids, fitted = fit_on_pixels(
            Encoder(start.path), run.source, images.table(), settings, run.checkpoint(key)
        )
        backbone.save(folder)
        save_file(fitted.weights, folder / METHOD_WEIGHTS_FILE)
        labels = pd.DataFrame({"image_id": ids, "cluster": fitted.labels})
        labels.to_parquet(folder / f"{METHOD_LABELS}.parquet")
        earlier = read_json(start.path / CURVES_FILE, {})
        curves = {f"{settings.encoder}_{name}": values for name, values in earlier.items()}
        write_json(folder / CURVES_FILE, curves | fitted.curves)
        return {**start.facts, **_facts(folder), "trained_by": settings.method, "recipe": recipe}

    return key, make


def _recipe(settings: Settings, *, with_method: bool) -> str:
    """The settings whose change unpins a trained encoder."""
    names, tuned = RECIPE, [settings.encoder]
    if with_method:
        names, tuned = names | METHOD_RECIPE, [*tuned, settings.method]
        tuned += ["autoencoder"] if settings.method in ("dec", "dcn") else []
    tunings = [settings.tuning.get(name, {}) for name in tuned]
    return fingerprint(settings.model_dump(include=names), tunings)


def _drop_checkpoints(run: Run, key: list[object]) -> None:
    """A method with several phases has one for each."""
    for path in run.collection.scratch.glob(f"{run.checkpoint(key).stem}*"):
        path.unlink()


def _pinned(run: Run, recipe: str) -> str | None:
    """The published encoder stays as images come and go, or every vector would be made again."""
    published = run.collection.published
    if published is None or run.retrain:
        return None
    path = run.collection.stage_path("encoder", published.stages["encoder"])
    return path.name if is_whole(path) and Output.open(path).facts.get("recipe") == recipe else None


def _facts(folder: Path) -> Facts:
    spec = EncoderSpec.load(folder)
    return {
        **spec.model_dump(include={"architecture", "runtime", "dimensions", "image_size"}),
        "megabytes": round(sum(file.stat().st_size for file in folder.iterdir()) / 1e6, 1),
        "vectors": spec.fingerprint,
    }
