"""Deleting a collection: from MLflow, from Dagster and from the store."""

import uuid
from dataclasses import dataclass

import dagster as dg
from mlflow.entities import ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from covey.assets.announcing import drop_pictures_in_dagster
from covey.assets.mlflow_client import connect, every_page, experiment_id, is_ours, plain_errors
from covey.assets.partitions import COLLECTIONS, PARTITION_TAG
from covey.assets.registry import drop_models
from covey.ops.curation.deletion import planned
from covey.ops.errors import InputError
from covey.ops.store.collection import Collection


@dataclass(frozen=True)
class Deleted:
    megabytes: float  # Freed in the store, besides MLflow's files.
    kept_models: int  # Registered versions that are another home's, or have someone's own alias.


def delete(name: str, instance: dg.DagsterInstance) -> Deleted:
    """It need not be whole, or have published. If this fails, it can be done again."""
    collection = Collection(name)
    if not collection.path.is_dir():
        raise InputError(f"There is no collection {name!r}. `covey list` shows their names.")
    with planned(collection) as deletion:
        with plain_errors():
            kept_models = drop_models(collection, kept_versions=[])
            _drop_runs(collection, has_models=kept_models > 0)
        _drop_partition(collection, instance)
        return Deleted(deletion.carry_out(), kept_models)


def _drop_runs(collection: Collection, *, has_models: bool) -> None:
    client = connect()
    experiment = experiment_id(client, collection.name)
    runs = every_page(client.search_runs, [experiment], "", ViewType.ALL)
    ours = [run.info for run in runs if is_ours(run.data.tags)]
    for run in ours:
        files = get_artifact_repository(run.artifact_uri, client.tracking_uri)
        if files.list_artifacts():
            files.delete_artifacts()
    if has_models or len(ours) < len(runs):
        for run in ours:
            if run.lifecycle_stage == "active":
                client.delete_run(run.run_id)
    else:  # A deleted experiment keeps its name, and a new collection would bring it back.
        client.rename_experiment(experiment, f"covey/{collection.name} {uuid.uuid4().hex[:8]}")
        client.delete_experiment(experiment)


def _drop_partition(collection: Collection, instance: dg.DagsterInstance) -> None:
    """Its past runs stay listed. One that is still queued would make the collection again."""
    queued = dg.RunsFilter(
        tags={PARTITION_TAG: collection.name}, statuses=[dg.DagsterRunStatus.QUEUED]
    )
    for run in instance.get_runs(queued):
        instance.report_run_canceled(run)
    drop_pictures_in_dagster(collection, instance)
    instance.delete_dynamic_partition(COLLECTIONS, collection.name)
