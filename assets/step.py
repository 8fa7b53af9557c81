"""Running one asset's function, and telling Dagster and MLflow what it used and made."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dagster as dg

from covey.assets.checks import check_results
from covey.assets.run import HELD_BACK_TAG, CollectionRun
from covey.ops.errors import InputError
from covey.ops.settings import Group
from covey.ops.stages.handles import Handle, Origin, Snapshot
from covey.ops.stages.store import Store
from covey.ops.store.outputs import Facts

type Result = Handle | Snapshot | None
PICTURES = {"contact_sheet.jpg": "jpeg", "confusion.png": "png"}


class Step:
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        self.context, self.name = context, context.asset_key.path[-1]
        self.run: CollectionRun = context.resources.collection
        self.inputs: list[Handle | Snapshot] = []
        self._read: dict[str, Any] = {}
        self._made_by: dict[str, str] = {}

    @property
    def store(self) -> Store:
        return Store(self.run.collection, self.run.machine, self._made_by)

    def settings[Some: Group](self, group: type[Some]) -> Some:
        """The run's, but for any that an input was made with: those cannot change from here."""
        own = self.run.settings_after(Origin.behind(self.inputs).settings).only(group)
        self._read |= own.in_effect()
        return own

    def selects(self, name: str) -> bool:
        """Whether the run materializes another of covey's assets."""
        key = dg.AssetKey([*self.context.asset_key.path[:-1], name])
        return key in self.context.job_def.asset_layer.selected_asset_keys

    def materialize(
        self, function: Callable[..., Result], inputs: Sequence[Result]
    ) -> dg.MaterializeResult[Result]:
        self.inputs = [handle for handle in inputs if handle]
        try:
            return self._materialize(function, inputs)
        except BaseException as error:
            self.run.error = error
            if isinstance(error, InputError):
                raise dg.Failure(str(error), allow_retries=False) from error
            raise

    def _materialize(
        self, function: Callable[..., Result], inputs: Sequence[Result]
    ) -> dg.MaterializeResult[Result]:
        self.run.stop_if_cancelled()
        Origin.behind(self.inputs)  # Refuses inputs that do not belong together.
        if not self.selects("assignments"):
            self.run.warn_if_not_stored(self.run.changes, "this run does not select assignments")
        tracking, started = self.run.tracking, time.perf_counter()
        mlflow_run = tracking.start_stage(self.name)
        self._made_by = {
            "dagster_run": self.context.run.run_id,
            "dagster_asset": self.context.asset_key.to_user_string(),
            "mlflow_experiment": tracking.experiment,
            "mlflow_run": mlflow_run,
        }
        if (made := function(self, *inputs)) is None:
            tracking.skip_stage(mlflow_run)
            link = dg.MetadataValue.url(tracking.url(mlflow_run))
            return dg.MaterializeResult(value=None, metadata={"skipped": True, "mlflow_run": link})
        made = replace(made, origin=self._origin_of(made))
        facts = {**made.facts, **made.news, "seconds": round(time.perf_counter() - started, 2)}
        tracking.finish_stage(mlflow_run, self.name, made, self.inputs, facts)
        if facts.get("held_back"):
            self.run.error = InputError(f"Held back: {facts['held_back']}.")
            self.context.instance.add_run_tags(self.context.run.run_id, {HELD_BACK_TAG: "true"})
        return dg.MaterializeResult(
            value=made,
            data_version=dg.DataVersion(made.fingerprint),
            metadata=self._links(made, mlflow_run) | _metadata(made, facts),
            check_results=check_results(self.name, facts),
        )

    def _origin_of(self, made: Handle | Snapshot) -> Origin:
        behind = Origin.behind(self.inputs)
        own = {made.folder: made.fingerprint} if isinstance(made, Handle) else {}
        return Origin(behind.stages | own, behind.settings | self._read, time.time())

    def _links(self, made: Handle | Snapshot, mlflow_run: str) -> dict[str, Any]:
        runs = {"mlflow_run": mlflow_run}
        if isinstance(made, Handle) and made.reused:
            runs["made_by"] = made.made_by.get("mlflow_run", "")
        elif isinstance(made, Snapshot) and made.version:
            runs["published_by"] = made.version.made_by["mlflow_run"]
        return {
            name: dg.MetadataValue.url(self.run.tracking.url(run)) for name, run in runs.items()
        }


def _metadata(made: Handle | Snapshot, facts: Facts) -> dict[str, Any]:
    from covey.ops.report.thumbnails import data_url

    metadata = {"dagster/row_count" if name == "rows" else name: facts[name] for name in facts}
    if isinstance(made, Handle):
        metadata |= {"reused": made.reused, "path": dg.MetadataValue.path(made.path)}
        for name in PICTURES.keys() & made.files:
            url = data_url((made.path / name).read_bytes(), PICTURES[name])
            metadata[name.split(".")[0]] = dg.MetadataValue.md(f"![{name}]({url})")
    return metadata
