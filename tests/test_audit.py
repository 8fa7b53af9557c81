"""Wrong labels and leaks between splits."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import covey
from covey.ops.clustering import label_doubt
from covey.ops.clustering.label_doubt import doubt_labels
from covey.ops.curation.audit import leaks_from
from covey.ops.images.decode import sketch
from covey.ops.images.splits import find_leaks, find_splits
from tests.samples import groups, vector_table, write_photos, write_vectors
from tests.test_problems import scene

COLUMNS = ["path", "label", "suggested", "doubt", "is_suspect", "leaks_from"]


def swapped(classes, count):
    labels, rows = classes.copy(), np.random.default_rng(0).permutation(len(classes))[:count]
    labels[rows] = (labels[rows] + 1) % (classes.max() + 1)
    return labels


@pytest.mark.parametrize("dimensions", [3, 64])
@pytest.mark.parametrize("landmarks, fitted", [(2048, 40_000), (40, 120)])
def test_swapped_labels_are_doubted_and_no_others(monkeypatch, dimensions, landmarks, fitted):
    monkeypatch.setattr(label_doubt, "LANDMARKS", landmarks)
    monkeypatch.setattr(label_doubt, "MOST_FITTED", fitted)
    vectors, classes = groups([150, 60, 30, 10], dimensions=dimensions, spread=0.1)
    labels = swapped(classes, 12)

    found = doubt_labels(vectors, np.arange(len(labels)), labels)

    assert found.doubt[labels == classes].max() < 0.1 < found.doubt[labels != classes].min()
    assert found.is_suspect.sum() >= 10
    np.testing.assert_array_equal(found.suggested, classes)


def test_the_closed_form_is_a_fit_without_that_image():
    vectors, classes = groups([10, 10, 10], spread=2)
    points, targets = label_doubt._points(vectors), np.eye(3, dtype=np.float32)[classes]
    regression = label_doubt._Regression(points, np.arange(30))
    fit = regression.fit(label_doubt.csr_array(targets))
    ridge, kernel = 1 / fit.inverse[0] - regression.variances[0], np.exp(points @ points.T - 1)

    weights = np.linalg.solve(kernel[1:, 1:] + ridge * np.eye(29), targets[1:])

    np.testing.assert_allclose(fit.scores(np.array([0]))[0], kernel[0, 1:] @ weights, atol=1e-3)


def test_copies_do_not_vouch_for_each_other():
    vectors, classes = groups([30, 30])
    rows, labels = np.r_[np.arange(60), [0] * 20], np.r_[1, classes[1:], [1] * 20]

    doubted = doubt_labels(vectors, rows, labels).doubt > 0.5

    np.testing.assert_array_equal(doubted, rows == 0)


def test_labels_that_the_vectors_cannot_predict_are_not_accused():
    vectors, _ = groups([200])
    labels = np.random.default_rng(0).integers(4, size=200)

    assert (doubt_labels(vectors, np.arange(200), labels).doubt > 0.5).mean() < 0.03


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(-1, 3)), min_size=1), st.booleans())
def test_any_labels_get_a_chance_and_a_class(files, all_equal):
    rows, labels = np.array(files).T
    vectors = groups([4, 4], spread=0 if all_equal else 0.4)[0]

    found = doubt_labels(vectors, rows, labels)

    assert ((found.doubt >= 0) & (found.doubt <= 1)).all() and not found.doubt[labels < 0].any()
    assert (found.suggested <= labels.max()).all()


@pytest.mark.parametrize(
    "splits",
    [
        {"train/cat/1.jpg": "train", "Validation/cat/1.jpg": "val", "more/1.jpg": None},
        {"cat/train/1.jpg": "train", "cat/test/1.jpg": "test"},
        {"images\\train2017\\1.jpg": "train", "images\\val2017\\1.jpg": "val"},
        {"/home/dev/train/1.jpg": "train", "/home/dev/test/1.jpg": "test"},
        {"test/train/1.jpg": "test", "test/car/1.jpg": "test", "train/car/1.jpg": "train"},
        {"cat/train_1.jpg": "train", "cat/2-TEST.jpg": "test", "cat/contest.jpg": None},
        {"train/train_1.jpg": None, "car/car_1.jpg": None},
    ],
)
def test_splits_are_told_by_folders_or_names(splits):
    found = find_splits(pd.DataFrame({"path": list(splits)}))

    assert found.fillna("").tolist() == [split or "" for split in splits.values()]


def test_a_column_of_splits_comes_first_and_a_leak_points_to_the_earliest():
    splits = ["TEST", "holdout", "train ", "train", "", "test"]
    images = pd.DataFrame({"path": [f"val/{n}" for n in range(6)], "column:Split": splits})

    leaks = find_leaks(images["path"], find_splits(images), pd.Series(list("aaaaab")))

    assert leaks.dropna().to_dict() == {0: "val/2", 1: "val/2"}


def test_a_tiny_picture_that_is_saved_coarsely_leaks_and_a_large_one_must_be_proved():
    pictures = [scene(seed, side=32) for seed in range(30)]
    pictures[0].resize((24, 24)).save(file := io.BytesIO(), "WEBP", quality=90)
    sketches = np.stack([sketch(np.asarray(each)) for each in [*pictures, Image.open(file)]])
    paths = [f"{'train' if number < 15 else 'test'}/{number}" for number in range(31)]

    tiny, large = (
        leaks_from(pd.DataFrame({"path": paths, "width": n, "height": n}), np.arange(31), sketches)
        for n in (32, 320)
    )

    assert tiny.dropna().to_dict() == {30: "train/0"} and large.isna().all()


@pytest.mark.slow
def test_an_audit_finds_a_misfiled_photo_and_leaks_and_changes_nothing(cli, encoder, tmp_path):
    folder, out = tmp_path / "photos", tmp_path / "audit.csv"
    write_photos(folder / "train", each=12)
    write_photos(folder / "test", each=4, start=12)
    (folder / "train/red/0.png").rename(folder / "train/blue/misfiled.png")
    shutil.copy(folder / "train/green/1.png", folder / "test/green/exact.png")
    shutil.copy(folder / "train/green/2.png", folder / "train/green/same-split.png")
    Image.open(folder / "train/blue/3.png").save(folder / "test/blue/saved.jpg", quality=90)
    (folder / "test/red/broken.png").write_bytes(b"no image")
    cli("run", folder, "-k", 3, "--encoder", encoder, "--labels", "folders")
    curator = covey.Curator("photos")
    before = {path: path.stat().st_mtime_ns for path in curator.collection.path.rglob("*")}

    cli("audit", "photos", "--out", out)
    printed = cli("audit", "photos", "--out", out)

    table = pd.read_csv(out)
    assert list(table) == COLUMNS == list(curator.audit())
    assert table["doubt"].is_monotonic_decreasing and "1 of 51 labels" in printed.out
    suspects = table.loc[table["is_suspect"], COLUMNS[:3]].to_numpy().tolist()
    assert suspects == [["train/blue/misfiled.png", "blue", "red"]]
    assert table.set_index("path")["leaks_from"].dropna().to_dict() == {
        "test/green/exact.png": "train/green/1.png",
        "test/blue/saved.jpg": "train/blue/3.png",
    }
    assert before == {path: path.stat().st_mtime_ns for path in curator.collection.path.rglob("*")}
    table.assign(checked="yes").to_csv(out, index=False)
    assert "would be lost" in cli("audit", "photos", "--out", out, status=2).err


@pytest.mark.slow
def test_an_audit_needs_labels_or_splits_and_suggests_missing_labels(cli, tmp_path):
    table = vector_table([20, 20]).astype({"label": "str"})
    table.loc[0, "label"] = None
    source = write_vectors(tmp_path / "given.parquet", table)
    cli("run", source, "-k", 2)
    assert "--labels" in cli("audit", "given", "--out", tmp_path / "audit.csv", status=2).err

    leak = table[-1:].assign(path="copy.jpg", split="test")
    write_vectors(source, table.assign(split="train"), leak)
    cli("run", source, "--labels", "label")

    found = covey.Curator("given").audit().set_index("path")
    assert found.loc[table["path"][0], ["suggested", "doubt"]].tolist() == ["0", 0]
    assert found["leaks_from"].dropna().to_dict() == {"copy.jpg": table["path"].iloc[-1]}
    assert not found["is_suspect"].any()
