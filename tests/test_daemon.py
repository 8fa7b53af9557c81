"""Dagster's own features, under a real daemon, with an MLflow server that has local artifacts."""

import fcntl
import os
import signal
from contextlib import contextmanager
from datetime import datetime, timedelta

import dagster as dg
import pytest
from filelock import FileLock

import covey
from covey.assets.mlflow_client import connect
from covey.ops.curation.schedules import set_schedule
from covey.ops.settings import Settings
from covey.ops.store.collection import Collection
from covey.pipelines.instance import open_instance
from tests.conftest import use_home
from tests.samples import flood, photo, vector_table, write_photos, write_vectors
from tests.servers import Ui, eventually, mlflow_server

Status = dg.DagsterRunStatus
REPOSITORY = {
    "repositoryLocationName": "covey.pipelines.definitions",
    "repositoryName": "__repository__",
}
LAUNCHED = "{ ... on LaunchRunSuccess { run { runId } } ... on Error { message } __typename }"
FROM_CLUSTERS = ("clusters", "pseudo_labels", "classifier", "candidate", "assignments", "report")
SIZES = [40, 30, 20, 10]


@pytest.fixture(scope="module")
def ui(empty_home, tmp_path_factory):
    """One set of servers for all the tests here, each of which has its own collections."""
    home = empty_home.copy(tmp_path_factory.mktemp("daemon") / "home")
    server = mlflow_server(tmp_path_factory.mktemp("mlflow"), empty_home, local_artifacts=True)
    with pytest.MonkeyPatch.context() as patch, server as address:
        use_home(patch, home)
        patch.setenv("MLFLOW_TRACKING_URI", address)
        started = Ui()
        yield started
        started.stop()


@pytest.fixture(autouse=True)
def bare_home(ui):
    """In place of a home for each test."""


@pytest.fixture
def instance():
    with open_instance() as opened:
        yield opened


@pytest.fixture
def name(request, tmp_path):
    """A collection of four groups, published with k = 4."""
    source = write_vectors(tmp_path / "v.parquet", vector_table(SIZES))
    return covey.run(source, 4, name=request.node.name[5:45].replace("[", "-").strip("]")).name


def launch(ui, name, assets=None, job="cluster", **config):
    selection = assets and [{"path": [asset]} for asset in assets]
    parameters = {
        "selector": {**REPOSITORY, "jobName": job, "assetSelection": selection},
        "runConfigData": {"resources": {"collection": {"config": config}}},
        "executionMetadata": {"tags": [{"key": "dagster/partition", "value": name}]},
    }
    query = f"mutation($p: ExecutionParams!) {{ launchRun(executionParams: $p) {LAUNCHED} }}"
    return ui.ask(query, p=parameters)["run"]["runId"]


def execute_again(ui, run_id):
    query = f"""mutation($p: ReexecutionParams!) {{
        launchRunReexecution(reexecutionParams: $p) {LAUNCHED} }}"""
    return ui.ask(query, p={"parentRunId": run_id, "strategy": "FROM_FAILURE"})["run"]["runId"]


def ending(instance, run_id):
    eventually(lambda: instance.get_run_by_id(run_id).is_finished)
    return instance.get_run_by_id(run_id).status


def in_mlflow(name, run_id):
    client = connect()
    experiment = client.get_experiment_by_name(f"covey/{name}").experiment_id
    runs = client.search_runs([experiment], f"tags.`dagster.run_id` = '{run_id}'")
    return {run.data.tags["covey.stage"]: run for run in runs}


def reach(instance, run_id, step):
    eventually(lambda: step in [stats.step_key for stats in instance.get_run_step_stats(run_id)])


def champion(name):
    return connect().get_model_version_by_alias(f"covey-{name}", "champion")


def cluster_count(name):
    return covey.Curator(name).assignments["cluster"].nunique()


@contextmanager
def failing_at(name, stage):
    """A file stands where the stage's folder should be."""
    folder = Collection(name).path / "stages" / stage
    folder.mkdir(parents=True, exist_ok=True)
    aside = folder.rename(folder.with_name("aside"))
    folder.touch()
    yield
    folder.unlink()
    aside.rename(folder)


@contextmanager
def waiting_at(name, step):
    """The run waits for a lock, or reads its cache of file stamps from a pipe with no writer."""
    collection = Collection(name)
    if step == "report":
        with FileLock(collection.path.parent.parent / "locks" / f"{name}.report"):
            yield
    else:
        (pipe := collection.path / "scan.parquet").unlink(missing_ok=True)
        os.mkfifo(pipe)
        yield
        pipe.unlink()


@pytest.mark.slow
def test_some_assets_use_and_record_the_settings_of_their_inputs(ui, instance, name):
    assert ending(instance, launch(ui, name, FROM_CLUSTERS[:2], n_clusters=3)) == Status.SUCCESS
    assert Collection(name).settings.n_clusters == cluster_count(name) == 4

    rest = launch(ui, name, FROM_CLUSTERS[2:], n_clusters=2, retraining="none")

    assert ending(instance, rest) == Status.SUCCESS
    collection, params = Collection(name), in_mlflow(name, rest)["all"].data.params
    assert collection.published.settings == collection.settings
    assert collection.settings.n_clusters == cluster_count(name) == 3
    assert (params["n_clusters"], params["retraining"]) == ("3", "none")
    assert any("n_clusters has no effect" in log.user_message for log in instance.all_logs(rest))
    assert set(covey.Curator(name).assignments["cluster"]) < {0, 1, 2, 3}


@pytest.mark.slow
def test_a_re_execution_uses_its_own_inputs_and_settings(ui, instance, name):
    with failing_at(name, "classifier"):
        assert ending(instance, failed := launch(ui, name, n_clusters=3)) == Status.FAILURE
    assert in_mlflow(name, failed)["all"].info.status == "FAILED"
    covey.run(name=name, n_clusters=2, retraining="none")

    assert ending(instance, execute_again(ui, failed)) == Status.SUCCESS

    settings = Collection(name).published.settings
    assert (cluster_count(name), settings.n_clusters, settings.retraining) == (3, 3, "fixmatch")


@pytest.mark.slow
def test_a_first_run_that_failed_can_be_re_executed(ui, instance, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([2]))
    instance.add_dynamic_partitions("collections", ["first"])
    failed = launch(ui, "first", source=str(source), n_clusters=4)
    assert ending(instance, failed) == Status.FAILURE
    assert Collection("first").settings is None
    write_vectors(source, vector_table(SIZES))

    assert ending(instance, execute_again(ui, failed)) == Status.SUCCESS
    assert cluster_count("first") == 4


@pytest.mark.slow
@pytest.mark.parametrize("step", ["images", "report"])
def test_cancelling(ui, instance, name, step):
    before, model = covey.Curator(name).assignments, champion(name).version
    with waiting_at(name, step):
        reach(instance, run_id := launch(ui, name, n_clusters=3), step)
        ui.ask("mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=run_id)
        eventually(
            lambda: any(
                log.dagster_event and log.dagster_event.is_step_failure
                for log in instance.all_logs(run_id)
            )
        )

    assert ending(instance, run_id) == Status.CANCELED
    assert in_mlflow(name, run_id)["all"].info.status == "KILLED"
    assert Collection(name).settings.n_clusters == 4 and Collection(name).state.versions == [1]
    assert covey.Curator(name).assignments.equals(before) and champion(name).version == model


@pytest.mark.slow
def test_a_killed_run_leaves_the_stored_k(ui, instance, name):
    with waiting_at(name, "images"):
        reach(instance, run_id := launch(ui, name, n_clusters=3), "images")
        (start,) = instance.all_logs(run_id, dg.DagsterEventType.RUN_START)
        os.kill(start.dagster_event.pid, signal.SIGKILL)
        assert ending(instance, run_id) == Status.FAILURE

    assert Collection(name).settings.n_clusters == 4
    assert covey.run(name=name).version == 1
    assert in_mlflow(name, run_id)["all"].info.status == "KILLED"


@pytest.mark.slow
def test_a_placement_records_its_model_and_assets_follow_it(ui, instance, name, tmp_path):
    covey.Curator(name).rename(0, "first")
    used = champion(name).tags["covey.logged_model"]
    source = write_vectors(tmp_path / "v.parquet", vector_table(SIZES), vector_table([3, 3], 1))
    assert ending(instance, placed := launch(ui, name, job="place")) == Status.SUCCESS
    placement = connect().get_run(in_mlflow(name, placed)["placement"].info.run_id)
    assert [model.model_id for model in placement.inputs.model_inputs] == [used]

    assert ending(instance, launch(ui, name, FROM_CLUSTERS, n_clusters=2)) == Status.SUCCESS

    table = covey.Curator(name).assignments
    assert len(table) == 106 and set(table["status"]) <= {"clustered", "unknown"}
    assert table["cluster"][table["cluster"] >= 0].nunique() == 2
    assert covey.run(source, name=name).version == 4


def test_null_restores_any_default(ui, instance, name):
    covey.run(name=name, seed=3, sizes="equal", watch=False, tuning={"scan": {"epochs": 1}})
    source = Collection(name).settings.source
    usual = Settings(source=source)
    nulls = dict.fromkeys([*usual.model_dump(exclude={"source"}), "retrain", "allow_shrink"])

    assert ending(instance, launch(ui, name, **nulls)) == Status.SUCCESS
    assert Collection(name).settings == usual


def test_lineage_follows_a_correction_and_a_rollback(instance, name):
    def latest():
        wanted = dg.AssetRecordsFilter(dg.AssetKey("assignments"), [name])
        (record,) = instance.fetch_materializations(wanted, 1).records
        return {key: fact.value for key, fact in record.asset_materialization.metadata.items()}

    covey.run(name=name, n_clusters=3)
    for change, number in ((lambda one: one.rename(0, "x"), 2), (lambda one: one.rollback(1), 1)):
        change(covey.Curator(name))

        model, made_by = champion(name), Collection(name).version(number).made_by
        assert (latest()["version"], latest()["corrections"]) == (number, 1)
        assert latest()["registered_model"] == f"models:/covey-{name}/{model.version}"
        assert latest()["mlflow_run"].endswith(made_by["mlflow_run"])
        assert (model.run_id, model.tags["covey.corrections"]) == (made_by["mlflow_run"], "1")


@pytest.mark.slow
def test_a_held_back_run_publishes_nothing_and_its_images_are_placed(ui, instance, name, tmp_path):
    ours, strangers = flood()
    source = write_vectors(tmp_path / "flood.parquet", ours)
    covey.run(source, 4, name="flooded")
    write_vectors(source, ours, strangers)

    assert ending(instance, run_id := launch(ui, "flooded")) == Status.FAILURE

    assert "assignments" not in in_mlflow("flooded", run_id)
    assert eventually(lambda: Collection("flooded").versions()[1:])[0].outcome == "held_back"
    query = """query($name: String) { assetCheckExecutions(assetKey: {path: ["candidate"]},
        checkName: "safe_to_publish", limit: 1, partition: $name) { status } }"""
    statuses = [ui.ask(query, name=one)[0]["status"] for one in ("flooded", name)]
    assert statuses == ["FAILED", "SUCCEEDED"]


def test_the_schedule_shows_its_collections_and_a_preview_changes_nothing(ui, name):
    selector = {**REPOSITORY, "scheduleName": "recluster"}
    due = (datetime.now() + timedelta(hours=5)).replace(second=0, microsecond=0)
    set_schedule(Collection(name), schedule=(cron := f"{due.minute} {due.hour} * * *"))
    query = """query($s: ScheduleSelector!) { scheduleOrError(scheduleSelector: $s) {
        ... on Schedule { cronSchedule description } } }"""

    eventually(lambda: ui.ask(query, s=selector).get("cronSchedule") == cron)

    assert name in ui.ask(query, s=selector)["description"]
    preview = """mutation($s: ScheduleSelector!, $at: Float) { scheduleDryRun(selectorData: $s,
        timestamp: $at) { ... on DryRunInstigationTick {
        evaluationResult { runRequests { runKey } } } } }"""
    before = Collection(name).state
    for _ in range(2):
        result = ui.ask(preview, s=selector, at=due.timestamp())["evaluationResult"]
        assert result["runRequests"] == [{"runKey": name}]
    assert Collection(name).state == before
    set_schedule(Collection(name), schedule=None)


@pytest.mark.slow
def test_two_collections_are_reclustered_in_one_minute_and_arrivals_are_placed(
    instance, encoder, tmp_path
):
    names = ("one", "two", "watched", "slow", "left-alone")
    for name in names:
        source = write_photos(tmp_path / name, each=6)
        if name == "slow":  # A list on a share that, from now on, never answers.
            source = tmp_path / "slow.csv"
            source.write_text("path\n" + "\n".join(map(str, tmp_path.glob("slow/*/*"))))
        covey.run(source, 3, encoder=encoder)
        photo("red", 999).save(tmp_path / name / "new.png")
    with hanging(tmp_path / "slow.csv"):
        for name in names[:4]:
            changes = {"schedule": "* * * * *"} if name in names[:2] else {"watch": True}
            set_schedule(Collection(name), **changes)
        eventually(lambda: all(Collection(name).published.number == 2 for name in names[:3]))
        for name in names[:4]:
            set_schedule(Collection(name), schedule=None, watch=False)

    for name, outcome in zip(names, ("clustered", "clustered", "placed"), strict=False):
        version = Collection(name).published
        clusters = covey.Curator(name).assignments.set_index("path")["cluster"]
        assert version.outcome == outcome and clusters["new.png"] == clusters["red/0.png"]
        tags = instance.get_run_by_id(version.made_by["dagster_run"]).tags
        assert tags.keys() & {"dagster/schedule_name", "dagster/sensor_name"}
    assert Collection("left-alone").published.number == 1


@contextmanager
def hanging(path):
    """Whoever opens the file waits, as long as the kernel lets this process keep its lease."""
    handler = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with path.open("r+") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield
    signal.signal(signal.SIGIO, handler)


@pytest.mark.slow
def test_stopping_the_servers_ends_their_runs(ui, instance, name):
    """It comes last, since the servers stay stopped."""
    with waiting_at(name, "images"):
        reach(instance, run_id := launch(ui, name, n_clusters=3), "images")
        ui.stop()

    assert instance.get_run_by_id(run_id).status == Status.CANCELED
    assert in_mlflow(name, run_id)["all"].info.status == "KILLED"
    assert Collection(name).settings.n_clusters == 4
    assert instance.run_monitoring_enabled
