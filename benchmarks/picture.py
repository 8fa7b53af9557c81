"""The README's picture: the review page after a default run on photos from GCompris.

python -m benchmarks.picture [FILE]
"""

import hashlib
import re
import sys
import tarfile
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import covey
from benchmarks.browser import PAINTED, chromium, review_server
from covey.ops.store.collection import Collection
from covey.ops.store.files import replacing
from covey.ops.store.home import home

PICTURE = Path(__file__).parent.parent / "docs" / "picture.jpg"
URL = "https://gcompris.net/download/qt/src/gcompris-qt-3.1.tar.xz"
SHA256 = "c00046a2331f88c823513e605437c1e499972b548f92b224a8b4ffe34df35052"
ACTIVITIES = ("categorization", "erase", "explore_farm_animals", "explore_world_animals")
FREE = re.compile(r"^License: (CC0-1\.0|Public Domain)$", re.IGNORECASE | re.MULTILINE)
NAME = "photos"
SCREEN = {"width": 1200, "height": 1400}


def archive() -> Path:
    path = home() / "datasets" / PurePosixPath(URL).name
    if not path.exists():
        with replacing(path) as partial:
            urllib.request.urlretrieve(URL, partial)
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise SystemExit(f"{path} is not the release whose licenses were read. Delete it.")
    return path


def free_photos(activity: Path) -> Iterator[Path]:
    """The README in each folder has a paragraph for each author, license and files."""
    for readme in activity.rglob("README"):
        for credit in re.split(r"\n\s*\n", readme.read_text(encoding="utf-8")):
            if FREE.search(credit):
                names = re.findall(r"\S+\.webp", credit.partition("Files:")[2])
                yield from filter(Path.exists, (readme.with_name(name) for name in names))


def gather(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as unpacked, tarfile.open(archive()) as release:
        wanted = (one for one in release if {*ACTIVITIES} & {*PurePosixPath(one.name).parts})
        release.extractall(unpacked, wanted)
        for name in ACTIVITIES:
            (activity,) = Path(unpacked).glob(f"*/src/activities/{name}")
            for photo in free_photos(activity):
                photo.copy(folder / f"{name}-{photo.name}")


def main(target: Path) -> None:
    if not Collection(NAME).published:
        gather(folder := home() / "datasets" / NAME)
        covey.run(folder)
    with review_server() as server, chromium() as browser:
        page = browser.new_page(viewport=SCREEN, device_scale_factor=1.25)
        page.goto(f"{server}/collections/{NAME}/")
        cards = page.locator(".cards").bounding_box()
        assert cards
        page.evaluate(PAINTED)
        clip = {
            "x": 0,
            "y": 0,
            "width": SCREEN["width"],
            "height": cards["y"] + cards["height"] + 12,
        }
        page.screenshot(path=target, clip=clip, quality=88)
    print(f"Wrote {target} ({target.stat().st_size / 1000:.0f} kB)")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else PICTURE)
