"""Stage 2: the network that turns images into vectors."""

from pathlib import Path

from covey.ops.encoders.choice import given_vectors, ready_encoder
from covey.ops.encoders.spec import EncoderSpec, copy_encoder
from covey.ops.errors import InputError
from covey.ops.settings import DINOV2, TRAINED_ENCODERS
from covey.ops.stages.run import CURVES_FILE, Run
from covey.ops.store.files import fingerprint, write_json
from covey.ops.store.outputs import Facts, Output, is_whole

CODE_VERSION = 1
RECIPE = {"encoder", "image_size", "start_from", "epochs", "keep_color", "keep_orientation"}


def build(run: Run) -> Output:
    if run.source.holds_vectors:
        return _given(run)
    if run.settings.encoder in TRAINED_ENCODERS:
        return _trained(run)
    ready = ready_encoder(run.settings)

    def make(folder: Path) -> Facts:
        copy_encoder(ready, folder)
        return _facts(folder)

    return run.build("encoder", [CODE_VERSION, EncoderSpec.load(ready).fingerprint], make)


def _given(run: Run) -> Output:
    if run.settings.encoder != DINOV2:
        raise InputError("The source holds vectors, so it takes no encoder. Leave --encoder out.")
    spec = given_vectors(run.input("images").table())

    def make(folder: Path) -> Facts:
        spec.save(folder)
        return _facts(folder)

    return run.build("encoder", [CODE_VERSION, spec.fingerprint], make)


def _trained(run: Run) -> Output:
    images = run.input("images")
    recipe = fingerprint(run.settings.model_dump(include=RECIPE))
    key = [CODE_VERSION, recipe, run.settings.preset, run.settings.seed, images.facts["contents"]]

    def make(folder: Path) -> Facts:
        from covey.ops.encoders.training import train_encoder

        backbone, curves = train_encoder(
            run.source, images.table(), run.settings, run.checkpoint(key)
        )
        backbone.save(folder)
        write_json(folder / CURVES_FILE, curves)
        losses = curves["loss"]
        training = {"epochs": len(losses), "first_loss": losses[0], "last_loss": losses[-1]}
        return {**_facts(folder), **training, "recipe": recipe}

    output = run.build_at("encoder", _pinned(run, recipe) or fingerprint("encoder", key), make)
    run.checkpoint(key).unlink(missing_ok=True)
    return output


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
