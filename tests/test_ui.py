"""`covey ui` for real: the Dagster UI in Chromium, and the MLflow UI."""

import json
import socket
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import covey
from tests.samples import write_photos
from tests.servers import Ui


@pytest.fixture
def ui(home):
    """The addresses that it printed. Afterwards, Ctrl-C must stop every server."""
    started = Ui()
    yield started.addresses
    started.stop()
    for address in started.addresses.values():
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urlsplit(address).port))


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
