"""The source's own columns and the photos' tags: in tables, on the page, and as followed."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

import covey
from covey.ops.curation.columns import carried_columns
from covey.ops.export.earlier import require_earlier_table
from covey.ops.images.decode import decode
from covey.ops.images.entries import Entry, entry_table
from covey.ops.report.facets import facet
from covey.ops.report.follows import shares_explained, warning
from covey.ops.report.thumbnails import tile
from tests import messy, test_review
from tests.conftest import use_home
from tests.samples import photo
from tests.test_boxes import write_coco, write_scenes

served, page, watched = test_review.served, test_review.page, messy.watched
Tag = ExifTags.Base
QUICK = {"method": "kmeans", "retraining": "none"}
MARKUP = "<img src=x onerror=alert(1)> & co"


def tags(orientation=1, time="2021:03:04 05:06:07", make="NIKON CORPORATION", model="NIKON D90"):
    exif = Image.Exif()
    exif.update({Tag.Orientation: orientation, Tag.Make: make, Tag.Model: model})
    exif[ExifTags.IFD.Exif] = {Tag.DateTimeOriginal: time}
    return exif.tobytes()


def described(kind="JPEG", **given):
    photo("red", 0).resize((60, 40)).save(file := io.BytesIO(), kind, exif=tags(**given))
    (entry := Entry("a")).describe(file.getvalue())
    return carried_columns(entry_table([entry])).iloc[0], decode(file.getvalue(), 60)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_a_photo_has_its_upright_size_its_time_and_its_camera(kind):
    row, picture = described(kind, orientation=6)
    assert list(row) == [40, 60, pd.Timestamp("2021-03-04 05:06:07"), "NIKON D90"]
    assert picture.size == (40, 60)


@pytest.mark.parametrize("time", ["0000:00:00 00:00:00", "    :  :     :  :  ", "", "9" * 30])
def test_an_unset_clock_gives_no_time(time):
    row, _ = described(time=time, make="Apple\0\0", model=" iPhone 12 ")
    assert pd.isna(row["exif_time"]) and row["exif_camera"] == "Apple iPhone 12"


def assignments(clusters):
    return pd.DataFrame({"cluster": clusters, "duplicate_of": None, "near_duplicate_of": None})


@pytest.mark.parametrize(("rows", "k"), [(12, 2), (60, 12), (600, 7), (3000, 200)])
def test_random_columns_of_any_kind_are_not_followed(rows, k):
    rng = np.random.default_rng(rows)
    columns = {f"of {n}": rng.integers(n, size=rows).astype(str) for n in (1, 2, 9, 100, rows)}
    columns |= {
        "unique": [f"id-{n}" for n in rng.permutation(rows)],
        "number": rng.lognormal(size=rows),
        "time": pd.to_datetime(rng.integers(1e9, size=rows), unit="s"),
        "rare": np.where(rng.random(rows) < 0.02, "yes", None),
    }
    clusters = np.sort(rng.zipf(1.5, rows) % k)
    assert shares_explained(assignments(clusters), pd.DataFrame(columns)) == {}


def test_the_share_grows_with_what_a_column_tells():
    rng, clusters = np.random.default_rng(0), np.arange(800) % 4
    times = pd.to_datetime(1e7 * clusters + rng.integers(1e7, size=800), unit="s")
    columns = {
        "site": clusters,
        "camera": np.where(clusters < 2, "a", "b"),
        "noisy": np.where(rng.random(800) < 0.3, clusters, rng.integers(4, size=800)),
        "time": times,
        "time as text": times.strftime("%Y-%m-%dT%H:%M:%S"),
    }
    shares = shares_explained(assignments(clusters), pd.DataFrame(columns))
    assert min(shares["site"], shares["time"], shares["time as text"]) > 0.95
    assert shares["camera"] == pytest.approx(0.5, abs=0.01) and shares["noisy"] < 0.2
    assert "“camera” (50%)" in warning({"camera": shares["camera"]})
    assert warning({"noisy": shares["noisy"], "source_label": 1, "class_name": 1}) == ""


def test_a_random_column_of_photos_is_not_followed_by_their_alike_boxes():
    rng, photos = np.random.default_rng(0), np.arange(900) // 30
    table = assignments(rng.integers(4, size=30)[photos]).assign(path=photos, box="")
    assert shares_explained(table, pd.DataFrame({"site": rng.integers(5, size=30)[photos]})) == {}


def test_many_numbers_become_ranges_in_their_own_order():
    groups = facet(pd.Series([*map(str, range(120)), "", None]))
    assert list(groups.categories[[0, 1, -1]]) == ["0 to 9", "10 to 19", "110 to 119"]
    assert list(groups.codes) == [*np.arange(120) // 10, -1, -1]


@pytest.mark.parametrize("size", [(40, 120), (500, 1)])
def test_a_boxs_tile_keeps_its_ends(size):
    box = Image.new("RGB", size, "blue")
    box.paste("red", (0, 0, 40, 20))
    pixels = tile(box, 96, is_box=True)
    assert pixels.shape == (96, 96, 3) and (pixels == (255, 0, 0)).all(axis=2).any()


@pytest.fixture(scope="module")
def made(tmp_path_factory, empty_home, encoder):
    """`list` is 40 photos in a CSV file, whose sites go with their colors. `images` has boxes."""
    root, rows = tmp_path_factory.mktemp("columns"), []
    for number in range(40):
        color = ("red", "blue")[number % 2]
        photo(color, number).save(root / f"{number}.png")
        site = MARKUP if color == "red" else "=1+1"
        rows.append(
            [f"{number}.png", site, "ab"[number // 20], "done", "mine", f"{number:03}", "x"]
        )
    names = ["path", "site", "shift", "Status", "source_status", "=serial", "self"]
    pd.DataFrame(rows, columns=names).to_csv(root / "list.csv", index=False)
    boxes = write_coco(root / "coco.json", [f"{number}.png" for number in range(4)])
    shutil.copytree(empty_home, root / "home")
    with pytest.MonkeyPatch.context() as patch:
        use_home(patch, root / "home")
        covey.run(write_scenes(root / "images", 4), 3, boxes=boxes, encoder=encoder, **QUICK)
        return root, covey.run(root / "list.csv", 2, encoder=encoder, **QUICK)


@pytest.fixture
def home(bare_home, made):
    shutil.copytree(made[0] / "home", bare_home, dirs_exist_ok=True)
    return bare_home


def test_a_run_warns_of_what_its_clusters_follow(made):
    [said] = [text for text in made[1].warnings if "follow" in text]
    assert "“site”" in said and "shift" not in said


def test_columns_go_through_under_names_that_are_not_coveys(made, home, tmp_path):
    table = covey.Curator("list").export(tmp_path / "out.csv").table
    assert table.equals(made[1].assignments)
    assert list(table.loc[1, "site":]) == ["=1+1", "a", "done", "mine", "001", "x"]
    written = pd.read_csv(tmp_path / "out.csv", dtype="str")
    assert list(written)[-4:] == ["source_source_Status", "source_status", "'=serial", "self"]
    assert (written["status"][1], written["site"][1]) == ("clustered", "'=1+1")

    require_earlier_table(tmp_path / "out.csv")
    written.insert(12, "notes", "mine")
    written.to_csv(tmp_path / "out.csv", index=False)
    with pytest.raises(covey.InputError, match="column 'notes'"):
        require_earlier_table(tmp_path / "out.csv")


@pytest.mark.parametrize("is_stored", [False, True])
def test_the_page_says_what_is_followed_and_filters_by_it(home, served, watched, is_stored):
    page, report = watched, home / "collections/list/report.html"
    page.goto(report.as_uri() if is_stored else f"{served.root}/collections/list/")
    expect(page.locator(".notice", has_text="The clusters follow “site”")).to_be_visible()

    page.get_by_role("link", name="Filter").click()
    page.get_by_label("site").select_option(MARKUP)
    expect(page.locator("main .tile")).to_have_count(20)
    page.get_by_label("shift").select_option("b")
    expect(page.locator("main .tile")).to_have_count(10)
    paths = page.locator("main .tile").evaluate_all("all => all.map(one => one.dataset.path)")
    assert sorted(paths) == [f"{number}.png" for number in range(20, 40, 2)]
    page.locator("main .face").first.click()
    expect(page.locator("#viewer tr", has_text="site")).to_contain_text(MARKUP)
    if not is_stored:
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Select all").click()
        expect(page.locator("#selection")).to_contain_text("10 images")


def test_the_page_shows_a_box_and_on_request_its_scene(home, served, watched):
    watched.goto(f"{served.root}/collections/images/#/filter/where=class%3Dred")
    watched.locator("main .face").first.click()
    picture = watched.locator("#viewer .stage img")
    expect(picture).to_have_js_property("naturalWidth", 40)
    watched.get_by_role("button", name="Scene").click()
    expect(picture).to_have_js_property("naturalWidth", 200)
