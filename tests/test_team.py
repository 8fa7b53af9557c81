"""The example in docs/dagster.md, as a team would run it."""

import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

import covey
from covey.pipelines.definitions import collections, defs
from covey.pipelines.instance import dagster_home, open_instance
from tests.samples import vector_table, write_vectors


@pytest.mark.slow
def test_covey_runs_under_a_prefix_beside_a_teams_own_assets(home, tmp_path, monkeypatch):
    text = (Path(__file__).parent.parent / "docs/dagster.md").read_text()
    (tmp_path / "team.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 20]))
    monkeypatch.setenv("DAGSTER_HOME", str(dagster_home()))
    with open_instance() as instance:
        instance.add_dynamic_partitions("collections", ["photos"])
    config = f'{{"resources": {{"collection": {{"config": {{"source": "{source}"}}}}}}}}'

    def dagster(*arguments):
        command = [sys.executable, "-m", "dagster", *arguments, "-f", "team.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    def sizes():
        with open_instance() as instance:
            event = instance.get_latest_materialization_event(dg.AssetKey("cluster_sizes"))
        return event.asset_materialization.metadata["sizes"].value

    select = ["asset", "materialize", "--partition", "photos", "--select"]
    dagster(*select, "*", "--config-json", config)
    assert sizes() == [30, 20]

    covey.Curator("photos").merge(0, 1)
    dagster(*select, "covey/report,cluster_sizes")
    assert sizes() == [50]
    with open_instance() as instance:
        assert dg.AssetKey("assignments") not in instance.get_asset_keys()


def test_an_asset_with_no_partitions_gets_a_collection_column_in_any_run(home, tmp_path):
    covey.run(write_vectors(tmp_path / "v.parquet", vector_table([9, 9])), 2)
    columns = {}

    @dg.asset
    def of_all(assignments) -> None:
        columns["all"] = set(assignments)

    @dg.asset(partitions_def=collections)
    def of_one(assignments) -> None:
        columns["one"] = set(assignments)

    team = dg.Definitions.merge(defs, dg.Definitions(assets=[of_all, of_one]))
    with open_instance() as instance:
        team.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=instance, partition_key="v", asset_selection=[of_all.key, of_one.key]
        )

    assert columns["all"] - columns["one"] == {"collection"}
