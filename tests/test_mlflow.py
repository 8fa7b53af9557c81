import subprocess
import sys

import dagster as dg
import pandas as pd
import pytest

import covey
from covey.assets.mlflow_client import connect
from covey.ops.stages.run import STAGES
from covey.pipelines.launch import open_instance
from tests.samples import vector_table, write_photos, write_vectors

PREDICT = """
import sys, mlflow, pandas as pd
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/covey-photos@champion")
model.predict(pd.read_csv(sys.argv[2])).to_parquet(sys.argv[3])
"""


def runs_by_name(dagster_run):
    client = connect()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = client.search_runs(experiments, f"tags.`dagster.run_id` = '{dagster_run}'")
    return {run.data.tags.get("covey.stage", "parent"): run for run in runs}


def datasets(run, role):
    return {
        x.dataset.name: x.dataset.digest
        for x in run.inputs.dataset_inputs
        if x.tags[0].value == role
    }


def test_each_stage_is_a_child_run_that_links_to_dagster_and_back(home, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([40, 30]))
    first, again = covey.run(source, 2), covey.run(source)

    runs, reruns = runs_by_name(first.dagster_run), runs_by_name(again.dagster_run)

    assert set(runs) == {"parent", *STAGES}
    for stage in STAGES:
        run = runs[stage]
        assert run.info.status == "FINISHED" and run.data.params["n_clusters"] == "2"
        assert run.data.tags["mlflow.parentRunId"] == runs["parent"].info.run_id
        assert run.data.tags["dagster.run_url"].endswith(first.dagster_run)
        assert first.stages[stage]["mlflow_run"].endswith(run.info.run_id)
        assert reruns[stage].data.tags["covey.made_by"] == run.info.run_id
    assert (
        datasets(runs["neighbors"], "output").items() <= datasets(runs["clusters"], "input").items()
    )
    classifier = runs["classifier"].info.run_id
    assert len(connect().get_metric_history(classifier, "training/loss")) == 10
    assert "head.safetensors" in [file.path for file in connect().list_artifacts(classifier)]
    assert len(connect().search_model_versions()) == 1


@pytest.mark.parametrize("error, status", [(RuntimeError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_a_stage_that_stops_is_closed_as_such(home, tmp_path, monkeypatch, error, status):
    def stop(run):
        raise error

    monkeypatch.setattr("covey.ops.stages.neighbors.build", stop)
    with pytest.raises(error):
        covey.run(write_vectors(tmp_path / "v.parquet", vector_table([9])))

    with open_instance() as instance:
        (run,) = instance.get_runs()
    statuses = {name: made.info.status for name, made in runs_by_name(run.run_id).items()}
    assert run.status in (dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED)
    assert statuses == {
        **dict.fromkeys(STAGES[:3], "FINISHED"),
        "neighbors": status,
        "parent": status,
    }


def test_the_champion_answers_as_assign_does_in_another_process(cli, home, encoder, tmp_path):
    cli("run", write_photos(tmp_path / "photos"), "-k", 3, "--encoder", encoder)
    cli("merge", "photos", 0, 2)
    cli("rename", "photos", 0, "two colors")
    new = write_photos(
        tmp_path / "new", each=8, colors=("red", "green", "blue", "yellow"), start=18
    )
    pd.DataFrame({"path": sorted(map(str, new.rglob("*.png")))}).to_csv(tmp_path / "new.csv")
    cli("assign", "photos", tmp_path / "new.csv", "--out", tmp_path / "cli.parquet")
    (home / "collections").rename(home / "out-of-reach")

    arguments = [f"sqlite:///{home}/mlflow.db", tmp_path / "new.csv", tmp_path / "mlflow.parquet"]
    subprocess.run([sys.executable, "-c", PREDICT, *arguments], check=True, cwd=tmp_path)

    table = pd.read_parquet(tmp_path / "cli.parquet")
    pd.testing.assert_frame_equal(table, pd.read_parquet(tmp_path / "mlflow.parquet"))
    is_yellow = table["path"].str.contains("/yellow/")
    assert set(table["status"][is_yellow]) == {"unknown"}
    assert (table["status"][~is_yellow] == "clustered").mean() > 0.8
    assert set(table["cluster"]) == {-1, 0, 1}
    assert set(table["cluster_name"][table["cluster"] == 0]) == {"two colors"}
    assert len(connect().search_model_versions()) == 2  # The run's own, and the corrected one.
