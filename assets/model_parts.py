"""Large files that model versions share, each stored once as a logged model of its own."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModel
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from covey.assets.mlflow_client import HOME_TAG, every_page, is_ours
from covey.ops.store.home import home_id

PART_TAG = "covey.part"


def stored_part(
    client: MlflowClient, experiment: str, name: str, digest: str, files: Iterable[Path]
) -> str:
    """The id of the part with this digest. `files` are read only if it is not there yet."""
    for part in _parts(client, experiment, f"tags.`{PART_TAG}` = '{digest}'"):
        if str(part.status) == "READY" and has_files(client, part.model_id):
            return part.model_id
    tags = {PART_TAG: digest, HOME_TAG: home_id()}
    part = client.create_logged_model(experiment, name, tags=tags, model_type="part")
    for file in files:
        client.log_model_artifact(part.model_id, str(file))
    client.finalize_logged_model(part.model_id, "READY")
    return part.model_id


def drop_unused_parts(client: MlflowClient, experiment: str, used: set[str]) -> None:
    for part in _parts(client, experiment, "model_type = 'part'"):
        if part.model_id not in used:
            delete_logged_model(client, part.model_id)


def has_files(client: MlflowClient, model_id: str) -> bool:
    with suppress(MlflowException):
        return bool(_files_of(client, model_id).list_artifacts())
    return False


def delete_logged_model(client: MlflowClient, model_id: str) -> None:
    with suppress(MlflowException):  # Someone may have deleted it already.
        _files_of(client, model_id).delete_artifacts()
        client.delete_logged_model(model_id)


def _files_of(client: MlflowClient, model_id: str) -> ArtifactRepository:
    location = client.get_logged_model(model_id).artifact_location
    return get_artifact_repository(location, client.tracking_uri)


def _parts(client: MlflowClient, experiment: str, condition: str) -> list[LoggedModel]:
    found = every_page(client.search_logged_models, [experiment], condition)
    return [part for part in found if PART_TAG in part.tags and is_ours(part.tags)]
