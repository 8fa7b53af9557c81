"""Teaching, the audit and problem images, on the served page in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect

import covey
from covey.ops.curation import edits
from covey.ops.curation.accuracy import measure
from covey.ops.curation.answers import Answers
from covey.ops.store.collection import Collection
from tests import messy, test_page_faults, test_review
from tests.answering import Person
from tests.messy import MARKUP
from tests.samples import photo, write_photos
from tests.test_page_faults import CUT_OFF, in_force

clustered, photos, watched = messy.clustered, messy.photos, messy.watched
served, page, no_refresh = test_review.served, test_review.page, test_page_faults.no_refresh


def test_answers_show_their_effect_and_can_be_skipped_and_taken_back(photos, served, watched):
    page, person = watched, Person(watched, served.photos)
    expect(page.get_by_role("button", name="Right")).to_be_disabled()

    first = person.name(MARKUP)

    table = covey.Curator("photos").assignments
    size = (table["cluster_name"] == MARKUP).sum()
    assert size > 10
    expect(page.locator(".effect")).to_contain_text(f"{size - 1} other images changed class")
    expect(page.locator(".classes button")).to_have_text([f"{MARKUP}+{size}{size}1"])

    skipped, refused = person.press("s"), person.press("n")
    rows = covey.Curator("photos").assignments.set_index("path")
    assert rows.loc[refused, ["status", "decided_by"]].tolist() == ["unknown", "person"]
    assert rows["decided_by"][skipped] == "model"
    edits.rename(Collection("photos"), min(in_force()[0].names), "renamed")
    waiting = person.path
    expect(page.locator(".classes bdi")).to_have_text(["renamed"])
    assert person.path == waiting
    page.keyboard.press("u")
    expect(page.locator(".classes bdi")).to_have_text([MARKUP])

    for earlier in (refused, skipped, first):
        person.press("b")
        assert person.path == earlier
    assert in_force() == []
    expect(page.get_by_role("button", name="Go back")).to_be_disabled()


def test_a_fair_sample_gives_the_accuracy(photos, served, watched):
    collection = Collection("photos")
    ids = Answers(collection).table.set_index("path")["image_id"]
    edits.answer(collection, {ids[f"{name}/0.png"]: name for name in ("red", "green", "blue")})
    person = Person(watched, served.photos, "/sample")

    person.press("n")
    person.press("b")
    for key in "yyyn":
        person.press(key)

    overall, *classes = measure(Answers(collection)).to_dict("records")
    assert overall["answers"] == 4 and 0.7 < overall["estimate"] < 0.8
    said = "{estimate:.0%}right: 95% interval {low:.0%} to {high:.0%}, from 4 answers"
    expect(watched.locator(".accuracy .figure")).to_have_text(said.format(**overall))
    expect(watched.locator(".accuracy td bdi")).to_have_text([row["class"] for row in classes])
    watched.set_viewport_size({"width": 360, "height": 700})
    assert watched.evaluate(CUT_OFF) == []


@pytest.mark.slow
def test_the_audit_problems_and_exclusion(home, served, watched, encoder, tmp_path):
    page, press, source = watched, watched.keyboard.press, tmp_path / "flawed"
    write_photos(source / "train", 15, ("red", "blue"))
    write_photos(source / "test", 4, ("red", "blue"), start=100)
    photo("blue", 500).save(source / "train/red/wrong.png")
    shutil.copyfile(source / "train/blue/1.png", source / "test/blue/leak.png")
    photo("red", 501, side=8).save(source / "train/red/small.png")
    covey.run(source, 2, encoder=encoder, labels="folders", classes=["red", "blue", "none yet"])

    def row(path):
        return covey.Curator("flawed").assignments.set_index("path").loc[path]

    page.goto(f"{served.root}/collections/flawed/#/teach")
    expect(page.locator(".classes bdi")).to_have_text(["red", "blue", "none yet"])

    page.get_by_role("link", name="Audit").click()
    expect(page.locator(".walk")).to_have_attribute("data-path", "train/red/wrong.png")
    expect(page.locator(".option b")).to_have_text(["red", "blue"])
    press("2")
    expect(page.locator(".progress")).to_contain_text("1 settled")
    assert row("train/red/wrong.png")[["cluster_name", "label"]].tolist() == ["blue", "red"]
    page.get_by_role("link", name="Leaks").click()
    pair = ["test/blue/leak.png", "train/blue/1.png"]
    expect(page.locator(".walk .caption bdi")).to_have_text(pair)
    expect(page.get_by_role("button", name="Exclude both")).to_be_visible()

    page.get_by_role("link", name="Problems").click()
    expect(page.locator(".tile")).to_have_attribute("data-path", "train/red/small.png")
    page.get_by_role("button", name="Select all").click()
    page.get_by_role("button", name="Exclude").click()
    page.get_by_role("link", name=re.compile("^Excluded")).click()
    assert row("train/red/small.png")["status"] == "excluded"
    page.locator(".tile .face").click()
    expect(page.locator("#viewer")).to_contain_text(re.compile("ClusterExcluded.*Problemtiny"))
    press("e")
    expect(page.locator("main")).to_contain_text("No image is excluded")

    page.get_by_role("link", name="Problems").click()
    page.locator(".tile .pick").click()
    press("m")
    page.keyboard.type("none yet\n")
    expect(page.locator("main .caption")).to_have_text("none yet")
