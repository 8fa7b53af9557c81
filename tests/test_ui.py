"""`covey ui` for real: the Dagster UI, the MLflow UI and teaching, in Chromium."""

import json
import socket
from urllib.parse import urlsplit

import mlflow
import pandas as pd
import pytest
from playwright.sync_api import expect

import covey
from covey.assets.mlflow_client import tracking_uri
from covey.cli import main
from tests.answering import Person
from tests.conftest import use_home
from tests.samples import write_photos
from tests.servers import Ui


@pytest.fixture(scope="module")
def servers(empty_home, tmp_path_factory):
    """Started once, on an empty home. Afterwards, Ctrl-C must have stopped every one."""
    with pytest.MonkeyPatch.context() as patch:
        use_home(patch, empty_home.copy(tmp_path_factory.mktemp("ui") / "home"))
        started = Ui()
        yield started
        started.stop()
    for address in started.addresses.values():
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urlsplit(address).port))


@pytest.fixture(autouse=True)
def bare_home(servers):
    """In place of a home for each test."""


@pytest.fixture
def ui(servers):
    return servers.addresses


@pytest.mark.slow
def test_a_new_collection_is_launched_from_the_launchpad_and_links_to_mlflow(
    ui, page, encoder, tmp_path
):
    settings = {
        "source": str(write_photos(tmp_path / "photos")),
        "n_clusters": 3,
        "encoder": encoder,
    }
    page.goto(f"{ui['Dagster']}/locations/covey.pipelines.definitions/jobs/cluster")
    page.get_by_role("button", name="Materialize all").click(modifiers=["Shift"])
    page.get_by_role("button", name="Add new partition").click()
    page.get_by_placeholder("name", exact=True).fill("from-the-ui")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("partition: from-the-ui")).to_be_visible(timeout=60_000)
    page.get_by_role("dialog").locator(".CodeMirror").first.click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(json.dumps({"resources": {"collection": {"config": settings}}}))
    page.get_by_role("button", name="open_in_new Materialize").click()

    page.wait_for_url("**/runs/*")
    dagster_run = urlsplit(page.url).path.rpartition("/")[2]
    expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=150_000)
    assert covey.Curator("from-the-ui").assignments["cluster"].value_counts().tolist() == [20] * 3

    page.goto(f"{ui['Dagster']}/assets/clusters?view=events")
    with page.context.expect_page() as opened:
        page.locator(f"a[href^='{ui['MLflow']}']").first.click()
    expect(opened.value.get_by_text("from-the-ui").first).to_be_visible(timeout=60_000)
    back = opened.value.locator(f"a[href='{ui['Dagster']}/runs/{dagster_run}']")
    expect(back.first).to_be_visible(timeout=60_000)

    opened.value.get_by_role("link", name="from-the-ui v1: clustered").first.click()
    opened.value.get_by_role("tab", name="Artifacts").click()
    opened.value.get_by_text("report.html", exact=True).first.click()
    report = opened.value.frame_locator("iframe").first
    report.locator("a[href='#/cluster/0']").first.click()
    expect(report.locator(".tile img")).to_have_count(20, timeout=60_000)
    report.get_by_role("link", name="History").click()
    expect(report.get_by_text("n_clusters")).to_be_visible()


@pytest.mark.slow
def test_teaching_from_nothing_reaches_the_export_and_after_ctrl_c_the_report_and_the_champion(
    servers, page, encoder, tmp_path
):
    """The last test, as it stops the servers. Two clusters cannot be the three classes."""
    result = covey.run(write_photos(tmp_path / "taught"), 2, encoder=encoder)
    expect.set_options(timeout=60_000)
    person = Person(page, f"{servers.addresses['Review']}/collections/taught")
    expect(page.locator("main")).to_contain_text("There is no class yet")

    known = []
    for _ in range(9):
        if (color := person.path.partition("/")[0]) in known:
            person.press(str(known.index(color) + 1))
        else:
            person.name(color)
            known.append(color)
    expect(page.locator(".classes .size")).to_have_text(["20"] * 3)
    servers.stop()

    page.goto(f"{result.report.as_uri()}#/history")
    expect(page.get_by_text("Answered")).to_have_count(9)
    assert main(["export", "taught", "--out", str(tmp_path / "sorted.csv")]) == 0
    table = pd.read_csv(tmp_path / "sorted.csv")
    assert table["cluster_name"].tolist() == table["path"].str.partition("/")[0].tolist()
    assert (table["decided_by"] == "person").sum() == 9
    unseen = sorted(write_photos(tmp_path / "unseen", 2, start=900).glob("*/*.png"))
    mlflow.set_tracking_uri(tracking_uri())
    try:
        champion = mlflow.pyfunc.load_model("models:/covey-taught@champion")
    finally:
        mlflow.set_tracking_uri(None)
    placed = champion.predict(pd.DataFrame({"path": list(map(str, unseen))}))
    assert placed["cluster_name"].tolist() == [file.parent.name for file in unseen]
