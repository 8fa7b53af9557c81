import io
import shutil
import socket
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest
import requests
import uvicorn
from PIL import Image
from playwright.sync_api import expect

import covey
from covey.assets.mlflow_client import connect
from covey.ops.curation import edits
from covey.ops.curation.answers import Answers
from covey.ops.report.record import notices
from covey.ops.store.collection import Collection
from covey.pipelines.launch import launch, open_instance
from covey.review import worker
from covey.review.reclustering import outcome_of
from covey.review.routes import application
from tests import messy
from tests.messy import BLUE, GREEN, MARKUP, RED, cluster_of
from tests.samples import flood, photo, vector_table, write_photos, write_vectors

clustered, photos, watched = messy.clustered, messy.photos, messy.watched

RUN_MILLISECONDS = 180_000


class Served:
    """The real server, on a thread."""

    def __init__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.root = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.photos = f"{self.root}/collections/photos"
        self._server = uvicorn.Server(uvicorn.Config(application(), log_config=None))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture
def served(home):
    server = Served()
    yield server
    server.stop()


@pytest.fixture
def page(served, page):
    """Closed before the server is, or its polling would log errors."""
    expect.set_options(timeout=30_000)
    return page


def table():
    return covey.Curator("photos").assignments.set_index("path")


@pytest.mark.slow
def test_edits_by_mouse_are_kept_through_a_re_clustering(photos, served, watched):
    page, toast = watched, watched.locator("#toast")
    green, red, blue = (cluster_of(f"{color}/0.png") for color in ("green", "red", "blue"))
    page.goto(served.root)

    page.locator(f"[data-cluster='{red}']").click()
    page.get_by_role("button", name="Rename").click()
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1 bdi")).to_have_text(MARKUP)

    for path, target in {"red/2.png": green, "red/3.png": blue}.items():
        page.get_by_label(f"Select {path}").click()
        page.get_by_role("button", name="Move to").click()
        page.locator(".choices").get_by_text(f"Cluster {target}").click()
        expect(toast).to_contain_text(f"to cluster {target}")
    expect(page.locator(".tile")).to_have_count(RED - 2)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".tile")).to_have_count(RED - 1)

    page.get_by_role("link", name="Overview").click()
    for cluster in (blue, red):
        page.locator(f".cards [data-cluster='{cluster}'] .pick").click()
    page.get_by_role("button", name="Merge").click()
    expect(page.locator(".card")).to_have_count(2)

    write_photos(photos, 2, ("green",), start=500)
    page.get_by_role("button", name="Re-cluster").click()
    expect(page.get_by_role("button", name="Re-cluster")).to_be_disabled()
    expect(page.get_by_role("button", name="Re-cluster")).to_be_enabled(timeout=RUN_MILLISECONDS)

    expect(page.locator("#activity")).to_contain_text("photos version 2")
    expect(page.locator(".changes")).to_contain_text("2 images added")
    expect(page.locator(f"[data-cluster='{red}'] bdi")).to_have_text(MARKUP)
    clusters = table()["cluster"]
    assert clusters[["red/2.png", "red/3.png", "blue/0.png"]].tolist() == [green, red, red]
    link = page.get_by_role("link", name="Open the Dagster run").get_attribute("href")
    with open_instance() as instance:
        run = instance.get_run_by_id(link.rpartition("/runs/")[2])
    assert (run.job_name, run.is_success) == ("cluster", True)
    assert run.run_id == Collection("photos").published.made_by["dagster_run"]


def test_edits_by_keyboard_reach_the_stored_report_and_mlflow(photos, served, watched):
    page, press = watched, watched.keyboard.press
    page.goto(f"{served.photos}/#/cluster/2")
    expect(page.locator(".tile")).to_have_count(BLUE)

    press("r")
    page.keyboard.type("sums, urges and mugs\n")  # Every letter here is a shortcut elsewhere.
    expect(page.locator("h1")).to_contain_text("sums, urges and mugs")
    page.locator(".tile .face").first.focus()
    for key in ("x", "ArrowRight", "ArrowRight", "Shift+X", "m"):
        press(key)
    page.keyboard.type("1\n")
    expect(page.locator("#toast")).to_contain_text("Moved 3 image(s) to cluster 1")
    press("Control+z")
    expect(page.locator(".tile")).to_have_count(BLUE)
    press("s")
    expect(page.locator("h1")).to_have_text("Cluster 3")
    assert (table()["cluster"] == 3).sum() == page.locator(".tile").count()
    press("u")
    expect(page.locator("h1")).to_contain_text("sums")
    press("g")
    page.keyboard.type("0\n")
    expect(page.locator("main")).to_contain_text(f"{GREEN + BLUE} images")

    page.goto(Collection("photos").report_path.as_uri())
    served.stop()
    page.reload()
    expect(page.locator(".card").first).to_contain_text(f"and mugs#0{GREEN + BLUE} images")
    champion = connect().get_model_version_by_alias("covey-photos", "champion")
    assert champion.tags["covey.corrections"] == "6"


def test_a_cluster_loads_as_one_scrolls_and_follows_edits_made_elsewhere(photos, served, watched):
    watched.set_viewport_size({"width": 500, "height": 500})
    watched.goto(f"{served.photos}/#/cluster/0")
    tiles = watched.locator(".tile")

    expect(tiles).to_have_count(96)
    tiles.last.scroll_into_view_if_needed()
    expect(tiles).to_have_count(GREEN)
    assert len(set(tiles.evaluate_all("all => all.map(tile => tile.dataset.path)"))) == GREEN

    edits.rename(Collection("photos"), 0, "leaves")
    expect(watched.locator("h1")).to_contain_text("leaves")
    expect(tiles.nth(95)).to_be_in_viewport()


def test_a_point_of_the_map_shows_its_image(photos, served, watched):
    places = requests.get(f"{served.photos}/api/map").json()["data"]["places"]
    watched.goto(f"{served.photos}/#/map")
    box = watched.locator("canvas").bounding_box()
    xs, ys = zip(*places, strict=True)
    top = ys.index(min(ys))
    share = (xs[top] - min(xs)) / (max(xs) - min(xs))
    spot = {"x": 30 + share * (box["width"] - 60), "y": 30}

    watched.locator("canvas").hover(position=spot)
    expect(watched.locator(".tip img")).to_have_js_property("naturalWidth", 48)
    path = watched.locator(".tip img").get_attribute("alt")
    watched.locator("canvas").click(position=spot)

    expect(watched.locator("#viewer h2")).to_have_text(path)
    expect(watched.locator("#viewer")).to_contain_text(f"Version 1Cluster {cluster_of(path)}")


@pytest.mark.slow
def test_unknown_vectors_are_listed_with_their_collection(photos, served, watched, tmp_path):
    known, strangers = vector_table([40, 40]), vector_table([0, 0, 5], seed=1)
    covey.run(write_vectors(tmp_path / "given.parquet", known), 2)
    write_vectors(tmp_path / "given.parquet", known, strangers)
    launch("given", {}, "place")

    watched.goto(served.root)
    watched.get_by_role("link", name="given").click()
    watched.get_by_role("link", name="Unknown").click()

    expect(watched.locator(".tile")).to_have_text(strangers["path"].tolist())


def test_a_split_is_the_same_with_vectors_held_in_memory(photos):
    collection = Collection("photos")
    from_the_store = edits.split(collection, 0).before
    edits.undo(collection)
    answers = Answers(collection)

    answers.encoder.hold(answers.members.index)
    shutil.rmtree(answers.encoder.store.path)

    assert edits.split(collection, 0).before == from_the_store


def test_a_failed_run_says_why(photos, served):
    photos.rename(photos.with_name("unmounted"))

    requests.post(f"{served.photos}/api/runs", json={})
    while (activity := requests.get(f"{served.photos}/api/activity").json())["running"]:
        time.sleep(0.2)

    assert activity["outcome"].startswith("The run failed. The source")


@pytest.mark.slow
def test_a_run_that_was_held_back_says_so_and_how_to_go_on(home, tmp_path):
    ours, strangers = flood()
    covey.run(source := write_vectors(tmp_path / "given.parquet", ours), 4)
    write_vectors(source, ours, strangers)

    outcome = outcome_of(worker.result_of(worker.start("recluster", "given").communicate()[0]))

    assert outcome.startswith("given version 2") and "was held back: it packs" in outcome
    assert notices(Answers(Collection("given")))[-1].endswith("covey run --name given --retrain")


def test_other_hosts_and_origins_are_refused(photos, served):
    rename = {"kind": "rename", "cluster": 0, "text": "taken"}
    address = f"{served.photos}/api/edits"

    refused = [
        requests.get(f"{served.photos}/api/overview", headers={"Host": "site.example"}),
        requests.get(served.root, headers={"Host": "127.0.0.1.site.example"}),
        requests.post(address, json=rename, headers={"Origin": "http://site.example"}),
        requests.post(address, json=rename, headers={"Origin": "http://127.0.0.1:1"}),
        requests.post(address, json=rename, headers={"Origin": "null"}),
        requests.post(address, data='{"kind": "rename", "cluster": 0, "text": "taken"}'),
    ]

    assert {answer.status_code for answer in refused} == {403}
    assert table()["cluster_name"].isna().all()
    allowed = requests.get(served.root, headers={"Origin": served.root})
    assert allowed.headers["Content-Security-Policy"] == "frame-ancestors 'none'"


def test_it_will_not_bind_beyond_loopback():
    command = [sys.executable, "-m", "covey.review", "--host", "0.0.0.0"]

    done = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert (done.returncode, "invalid choice" in done.stderr) == (2, True)


def test_only_the_collections_images_are_served(photos, served):
    ids = table()["image_id"]
    photo("yellow", 0).save(photos / "blue" / "1.png")

    def get(name):
        return requests.get(f"{served.photos}/pictures/large/{name}")

    red, green, blue = Image.open(io.BytesIO(get(ids["blue/0.png"]).content)).getpixel((24, 24))
    assert blue > max(red, green)
    for name in (ids["broken.jpg"], ids["blue/1.png"], "0" * 64, "=1+1.png", "..%2Fstate.json"):
        assert get(name).status_code == 404


def test_a_picture_is_served_while_any_copy_of_it_is_left(photos, served):
    address = f"{served.photos}/pictures/small/{table()['image_id']['red/copy.png']}"

    (photos / "red/1.png").unlink()
    assert requests.get(address).status_code == 200
    (photos / "red/copy.png").unlink()
    assert requests.get(address).status_code == 404


@pytest.mark.slow
def test_a_collection_that_was_deleted_and_made_again_is_shown_afresh(photos, served, tmp_path):
    requests.get(f"{served.photos}/api/overview")
    shutil.rmtree(Collection("photos").path)

    covey.run(write_vectors(tmp_path / "photos.parquet", vector_table([20, 20])), 2)

    assert requests.get(f"{served.photos}/api/overview").json()["data"]["files"] == 40


def test_select_all_takes_images_that_are_not_loaded_yet(photos, served, watched):
    watched.set_viewport_size({"width": 500, "height": 500})
    watched.goto(f"{served.photos}/#/cluster/0")

    for target, said in {0: "Kept {} image(s) in", 2: "Moved {} image(s) to"}.items():
        watched.get_by_role("button", name="Select all").click()
        watched.get_by_role("button", name="Move to").click()
        watched.keyboard.type(f"{target}\n")
        expect(watched.locator("#toast")).to_have_text(f"{said.format(GREEN)} cluster {target}.")

    expect(watched.locator("main")).to_contain_text(f"{GREEN + BLUE} images, from typical")


def test_pictures_come_from_inside_a_parquet_source(photos, served, tmp_path, encoder):
    files = sorted(photos.glob("blue/*.png"))
    cells = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
    pd.DataFrame({"image": cells}).to_parquet(tmp_path / "packed.parquet")
    ids = covey.run(tmp_path / "packed.parquet", 2, encoder=encoder).assignments["image_id"]
    packed = f"{served.root}/collections/packed"
    requests.get(f"{packed}/api/overview")

    for image_id in ids:
        inside, as_file = (
            requests.get(f"{collection}/pictures/small/{image_id}")
            for collection in (packed, served.photos)
        )
        assert (inside.status_code, inside.content) == (200, as_file.content)


def test_bad_requests_are_explained_and_change_nothing(photos, served):
    edits.rename(Collection("photos"), 0, "made elsewhere")
    edited = [
        requests.post(f"{served.photos}/api/edits", json=edit)
        for edit in (
            {"kind": "delete"},
            {"kind": "merge", "clusters": [0, 99]},
            {"kind": "move", "images": ["x"], "cluster": 0},
            {"kind": "undo", "corrections": 0},
            {"kind": "redo"},
            {"kind": "apart", "clusters": [0]},
            {"kind": "answer", "images": [table()["image_id"]["red/0.png"]], "answer": " "},
            {"kind": "exclude", "images": []},
        )
    ]
    read = [
        requests.get(f"{served.photos}/api/{view}")
        for view in (
            "list/99",
            "list/0.99",
            "list/0?start=-1",
            "image/x",
            "audit/x",
            "audit/leaks?at=-1",
        )
    ]
    elsewhere = requests.get(f"{served.root}/collections/nowhere/api/overview")

    for answer in (*edited, *read, elsewhere):
        assert (answer.status_code, list(answer.json())) == (400, ["error"])
    assert requests.get(f"{served.photos}/api/activity").json()["state"][:2] == [1, 1]
