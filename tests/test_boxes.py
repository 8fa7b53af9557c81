import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import covey
from covey.ops.images import boxes, cutouts
from covey.ops.images.entries import distinct
from covey.ops.images.pictures import read_each
from covey.ops.images.sources import open_source
from covey.ops.settings import validated
from tests.samples import photo

SIZE = (200, 100)
PLACES = {"red": (10, 20, 40, 30), "green": (80, 10, 30, 60), "blue": (140, 50, 50, 40)}
TURNED_BACK = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture(autouse=True)
def nothing_held():
    cutouts._held.clear()


def scene(seed):
    picture = Image.new("RGB", SIZE, "white")
    for number, (color, (x, y, width, height)) in enumerate(PLACES.items()):
        picture.paste(photo(color, [seed, number]).resize((width, height)), (x, y))
    return picture


def write_scenes(folder, count=2, start=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        scene(start + number).save(folder / f"{number}.png")
    return folder


def write_coco(file, names, places=PLACES, size=SIZE):
    images = [
        {"id": id_, "file_name": name, "width": size[0], "height": size[1]}
        for id_, name in enumerate(names)
    ]
    annotations = [
        {"image_id": id_, "category_id": kind, "bbox": box}
        for id_ in range(len(names))
        for kind, box in enumerate(places.values(), 1)
    ]
    kinds = [{"id": kind, "name": name} for kind, name in enumerate(places, 1)]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"images": images, "annotations": annotations, "categories": kinds}))
    return file


def write_yolo(folder, count=2, colors=PLACES):
    folder.mkdir(parents=True)
    lines = [
        f"{kind} {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100}\n"
        for kind, (color, (x, y, w, h)) in enumerate(PLACES.items())
        if color in colors
    ]
    for number in range(count):
        (folder / f"{number}.txt").write_text("".join(lines))


def write_voc(folder, count=2):
    folder.mkdir()
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
        f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
        for name, (x, y, w, h) in PLACES.items()
    )
    for number in range(count):
        text = f"<annotation>\n<filename>renamed.jpg</filename>\n{objects}</annotation>"
        (folder / f"{number}.xml").write_text(text)


def scanned(source, annotations):
    opened = open_source(validated({"source": str(source), "boxes": annotations}))
    return opened, opened.scan("class")


def crops(source, images):
    def pixels(data):
        return np.asarray(Image.open(io.BytesIO(data)))

    found = dict(read_each(source.readers(distinct(images)), pixels, {}))
    return [found[image_id] for image_id in distinct(images)["image_id"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_three_formats_give_the_same_rows(tmp_path, encoding):
    photos = write_scenes(tmp_path / "images")
    write_coco(tmp_path / "coco.json", ["0.png", ".\\1.png"])
    write_yolo(tmp_path / "labels")
    write_voc(tmp_path / "voc")
    (tmp_path / "data.yaml").write_text(
        "path: /elsewhere\ntrain: images\nnames: [red, green, blue]"
    )
    for file in tmp_path.rglob("*"):
        if file.suffix in (".json", ".txt", ".xml", ".yaml") and "home" not in file.parts:
            file.write_text(file.read_text(), encoding, newline="\r\n")

    source, images = scanned(photos, tmp_path / "coco.json")
    assert list(images["label"]) == [*PLACES] * 2
    assert list(map(json.loads, images["box"])) == [*map(list, PLACES.values())] * 2
    np.testing.assert_array_equal(crops(source, images)[4], scene(1).crop((80, 10, 110, 70)))
    for other in ("labels", "data.yaml", "voc"):
        pd.testing.assert_frame_equal(scanned(photos, tmp_path / other)[1], images)


def test_photos_in_an_archive_or_a_table_give_the_same_boxes(tmp_path):
    photos = write_scenes(tmp_path / "images")
    coco = write_coco(tmp_path / "coco.json", ["0.png", "1.png"])
    files = [{"bytes": file.read_bytes(), "path": file.name} for file in sorted(photos.iterdir())]
    pd.DataFrame({"image": files, "class": "whole"}).to_parquet(tmp_path / "table.parquet")
    loose = scanned(photos, coco)
    for other in (shutil.make_archive(photos, "tar", photos), tmp_path / "table.parquet"):
        cutouts._held.clear()
        source, images = scanned(other, coco)
        assert images[["image_id", "label"]].equals(loose[1][["image_id", "label"]])
        assert all(map(np.array_equal, crops(source, images), crops(*loose), strict=True))


def test_the_watch_notices_changed_annotations(tmp_path):
    source, _ = scanned(
        write_scenes(tmp_path / "images"), write_coco(tmp_path / "a.json", ["0.png"])
    )
    before = source.stamps()
    write_coco(tmp_path / "a.json", ["0.png", "1.png"])
    assert source.stamps() != before


def test_yolo_outlines_and_confidences(tmp_path):
    photos = write_scenes(tmp_path / "images", 1)
    (photos / "0.txt").write_text("0 .1 .2 .3 .2 .2 .6\n\n1 .5 .5 .2 .2 .93\n0 .5 .5 .4 .2 .9 1")
    (photos / "classes.txt").write_text("no\n007\n")
    images = scanned(photos, photos)[1]
    assert images[["box", "label"]].to_numpy().tolist() == [
        ["[20, 20, 40, 40]", "no"],
        ["[80, 40, 40, 20]", "007"],
        ["[60, 40, 80, 20]", "no"],
    ]


def test_the_wrong_units_give_no_wrong_crops(tmp_path):
    photos = write_scenes(tmp_path / "images", 1)
    shares = write_coco(tmp_path / "a.json", ["0.png"], {"red": (0.1, 0.2, 0.5, 0.6)})
    assert list(scanned(photos, shares)[1]["box"]) == ["[20, 20, 100, 60]"]
    (photos / "0.txt").write_text("0 10 20 50 50\n")
    assert "are in pixels" in scanned(photos, photos)[1]["reason"][0]


def test_voc_tells_a_photo_from_its_mask(tmp_path):
    write_scenes(tmp_path / "SegmentationClass", 1)
    (tmp_path / "JPEGImages").mkdir()
    scene(0).save(tmp_path / "JPEGImages/0.jpg")
    write_voc(folder := tmp_path / "Annotations", 1)
    (folder / "0.xml").write_text((folder / "0.xml").read_text().replace("renamed", "0"))
    assert list(scanned(tmp_path, folder)[1]["path"]) == ["JPEGImages/0.jpg"] * 3


def test_a_stated_folder_decides_between_images_of_one_name(tmp_path):
    names = ["01/01/0.png", "01/02/0.png", "02/01/0.png", "02/02/0.png"]
    for start, name in enumerate(names[:3]):
        write_scenes((tmp_path / "images" / name).parent, 1, start)
    coco = write_coco(tmp_path / "a.json", names, {"red": PLACES["red"]})
    images = scanned(tmp_path / "images", coco)[1]
    assert list(images["path"]) == names
    assert list(images["reason"].fillna("")) == ["", "", "", "the source has no such image"]


def test_names_that_recur_in_each_split_keep_their_own_boxes(tmp_path):
    for start, (split, color) in enumerate({"train": "red", "val": "green", "test": ""}.items()):
        write_scenes(tmp_path / "images" / split, start=2 * start)
        if color:
            write_yolo(tmp_path / "labels" / split, colors=[color])
    source, images = scanned(tmp_path / "images", tmp_path / "labels")
    assert dict(zip(images["path"], images["label"], strict=True)) == {
        **{"train/0.png": "0", "train/1.png": "0", "val/0.png": "1", "val/1.png": "1"}
    }
    assert (len(images), source.passed_over) == (4, 2)
    assert list(scanned(tmp_path / "images/val", tmp_path / "labels")[1]["label"]) == ["1", "1"]
    with pytest.raises(covey.InputError, match="No box in"):
        scanned(tmp_path / "images/test", tmp_path / "labels")


@pytest.mark.parametrize("orientation", TURNED_BACK)
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_boxes_follow_the_photos_orientation(tmp_path, orientation, suffix):
    (tags := Image.Exif())[ExifTags.Base.Orientation] = orientation
    stored = scene(0).transpose(TURNED_BACK[orientation])
    stored.save(tmp_path / f"0.{suffix}", exif=tags)
    drawings = [write_coco(tmp_path / "upright.json", [f"0.{suffix}"], {"red": PLACES["red"]})]
    if stored.size != SIZE and suffix == "png":  # A tool that ignores the tag shows by its size.
        (mask := Image.new("1", SIZE)).paste(1, (10, 20, 50, 50))
        left, top, right, bottom = mask.transpose(TURNED_BACK[orientation]).getbbox()
        box = {"red": (left, top, right - left, bottom - top)}
        drawings += [write_coco(tmp_path / "stored.json", ["0.png"], box, stored.size)]
    for drawing in drawings:
        [crop] = crops(*scanned(tmp_path, drawing))
        np.testing.assert_array_equal(crop, scene(0).crop((10, 20, 50, 50)))


def test_a_box_that_cannot_be_cut_gets_a_reason(tmp_path):
    photos = write_scenes(tmp_path / "images", 1)
    (photos / "broken.png").write_text("no picture")
    places = {
        "over the edge": (180, -10, 50, 40),
        "outside": (300, 10, 20, 20),
        "flat": (10, 10, 0, 20),
        "words": ("a", 1, 2, 3),
        "endless": (0, 0, float("inf"), 5),
    }
    names = ["0.png", "broken.png", "../../gone.png"]
    images = scanned(photos, write_coco(tmp_path / "coco.json", names, places))[1]
    assert images["box"][0] == "[180, 0, 20, 30]"
    assert list(images["reason"].fillna("")) == [
        "",
        "the box is outside its image of 200 x 100",
        "the box has no area",
        *["the box is not four numbers"] * 2,
        "not an image in a supported format",
        "the source has no such image",
    ]


def test_boxes_of_a_resized_photo_are_scaled_unless_its_shape_differs(tmp_path):
    photos, place = write_scenes(tmp_path / "images", 1), {"red": (20, 40, 80, 60)}
    doubled = write_coco(tmp_path / "a.json", ["0.png"], place, (400, 200))
    assert scanned(photos, doubled)[1]["box"][0] == "[10, 20, 40, 30]"
    square = write_coco(tmp_path / "b.json", ["0.png"], place, (400, 400))
    assert "drawn on 400 x 400" in scanned(photos, square)[1]["reason"][0]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"images": [{}]}', '{"images": [], "annotations": [', "{}"]
)
def test_a_file_that_is_not_coco_is_refused_by_name(tmp_path, text):
    (tmp_path / "boxes.json").write_text(text)
    with pytest.raises(covey.InputError, match="boxes.json is not a COCO file"):
        scanned(write_scenes(tmp_path / "images", 1), tmp_path / "boxes.json")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats() | st.floats(-300, 300)] * 4))
def test_any_box_is_inside_its_image_or_has_a_reason(edges):
    drawn = boxes.Annotated([], ())
    text, width, height, _, reason = boxes._placed(boxes.Box(edges, None), drawn, SIZE, 1)
    if not reason:
        x, y, *size = json.loads(text)
        assert size == [width, height] and 0 <= x < x + width <= 200 and 0 <= y < y + height <= 100


def test_a_run_decodes_each_photo_once_and_exports_the_crops(cli, encoder, tmp_path, monkeypatch):
    photos = write_scenes(tmp_path / "images", 8)
    write_coco(tmp_path / "coco.json", [f"{number}.png" for number in range(8)])
    decoded, decode = [], boxes.decode
    monkeypatch.setattr(boxes, "decode", lambda *given: decoded.append(1) or decode(*given))
    monkeypatch.chdir(tmp_path)
    quick = ("--encoder", encoder, "--method", "kmeans", "--retraining", "none")

    cli("run", photos, "--boxes", "coco.json", "--labels", "class", "-k", 3, *quick)

    assert len(decoded) == 8
    monkeypatch.chdir(photos)
    cutouts._held.clear()
    table = covey.Curator("images").export(tmp_path / "out").table
    assert (
        list(table.groupby("cluster")["class"].agg(["nunique", "size"]).values.flat) == [1, 8] * 3
    )
    for row in table.itertuples():
        assert Image.open(tmp_path / "out" / row.exported_as).size == PLACES[row.label][2:]
    green = table[table["label"] == "green"]
    found = covey.Curator("images").search(like=green["image_id"].iloc[0], n=8)
    assert set(found["image_id"]) == set(green["image_id"]) and set(found["box"]) == set(
        green["box"]
    )
    assert "[80, 10, 30, 60]" in cli("search", "images", "--like", found["image_id"][0]).out
    assert list(covey.Curator("images").audit())[-2:] == ["box", "image_id"]
    for _ in ("new", "replaced"):
        cli("embed", photos, "--boxes", "../coco.json", *quick[:2], "--out", "../vectors.parquet")
    assert pd.read_parquet("../vectors.parquet")["box"].equals(table["box"])
    placed = covey.Curator("images").assign(photos, boxes=tmp_path / "coco.json")
    assert placed[["box", "cluster"]].equals(table[["box", "cluster"]])
