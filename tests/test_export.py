import csv
import os

import numpy as np
import pandas as pd
import pytest
from torchvision.datasets import ImageFolder

import covey
from covey.ops.export.names import UniqueNames, safe_name
from covey.ops.images.sources import open_source
from tests import messy
from tests.messy import BLUE, FILES, GREEN, RED, cluster_of
from tests.samples import photo, vector_table, write_photos, write_vectors

clustered, photos = messy.clustered, messy.photos


def test_parquet_is_the_assignments_and_its_parents_are_made(photos, cli, tmp_path):
    cli("export", "photos", "--out", tmp_path / "a" / "b" / "out.parquet")

    written = pd.read_parquet(tmp_path / "a" / "b" / "out.parquet")
    pd.testing.assert_frame_equal(written, covey.Curator("photos").assignments)


def test_a_spreadsheet_reads_names_as_text(photos, cli, tmp_path):
    cli("rename", "photos", cluster_of("blue/0.png"), '=HYPERLINK("é"),\nx')

    cli("export", "photos", "--out", tmp_path / "out.csv")

    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["path"]: row for row in csv.DictReader(file)}
    assert len(rows) == FILES
    assert "'=1+1.png" in rows
    assert rows["blue/0.png"]["cluster_name"] == '\'=HYPERLINK("é"),\nx'
    assert rows["broken.jpg"]["cluster"] == "-1"


@pytest.mark.parametrize("links", [False, True])
def test_image_folder_loads_every_clustered_file(photos, tmp_path, links):
    exported = covey.Curator("photos").export(tmp_path / "out", links=links)

    loaded = ImageFolder(tmp_path / "out")
    assert sorted(np.bincount(loaded.targets)) == [BLUE, RED, GREEN]
    assert {picture.size for picture, _ in loaded} == {(48, 48)}
    assert exported.unclustered == 1
    places = exported.table.set_index("path")["exported_as"]
    assert places.str.lower().is_unique
    for path, place in places.drop("red/moving.gif").items():
        written = tmp_path / "out" / place
        assert written.read_bytes() == (photos / path).read_bytes()
        assert written.is_symlink() == links
        assert written.stat().st_nlink == 1


def test_names_cannot_lead_out_of_the_export(photos, cli, tmp_path):
    for color, name in {"green": "../x", "red": "a/b", "blue": ".."}.items():
        cli("rename", "photos", cluster_of(f"{color}/0.png"), name)

    cli("export", "photos", "--out", tmp_path / "outer" / "out")

    assert os.listdir(tmp_path / "outer") == ["out"]
    assert ImageFolder(tmp_path / "outer" / "out").classes == ["0-_x", "1-a_b", "2"]


@pytest.mark.parametrize(
    ("text", "name"),
    [("a\\b:c\0", "a_b_c_"), ("NUL.txt", "_NUL.txt"), (" .a. ", "a"), ("猫" * 99, "猫" * 50)],
)
def test_safe_names(text, name):
    assert safe_name(text) == name


def test_a_numbered_name_does_not_take_another_files():
    names = UniqueNames()

    claimed = [names.claim(stem, ".png") for stem in ("a", "a-2", "A", "a-3")]

    assert claimed == ["a.png", "a-2.png", "A-3.png", "a-3-2.png"]


def test_nothing_is_overwritten(photos, cli, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "mine.csv").write_text("mine")

    for target in ("out", "out/mine.csv"):
        assert "exists" in cli("export", "photos", "--out", tmp_path / target, status=2).err

    assert os.listdir(tmp_path / "out") == ["mine.csv"]
    assert (tmp_path / "out" / "mine.csv").read_text() == "mine"


def test_bad_options_are_refused_and_leave_nothing(photos, cli, tmp_path):
    for out, *options in (
        ["out", "--min-confidence", "80"],
        ["out", "--version", "9"],
        ["out.csv", "--links"],
        ["out.xlsx"],
    ):
        printed = cli("export", "photos", "--out", tmp_path / "new" / out, *options, status=2)
        assert len(printed.err.splitlines()) == 1

    assert not (tmp_path / "new").exists()


def test_an_export_inside_the_source_is_not_taken_in_by_the_next_run(photos, cli):
    cli("export", "photos", "--out", photos / "sorted")

    assert "version 1, unchanged" in cli("run", "--name", "photos").out
    assert len(open_source(photos / "sorted").scan()) == FILES - 1


def test_options_choose_the_version_and_the_rows(photos, cli, tmp_path):
    first = covey.Curator("photos").assignments.set_index("path")
    write_photos(photos, 2, ("blue",), start=50)
    cli("run", "--name", "photos")
    least = first["confidence"].median()

    def paths(name, *options):
        cli("export", "photos", "--out", tmp_path / f"{name}.parquet", *options)
        return set(pd.read_parquet(tmp_path / f"{name}.parquet")["path"])

    assert paths("now") - paths("then", "--version", 1) == {"blue/50.png", "blue/51.png"}
    sure = paths("sure", "--version", 1, "--min-confidence", least)
    assert sure == set(first.index[first["confidence"] >= least])
    assert {"red/1.png", "red/copy.png"} & paths("once", "--no-duplicates") == {"red/1.png"}


def test_embeddings_are_those_of_covey_embed_and_the_map_follows_them(
    photos, cli, tmp_path, encoder
):
    cli("embed", photos, "--encoder", encoder, "--out", tmp_path / "embedded.parquet")
    for name in ("out.parquet", "out.csv"):
        cli("export", "photos", "--out", tmp_path / name, "--embeddings")

    expected = pd.read_parquet(tmp_path / "embedded.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["path"][table["embedding"].isna()].tolist() == ["broken.jpg"]
    table, vectors = table.dropna(subset="map_x"), np.stack(expected["embedding"])
    np.testing.assert_array_equal(np.stack(table["embedding"]), vectors)
    columns = pd.read_csv(tmp_path / "out.csv").filter(like="embedding_").dropna()
    np.testing.assert_allclose(columns, vectors, rtol=1e-5)
    places, clusters = table[["map_x", "map_y"]].to_numpy(), table["cluster"].to_numpy()
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(len(places))
    assert (clusters[distances.argmin(axis=1)] == clusters).mean() > 0.98


def test_a_file_that_changed_since_the_run_is_left_out_with_a_warning(photos, cli, tmp_path):
    photo("yellow", 0).save(photos / "blue" / "3.png")

    printed = cli("export", "photos", "--out", tmp_path / "out")

    assert "blue/3.png" in printed.err
    assert len(ImageFolder(tmp_path / "out")) == FILES - 2


@pytest.mark.parametrize("links", [False, True])
@pytest.mark.parametrize(("changed", "kept"), [("1", "copy"), ("copy", "1")])
def test_of_two_copies_only_the_one_that_changed_is_left_out(
    photos, tmp_path, changed, kept, links
):
    photo("yellow", 0).save(photos / f"red/{changed}.png")

    exported = covey.Curator("photos").export(tmp_path / "out", links=links)

    assert list(exported.missing) == [f"red/{changed}.png"]
    place = exported.table.set_index("path")["exported_as"][f"red/{kept}.png"]
    assert (tmp_path / "out" / place).read_bytes() == (photos / f"red/{kept}.png").read_bytes()


def test_vectors_cannot_become_folders(cli, tmp_path):
    cli("run", write_vectors(tmp_path / "given.parquet", vector_table([20, 20])), "-k", 2)

    assert "only vectors" in cli("export", "given", "--out", tmp_path / "out", status=2).err
    assert not (tmp_path / "out").exists()
