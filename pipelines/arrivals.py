"""The sensors that have new images placed."""

import json
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any

import dagster as dg

from covey.assets.partitions import PARTITION_TAG
from covey.assets.run import FOLLOWS_TAG, HELD_BACK_TAG
from covey.ops.settings import MODEL_NAMES, SourceSettings
from covey.ops.store.collection import Collection
from covey.pipelines.jobs import Job, prefixed
from covey.pipelines.requests import alone, is_idle, with_partitions

RETRY_SECONDS = 600
LISTING_SECONDS = 5
FOLLOWED_TAG = "covey/places_if_held_back"  # On a run whose launcher sees to that itself.
# By source. One that outlasts a tick goes on, and a later tick takes its result.
_listings: dict[SourceSettings, Future[str | None]] = {}


def arrivals_sensor(prefix: Sequence[str], job: Job) -> dg.SensorDefinition:
    @dg.sensor(
        name=prefixed(prefix, "place_arrivals"),
        job=job,
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def place_arrivals(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Place new images in the collections that have `watch` set, once their files are still."""
        seen, instance, watched = json.loads(context.cursor or "{}"), context.instance, {}
        for collection in Collection.all():
            with alone(collection, context.log):
                if (settings := collection.settings) and settings.watch and collection.published:
                    watched[collection] = settings.only(SourceSettings)
        listings, requests = _list_side_by_side(set(watched.values())), []
        for collection, source in watched.items():
            with alone(collection, context.log):
                if source not in listings:
                    context.log.info(f"{collection.name}: still listing {source.source}.")
                    continue
                listing = listings[source].result()
                is_due = listing != seen.get(collection.name) or _may_retry(
                    collection, job, instance
                )
                if listing and is_due and is_idle(collection, instance):
                    seen[collection.name] = listing
                    requests.append(dg.RunRequest(partition_key=collection.name))
        return with_partitions(requests, instance, json.dumps(seen))

    return place_arrivals


def held_back_sensor(prefix: Sequence[str], job: Job) -> dg.SensorDefinition:
    @dg.sensor(
        name=prefixed(prefix, "place_held_back"),
        job=job,
        minimum_interval_seconds=30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def place_held_back(context: dg.SensorEvaluationContext) -> list[dg.RunRequest]:
        """When a clustering is not safe to publish, place its new images with the old model."""
        instance, requests = context.instance, []
        held_back = dg.RunsFilter(
            tags={HELD_BACK_TAG: "true"}, statuses=[dg.DagsterRunStatus.FAILURE]
        )
        for run in instance.get_runs(held_back, limit=100):
            name = run.tags[PARTITION_TAG]
            is_last = instance.get_run_ids(dg.RunsFilter(tags={PARTITION_TAG: name}), limit=1) == [
                run.run_id
            ]
            if is_last and FOLLOWED_TAG not in run.tags:
                config = run.run_config.get("resources", {}).get("collection", {}).get("config", {})  # type: ignore
                requests.append(
                    dg.RunRequest(
                        run.run_id,
                        placing_config(config),
                        {FOLLOWS_TAG: run.run_id},
                        partition_key=name,
                    )
                )
        return requests

    return place_held_back


def placing_config(config: dict[str, Any]) -> dict[str, Any]:
    """The run config that places the images of a run that had these settings."""
    kept = {name: value for name, value in config.items() if name not in MODEL_NAMES}
    return {"resources": {"collection": {"config": kept}}}


def _list_side_by_side(sources: set[SourceSettings]) -> dict[SourceSettings, Future[str | None]]:
    """Those that are done in time. A slow share must not hold up the others."""
    from covey.ops.images.arrivals import settled_listing

    def list_one(source: SourceSettings, result: Future[str | None]) -> None:
        try:
            result.set_result(settled_listing(source))
        except Exception as error:
            result.set_exception(error)

    for source in sources - _listings.keys():
        _listings[source] = Future()
        # Not a pool's thread: a share that never answers would then keep the process from ending.
        threading.Thread(target=list_one, args=(source, _listings[source]), daemon=True).start()
    wait([_listings[source] for source in sources], LISTING_SECONDS)
    return {source: _listings.pop(source) for source in sources if _listings[source].done()}


def _may_retry(collection: Collection, job: Job, instance: dg.DagsterInstance) -> bool:
    ours = dg.RunsFilter(job_name=job.name, tags={PARTITION_TAG: collection.name})
    return any(
        last.dagster_run.is_failure
        and time.time() - last.update_timestamp.timestamp() > RETRY_SECONDS
        for last in instance.get_run_records(ours, limit=1)
    )
