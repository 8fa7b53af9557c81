"""A home that release 0.1.0 wrote, at another path: see stores/README.md."""

import json
import re
import tarfile
import time
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import covey
from covey.assets.mlflow_client import connect, tracking_uri
from covey.ops.store.collection import Collection
from covey.pipelines.instance import open_instance
from tests.samples import write_photos
from tests.test_lost_work import jpegs_in


@pytest.fixture
def home(bare_home, tmp_path):
    with tarfile.open(Path(__file__).parent / "stores/format-1.tar.xz") as archive:
        archive.extractall(tmp_path)
    return bare_home


def assert_exports(name, expected, tmp_path, **options):
    covey.Curator(name).export(out := tmp_path / f"now/{expected}.parquet", **options)
    exported = pd.read_parquet(out)
    assert exported.pop("suggested_name").isna().all()
    before = pd.read_parquet(tmp_path / f"expected/{expected}.parquet")
    pd.testing.assert_frame_equal(exported[before.columns], before)


def test_it_has_the_same_exports_history_and_undo(cli, tmp_path, monkeypatch):
    assert_exports("vectors", "vectors", tmp_path)
    assert_exports("photos", "photos", tmp_path)
    assert_exports("photos", "photos-1", tmp_path, version=1)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        history = cli("history", "photos").out
    then = (tmp_path / "expected/history.txt").read_text().replace("QUALITY", "SEPARATION")
    assert history.split() == re.sub(r" [01]\.\d\d\b", " not measured", then).split()
    time.tzset()
    assert "0 3 * * *, watch" in cli("list").out
    cli("explain", "photos", "red/1.png")
    cli("compare", "vectors", "--methods", "kmeans")

    for turn in (1, 2, 3):
        cli("undo", "photos")
        assert_exports("photos", f"undo-{turn}", tmp_path)


def test_a_rerun_keeps_its_ids_names_and_schedule(home, tmp_path):
    before = covey.Curator("photos").assignments.set_index("path")
    write_photos(tmp_path / "photos", each=1, start=40)

    after = covey.run(tmp_path / "photos", name="photos").assignments.set_index("path")

    # Two images were moved to clusters of another color, and which others follow them may change.
    kept = after["cluster"][before.index] == before["cluster"]
    assert kept.groupby(before["cluster"]).mean().min() > 0.7 and kept.mean() > 0.85
    assert kept[["blue/3.png", "green/2.png"]].all()
    names = after.groupby("cluster")["cluster_name"].first().dropna().to_dict()
    assert names == {0: "Red things", 1: "Größe"}
    vectors = covey.Curator("vectors").assignments["cluster"]
    assert (
        covey.run(tmp_path / "vectors.parquet", name="vectors")
        .assignments["cluster"]
        .equals(vectors)
    )
    assert Collection("photos").state.versions == [1, 2, 3, 4]
    assert covey.Curator("photos").settings.schedule == "0 3 * * *"
    assert json.loads((home / "format.json").read_text()) == {"format": 2}
    assert all(path.stat().st_mode & 0o044 for path in home.rglob("*.safetensors"))
    with open_instance() as instance:
        assert instance.get_runs_count() == 6 and instance.run_monitoring_enabled


def test_its_model_loads_and_a_prune_takes_its_old_pictures(cli, home, tmp_path, monkeypatch):
    assert len(connect().search_model_versions("name = 'covey-photos'")) > 3
    mlflow.set_tracking_uri(tracking_uri())
    try:
        model = mlflow.pyfunc.load_model("models:/covey-photos@champion")
    finally:
        mlflow.set_tracking_uri(None)
    assert model.predict([str(tmp_path / "photos/red/1.png")])["cluster_name"][0] == "Red things"
    assert jpegs_in(home / "dagster") and jpegs_in(home / "artifacts")

    cli("prune", "photos", "--keep", 1)

    assert jpegs_in(home) == jpegs_in(home / "collections/photos")
    assert not jpegs_in(home / "collections/photos/stages")
    assert_exports("photos", "photos", tmp_path)
