"""What MLflow records: a run for each pipeline run, and a child for each stage."""

import json
import math
import socket
import time
from collections.abc import Mapping

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from covey.assets.mlflow_client import connect, experiment_id, run_url
from covey.ops.errors import DIED
from covey.ops.settings import Settings
from covey.ops.stages.run import CURVES_FILE
from covey.ops.store.addresses import dagster_run_url
from covey.ops.store.files import fingerprint, read_json
from covey.ops.store.home import home
from covey.ops.store.outputs import Facts, Output

# Tables stay in covey's store and are recorded as data sets, by digest.
ARTIFACT_SUFFIXES = (".safetensors", ".onnx", ".json", ".png", ".jpg", ".html")


class Tracking:
    """Every call names its run, so a caller's own active MLflow run is left alone."""

    def __init__(self, collection: str, settings: Settings, dagster_run: str) -> None:
        self.client = connect()
        self.collection = collection
        self.experiment = experiment_id(self.client, collection)
        self.params = [Param(name, str(value)) for name, value in settings.model_dump().items()]
        url = dagster_run_url(dagster_run)
        self.tags = {
            "covey.collection": collection,
            "covey.home": fingerprint(socket.gethostname(), str(home())),
            "dagster.run_id": dagster_run,
            "dagster.run_url": url,
            "mlflow.note.content": f"[Dagster run {dagster_run[:8]}]({url})",
        }
        self.close("KILLED", DIED)  # The caller holds the collection's lock, so none is alive.
        self.parent = self._start(f"{collection} {dagster_run[:8]}", {})

    def url(self, run_id: str) -> str:
        return run_url(self.experiment, run_id)

    def start_stage(self, stage: str) -> str:
        return self._start(stage, {"mlflow.parentRunId": self.parent, "covey.stage": stage})

    def finish_stage(self, run_id: str, output: Output, inputs: list[Output], facts: Facts) -> None:
        tags = {"covey.fingerprint": output.fingerprint, "covey.reused": str(output.reused).lower()}
        tags |= {name: value for name, value in facts.items() if isinstance(value, str)}
        metrics = _metrics(facts)
        if output.reused:
            maker = output.made_by.get("mlflow_run", "")
            tags["covey.made_by"] = maker
            tags["mlflow.note.content"] = (
                f"{self.tags['mlflow.note.content']}. "
                f"Reused from [the run that made it]({self.url(maker)})."
            )
        else:
            metrics += _curves(output)
            for name in output.files:
                if name.endswith(ARTIFACT_SUFFIXES):
                    self.client.log_artifact(
                        run_id, str(output.path / name), name.rpartition("/")[0] or None
                    )
        self.client.log_batch(run_id, metrics, tags=[RunTag(*tag) for tag in tags.items()])
        datasets = [self._dataset(earlier, "input") for earlier in inputs]
        self.client.log_inputs(run_id, [*datasets, self._dataset(output, "output")])
        if output.stage == "images":
            self.client.log_inputs(self.parent, [self._dataset(output, "input")])
        if output.stage == "assignments":
            self.client.log_inputs(self.parent, [self._dataset(output, "output")])
            self.client.log_batch(self.parent, _metrics(facts))
        self.client.set_terminated(run_id)

    def close(self, status: str, cause: str = "") -> None:
        """End every run of this collection that is open. Teammates' homes have their own."""
        ours = f"tags.`covey.home` = '{self.tags['covey.home']}' and attributes.status = 'RUNNING'"
        for run in self.client.search_runs([self.experiment], ours):
            if cause:
                self.client.set_tag(run.info.run_id, "covey.error", cause)
            self.client.set_terminated(run.info.run_id, status)

    def _start(self, name: str, tags: Mapping[str, str]) -> str:
        run = self.client.create_run(self.experiment, tags={**self.tags, **tags}, run_name=name)
        self.client.log_batch(run.info.run_id, params=self.params)
        return run.info.run_id

    def _dataset(self, output: Output, role: str) -> DatasetInput:
        source = json.dumps({"uri": str(output.path)})
        dataset = Dataset(f"{self.collection}/{output.stage}", output.fingerprint, "local", source)
        return DatasetInput(dataset, [InputTag("mlflow.data.context", role)])


def _metrics(facts: Facts) -> list[Metric]:
    return [
        Metric(name, float(value), _now(), 0)
        for name, value in facts.items()
        if isinstance(value, int | float) and math.isfinite(value)
    ]


def _curves(output: Output) -> list[Metric]:
    return [
        Metric(f"training/{name}", value, _now(), epoch)
        for name, values in read_json(output.path / CURVES_FILE, {}).items()
        for epoch, value in enumerate(values, 1)
    ]


def _now() -> int:
    return int(time.time() * 1000)
