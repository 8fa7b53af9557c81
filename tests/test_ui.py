"""`covey ui` for real: the Dagster UI in Chromium, its daemon, and the MLflow UI."""

import json
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import covey
from covey.ops.store.collection import Collection
from covey.pipelines.launch import open_instance
from tests.samples import photo, write_photos


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


@pytest.fixture
def ui(home):
    """The addresses that it printed. Afterwards, Ctrl-C must stop every server."""
    pages = zip(("review", "dagster", "mlflow"), free_ports(3), strict=True)
    command = [
        sys.executable,
        "-m",
        "covey",
        "ui",
        *(f"--{page}-port={port}" for page, port in pages),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed and process.poll() is None:
                printed += process.stdout.readline()
            addresses = dict(re.findall(r"(\w+) +(http://127.0.0.1:\d+)", printed))
            assert addresses, printed
            yield addresses
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    for address in addresses.values():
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


def test_the_daemon_reclusters_on_schedule_and_places_arrivals(cli, encoder, tmp_path, request):
    for name, option in {
        "scheduled": "* * * * *",
        "watched": "--watch",
        "left-alone": "off",
    }.items():
        cli("run", write_photos(tmp_path / name), "-k", 3, "--encoder", encoder)
        cli("schedule", name, option)
        photo("red", 999).save(tmp_path / name / "new.png")

    request.getfixturevalue("ui")
    deadline = time.monotonic() + 300
    while any(Collection(name).published.number < 2 for name in ("scheduled", "watched")):
        assert time.monotonic() < deadline
        time.sleep(1)

    cli("schedule", "scheduled", "off")
    expected = {"scheduled": ("clustered", "schedule"), "watched": ("placed", "sensor")}
    for name, (outcome, trigger) in expected.items():
        version = Collection(name).published
        clusters = covey.Curator(name).assignments.set_index("path")["cluster"]
        assert version.outcome == outcome and clusters["new.png"] == clusters["red/0.png"]
        with open_instance() as instance:
            assert (
                f"dagster/{trigger}_name"
                in instance.get_run_by_id(version.made_by["dagster_run"]).tags
            )
    assert Collection("left-alone").published.number == 1
    assert "already running" in cli("ui", status=2).err
    assert "five cron fields" in cli("schedule", "scheduled", "daily", status=2).err
