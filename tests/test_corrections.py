import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import covey
from covey.ops.curation.corrections import Correction, CorrectionLog
from covey.ops.store.collection import Collection
from tests.samples import vector_table, write_photos, write_vectors

SIZES = [60, 50, 40, 30, 20]


def members(table):
    """Each true group's clusters, from paths like `GROUP/name`."""
    return table.groupby(table["path"].str.split("/").str[0])["cluster"].agg(set).to_dict()


@pytest.fixture
def source(home, tmp_path):
    return write_vectors(tmp_path / "v.parquet", vector_table(SIZES))


@pytest.mark.parametrize("k", [5, "auto"])
def test_corrections_show_at_once_and_survive_reruns(cli, source, k):
    covey.run(source, k)
    cli("rename", "v", 1, "=cats, 猫")
    cli("merge", "v", 0, "=cats, 猫")
    cli("move", "v", "2/0-110.jpg", "--to", 3)
    expected = {"0": {0}, "1": {0}, "2": {2, 3}, "3": {3}, "4": {4}}
    assert members(covey.Curator("v").assignments) == expected
    write_vectors(source, vector_table(SIZES), vector_table([5] * 5, seed=1))

    for result in (covey.run(source), covey.run(source, seed=9)):
        table = result.assignments.set_index("path", drop=False)
        assert members(table) == expected and not result.warnings
        assert table.loc["2/0-110.jpg", ["cluster", "confidence"]].tolist() == [3, 1]
        assert (table["cluster"] == 2).sum() >= 40
        assert set(table["cluster_name"][table["cluster"] == 0]) == {"=cats, 猫"}
    assert covey.run(source).version == 3


@pytest.mark.slow
def test_a_split_survives_and_places_new_images_at_once(source, tmp_path):
    before = members(covey.run(source, 4).assignments)
    clusters = [min(ids) for ids in before.values()]
    (shared,) = {cluster for cluster in clusters if clusters.count(cluster) == 2}
    arrivals = vector_table([6] * 5, seed=1)

    assert covey.Curator("v").split(shared).cluster == 4

    split = members(covey.Curator("v").assignments)
    placed = covey.Curator("v").assign(write_vectors(tmp_path / "new.parquet", arrivals))
    assert sorted(map(min, split.values())) == [0, 1, 2, 3, 4]
    assert members(placed[placed["status"] == "clustered"]) == split
    assert (
        members(covey.run(write_vectors(source, vector_table(SIZES), arrivals)).assignments)
        == split
    )


@pytest.mark.slow
def test_undo_works_before_and_after_a_run_has_learned_the_correction(cli, source):
    before = members(covey.run(source, 5).assignments)
    cli("merge", "v", 0, 1)
    cli("undo", "v")
    assert covey.run(source).version == 1
    cli("merge", "v", 2, 3)
    assert covey.run(source).assignments["cluster"].nunique() == 4

    assert "merged 3 into cluster 2" in cli("undo", "v").out

    assert (
        members(covey.Curator("v").assignments) == members(covey.run(source).assignments) == before
    )
    assert "no correction" in cli("undo", "v", status=2).err


@pytest.mark.slow
def test_corrections_survive_a_change_of_encoder(home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos", colors=("red", "green", "blue", "yellow"))
    ids = {
        color: min(found)
        for color, found in members(covey.run(photos, 4, encoder=encoder).assignments).items()
    }
    curator = covey.Curator("photos")
    curator.merge(ids["red"], ids["blue"])
    curator.rename(ids["green"], "leaves")
    curator.move("yellow/0.png", to="leaves")
    corrected = curator.assignments

    result = covey.run(photos, encoder="simclr", epochs=5, image_size=16, keep_color=True)

    assert result.stages["embeddings"]["newly_embedded"] == 80
    assert members(result.assignments) == members(corrected)
    assert result.assignments.set_index("path").loc["yellow/0.png", "cluster_name"] == "leaves"


@pytest.mark.slow
def test_similar_images_follow_those_that_were_moved(source):
    table = covey.run(source, 4).assignments
    by_group = {group: min(ids) for group, ids in members(table).items()}
    small = max(
        group for group, cluster in by_group.items() if list(by_group.values()).count(cluster) == 2
    )
    target = next(cluster for cluster in by_group.values() if cluster != by_group[small])
    covey.Curator("v").move(table["path"][table["path"].str.startswith(small)][:8], to=target)

    assert members(covey.run(source).assignments) == {
        g: {c} for g, c in {**by_group, small: target}.items()
    }


def test_bad_corrections_exit_2_and_change_nothing(cli, source):
    covey.run(source, 5)
    for arguments, cause in [
        (["rename", "v", 9, "x"], "no cluster '9'"),
        (["merge", "v", 1, 1], "two or more"),
        (["move", "v", "0/0-0.jpg", "missing.jpg", "--to", 1], "no image 'missing.jpg'"),
        (["split", "nobody", 1], "no collection"),
    ]:
        assert cause in cli(*arguments, status=2).err
    assert len(CorrectionLog(Collection("v"))) == 0


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_it_does_not_matter_when_corrections_were_baked_into_a_version(data):
    start = pd.Series([0, 0, 0, 1, 1, 1, 2, 2, 2], list("abcdefghi"))
    log = CorrectionLog(Collection("never-stored"))
    baked = [start]
    for position in range(data.draw(st.integers(1, 8))):
        now = baked[-1]
        kind = data.draw(st.sampled_from(["merge", "split", "move", "undo"]))
        first, second = (int(data.draw(st.sampled_from(sorted(set(now))))) for _ in range(2))
        inside = now[now == second].to_dict()
        emptied = [second] if len(inside) == 1 else []
        entry = Correction(
            kind="move", cluster=first, sources=emptied, before=dict([min(inside.items())])
        )
        if kind == "merge" and first != second:
            entry = Correction(kind=kind, cluster=first, sources=[second], before=inside)
        elif kind == "split":
            entry = Correction(
                kind=kind, cluster=10 + position, sources=[second], before=entry.before
            )
        elif kind == "undo" and log.in_force():
            entry = Correction(kind=kind, undoes=max(log.in_force()))
        log.entries.append(entry)
        baked.append(log.apply(start, 0))

    for seen, clusters in enumerate(baked):
        assert log.apply(clusters, seen).equals(baked[-1])


@pytest.mark.slow
def test_named_clusters_outlive_changed_settings_until_k_has_no_room(source):
    covey.run(source, 6)
    for cluster in range(6):
        covey.Curator("v").rename(cluster, f"name {cluster}")

    reseeded, fewer = covey.run(source, seed=5), covey.run(source, 2)

    assert reseeded.assignments["cluster_name"].nunique() == 6
    assert any("Named clusters have ended" in warning for warning in fewer.warnings)


@pytest.mark.slow
def test_a_named_cluster_returns_with_its_images(source):
    covey.run(source)
    covey.Curator("v").rename(3, "dogs")
    covey.Curator("v").merge(0, 4)
    table = vector_table(SIZES)
    away = covey.run(write_vectors(source, table[table["label"] < 3]))

    back = covey.run(write_vectors(source, table)).assignments

    assert "'dogs'" in away.warnings[0]
    assert members(back) == {"0": {0}, "1": {1}, "2": {2}, "3": {3}, "4": {0}}
    assert back["cluster_name"].value_counts().to_dict() == {"dogs": 30}


@pytest.mark.slow
def test_a_new_kind_takes_the_room_that_a_merge_left(source):
    table = vector_table(SIZES)
    covey.run(write_vectors(source, table[table["label"] < 4]), 4)
    covey.Curator("v").merge(0, 1)

    result = covey.run(write_vectors(source, table))

    assert members(result.assignments) == {"0": {0}, "1": {0}, "2": {2}, "3": {3}, "4": {4}}


def test_undoing_a_move_does_not_revive_a_cluster_that_has_ended():
    log = CorrectionLog(Collection("never-stored"))
    log.entries += [
        Correction(kind="move", cluster=0, before={"a": 5, "b": 1}),
        Correction(kind="undo", undoes=0),
    ]

    assert log.apply(pd.Series({"a": 0, "b": 0, "c": 1}), 1).to_dict() == {"a": 0, "b": 1, "c": 1}
