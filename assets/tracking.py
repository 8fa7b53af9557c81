"""What MLflow records: a run for each pipeline run, and a child for each stage."""

import json
import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput, Metric, Param, RunTag

from covey.assets.mlflow_client import HOME_TAG, connect, experiment_id, is_ours, run_path, run_url
from covey.ops.errors import DIED
from covey.ops.stages.handles import Handle, Network, Report, Snapshot
from covey.ops.stages.store import CURVES_FILE
from covey.ops.store.addresses import dagster_run_url
from covey.ops.store.files import read_json
from covey.ops.store.home import home_id
from covey.ops.store.outputs import Facts

# Tables are recorded as data sets, by digest. What the registered model needs is stored with it.
ARTIFACTS = ("encoder.json", "head.safetensors", "method.safetensors", "confusion.png", CURVES_FILE)
NOTE = "mlflow.note.content"
PICTURES_TAG = "covey.pictures"  # On a run that has a report: which images the collection had.


class Tracking:
    """Every call names its run, so a caller's own active MLflow run is left alone."""

    def __init__(self, collection: str, dagster_run: str, job: str) -> None:
        self.client = connect()
        self.collection = collection
        self.experiment = experiment_id(self.client, collection)
        url = dagster_run_url(dagster_run)
        self.tags = {
            "covey.collection": collection,
            HOME_TAG: home_id(),
            "dagster.run_id": dagster_run,
            "dagster.run_url": url,
            "mlflow.source.name": "covey",
            NOTE: f"[Dagster run {dagster_run[:8]}]({url})",
        }
        # The caller holds the collection's lock, so none is alive.
        close_open_runs(self.client, self.experiment, "KILLED", DIED)
        # An executor with a process for each step opens the same run once for each.
        own = f"tags.`dagster.run_id` = '{dagster_run}' and tags.`covey.stage` = 'all'"
        if found := self.client.search_runs([self.experiment], own, max_results=1):
            parent, self._params = found[0].info, set(found[0].data.params)
            self.client.update_run(parent.run_id, "RUNNING")
        else:
            name = f"{collection}: {'some assets' if job.startswith('__') else job}"
            tags = {**self.tags, "covey.stage": "all"}
            parent = self.client.create_run(self.experiment, tags=tags, run_name=name).info
            self._params = set()
        self.parent, self._started = parent.run_id, parent.start_time

    def url(self, run_id: str) -> str:
        return run_url(self.experiment, run_id)

    def start_stage(self, stage: str) -> str:
        tags = {**self.tags, "mlflow.parentRunId": self.parent, "covey.stage": stage}
        return self.client.create_run(self.experiment, tags=tags, run_name=stage).info.run_id

    def skip_stage(self, run_id: str) -> None:
        self.client.set_tag(run_id, "covey.skipped", "true")
        self.client.set_terminated(run_id)

    def finish_stage(
        self,
        run_id: str,
        stage: str,
        made: Handle | Snapshot,
        inputs: Sequence[Handle | Snapshot],
        facts: Facts,
    ) -> None:
        tags = {name: value for name, value in facts.items() if isinstance(value, str) and value}
        tags["covey.fingerprint"], metrics = made.fingerprint, _metrics(facts)
        if isinstance(made, Handle):
            tags["covey.reused"] = str(made.reused).lower()
            if made.reused:
                tags["covey.made_by"] = maker = made.made_by.get("mlflow_run", "")
                where = run_path(self.experiment, maker)
                tags[NOTE] = f"{self.tags[NOTE]}. Reused from [the run that made it]({where})."
            else:
                metrics += _curves(made)
                self._log_files(run_id, made)
        params = [Param(name, str(value)) for name, value in made.origin.settings.items()]
        self.client.log_batch(run_id, metrics, params, [RunTag(*tag) for tag in tags.items()])
        datasets = [self._dataset(used, "input") for used in inputs]
        self.client.log_inputs(
            run_id, [*datasets, self._dataset(made, "output")], self._models(facts)
        )
        self._tell_parent(stage, made, facts, params)
        self.client.set_terminated(run_id)

    def close(self, status: str, cause: str = "") -> None:
        self.client.log_batch(self.parent, _metrics({"seconds": (_now() - self._started) / 1000}))
        close_open_runs(self.client, self.experiment, status, cause)

    def _tell_parent(
        self, stage: str, made: Handle | Snapshot, facts: Facts, params: list[Param]
    ) -> None:
        """Its parameters are the settings that some stage used, and no others."""
        new = [param for param in params if param.key not in self._params]
        self._params |= {param.key for param in new}
        shown = facts if stage in ("assignments", "evaluation") else {}
        metrics = _metrics({name: value for name, value in shown.items() if name != "seconds"})
        if new or metrics:
            self.client.log_batch(self.parent, metrics, new)
        if stage in ("images", "assignments"):
            role = "input" if stage == "images" else "output"
            self.client.log_inputs(self.parent, [self._dataset(made, role)])
        if stage == "assignments" and isinstance(made, Snapshot) and made.version:
            how = made.version.outcome.replace("_", " ") if facts["is_new_version"] else "unchanged"
            name = f"{self.collection} v{made.version.number}: {how}"
            self.client.update_run(self.parent, name=name)

    def _log_files(self, run_id: str, made: Handle) -> None:
        is_pretrained = isinstance(made, Network) and "recipe" not in made.facts
        for name in made.files.keys() & {
            *ARTIFACTS,
            *([] if is_pretrained else ["weights.safetensors"]),
        }:
            self.client.log_artifact(run_id, str(made.path / name))
        if isinstance(made, Report):
            self.client.set_tag(self.parent, PICTURES_TAG, made.facts["images"])
            with tempfile.TemporaryDirectory() as scratch:
                report = (made.path / "summary.html").copy(Path(scratch, "report.html"))
                self.client.log_artifact(self.parent, str(report))

    def _models(self, facts: Facts) -> list[LoggedModelInput]:
        """What a placement placed its images with."""
        from covey.assets.registry import logged_model_of

        if "placed_into" not in facts:
            return []
        model_id = logged_model_of(self.client, self.collection, facts["placed_into"])
        return [LoggedModelInput(model_id)] if model_id else []

    def _dataset(self, handle: Handle | Snapshot, role: str) -> DatasetInput:
        if isinstance(handle, Handle):
            name, path = handle.folder, handle.path
        else:
            name = f"version {handle.version.number if handle.version else 0}"
            path = handle.collection.path
        source = json.dumps({"uri": str(path)})
        dataset = Dataset(f"{self.collection}/{name}", handle.fingerprint, "local", source)
        return DatasetInput(dataset, [InputTag("mlflow.data.context", role)])


def close_open_runs(client: MlflowClient, experiment: str, status: str, cause: str) -> None:
    """Those of this home. Teammates' homes have their own."""
    for run in client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        if is_ours(run.data.tags):
            if cause:
                client.set_tag(run.info.run_id, "covey.error", cause)
            client.set_terminated(run.info.run_id, status)


def _metrics(facts: Mapping[str, object]) -> list[Metric]:
    return [
        Metric(name, float(value), _now(), 0)
        for name, value in facts.items()
        if isinstance(value, int | float) and math.isfinite(value)
    ]


def _curves(output: Handle) -> list[Metric]:
    return [
        Metric(f"training/{name}", value, _now(), epoch)
        for name, values in read_json(output.path / CURVES_FILE, {}).items()
        for epoch, value in enumerate(values, 1)
    ]


def _now() -> int:
    return int(time.time() * 1000)
