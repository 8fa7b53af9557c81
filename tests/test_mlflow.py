import subprocess
import sys

import dagster as dg
import pandas as pd
import pytest

import covey
from covey.assets.graph import ASSETS
from covey.assets.mlflow_client import connect
from covey.assets.mlflow_model import OUTPUTS
from covey.ops.store.addresses import Ports
from covey.pipelines.daemon import use_ports
from covey.pipelines.instance import open_instance
from tests.samples import vector_table, write_photos, write_vectors

STAGES = [asset.name for asset in ASSETS if asset.name != "placement"]
PREDICT = """
import sys, mlflow, pandas as pd
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/covey-photos@champion")
files = pd.read_csv(sys.argv[2])
table = model.predict(files)
table.to_parquet(sys.argv[3])
assert model.predict(files["path"].tolist()).equals(table)
contents = [open(path, "rb").read() for path in files["path"]]
for given in (contents, pd.DataFrame({"image": contents})):
    assert model.predict(given)["cluster"].equals(table["cluster"])
"""


def runs_by_name(dagster_run):
    client = connect()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = client.search_runs(experiments, f"tags.`dagster.run_id` = '{dagster_run}'")
    return {run.data.tags["covey.stage"]: run for run in runs}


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

    assert set(runs) == {"all", "placement", *STAGES}
    for stage in STAGES:
        run = runs[stage]
        assert run.info.status == "FINISHED"
        assert run.data.tags["mlflow.parentRunId"] == runs["all"].info.run_id
        assert run.data.tags["dagster.run_url"].endswith(first.dagster_run)
        assert first.stages[stage]["mlflow_run"].endswith(run.info.run_id)
        if "path" in first.stages[stage]:
            assert reruns[stage].data.tags["covey.made_by"] == run.info.run_id
    assert (
        runs["clusters"].data.params["n_clusters"] == runs["all"].data.params["n_clusters"] == "2"
    )
    assert "n_clusters" not in runs["neighbors"].data.params
    assert "keep_color" not in runs["all"].data.params
    assert runs["all"].info.run_name == "v v1: clustered"
    assert reruns["all"].info.run_name == "v v1: unchanged"
    seconds = sum(runs[stage].data.metrics["seconds"] for stage in STAGES)
    assert runs["all"].data.metrics["seconds"] >= seconds
    assert all(all(run.data.tags.values()) for run in runs.values())
    assert (
        datasets(runs["neighbors"], "output").items() <= datasets(runs["clusters"], "input").items()
    )
    classifier = runs["classifier"].info.run_id
    assert len(connect().get_metric_history(classifier, "training/loss")) == 10
    assert "head.safetensors" in [file.path for file in connect().list_artifacts(classifier)]
    assert len(connect().search_model_versions()) == 1


@pytest.mark.parametrize("error, status", [(RuntimeError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_a_stage_that_stops_is_closed_as_such(home, tmp_path, monkeypatch, error, status):
    def stop(*arguments, **options):
        raise error

    monkeypatch.setattr("covey.ops.stages.clusters.cluster_images", stop)
    with pytest.raises(error):
        covey.run(write_vectors(tmp_path / "v.parquet", vector_table([9])))

    with open_instance() as instance:
        (run,) = instance.get_runs()
    statuses = {name: made.info.status for name, made in runs_by_name(run.run_id).items()}
    assert run.status == (
        dg.DagsterRunStatus.FAILURE if status == "FAILED" else dg.DagsterRunStatus.CANCELED
    )
    assert statuses.pop("placement", "FINISHED") == "FINISHED"
    assert statuses == {
        **dict.fromkeys(STAGES[:5], "FINISHED"),
        "clusters": status,
        "all": status,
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

    table = pd.read_parquet(tmp_path / "cli.parquet", columns=list(OUTPUTS))
    predicted = pd.read_parquet(tmp_path / "mlflow.parquet")
    pd.testing.assert_frame_equal(table, predicted.astype(table.dtypes))
    is_yellow = table["path"].str.contains("/yellow/")
    assert set(table["status"][is_yellow]) == {"unknown"}
    assert (table["status"][~is_yellow] == "clustered").mean() > 0.8
    assert set(table["cluster"]) == {-1, 0, 1}
    assert set(table["cluster_name"][table["cluster"] == 0]) == {"two colors"}
    assert len(connect().search_model_versions()) == 2  # The run's own, and the corrected one.


def size_of(*folders):
    return sum(path.stat().st_size for folder in folders for path in folder.rglob("*"))


@pytest.mark.slow
def test_the_encoder_is_stored_once_and_a_correction_adds_little(home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos", each=8)
    for k in (3, 2):
        covey.run(photos, k, encoder=encoder)
    before = size_of(home / "artifacts")

    covey.Curator("photos").merge(0, 1)

    assert size_of(home / "artifacts") - before < 50_000
    assert len(list(home.glob("artifacts/**/weights.safetensors"))) == 1


@pytest.mark.slow
def test_a_copy_of_a_home_leaves_the_original_alone(home, tmp_path, monkeypatch):
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 20, 10]))
    covey.run(source, 3)
    files = sorted(home.rglob("*"))
    monkeypatch.setenv("COVEY_HOME", str(copy := home.copy(tmp_path / "copy")))

    covey.run(source, 2)
    covey.Curator("v").prune(keep=1)

    assert sorted(home.rglob("*")) == files
    assert (
        connect().get_model_version_by_alias("covey-v", "champion").source.startswith(copy.as_uri())
    )


def test_links_follow_a_change_of_ports(home, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 20]))
    result = covey.run(source, 2)

    use_ports(Ports(dagster=3111, mlflow=5111))

    to_dagster = f"http://127.0.0.1:3111/runs/{result.dagster_run}"
    assert to_dagster in result.report.read_text()
    for run in runs_by_name(result.dagster_run).values():
        assert to_dagster in run.data.tags["mlflow.note.content"]
    with open_instance() as instance:
        key = dg.AssetKey("assignments")
        events = [
            *instance.all_logs(result.dagster_run, dg.DagsterEventType.ASSET_MATERIALIZATION),
            instance.get_latest_materialization_event(key),
            instance.fetch_materializations(key, 1).records[0].event_log_entry,
        ]
    links = {event.asset_materialization.metadata["mlflow_run"].value[:21] for event in events}
    assert links == {"http://127.0.0.1:5111"}
