import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import covey
from covey.ops.curation import edits
from covey.ops.encoders.words import embed_phrases
from tests import messy, test_review, worded
from tests.messy import MARKUP
from tests.samples import photo
from tests.worded import by_word, meaning_of

things, worded_home = worded.things, worded.worded_home
clustered, photos, watched = messy.clustered, messy.photos, messy.watched
served, page = test_review.served, test_review.page

# How their vectors begin, by open_clip 4.3.0 with the same weights.
REFERENCE = {
    "A photo of  a CAT": [-0.01198, 0.00076, -0.00903, 0.01129, 0.35012],
    "zwei Hunde im Schnee": [-0.00936, 0.00154, -0.00232, -0.00397, 0.14806],
}


def test_the_text_encoder_agrees_with_open_clip_and_with_the_vocabulary():
    *known, zebra, long = embed_phrases([*REFERENCE, "a photo of zebra", "<eos> \udcff" * 99])

    np.testing.assert_allclose(np.array(known)[:, :5], list(REFERENCE.values()), atol=1e-4)
    assert zebra @ meaning_of("zebra") > 0.999
    assert np.linalg.norm(long) == pytest.approx(1)


def test_search_by_words_by_example_and_by_both(things, cli, tmp_path):
    for _ in range(2):  # The second replaces the first.
        cli("search", "things", "a fiddle", "-n", 13, "--out", out := tmp_path / "found.csv")
    found = pd.read_csv(out)
    like = things.search(like="pizza/0-3.jpg", n=1000)
    both = things.search("a fiddle", like="pizza/0-3.jpg", n=12)

    assert list(found) == ["path", "score"] and found["score"].is_monotonic_decreasing
    assert found["path"].str.startswith("violin").tolist() == [True] * 12 + [False]
    assert like.iloc[0].tolist() == ["pizza/0-3.jpg", 1.0] and len(like) == 106
    assert like["path"][:24].str.startswith("pizza").all()
    assert both["path"].str.startswith("violin").all()
    for bad in ([], [" "], ["zebra", "-n", 0], ["x" * 1001], ["--like", "absent.jpg"]):
        assert cli("search", "things", *bad, status=2).err.count("\n") == 1


def test_an_encoder_without_words_searches_by_example_only(photos, cli, tmp_path):
    photo("blue", 999).save(outside := tmp_path / "outside.png")
    curator = covey.Curator("photos")

    assert curator.search(like=outside, n=20)["path"].str.startswith("blue/").all()
    assert "1.000  red/1.png" in cli("search", "photos", "--like", photos / "red/copy.png").out
    assert "unreadable" in cli("search", "photos", "--like", photos / "broken.jpg", status=2).err
    assert "--encoder auto" in cli("search", "photos", "red", status=2).err
    assert curator.assignments["suggested_name"].isna().all()


@pytest.mark.slow
def test_accepting_a_name_then_searching_selecting_and_moving(things, served, watched, monkeypatch):
    monkeypatch.setattr("covey.review.refresh.Refresher.ask", lambda self: None)  # It is slow.
    page, press, ids = watched, watched.keyboard.press, by_word(things.assignments, "cluster")
    page.goto(things.collection.report_path.as_uri())
    expect(page.locator(".card bdi")).to_have_text(["zebra?", "pizza?", "tractor?"])
    expect(page.get_by_label("Search the images")).to_be_hidden()

    page.goto(f"{served.root}/collections/things/")
    page.locator(".card .face").first.focus()
    press("y")
    expect(page.locator(".card bdi")).to_have_text(["zebra", "pizza?", "tractor?"])

    for number, label in enumerate(("Find a cluster", "Search the images")):
        (box := page.get_by_label(label)).fill("")
        page.keyboard.type("ra")
        press("ArrowLeft")
        edits.rename(things.collection, ids["tractor"], f"truck {number}")  # It redraws the page.
        undo = page.get_by_role("button", name="Undo")
        expect(undo).to_have_attribute("title", re.compile(f"truck {number}"))
        page.keyboard.type("uy")
        expect(box).to_have_value("ruya")

    box.fill(f"a violin {MARKUP}")
    press("Enter")
    expect(page.locator("h1 bdi")).to_have_text(f"a violin {MARKUP}")
    box.fill("a violin")
    press("Enter")
    expect(page.locator("h1 bdi")).to_have_text("a violin")
    expect(box).to_be_focused()
    press("Escape")
    expect(box).not_to_be_focused()
    for key in ("/", "ArrowDown", "x", *["ArrowRight"] * 11, "Shift+X", "m"):
        press(key)
    page.keyboard.type("zebra\n")
    expect(page.locator(".caption").first).to_have_text("zebra")
    names = {"zebra": "zebra", "violin": "zebra", "tractor": "truck 1", "pizza": None}
    assert by_word(things.assignments, "cluster_name") == names

    (last := page.locator(".tile").last).locator(".face").focus()
    example = last.get_attribute("data-path")
    press("l")
    expect(page.locator("h1")).to_have_text("Images like this one")
    expect(page.locator(".tile").first).to_have_attribute("data-path", example)

    edits.rename(things.collection, ids["tractor"], "pizza")  # It beats the larger "pizza?".
    expect(undo).to_have_attribute("title", re.compile("pizza"))
    page.locator(".tile .face").first.focus()
    press("x")
    press("m")
    page.keyboard.type("pizza")
    expect(page.locator(".choices bdi")).to_have_text(["pizza", "pizza?"])
