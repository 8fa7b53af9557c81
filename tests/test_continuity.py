"""A collection over time: arrivals, stable ids, holding back, and managing versions."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import covey
from covey.assets.mlflow_client import connect
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.curation.continuity import PreviousClusters, reason_to_hold_back
from covey.ops.curation.decisions import Decisions
from covey.ops.curation.matching import Changes, inherited_ids
from covey.ops.images import arrivals
from covey.ops.store.collection import Collection
from covey.pipelines.launch import launch
from tests.samples import flood, groups, photo, vector_table, write_photos, write_vectors


def clusters(result):
    return result.assignments.set_index("path")["cluster"]


def champion_version(name):
    return int(
        connect().get_model_version_by_alias(f"covey-{name}", "champion").tags["covey.version"]
    )


def test_only_new_content_is_embedded_and_files_are_followed(home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos")
    before = clusters(covey.run(photos, 3, encoder=encoder))
    os.utime(photos / "red/5.png")
    assert covey.run(photos).version == 1
    (photos / "red/0.png").rename(photos / "red/renamed.png")
    (photos / "red/1.png").unlink()
    photo("blue", 999).save(photos / "red/2.png")
    photo("green", 998).save(photos / "new.png")

    result = covey.run(photos)

    expected = before.drop("red/1.png").rename({"red/0.png": "red/renamed.png"}).to_dict()
    expected |= {"red/2.png": before["blue/0.png"], "new.png": before["green/0.png"]}
    assert clusters(result).to_dict() == expected
    assert (result.version, result.stages["embeddings"]["newly_embedded"]) == (2, 2)
    assert covey.run(photos).version == 2


@pytest.mark.slow
def test_unknowns_that_resemble_each_other_get_a_new_cluster(cli, tmp_path):
    first, new_kind = vector_table([80, 60, 40, 0]), vector_table([3, 3, 3, 12], seed=1)
    before = clusters(covey.run(write_vectors(tmp_path / "v.parquet", first)))
    placed = covey.Curator("v").assign(write_vectors(tmp_path / "new.parquet", new_kind))

    after = clusters(covey.run(write_vectors(tmp_path / "v.parquet", first, new_kind)))

    assert set(placed["status"][new_kind["label"] == 3]) == {"unknown"}
    assert after[before.index].equals(before)
    assert after[new_kind["path"]].tolist() == new_kind["label"].tolist()
    assert "born: cluster 3" in cli("history", "v").out


def test_ids_are_never_reused(home, tmp_path):
    source = tmp_path / "v.parquet"
    covey.run(write_vectors(source, vector_table([60, 50, 20, 0])))

    without = covey.run(write_vectors(source, vector_table([60, 50, 0, 0])))
    with_other = covey.run(write_vectors(source, vector_table([60, 50, 0, 25])))

    assert "retired: cluster 2" in without.stages["assignments"]["changes"]
    assert set(clusters(with_other)) == {0, 1, 3}


@pytest.mark.slow
@pytest.mark.parametrize("moved", [False, True])
def test_a_flood_that_collapses_the_clusters_is_held_back(cli, tmp_path, moved):
    ours, strangers = flood()
    covey.run(source := write_vectors(tmp_path / "v.parquet", ours), 4)
    if moved:
        first = covey.Curator("v").assignments.iloc[0]
        covey.Curator("v").move(first["path"], to=(first["cluster"] + 1) % 4)
    before = clusters(covey.Curator("v"))
    write_vectors(source, ours, strangers)

    printed = cli("run", source, "--out", tmp_path / "out.parquet")

    held = pd.read_parquet(tmp_path / "out.parquet").set_index("path")
    assert "held back" in printed.err
    assert held["cluster"][before.index].equals(before)
    assert set(held["status"].drop(before.index)) == {"unknown"}
    again = covey.run(source)
    assert again.version == champion_version("v") == 2 and "held back" in again.warnings[0]
    assert clusters(covey.run(source, retrain=True))[before.index[1:]].nunique() == 1


def test_a_clearly_worse_partition_is_held_back():
    vectors, classes = groups([60, 60, 60])
    neighborhood, earlier = (
        Neighborhood.of(vectors),
        PreviousClusters(classes, np.zeros(180, bool), Decisions()),
    )
    muddled = np.where(np.arange(180) % 5 == 0, (classes + 1) % 3, classes)

    assert reason_to_hold_back(neighborhood, classes, earlier) == ""
    assert "label-free score" in reason_to_hold_back(neighborhood, muddled, earlier)


@pytest.mark.slow
@pytest.mark.parametrize("left", [0, 5])
def test_a_vanished_source_is_refused_until_confirmed(cli, encoder, tmp_path, left):
    photos = write_photos(tmp_path / "photos", each=6)
    cli("run", photos, "--encoder", encoder)
    for path in sorted(photos.rglob("*.png"))[left:]:
        path.unlink()

    assert "--allow-shrink" in cli("run", photos, status=2).err
    assert len(covey.Curator("photos").assignments) == 18
    cli("run", photos, "--allow-shrink", status=0 if left else 2)
    assert len(covey.Curator("photos").assignments) == (left or 18)


@pytest.mark.slow
def test_placing_waits_for_a_file_that_is_still_being_copied(home, encoder, tmp_path, monkeypatch):
    photos = write_photos(tmp_path / "photos")
    before = clusters(covey.run(photos, 3, encoder=encoder))
    photo("red", 999).save(photos / "new.png")
    photo("yellow", 999).save(photos / "strange.png")
    assert launch("photos", {}, "place").facts["assignments"]["version"] == 1
    monkeypatch.setattr(arrivals, "SETTLE_SECONDS", 0)

    assert launch("photos", {}, "place").facts["assignments"]["version"] == 2

    placed = covey.Curator("photos").assignments.set_index("path")["cluster"]
    assert placed.to_dict() == {**before, "new.png": before["red/0.png"], "strange.png": -1}
    assert set(covey.run(photos).assignments["status"]) == {"clustered"}


@pytest.mark.slow
def test_rollback_and_prune_keep_what_is_needed(cli, home, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([40, 30, 20, 10]))
    results = [covey.run(source, k) for k in (4, 3, 2)]
    cli("rename", "v", 0, "kept")

    cli("rollback", "v", 1)
    assert champion_version("v") == covey.run(source).version == 1
    assert "1 version" in cli("prune", "v", "--keep", 1).out

    curator = covey.Curator("v")
    assert [version.number for version in Collection("v").versions()] == [1, 3]
    assert len(list((home / "collections/v/stages/classifier").iterdir())) == 2
    assert curator.assignments["cluster"].equals(results[0].assignments["cluster"])
    assert set(curator.assign(source)["cluster_name"].dropna()) == {"kept"}
    assert "2" not in {model.tags["covey.version"] for model in connect().search_model_versions()}
    assert "no version 2" in cli("rollback", "v", 2, status=2).err
    assert covey.run(source, 3).version == 4


def test_explain_gives_the_lineage_of_an_answer(cli, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos")
    result = covey.run(photos, 3, encoder=encoder)
    row = result.assignments.set_index("path").loc["red/0.png"]
    cli("move", "photos", photos / "red/0.png", "--to", other := (row["cluster"] + 1) % 3)

    text = cli("explain", "photos", "red/0.png").out

    assert text.startswith(f"red/0.png: cluster {other}, confidence 1.00")
    assert f"1  cluster {row['cluster']}" in text and "moved 1 image" in text
    assert text.split("Neighbors")[1].count("red/") == 8
    for fact in (row["image_id"], result.dagster_run, result.stages["assignments"]["mlflow_run"]):
        assert fact in text


def test_a_moved_home_still_opens_and_a_newer_format_is_refused(cli, home, tmp_path, monkeypatch):
    covey.run(write_vectors(tmp_path / "v.parquet", vector_table([20, 20])))
    monkeypatch.setenv("COVEY_HOME", str(moved := shutil.move(home, tmp_path / "moved")))
    assert len(covey.Curator("v").assign(tmp_path / "v.parquet")) == 40

    (moved / "format.json").write_text(json.dumps({"format": 99}))

    assert "store format 99" in cli("list", status=2).err


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 7), min_size=1, max_size=50), st.permutations(range(8)))
def test_renumbered_clusters_get_their_ids_back(before, numbering):
    after = np.array(numbering)[before]

    inherited = inherited_ids(np.array(before), after, set())

    assert [inherited[cluster] for cluster in after] == before


def test_changes_name_what_was_born_split_merged_and_retired():
    before = pd.Series([0, 0, 0, 0, 0, 1, 1, 2, 2, 3], list("abcdefghij"))
    after = pd.Series([0, 0, 0, 4, 4, 1, 1, 1, 1, 5, 5], list("abcdefghikl"))

    assert Changes.between(before, after) == Changes(2, 1, 4, [5], [(0, 4)], [(2, 1)], [3])


@pytest.mark.slow
def test_joining_the_parts_of_a_group_that_k_had_cut_up_is_no_collapse(home, tmp_path):
    table = vector_table([50] * 9)
    covey.run(write_vectors(tmp_path / "v.parquet", table[table["label"] < 3]), 9)

    result = covey.run(write_vectors(tmp_path / "v.parquet", table))

    assert result.assignments.groupby(table["label"])["cluster"].nunique().tolist() == [1] * 9
    assert result.assignments["cluster"].nunique() == 9 and not result.warnings


@pytest.mark.slow
def test_a_failed_run_restores_its_settings_but_not_over_a_new_schedule(cli, tmp_path, monkeypatch):
    covey.run(write_vectors(tmp_path / "v.parquet", vector_table([20, 20])), 2)

    def schedule_then_fail(*arguments, **options):
        cli("schedule", "v", "0 3 * * *")
        raise RuntimeError

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr("covey.ops.stages.clusters.cluster_images", schedule_then_fail)
        covey.run(name="v", n_clusters=3)

    assert (Collection("v").settings.n_clusters, Collection("v").settings.schedule) == (
        2,
        "0 3 * * *",
    )
    (tmp_path / "reset.yaml").write_text("n_clusters: null")
    cli("run", "--name", "v", "--config", tmp_path / "reset.yaml")
    assert Collection("v").settings.n_clusters == "auto"
