"""The review server and a headless Chromium, for benchmarks that look at the page."""

import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from covey.ops.store.addresses import LOOPBACK, address

# Resolves once every picture on the screen has loaded, and that has been painted.
PAINTED = """async () => {
    const onScreen = [...document.querySelectorAll("main img")].filter(
        (image) => image.getBoundingClientRect().top < innerHeight);
    await Promise.all(onScreen.map((image) => image.decode()));
    await new Promise(requestAnimationFrame);
}"""


@contextmanager
def review_server() -> Iterator[str]:
    """The address of a new server on this process's home."""
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "covey.review", "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_listening(port):
                if server.poll() is not None:
                    raise SystemExit(f"The server stopped. Run {' '.join(command)} to see why.")
                time.sleep(0.05)
            yield address(port)
        finally:
            server.terminate()


@contextmanager
def chromium() -> Iterator[Browser]:
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        raise SystemExit("Put Chromium on the PATH.")
    offline = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[offline])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
