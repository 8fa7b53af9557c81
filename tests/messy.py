"""One collection with every awkward case, clustered once and copied for each test that needs it."""

import shutil

import pytest

import covey
from tests.samples import photo, write_photos

MARKUP = "<img src=x onerror=alert(1)><!--<script>"
EXTRAS = {f"red/{MARKUP}.png": "PNG", "=1+1.png": "PNG", "red/moving.gif": "GIF", "red/bare": "PNG"}
RED, GREEN, BLUE = 26, 120, 20  # Files. Red has the extras, a copy and a file of a taken name.
FILES = RED + GREEN + BLUE + 1


@pytest.fixture(scope="module")
def clustered(tmp_path_factory, empty_home, encoder):
    root = tmp_path_factory.getbasetemp() / "messy"
    if (root / "as written").exists():  # By another test module.
        return root
    source = write_photos(root / "photos", 20, ("red", "blue"))
    write_photos(source, GREEN, ("green",))
    (source / "more").mkdir()
    for seed, (name, kind) in enumerate({**EXTRAS, "more/0.PNG": "PNG"}.items()):
        photo("red", 1000 + seed).save(source / name, kind)
    shutil.copyfile(source / "red/1.png", source / "red/copy.png")
    (source / "broken.jpg").write_text("no picture")
    shutil.copytree(empty_home, root / "home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_HOME", str(root / "home"))
        for name in ("DAGSTER_HOME", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            patch.delenv(name, raising=False)
        covey.run(source, 3, encoder=encoder, labels="folders")
    shutil.copytree(source, root / "as written")
    return root


@pytest.fixture
def photos(clustered, home):
    """The source of the collection `photos`, which a test may change."""
    shutil.copytree(clustered / "home", home, dirs_exist_ok=True)
    shutil.rmtree(clustered / "photos", ignore_errors=True)
    return shutil.copytree(clustered / "as written", clustered / "photos")


def cluster_of(path):
    return int(covey.Curator("photos").assignments.set_index("path")["cluster"][path])


@pytest.fixture
def watched(page):
    """A page that fails the test if it logs an error, raises an alert or asks another host."""
    problems = []
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda alert: (problems.append(alert.message), alert.dismiss()))
    local = ("file:", "data:", "http://127.0.0.1:")
    page.on("request", lambda sent: sent.url.startswith(local) or problems.append(sent.url))
    yield page
    assert problems == []
