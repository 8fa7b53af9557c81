"""Paths and labels as other systems write them."""

import unicodedata

import pandas as pd
import pytest

import covey
from covey.ops.export.tables import write_table
from covey.ops.images.names import folder_labels
from covey.ops.images.sources import open_source
from tests.samples import photo, vector_table, write_vectors


@pytest.mark.parametrize("on_disk, listed", [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize("slash", "/\\")
def test_a_list_finds_its_files_and_their_folders(tmp_path, on_disk, listed, slash):
    paths = [
        "été/" + unicodedata.normalize(on_disk, name) for name in ("niño/ö.png", "niño/한.png")
    ]
    for number, path in enumerate(paths):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        photo("red", number).save(tmp_path / path)
    written = [unicodedata.normalize(listed, f"./{path}").replace("/", slash) for path in paths]
    kinds = [unicodedata.normalize(form, "crème") for form in (on_disk, listed)]
    pd.DataFrame({"path": written, "kind": kinds}).to_csv(tmp_path / "list.csv", index=False)
    source = open_source(tmp_path / "list.csv")

    images = source.scan("Folders")

    assert images["path"].tolist() == written and images["reason"].isna().all()
    assert set(images["label"]) == {"été/niño"}
    assert set(source.scan("kind")["label"]) == {"crème"}


def test_names_that_differ_only_in_form_stay_two_files(tmp_path):
    names = [unicodedata.normalize(form, "é.png") for form in ("NFC", "NFD")]
    for number, name in enumerate(names):
        photo("red", number).save(tmp_path / name)
    files = len(list(tmp_path.glob("*.png")))
    pd.DataFrame({"path": names}).to_csv(tmp_path / "list.csv", index=False)

    assert open_source(tmp_path / "list.csv").scan()["image_id"].nunique() == files


def test_move_and_explain_take_a_path_in_any_form(cli, tmp_path):
    table = vector_table([12, 12])
    table.loc[:2, "path"] = ["a\\e\u0301.jpg", "a/\xf6.jpg", "-b.jpg"]
    covey.run(write_vectors(tmp_path / "v.parquet", table), 2, method="KMeans", retraining="None")
    other = covey.Curator("v").assignments["cluster"].iloc[-1]

    cli("move", "v", "a/\xe9.jpg", "a\\o\u0308.jpg", "./-b.jpg", "--to", other)

    assert (covey.Curator("v").assignments["cluster"][:4] == other).tolist() == [1, 1, 1, 0]
    assert f"cluster {other}" in cli("explain", "v", "a/\xe9.jpg").out


@pytest.mark.parametrize(
    "folders, labels",
    [
        ("train/ant val/ant test/bee", "ant ant bee"),
        ("set/Training/ant set/Testing/ant", "set/ant set/ant"),
        ("seg_train/seg_train/ant seg_test/seg_test/ant", "ant ant"),
        ("ant/train ant/test bee/train bee/test", "ant ant bee bee"),
        ("train/ant train/bee", "ant bee"),
        ("train/ant train/bee test", "ant bee None"),
        ("train/train train/car test/train", "train car train"),
        ("train car bullet_train", "train car bullet_train"),
        ("train/red car/red", "train/red car/red"),
        ("train test", "train test"),
    ],
)
def test_splits_are_not_classes(folders, labels):
    found = folder_labels(f"{folder}/1.jpg" for folder in folders.split())

    assert list(map(str, found)) == labels.split()


def test_a_dashed_path_in_a_csv_still_names_its_file_and_is_no_formula(tmp_path):
    cells = pd.Series(["-7_b.png", "-x/y.png", "-2+cmd|'x'!A0", "@a.png", None], dtype="str")

    write_table(pd.DataFrame({"path": cells, "cluster_name": cells}), tmp_path / "out.csv")

    written = pd.read_csv(tmp_path / "out.csv").fillna("")
    assert list(written["path"]) == ["-7_b.png", "./-x/y.png", "./-2+cmd|'x'!A0", "'@a.png", ""]
    assert list(written["cluster_name"][:3]) == ["-7_b.png", "'-x/y.png", "'-2+cmd|'x'!A0"]
