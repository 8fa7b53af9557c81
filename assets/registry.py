"""The registered model `covey-NAME`, whose alias `champion` is the published version."""

import tempfile
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock

from covey.assets.mlflow_client import connect, experiment_id
from covey.ops.curation.answers import Answers
from covey.ops.curation.model import PublishedModel
from covey.ops.store.collection import Collection
from covey.ops.store.home import home

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

ALIAS = "champion"
# Not covey itself: that name on the package index is another project's.
REQUIREMENTS = (
    "mlflow",
    "numpy",
    "onnxruntime",
    "pandas",
    "pillow",
    "safetensors",
    "timm",
    "torch",
)


def model_name(collection: Collection) -> str:
    return f"covey-{collection.name}"


def update_champion(collection: Collection, run_id: str | None = None) -> str:
    """Make the alias answer as `covey assign` does now, and return the model's URI."""
    client, name = connect(), model_name(collection)
    with FileLock(home() / "locks" / f"{collection.name}.registry"):
        answers = Answers(collection)
        tags = {
            "covey.version": str(answers.version.number),
            "covey.assignments": answers.output.fingerprint,
            "covey.corrections": str(len(answers.log)),
        }
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name, description=f"Places images in {collection.name}.")
        same = client.search_model_versions(
            f"name = '{name}' and tags.`covey.assignments` = '{answers.output.fingerprint}'"
        )
        matching = (model for model in same if tags.items() <= model.tags.items())
        current = next(filter(_has_files, matching), None)
        current = current or _register(client, answers, tags, run_id)
        client.set_registered_model_alias(name, ALIAS, current.version)
        for model in same:
            # Or each correction would leave a copy of the encoder behind. Runs' models stay.
            if model.version != current.version and not model.run_id:
                _delete(client, model)
    return f"models:/{name}/{current.version}"


def drop_pruned_models(collection: Collection) -> None:
    client = connect()
    kept = {str(version.number) for version in collection.versions()}
    for model in client.search_model_versions(f"name = '{model_name(collection)}'"):
        if "covey.version" in model.tags and model.tags["covey.version"] not in kept:
            _delete(client, model)


def _has_files(model: ModelVersion) -> bool:
    where = urlsplit(str(model.source))
    return where.scheme != "file" or Path(url2pathname(where.path), "MLmodel").exists()


def _register(
    client: MlflowClient, answers: Answers, tags: dict[str, str], run_id: str | None
) -> ModelVersion:
    import mlflow.pyfunc
    from mlflow.entities import LoggedModelOutput

    collection = answers.collection
    logged = client.create_logged_model(
        experiment_id(client, collection.name),
        f"version-{answers.version.number}",
        source_run_id=run_id,
        tags=tags,
    )
    collection.scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=collection.scratch) as scratch:
        PublishedModel.of(answers).save(Path(scratch, "covey"))
        mlflow.pyfunc.save_model(
            str(Path(scratch, "model")),
            loader_module="covey.assets.mlflow_model",
            data_path=str(Path(scratch, "covey")),
            pip_requirements=[f"{name}=={installed_version(name)}" for name in REQUIREMENTS],
        )
        client.log_model_artifacts(logged.model_id, str(Path(scratch, "model")))
    client.finalize_logged_model(logged.model_id, "READY")
    if run_id:
        client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
    return client.create_model_version(
        model_name(collection),
        logged.artifact_location,
        run_id=run_id,
        tags={**tags, "covey.logged_model": logged.model_id},
        # Given a model and no run, MLflow looks for the run in ./mlflow.db, and creates that.
        model_id=logged.model_id if run_id else None,
    )


def _delete(client: MlflowClient, model: ModelVersion) -> None:
    """Unless someone has given it an alias of their own."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    if client.get_model_version(model.name, model.version).aliases:
        return
    client.delete_model_version(model.name, model.version)
    client.delete_logged_model(model.tags["covey.logged_model"])
    get_artifact_repository(str(model.source), client.tracking_uri).delete_artifacts()
