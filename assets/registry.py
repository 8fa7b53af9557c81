"""The registered model `covey-NAME`, whose alias `champion` is the version in force."""

import json
import tempfile
import warnings
from contextlib import suppress
from importlib.metadata import distributions, version
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from covey.assets.mlflow_client import HOME_TAG, connect, every_page, experiment_id, is_ours
from covey.assets.mlflow_model import files_by_part, save_changes, signature
from covey.assets.model_parts import delete_logged_model, drop_unused_parts, has_files, stored_part
from covey.ops.curation.answers import Answers
from covey.ops.store.collection import Collection
from covey.ops.store.home import home_id, lock

ALIAS = "champion"
# Those on whose versions a vector or a stored file depends. covey's own metadata names the rest.
PINNED = ("mlflow", "numpy", "onnxruntime", "pandas", "pillow", "safetensors", "timm", "torch")


def model_name(collection: str) -> str:
    return f"covey-{collection}"


def update_champion(collection: Collection, *, is_run: bool = False) -> str:
    """Make the alias answer as `covey assign` does now, and return the model's URI.

    A run's model stays until its version is pruned. A correction's gives way to the next one's.
    """
    client, name = connect(), model_name(collection.name)
    with lock(f"{collection.name}.registry"):
        answers = Answers(collection)
        tags = {
            "covey.version": str(answers.version.number),
            "covey.assignments": answers.output.fingerprint,
            "covey.corrections": str(len(answers.log)),
        }
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name, description=f"Places images in {collection.name}.")
        same = _our_models(client, collection.name, answers.version.number)
        matching = (model for model in same if tags.items() <= model.tags.items())
        current = next((model for model in matching if _is_whole(client, model)), None)
        made_by = {"covey.made_by": "run" if is_run else "correction"}
        current = current or _register(client, answers, tags | made_by)
        client.set_registered_model_alias(name, ALIAS, current.version)
        for model in same:
            is_passing = model.tags.get("covey.made_by") == "correction" or not model.run_id
            if is_passing and model.version != current.version:
                _delete(client, model)
    return f"models:/{name}/{current.version}"


def logged_model_of(client: MlflowClient, collection: str, number: int) -> str | None:
    """The model of a version, with the most corrections."""
    models = _our_models(client, collection, number)
    newest = max(models, key=lambda model: int(model.version), default=None)
    return newest.tags["covey.logged_model"] if newest else None


def drop_models_of_lost_versions(collection: Collection) -> None:
    drop_models(collection, collection.state.versions)


def drop_models(collection: Collection, kept_versions: list[int]) -> int:
    """This home's, that is, as others may share the server. Returns how many are left in all."""
    client, name = connect(), model_name(collection.name)
    kept = set(map(str, kept_versions))
    with lock(f"{collection.name}.registry"):
        for model in _our_models(client, collection.name):
            if model.tags["covey.version"] not in kept:
                if ALIAS in client.get_model_version(name, model.version).aliases:
                    client.delete_registered_model_alias(name, ALIAS)
                _delete(client, model)
        left = every_page(client.search_model_versions, f"name = '{name}'")
        used = {part for model in left for part in _parts_of(model)}
        drop_unused_parts(client, experiment_id(client, collection.name), used)
        if not left and client.search_registered_models(f"name = '{name}'"):
            client.delete_registered_model(name)
    return len(left)


def _our_models(
    client: MlflowClient, collection: str, number: int | None = None
) -> list[ModelVersion]:
    condition = f"name = '{model_name(collection)}'"
    if number is not None:
        condition += f" and tags.`covey.version` = '{number}'"
    found = every_page(client.search_model_versions, condition)
    return [
        model
        for model in found
        if "covey.version" in model.tags and is_ours(_home_tags(client, model))
    ]


def _home_tags(client: MlflowClient, model: ModelVersion) -> dict[str, str]:
    """In format 1, only a model's run says which home it came from."""
    if HOME_TAG not in model.tags and model.run_id:
        with suppress(MlflowException):
            return client.get_run(model.run_id).data.tags
    return model.tags


def _parts_of(model: ModelVersion) -> list[str]:
    return model.tags.get("covey.parts", "").split()


def _is_whole(client: MlflowClient, model: ModelVersion) -> bool:
    return all(
        has_files(client, one) for one in (model.tags["covey.logged_model"], *_parts_of(model))
    )


def _register(client: MlflowClient, answers: Answers, tags: dict[str, str]) -> ModelVersion:
    import mlflow.pyfunc

    collection, number = answers.collection, answers.version.number
    experiment = experiment_id(client, collection.name)
    parts = {
        role: stored_part(client, experiment, *part)
        for role, part in files_by_part(answers).items()
    }
    run_id, tags = _run_of(client, experiment, answers), {**tags, HOME_TAG: home_id()}
    logged = client.create_logged_model(experiment, f"version-{number}", run_id, tags)
    collection.scratch.mkdir(exist_ok=True)
    no_advice = warnings.catch_warnings(action="ignore")  # MLflow's is for covey's authors.
    with tempfile.TemporaryDirectory(dir=collection.scratch) as scratch, no_advice:
        save_changes(Path(scratch, "covey"), answers, parts)
        mlflow.pyfunc.save_model(
            str(Path(scratch, "model")),
            loader_module="covey.assets.mlflow_model",
            data_path=str(Path(scratch, "covey")),
            signature=signature(answers),
            pip_requirements=[
                _covey_as_installed(),
                *(f"{name}=={version(name)}" for name in PINNED),
            ],
        )
        client.log_model_artifacts(logged.model_id, str(Path(scratch, "model")))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, len(answers.log))])
    return client.create_model_version(
        model_name(collection.name),
        logged.artifact_location,
        # Without a run and a model, a server with local artifacts refuses that location.
        run_id=run_id,
        tags={
            **tags,
            "covey.logged_model": logged.model_id,
            "covey.parts": " ".join(sorted(set(parts.values()))),
        },
        description=f"Version {number} of {collection.name}, with "
        f"{len(answers.log.in_force())} correction(s).",
        model_id=logged.model_id,
    )


def _run_of(client: MlflowClient, experiment: str, answers: Answers) -> str:
    """The run that published the version, or a stand-in if this MLflow has none."""
    with suppress(MlflowException):
        run = client.get_run(answers.version.made_by["mlflow_run"]).info
        if run.lifecycle_stage == "active":
            return run.run_id
    name = f"{answers.collection.name} v{answers.version.number}"
    run_id = client.create_run(experiment, tags={HOME_TAG: home_id()}, run_name=name).info.run_id
    client.set_terminated(run_id)
    return run_id


def _covey_as_installed() -> str:
    """From where this copy came. The bare name, on the public index, is another project's."""
    # A checkout's own covey.egg-info can come first, and records no origin.
    recorded = (found.read_text("direct_url.json") for found in distributions(name="covey"))
    origin = json.loads(next(filter(None, recorded), "{}"))
    if vcs := origin.get("vcs_info"):
        return f"covey @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"covey @ {origin['url']}" if origin else f"covey=={version('covey')}"


def _delete(client: MlflowClient, model: ModelVersion) -> None:
    """Unless someone has given it an alias of their own."""
    if not client.get_model_version(model.name, model.version).aliases:
        delete_logged_model(client, model.tags["covey.logged_model"])
        client.delete_model_version(model.name, model.version)
