"""Keeping the report, MLflow and Dagster in step with changes that no run made."""

import re

import dagster as dg
from mlflow.entities import ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from covey.assets.event_log import rewrite_events
from covey.assets.mlflow_client import (
    connect,
    every_page,
    experiment_id,
    is_ours,
    is_server,
    plain_errors,
    run_url,
)
from covey.assets.partitions import COLLECTIONS
from covey.assets.registry import drop_models_of_lost_versions, update_champion
from covey.assets.tracking import NOTE, PICTURES_TAG
from covey.ops.report.page import drop_report, refresh_report
from covey.ops.stages.handles import Snapshot
from covey.ops.store.addresses import LOOPBACK, Ports, address
from covey.ops.store.collection import Collection

DATA_VERSION_TAG = "dagster/data_version"
PICTURE_FILES = ("report.html", "contact_sheet.jpg")
JPEG_IMAGE = re.compile(r"!\[[\w.]+\]\(data:image/jpeg;base64,[\w+/=]+\)")
LOCAL_SERVER = rf"http://{re.escape(LOOPBACK)}:\d+"


def announce(collection: Collection, instance: dg.DagsterInstance) -> None:
    """After a correction, a rollback, a withdrawal or a prune."""
    now = Snapshot.now(collection)
    if now.version is None:
        drop_report(collection)
        return
    refresh_report(collection)
    with plain_errors():
        model = update_champion(collection)
    made_by = now.version.made_by
    key = dg.AssetKey.from_user_string(made_by.get("dagster_asset", "assignments"))
    last = instance.fetch_materializations(dg.AssetRecordsFilter(key, [collection.name]), 1).records
    made = last[0].asset_materialization if last else None
    if made and made.tags and made.tags.get(DATA_VERSION_TAG) == now.fingerprint:
        return
    instance.add_dynamic_partitions(COLLECTIONS, [collection.name])
    link = dg.MetadataValue.url(run_url(made_by["mlflow_experiment"], made_by["mlflow_run"]))
    instance.report_runless_asset_event(
        dg.AssetMaterialization(
            key,
            f"Version {now.version.number}, with {len(now.log.in_force())} correction(s).",
            {
                **now.facts,
                "registered_model": model,
                "mlflow_run": link,
                "dagster_run": dg.MetadataValue.dagster_run(made_by["dagster_run"]),
            },
            partition=collection.name,
            tags={DATA_VERSION_TAG: now.fingerprint},
        )
    )


def drop_pictures_in_dagster(collection: Collection, instance: dg.DagsterInstance) -> None:
    rewrite_events(
        instance, collection.name, "data:image/jpeg", lambda text: JPEG_IMAGE.sub("Pruned.", text)
    )


def drop_old_records(collection: Collection) -> None:
    """MLflow's: pruned versions' models, and all pictures but the report of today's images."""
    with plain_errors():
        drop_models_of_lost_versions(collection)
        client, images = connect(), collection.require_published().stages["images"]
        experiment = experiment_id(client, collection.name)
        for run in every_page(client.search_runs, [experiment], "", ViewType.ALL):
            tags = run.data.tags
            # Format 1 has no such tag, and has pictures in the runs of these stages.
            may_have_some = tags.get("covey.stage") in ("images", "assignments", "report")
            if is_ours(tags) and tags.get(PICTURES_TAG, may_have_some) not in (False, images):
                files = get_artifact_repository(run.info.artifact_uri, client.tracking_uri)
                for file in files.list_artifacts():
                    if file.path in PICTURE_FILES:
                        files.delete_artifacts(file.path)


def point_links_at(ports: Ports, collection: Collection, instance: dg.DagsterInstance) -> None:
    """Each tool's records link to the other's by port, so they must follow a change of ports."""
    if not is_server():
        to_mlflow, new = re.compile(rf"{LOCAL_SERVER}(?=/#/experiments/)"), address(ports.mlflow)
        rewrite_events(
            instance, collection.name, "/#/experiments/", lambda text: to_mlflow.sub(new, text)
        )
    client = connect()
    for run in every_page(client.search_runs, [experiment_id(client, collection.name)]):
        tags = run.data.tags
        for name in tags.keys() & {NOTE, "dagster.run_url"} if is_ours(tags) else ():
            text = re.sub(rf"{LOCAL_SERVER}(?=/runs/)", address(ports.dagster), tags[name])
            text = re.sub(rf"{LOCAL_SERVER}/(?=#/experiments/)", "", text)
            if text != tags[name]:
                client.set_tag(run.info.run_id, name, text)
