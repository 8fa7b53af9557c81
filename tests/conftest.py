import os

# Before the numeric libraries load: with a test process on each core, their threads only fight.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from covey.cli import main
from tests.samples import write_encoder


def pytest_collection_modifyitems(items):
    """The files that wait for servers start first, or they would end long after the rest."""
    items.sort(key=lambda item: item.path.stem not in ("test_daemon", "test_ray"))


@pytest.fixture(scope="session")
def empty_home(tmp_path_factory):
    """A home whose Dagster and MLflow databases exist already, since making them is slow."""
    from covey.assets.mlflow_client import connect
    from covey.pipelines.instance import open_instance

    path = tmp_path_factory.mktemp("empty-home")
    with pytest.MonkeyPatch.context() as patch:
        use_home(patch, path)
        connect()
        open_instance().dispose()
    return path


@pytest.fixture(autouse=True)
def bare_home(tmp_path, monkeypatch):
    """No test may touch the real home."""
    use_home(monkeypatch, tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture
def home(bare_home, empty_home):
    shutil.copytree(empty_home, bare_home, dirs_exist_ok=True)
    return bare_home


@pytest.fixture
def kept_encoders(home, data, tmp_path_factory):
    """Published encoders are made ready once for all test processes, since that takes a minute."""
    root = tmp_path_factory.getbasetemp()
    shared = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "encoders"
    shared.mkdir(exist_ok=True)
    (home / "encoders").symlink_to(shared)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a small untrained network, which is enough to tell `write_photos` apart."""
    return str(write_encoder(tmp_path_factory.mktemp("encoder")))


@pytest.fixture(scope="session")
def data():
    if "COVEY_TEST_DATA" not in os.environ:
        pytest.skip("COVEY_TEST_DATA does not name the folder of test images")
    return Path(os.environ["COVEY_TEST_DATA"])


@dataclass
class Printed:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(home, capfd, monkeypatch):
    """Runs `covey ...` in this process, and fails unless it exits with `status`."""

    def run(*arguments, status=0):
        monkeypatch.setenv("COVEY_TRACEBACK", "1")
        capfd.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        printed = Printed(code, *capfd.readouterr())
        assert printed.status == status, printed
        return printed

    return run


@pytest.fixture
def page():
    """A page in headless Chromium, which can reach nothing but this machine."""
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on the PATH")
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[offline])
        opened = browser.new_context(viewport={"width": 1400, "height": 900}).new_page()
        opened.set_default_timeout(60_000)
        yield opened
        browser.close()


def use_home(patch, path):
    patch.setenv("COVEY_HOME", str(path))
    patch.setenv("COVEY_CACHE", str(path))  # The user's own must never get a test's encoder.
    for name in ("DAGSTER_HOME", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        patch.delenv(name, raising=False)
