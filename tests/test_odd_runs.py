"""Runs off the usual path: some assets only, idle settings, damage and interruptions."""

import logging
import shutil

import dagster as dg
import pytest

import covey
from covey.ops.errors import Fault
from covey.ops.store.collection import Collection
from covey.pipelines.definitions import defs
from covey.pipelines.instance import open_instance
from covey.pipelines.launch import QUIET
from tests.samples import flood, vector_table, write_photos, write_vectors
from tests.test_lost_work import jpegs_in
from tests.test_mlflow import runs_by_name


@pytest.fixture
def source(home, tmp_path):
    return write_vectors(tmp_path / "v.parquet", vector_table([20, 20, 20]))


def as_the_ui_runs(job, *names, **config):
    """The status of its run in MLflow, and its warnings."""
    with open_instance() as instance:
        instance.add_dynamic_partitions("collections", ["v"])
        result = defs.resolve_job_def(job).execute_in_process(
            {"resources": {"collection": {"config": config}}} | QUIET,
            instance,
            partition_key="v",
            asset_selection=list(map(dg.AssetKey, names)) or None,
            raise_on_error=False,
        )
        logs = instance.all_logs(result.run_id)
    warnings = [log.user_message for log in logs if log.level == logging.WARNING]
    return runs_by_name(result.run_id)["all"].info.status, warnings


def test_a_run_whose_input_is_missing_fails_in_mlflow_too(source):
    assert as_the_ui_runs("cluster", "clusters", source=str(source))[0] == "FAILED"


@pytest.mark.slow
def test_only_a_clustering_stores_its_settings_and_counts_as_a_scheduled_run(source):
    covey.run(source, 3)
    collection, long_ago = Collection("v"), "2020-01-01T00:00:00+00:00"
    with collection.changing_state() as state:
        state.schedule_from = long_ago

    assert as_the_ui_runs("place", n_clusters=2, seed=0) == (
        "FINISHED",
        ["n_clusters is not stored: it has no effect on a placement."],
    )
    assert as_the_ui_runs("cluster", "report", watch=True)[1] == [
        "watch is not stored: this run does not select assignments."
    ]
    assert collection.state.schedule_from == long_ago

    source.unlink()
    assert as_the_ui_runs("cluster")[0] == "FAILED"
    assert collection.state.schedule_from > long_ago  # Or the next time would never be made up.


@pytest.mark.slow
def test_a_setting_that_changed_nothing_leaves_the_next_run_its_checks(home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos", each=4)
    covey.run(photos, 3, encoder=encoder)
    assert covey.run(photos, encoder=str(shutil.copytree(encoder, tmp_path / "moved"))).version == 1
    write_photos(photos, each=1, start=4)

    assert covey.run(photos).stages["clusters"]["prefers_published"]


@pytest.mark.slow
def test_a_setting_that_vectors_do_not_use_is_not_recorded_and_lets_no_collapse_by(home, tmp_path):
    ours, strangers = flood()
    source = write_vectors(tmp_path / "v.parquet", ours)
    covey.run(source, 4)

    result = covey.run(write_vectors(source, ours, strangers), preset="fast")

    assert Collection("v").published.outcome == "held_back"
    assert "preset" not in runs_by_name(result.dagster_run)["all"].data.params


@pytest.mark.slow
@pytest.mark.parametrize("file", ["record", "members.parquet"])
def test_one_can_roll_back_from_a_damaged_version_and_go_on(source, file):
    for k in (3, 2):
        covey.run(source, k)
    collection = Collection("v")
    tables = collection.output(collection.published, "assignments").path
    (collection.version_path(2) if file == "record" else tables / file).write_text("{")

    covey.Curator("v").rollback(1)

    covey.Curator("v").rename(0, "still here")
    assert "still here" in collection.report_path.read_text()


def test_a_stray_copy_of_a_collections_folder_is_passed_over(cli):
    (folder := Collection("v").path.with_name("v copy")).mkdir(parents=True)
    (folder / "settings.json").write_text("{}")

    assert "no collections" in cli("list").out


def test_ctrl_c_while_waiting_for_another_run_cancels(source, monkeypatch):
    def interrupt(*arguments):
        raise dg.DagsterExecutionInterruptedError

    monkeypatch.setattr("covey.ops.stages.start.sole_use", interrupt)
    with pytest.raises(KeyboardInterrupt):
        covey.run(source)

    with open_instance() as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.CANCELED]


@pytest.mark.slow
def test_a_run_cancelled_after_publishing_leaves_nothing_not_even_its_schedule(source, monkeypatch):
    def cancelled(**settings):
        def interrupt(*arguments):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("covey.ops.stages.evaluation.evaluate", interrupt)
            covey.run(source, 2, **settings)

    cancelled()
    assert Collection.all() == []
    covey.run(source, 3)
    before = Collection("v").settings, Collection("v").published

    cancelled(schedule="0 3 * * *")

    assert (Collection("v").settings, Collection("v").published) == before


@pytest.mark.slow
def test_a_prune_that_cannot_reach_mlflow_says_what_is_left(home, encoder, tmp_path, monkeypatch):
    covey.run(write_photos(tmp_path / "photos", each=4), 3, encoder=encoder)
    assert jpegs_in(home / "dagster")

    def fail():
        raise Fault("Cannot reach it.")

    monkeypatch.setattr("covey.assets.registry.connect", fail)
    with pytest.raises(Fault, match="prune again"):
        covey.Curator("photos").prune()

    assert not jpegs_in(home / "dagster")
