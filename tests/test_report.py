import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import covey
from covey.ops.clustering.space import unit
from covey.ops.curation import edits
from covey.ops.curation.answers import Answers
from covey.ops.report import sample
from covey.ops.report.layout import lay_out
from covey.ops.report.page import refresh_report, write_report
from covey.ops.report.views import Views
from covey.ops.store.collection import Collection
from covey.ops.store.files import read_json, write_json
from tests import messy
from tests.messy import BLUE, GREEN, MARKUP, RED, cluster_of
from tests.samples import groups, vector_table, write_photos, write_vectors

clustered, photos, watched = messy.clustered, messy.photos, messy.watched


def open_report(page, name="photos", view=""):
    page.goto(f"{Collection(name).report_path.as_uri()}#/{view}")
    return page.locator("main")


def test_the_report_opens_from_disk_with_every_view(photos, watched):
    shutil.rmtree(photos)
    page, main = watched, open_report(watched)

    expect(page.locator(".card")).to_contain_text([f"{n} images" for n in (GREEN, RED, BLUE)])
    expect(page.locator(".card").first).to_contain_text("separation 1.00")
    expect(page.locator(".card").first.locator("img")).to_have_count(8)
    expect(page.locator(".figures")).to_contain_text("ACC")
    expect(page.get_by_role("button")).to_have_count(0)
    page.locator(".card").first.click()
    expect(main).to_contain_text(f"of these {GREEN}")
    page.locator(".tile").first.click()
    expect(page.locator("#viewer .stage img")).to_have_js_property("naturalWidth", 48)
    expect(page.locator("#viewer .neighbors .cluster")).to_have_text(["Cluster 0"] * 12)
    page.keyboard.press("Escape")
    for link, text in {
        "Worth a look": "Worth a look",
        "Unknown": "No image is unknown",
        "Duplicates": "same as red/1.png",
        "Unreadable": "broken.jpgnot an image in a supported format",
        "History": "k-means",
        "Overview": "3clusters",
        "Coarser": "joined into 2 broader groups",
        "Finer": "part 1",
        "Map": "similar ones close",
    }.items():
        page.get_by_role("link", name=link).click()
        expect(main).to_contain_text(text)


def test_names_stay_text(photos, watched):
    name = f"</script>{MARKUP}{{{{ 1 }}}}"
    covey.Curator("photos").rename(cluster_of("red/0.png"), name)

    open_report(watched, view=f"cluster/{cluster_of('red/0.png')}")

    expect(watched.locator("h1 bdi")).to_have_text(name)
    watched.get_by_alt_text(f"red/{MARKUP}.png").first.click()
    expect(watched.locator("#viewer h2")).to_have_text(f"red/{MARKUP}.png")


def test_nothing_overflows_a_phone(photos, watched):
    edits.rename(Collection("photos"), 0, "long" * 100)
    refresh_report(Collection("photos"))
    watched.set_viewport_size({"width": 360, "height": 700})

    for view in ("", "coarser", "finer", "map", "cluster/0", "queue", "duplicates", "history"):
        watched.goto("about:blank")
        expect(open_report(watched, view=view).locator("h1, .figures")).to_be_visible()
        assert watched.evaluate("document.documentElement.scrollWidth") <= 360, view


@pytest.mark.slow
def test_it_says_what_changed_since_the_last_version(photos, watched):
    write_photos(photos, 3, ("blue",), start=50)
    (photos / "green" / "0.png").unlink()
    covey.run(name="photos")

    main = open_report(watched)

    expect(main.locator(".changes")).to_contain_text("Since version 13 images added1 image removed")


def test_it_says_when_retraining_was_rejected(photos, watched):
    collection = Collection("photos")
    path = collection.output(collection.published, "classifier").path / "manifest.json"
    manifest = read_json(path)
    manifest["facts"]["rejected"] = "lost 1 of 3 clusters"
    write_json(path, manifest)
    refresh_report(collection)

    expect(open_report(watched)).to_contain_text("Retraining lost 1 of 3 clusters, so the first")


@pytest.mark.slow
def test_vectors_without_structure_are_reported_as_such(home, tmp_path, watched):
    result = covey.run(write_vectors(tmp_path / "noise.parquet", vector_table([300])))

    main = open_report(watched, "noise")

    expect(main).to_contain_text("No structure found")
    assert result.stages["report"]["missing_pictures"] == 0
    main.locator(".card").click()
    main.locator(".tile").first.click()
    expect(watched.locator("#viewer .neighbors .tile").first).to_contain_text(".jpg")


@pytest.mark.slow
def test_the_size_does_not_follow_the_collections(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MOST_PICTURES", 40)
    before = write_report(Answers(Collection("photos")), tmp_path / "before.html")
    write_photos(photos, 150, start=200)
    after = covey.run(name="photos")

    assert before["pictures"] == after.stages["report"]["pictures"] == 39  # One file is a copy.
    assert after.report.stat().st_size < 1.2 * (tmp_path / "before.html").stat().st_size


def test_pictures_that_cannot_be_read_again_are_counted(photos, tmp_path):
    collection = Collection("photos")
    shutil.rmtree(photos / "blue")

    assert write_report(Answers(collection), tmp_path / "a.html")["missing_pictures"] == 0
    (collection.path / "pictures.parquet").unlink()
    assert write_report(Answers(collection), tmp_path / "a.html")["missing_pictures"] == BLUE


@pytest.mark.slow
def test_an_image_between_two_clusters_is_last_in_its_own_and_first_in_the_queue(home, tmp_path):
    table = vector_table([40, 40, 40])
    ends = [np.stack(table["embedding"][table["label"] == label]).mean(0) for label in (0, 1)]
    between = pd.DataFrame({"path": ["between"], "embedding": [(ends[0] + ends[1]) / 2]})
    covey.run(write_vectors(tmp_path / "given.parquet", table, between), 3)
    collection = Collection("given")
    views = Views(Answers(collection))
    clusters, first = views.grouping.cluster, views.queue()["images"][0]

    assert first["file"].row == 120
    assert {first["other"], clusters[120]} == {clusters[0], clusters[40]}
    assert views.listing(str(clusters[120]))["files"][-1].row == 120

    edits.move(collection, [views.catalog.table["image_id"][120]], int(clusters[120]))
    assert first not in Views(Answers(collection)).queue()["images"]


def test_a_merged_cluster_has_no_separation_until_it_is_measured(photos):
    def measured():
        cards = Views(Answers(Collection("photos"))).overview()["clusters"]
        return {card["id"]: card["separation"] is not None for card in cards}

    edits.merge(Collection("photos"), [1, 2])
    assert measured() == {0: True, 1: False}
    edits.undo(Collection("photos"))
    assert measured() == {0: True, 1: True, 2: True}


def test_the_map_keeps_groups_apart_even_for_points_that_are_not_landmarks():
    vectors, classes = groups([300, 100, 30, 30])

    places = lay_out(unit(vectors), np.arange(0, len(vectors), 2))

    centers = pd.DataFrame(places).groupby(classes).mean().to_numpy()
    assert (np.linalg.norm(places[:, None] - centers, axis=2).argmin(axis=1) == classes).all()


@pytest.mark.parametrize("count", [1, 2, 3, 20])
def test_the_map_has_a_place_for_few_or_identical_points(count):
    places = lay_out(unit(np.ones((count, 1))), np.arange(count))

    assert places.shape == (count, 2)
    assert ((places >= 0) & (places <= 1)).all()
