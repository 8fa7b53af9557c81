"""Running one stage, and telling Dagster and MLflow about it."""

import importlib
import time
from typing import Any

import dagster as dg

from covey.assets.checks import check_results
from covey.assets.resource import Pipeline
from covey.ops.errors import InputError
from covey.ops.store.outputs import Facts, Output

PICTURES = {"contact_sheet.jpg": "jpeg", "confusion.png": "png"}


def materialize(context: dg.AssetExecutionContext, stage: str) -> dg.MaterializeResult[None]:
    pipeline: Pipeline = context.resources.collection
    try:
        return _materialize(context, pipeline, stage)
    except BaseException as error:  # A cancelled run is closed in MLflow too.
        pipeline.error = error
        if isinstance(error, InputError):
            raise dg.Failure(str(error), allow_retries=False) from error
        raise


def _materialize(
    context: dg.AssetExecutionContext, pipeline: Pipeline, stage: str
) -> dg.MaterializeResult[None]:
    run, tracking = pipeline.run, pipeline.tracking
    started = time.perf_counter()
    mlflow_run = tracking.start_stage(stage)
    made_by = {"mlflow_experiment": tracking.experiment, "mlflow_run": mlflow_run}
    run.begin_stage({"dagster_run": context.run.run_id, **made_by})
    # Late, so that the definitions load without the numeric libraries.
    output: Output = importlib.import_module(f"covey.ops.stages.{stage}").build(run)
    facts = {**output.facts, **run.news, "seconds": round(time.perf_counter() - started, 2)}
    if stage == "assignments":
        from covey.assets.registry import update_champion

        facts["registered_model"] = update_champion(run.collection, mlflow_run)
    tracking.finish_stage(mlflow_run, output, list(run.inputs.values()), facts)
    links = {"mlflow_run": tracking.url(mlflow_run)}
    if output.reused:
        links["made_by"] = tracking.url(output.made_by.get("mlflow_run", ""))
    return dg.MaterializeResult(
        data_version=dg.DataVersion(output.fingerprint),
        metadata={
            **{name: dg.MetadataValue.url(url) for name, url in links.items()},
            **_metadata(output, facts),
        },
        check_results=check_results(context, stage, facts),
    )


def _metadata(output: Output, facts: Facts) -> dict[str, Any]:
    from covey.ops.report.thumbnails import data_url

    metadata = {"dagster/row_count" if name == "rows" else name: facts[name] for name in facts}
    metadata |= {"reused": output.reused, "path": dg.MetadataValue.path(output.path)}
    for name, kind in PICTURES.items():
        if name in output.files:
            url = data_url((output.path / name).read_bytes(), kind)
            metadata[name.split(".")[0]] = dg.MetadataValue.md(f"![{name}]({url})")
    return metadata
