"""Whole runs, through the command line and Python."""

import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import covey
from covey.ops.clustering.metrics import accuracy
from tests.samples import photo, vector_table, write_photos, write_vectors

COLUMNS = [
    *("path", "image_id", "status", "cluster", "cluster_name", "confidence"),
    *("duplicate_of", "near_duplicate_of", "reason", "suggested_name", "decided_by", "problem"),
    *("image_width", "image_height", "exif_time", "exif_camera"),
]


def by_folder(table):
    table = table[table["status"] != "unreadable"]
    return accuracy(table["path"].str.split("/").str[0].to_numpy(), table["cluster"].to_numpy())


def test_every_file_of_a_folder_is_accounted_for(cli, encoder, tmp_path):
    photos = write_photos(tmp_path / "My Photos")
    original = (photos / "red/0.png").read_bytes()
    (photos / "red/copy.png").write_bytes(original)
    Image.open(photos / "blue/3.png").resize((40, 40)).save(photos / "blue/small.jpg", quality=95)
    (photos / "green/cut.png").write_bytes(original[: len(original) // 2])
    (photos / "green/empty.jpg").touch()
    (photos / "notes.txt").write_text("not an image")

    printed = cli("run", photos, "-k", 3, "--encoder", encoder, "--out", tmp_path / "out.parquet")

    table = pd.read_parquet(tmp_path / "out.parquet")
    rows = table.set_index("path")
    assert list(table.columns) == COLUMNS
    assert len(table) == 64 and by_folder(table) == 1
    assert rows.loc["red/0.png", "image_id"] == hashlib.sha256(original).hexdigest()
    assert rows["duplicate_of"].dropna().to_dict() == {"red/copy.png": "red/0.png"}
    assert rows["near_duplicate_of"].dropna().to_dict() == {"blue/small.jpg": "blue/3.png"}
    unreadable = rows[rows["status"] == "unreadable"]
    assert unreadable["reason"].str[:7].to_dict() == {
        "green/cut.png": "damaged",
        "green/empty.jpg": "empty f",
    }
    assert set(unreadable["cluster"]) == {-1}
    assert printed.out.startswith("my-photos version 1: 62 images in 3 clusters, 2 unreadable")
    assert all(line.startswith("Warning: ") for line in printed.err.splitlines())
    assert "my-photos" in cli("list").out


@pytest.mark.slow
def test_every_kind_of_source_gives_the_same_groups(cli, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos", each=12)
    paths = sorted(path.relative_to(tmp_path).as_posix() for path in photos.rglob("*.png"))
    listing = pd.DataFrame({"path": paths})
    listing.to_csv(tmp_path / "csv-list.csv", index=False)
    listing.to_parquet(tmp_path / "parquet-list.parquet")
    cells = [{"bytes": (tmp_path / path).read_bytes(), "path": path} for path in paths]
    pd.DataFrame({"image": cells}).to_parquet(tmp_path / "bytes.parquet")
    cli(
        "embed",
        tmp_path / "csv-list.csv",
        "--encoder",
        encoder,
        "--out",
        tmp_path / "vectors.parquet",
    )

    sources = ["csv-list.csv", "parquet-list.parquet", "bytes.parquet"]
    results = [covey.run(tmp_path / source, 3, encoder=encoder) for source in sources]
    results.append(covey.run(tmp_path / "vectors.parquet", 3))

    assert list(pd.read_parquet(tmp_path / "vectors.parquet")) == ["path", "image_id", "embedding"]
    assert [result.stages["embeddings"]["newly_embedded"] for result in results] == [0, 0, 0, 36]
    for result in results:
        assert result.assignments["path"].tolist() == paths
        assert accuracy(np.repeat(range(3), 12), result.assignments["cluster"].to_numpy()) == 1


def test_a_seed_fixes_the_result_and_labels_only_score(home, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([90, 60, 40], spread=3))

    plain = covey.run(source, 3, name="plain", seed=4)
    scored = covey.run(source, 3, name="scored", seed=4, labels="label")

    facts = scored.stages["evaluation"]
    pd.testing.assert_frame_equal(plain.assignments, scored.assignments.drop(columns="label"))
    assert 0.5 < facts["published_acc"] < 1
    assert {"kmeans_ari", "clusters_nmi", "classifier_acc", "confusion"} <= set(facts)


@pytest.mark.slow
def test_changing_k_reuses_the_embeddings_and_neighbors(home, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([50, 40, 30, 20]))
    assert covey.run(source).assignments["cluster"].nunique() == 4

    result = covey.run(source, 2)

    rebuilt = [stage for stage, facts in result.stages.items() if facts.get("reused") is False]
    assert rebuilt[:5] == ["clusters", "pseudo_labels", "classifier", "candidate", "assignments"]
    assert result.assignments["cluster"].nunique() == 2
    assert covey.run(name="v").version == 2


def test_noise_is_reported_as_having_no_structure(cli, tmp_path):
    printed = cli("run", write_vectors(tmp_path / "v.parquet", vector_table([200], spread=50)))

    assert "200 images in 1 cluster" in printed.out
    assert "No structure found" in printed.err


@pytest.mark.slow
def test_simclr_and_spice_train_on_pixels_and_the_encoder_stays_pinned(home, tmp_path):
    photos = write_photos(tmp_path / "photos")
    options = {"encoder": "simclr", "epochs": 6, "image_size": 16, "keep_color": True}

    first = covey.run(photos, 3, preset="best", **options)
    write_photos(photos, each=2, start=20)
    placed = covey.Curator("photos").assign(photos)
    second, third = covey.run(photos), covey.run(photos, retrain=True)

    assert first.stages["classifier"]["trained"] == "the network, on pixels"
    assert by_folder(first.assignments) == by_folder(placed) == by_folder(third.assignments) == 1
    assert [run.stages["encoder"]["reused"] for run in (first, second, third)] == [
        False,
        True,
        False,
    ]
    assert [run.stages["embeddings"]["newly_embedded"] for run in (second, third)] == [6, 66]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["missing"], "does not exist"),
        (["empty"], "no images"),
        (["photos", "-k", "7"], "only 6 distinct"),
        (["photos", "-k", "many"], "whole number"),
        (["photos", "--encoder", "no-such-net"], "Unknown encoder"),
        (["photos", "--preset", "quick"], "'fast'"),
        (["photos", "--name", "../up"], "cannot name"),
        (["photos", "--labels", "kind"], "--labels folders"),
        (["photos", "--out", "result.xlsx"], ".parquet or .csv"),
        (["photos", "--config", "missing.yaml"], "config file"),
        (["--name", "nobody"], "no collection"),
        (["photos", "--colour"], "unrecognized"),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos", each=2)
    (tmp_path / "empty").mkdir()

    printed = cli("run", *arguments, status=2)

    assert cause in printed.err and printed.err.count("\n") == 1
    assert "no collections yet" in cli("list").out


def test_a_default_name_cannot_take_over_another_source(cli, encoder, tmp_path):
    for parent in "ab":
        (tmp_path / parent / "photos").mkdir(parents=True)
        photo("red", 0).save(tmp_path / parent / "photos/0.png")
    cli("run", tmp_path / "a/photos", "--encoder", encoder)

    assert "--name" in cli("run", tmp_path / "b/photos", status=2).err


def test_out_cannot_overwrite_the_source(cli, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([5]))

    assert "source itself" in cli("run", source, "--out", source, status=2).err


@pytest.mark.slow
def test_a_collection_outlives_the_folder_of_its_local_encoder(home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos", each=4)
    covey.run(photos, encoder=str(shutil.copytree(encoder, tmp_path / "mine")))
    shutil.rmtree(tmp_path / "mine")

    assert covey.run(photos).version == 1
