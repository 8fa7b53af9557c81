"""The README's picture: the review page on `covey demo`'s digits, which scikit-learn ships.

python -m benchmarks.picture [FILE]
"""

import io
import subprocess
import sys
from pathlib import Path

from PIL import Image

from benchmarks.browser import chromium, review_server
from covey.ops.store.collection import Collection

PICTURE = Path(__file__).parent.parent / "docs" / "picture.png"
WIDTH = 1400
MAP_HEIGHT = 400


def main(target: Path) -> None:
    if not Collection("demo").published:
        subprocess.run([sys.executable, "-m", "covey", "demo"], check=True)
    with review_server() as server, chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 900})
        page.goto(f"{server}/collections/demo/", wait_until="networkidle")
        cards = page.locator(".cards").bounding_box()
        assert cards
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": cards["y"] + cards["height"]}
        shots = [page.screenshot(clip=clip)]
        page.add_style_tag(content=f".map canvas {{ height: {MAP_HEIGHT}px }}")
        page.get_by_role("link", name="Map").click()
        area = page.locator(".map").bounding_box()
        assert area
        page.wait_for_timeout(3000)  # A canvas gives no sign that its pictures have all come.
        clip = {"x": 0, "y": area["y"] - 14, "width": WIDTH, "height": area["height"] + 38}
        shots.append(page.screenshot(clip=clip))
    top, bottom = (Image.open(io.BytesIO(shot)) for shot in shots)
    picture = Image.new("RGB", (WIDTH, top.height + bottom.height))
    picture.paste(top)
    picture.paste(bottom, (0, top.height))
    target.parent.mkdir(parents=True, exist_ok=True)
    picture.save(target, optimize=True)
    print(f"Wrote {target} ({target.stat().st_size / 1000:.0f} KB)")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else PICTURE)
