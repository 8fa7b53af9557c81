"""Faults that were found by using the page, each shown to be gone in Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import covey
from covey.ops.curation import edits
from covey.ops.curation.answers import Answers
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.store.collection import Collection
from covey.pipelines.launch import launch
from tests import messy, test_review
from tests.messy import FILES, GREEN
from tests.samples import vector_table, write_vectors

clustered, photos, watched = messy.clustered, messy.photos, messy.watched
served, page = test_review.served, test_review.page

# The text of each element that does not show all of it, or that reaches past the screen.
CUT_OFF = """() => [...document.querySelectorAll("body *")].filter((element) => {
    const hasText = [...element.childNodes].some((node) => node.data?.trim());
    if (!hasText || !element.checkVisibility() || element.closest("aside")) return false;
    const isClipped = element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 1;
    const block = element.closest(".caption > *, button") ?? element;
    return isClipped || block.scrollWidth > block.clientWidth + 1 && block.clientWidth > 0
        || element.getBoundingClientRect().right > innerWidth;
}).map((element) => element.textContent)"""


@pytest.fixture(autouse=True)
def no_refresh(monkeypatch):
    monkeypatch.setattr("covey.review.refresh.Refresher.ask", lambda self: None)  # It is slow.


def in_force(name="photos"):
    return list(CorrectionLog(Collection(name)).in_force().values())


def test_the_viewer_goes_on_past_the_images_that_are_loaded(photos, served, watched):
    watched.set_viewport_size({"width": 500, "height": 500})
    watched.goto(f"{served.photos}/#/cluster/0")
    tiles = watched.locator("main .tile")
    expect(tiles).to_have_count(96)

    tiles.nth(94).locator(".face").dispatch_event("click")  # Scrolling would load the rest.
    for place in (94, 95, 96, 97):
        path = tiles.nth(place).get_attribute("data-path")
        expect(watched.locator("#viewer h2")).to_have_text(path)
        watched.keyboard.press("ArrowRight")

    expect(tiles).to_have_count(GREEN)


def test_finer_holds_images_that_were_moved(photos, served, watched):
    collection = Collection("photos")
    table = Answers(collection).table.set_index("path")
    edits.move(collection, [table["image_id"]["blue/0.png"]], 0)

    watched.goto(f"{served.photos}/#/finer")

    expect(watched.locator(".card").first).to_be_visible()
    sizes = watched.locator(".card .facts").all_inner_texts()
    assert sum(int(size.split()[0]) for size in sizes) == FILES - 1  # One is unreadable.


def test_history_is_whole_and_in_plain_text(photos, served, watched):
    collection, name = Collection("photos"), 'l\'été "a\\b" 👩\u200d🌾'
    version = collection.published
    tuned = version.settings.updated({"tuning.scan": {"batch_size": 64}})
    for _ in range(110):
        fields = version.model_dump(exclude={"number", "model", "settings"})
        collection.publish(version.model, settings=tuned, **fields)
    for text in (name, *map(str, range(110))):
        edits.rename(collection, 0, text)

    watched.goto(f"{served.photos}/#/history")

    for listed in watched.locator(".long").first, watched.locator(".long").last:
        listed.locator(".sentinel").scroll_into_view_if_needed()
        expect(listed.locator("tbody tr")).to_have_count(111)
    expect(listed.locator("tr").last).to_contain_text(name)
    expect(watched.locator("tr", has_text="tuning.scan")).to_contain_text("batch_size: 64")


def test_no_label_is_cut_off_on_a_phone(photos, served, watched):
    for cluster in range(3):
        edits.rename(Collection("photos"), cluster, f"scratches along the rolled edge {cluster}")
    watched.set_viewport_size({"width": 360, "height": 700})

    for view in ("", "finer", "cluster/0", "queue", "duplicates", "history"):
        watched.goto("about:blank")
        watched.goto(f"{served.photos}/#/{view}")
        expect(watched.locator("h1, .figures").first).to_be_visible()
        assert watched.evaluate(CUT_OFF) == [], view


@pytest.mark.slow
def test_unknown_images_stay_listed_through_a_re_run_until_seen(home, served, watched, tmp_path):
    known, more = vector_table([40, 40]), vector_table([3, 0], seed=2)
    strangers = vector_table([0, 0, 5], seed=1)
    covey.run(source := write_vectors(tmp_path / "given.parquet", known), 2)
    write_vectors(source, known, more, strangers)
    launch("given", {}, "place")
    watched.goto(f"{served.root}/collections/given/#/finer")
    expect(watched.locator(".card").first).to_be_visible()
    sizes = watched.locator(".card .facts").all_inner_texts()
    assert sum(int(size.split()[0]) for size in sizes) == 83  # Those that were placed too.
    assert set(covey.run(name="given", retrain=True).assignments["status"]) == {"clustered"}

    watched.get_by_role("link", name="Unknown").click()
    watched.get_by_role("link", name="5 images").click()

    for grid, table in enumerate((strangers, more)):
        names = watched.locator(".tiles").nth(grid).locator(".named")
        expect(names).to_have_text(table["path"].tolist())
    watched.get_by_role("button", name="Mark as seen").click()
    expect(watched.locator("main")).to_contain_text("Nothing is new")
    watched.goto(f"{served.root}/collections/given/")
    expect(watched.get_by_role("link", name="History")).to_be_visible()
    expect(watched.get_by_role("link", name=re.compile("^New"))).to_have_count(0)


def test_typing_is_no_shortcut_and_an_undo_can_be_redone(photos, served, watched):
    page, collection = watched, Collection("photos")
    page.goto(f"{served.photos}/")
    for number, label in enumerate(("Order", "Find a cluster")):
        page.get_by_label(label, exact=True).focus()
        edits.rename(collection, 0, f"unripe {number}")  # It redraws the page.
        expect(page.locator(".card").first).to_contain_text(f"unripe {number}")
        page.keyboard.press("u")
    expect(page.get_by_label("Find a cluster")).to_have_value("u")
    assert len(in_force()) == 2

    page.get_by_label("Find a cluster").blur()
    expect(page.get_by_role("button", name="Redo")).to_be_disabled()
    for key, number in (("u", 0), ("Shift+U", 1), ("Control+z", 0), ("Control+Shift+Z", 1)):
        page.keyboard.press(key)
        expect(page.locator(".card").first).to_contain_text(f"unripe {number}")


@pytest.mark.slow
def test_a_double_click_answers_one_case_and_a_pair_can_differ(home, served, watched, tmp_path):
    table = vector_table([60, 60, 60])
    ends = [np.stack(table["embedding"][table["label"] == label]) for label in (0, 1)]
    between = pd.DataFrame({"path": list("abcdef"), "embedding": list((ends[0] + ends[1])[:6] / 2)})
    covey.run(write_vectors(tmp_path / "given.parquet", table, between), 5)
    watched.goto(f"{served.root}/collections/given/#/queue")
    cases, pairs = watched.locator(".case"), watched.locator(".pair")
    expect(cases.nth(1)).to_be_visible()

    first = cases.first.locator(".tile").get_attribute("data-path")
    cases.first.get_by_role("button", name="Keep in").hover()
    for count in (1, 2):  # The second click comes when the next case has taken the place.
        watched.mouse.down(click_count=count)
        watched.mouse.up(click_count=count)
        expect(cases.first.locator(".tile")).not_to_have_attribute("data-path", first)

    listed = (
        "all => all.map(pair => [...pair.querySelectorAll('.card')].map(c => c.dataset.cluster))"
    )
    pair = pairs.evaluate_all(listed)[0]
    pairs.first.get_by_role("button", name="They differ").click()
    expect(watched.locator("#toast")).to_contain_text("as different")
    assert [entry.kind for entry in in_force("given")] == ["move", "apart"]
    watched.reload()
    expect(watched.locator("h1")).to_be_visible()
    assert set(pair) not in map(set, pairs.evaluate_all(listed))
