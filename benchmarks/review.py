"""How fast the review page is, and what the stored report costs.

python -m benchmarks.review build    make and cluster the collections, which `page` then reuses
python -m benchmarks.review page     the first view and each edit, in Chromium
python -m benchmarks.review teach    from an answer to its effect and the next question
python -m benchmarks.review report   the report's share of a first run on cifar10-test
"""

import argparse
import io
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import Browser, Page

import covey
from benchmarks.browser import chromium, review_server
from benchmarks.sets import set_file
from covey.ops.clustering.space import unit
from covey.ops.curation.answers import Answers
from covey.ops.curation.log_entry import Correction
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.vectors import Embedded, unmeasured
from covey.ops.images.decode import SKETCH_LENGTH
from covey.ops.images.entries import content_hash
from covey.ops.joined import LOOK, MEANING
from covey.ops.settings import Settings
from covey.ops.store.collection import Collection
from covey.ops.store.home import home
from covey.review.refresh import QUIET_SECONDS

SIZES = (1_000, 100_000)
CLUSTERS = 200
SIDE = 64
ROUNDS = 5
SCREEN = {"width": 1400, "height": 900}
TEACHING_SIZES, CLASSES = (10_000, 100_000), 20
TIMED_ANSWERS, LONG_LOG = 20, 2000
QUESTION = "document.querySelector('.question')"
# Resolves once every picture on the screen has loaded, and that has been painted.
PAINTED = """async () => {
    const onScreen = [...document.querySelectorAll("main img")].filter(
        (image) => image.getBoundingClientRect().top < innerHeight);
    await Promise.all(onScreen.map((image) => image.decode()));
    await new Promise(requestAnimationFrame);
}"""


def build(name: str, count: int, k: int, encoder: Path, *, with_words: bool = False) -> None:
    """JPEG files of colored noise. Their vectors are made up, to spare embedding them."""
    if Collection(name).published:
        return
    random, folder, embedder = np.random.default_rng([count, k]), home() / name, Encoder(encoder)
    classes, colors = np.arange(count) % k, random.uniform(40, 215, (k, 3))
    ids = []
    for row, label in enumerate(classes):
        blotches = (colors[label] + random.normal(0, 20, (8, 8, 3))).clip(0, 255).astype(np.uint8)
        Image.fromarray(blotches).resize((SIDE, SIDE)).save(file := io.BytesIO(), "JPEG")
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        (folder / str(label) / f"{row}.jpg").write_bytes(file.getvalue())
        ids.append(content_hash(file.getvalue()))
    centers = random.standard_normal((k, embedder.spec.dimensions), np.float32)
    vectors = centers[classes] + random.standard_normal((count, centers.shape[1]), np.float32)
    if with_words:  # In the default encoder's form, so that clusters are given suggested names.
        vectors = np.hstack([unit(vectors[:, LOOK]), unit(vectors[:, MEANING])])
    sketches = random.integers(0, 256, (count, SKETCH_LENGTH), np.uint8)
    embedder.store.append(Embedded(pd.Index(ids), vectors, sketches, unmeasured(count)))
    result = covey.run(folder, k, name=name, encoder=str(encoder))
    report = result.stages["report"]
    print(f"{count:,} images: a report of {report['megabytes']} MB in {report['seconds']} s")


def time_page(browser: Browser, name: str) -> dict[str, float]:
    """Medians in seconds, but for the first view, which a new server has only once."""
    _forget_corrections(Collection(name))
    with review_server() as server:
        page = browser.new_page(viewport=SCREEN)
        started = time.perf_counter()
        page.goto(f"{server}/collections/{name}/")
        first_view = _seconds_until(page, "document.querySelector('.card')", started)
        rounds = pd.DataFrame([_one_round(page, turn) for turn in range(ROUNDS)])
        page.close()
    return {
        "first view": first_view,
        "slowest edit": rounds.drop(columns="open a cluster").max(axis=None),
        **rounds.median().to_dict(),
    }


def _one_round(page: Page, turn: int) -> dict[str, float]:
    def edit(key: str) -> float:
        page.evaluate("document.getElementById('toast').replaceChildren()")
        started = time.perf_counter()
        page.keyboard.press(key)
        return _seconds_until(page, "document.querySelector('#toast span:not(.error)')", started)

    seconds = {}
    started = time.perf_counter()
    page.evaluate("(turn) => document.querySelectorAll('.card a')[turn].click()", turn)
    seconds["open a cluster"] = _seconds_until(page, "document.querySelector('.tile')", started)
    page.keyboard.type(f"rname {turn}", delay=20)
    seconds["rename"] = edit("Enter")
    page.locator(".tile .pick").first.click()
    page.keyboard.press("m")
    seconds["move"] = edit("Enter")
    seconds["undo"] = edit("u")
    seconds["split"] = edit("s")
    page.keyboard.press("g")
    seconds["merge"] = edit("Enter")
    page.get_by_role("link", name="Overview").click()
    page.wait_for_selector(".figures")
    return seconds


def time_teaching(browser: Browser, name: str) -> dict[str, float]:
    """Seconds for each of some answers, at the start of the log and again far into it."""
    _forget_corrections(collection := Collection(name))
    with _teaching(browser, name) as (page, first_question):
        early = [_answer(page) for _ in range(TIMED_ANSWERS)]
    lengthen_log(collection)
    with _teaching(browser, name) as (page, _):
        late = [_answer(page) for _ in range(TIMED_ANSWERS)]
        time.sleep(QUIET_SECONDS + 1)
        busy = [_answer(page) for _ in range(ROUNDS)]
    return {
        "first question": first_question,
        f"answers 1 to {TIMED_ANSWERS}: median": float(np.median(early)),
        "their slowest": max(early),
        f"after {LONG_LOG:,} corrections: median": float(np.median(late)),
        "the slowest then": max(late),
        "while the report is refreshed: median": float(np.median(busy)),
    }


@contextmanager
def _teaching(browser: Browser, name: str) -> Iterator[tuple[Page, float]]:
    """And the seconds that it took to open. A new server has no refresh of the report under way."""
    with review_server() as server, browser.new_page(viewport=SCREEN) as page:
        started = time.perf_counter()
        page.goto(f"{server}/collections/{name}/#/teach")
        yield page, _seconds_until(page, QUESTION, started)


def lengthen_log(collection: Collection) -> None:
    """With one true answer an entry. `edits.answer` would learn from each, which takes minutes."""
    answers = Answers(collection)
    table = answers.table.query("decided_by == 'model'")
    clusters = {name: cluster for cluster, name in answers.names.items()}
    table = table[table["path"].map(_true_class).isin(clusters)]
    for row in table.sample(LONG_LOG - len(answers.log), random_state=0).itertuples():
        cluster = clusters[name := _true_class(row.path)]
        answers.log.append(
            Correction(
                kind="answer",
                before={row.image_id: row.cluster},
                answers={row.image_id: cluster},
                names={cluster: name},
            )
        )


def _answer(page: Page) -> float:
    path = page.evaluate(f"{QUESTION}.dataset.path")
    page.keyboard.press("c")
    page.get_by_label("Class", exact=True).fill(_true_class(path))
    started = time.perf_counter()
    page.keyboard.press("Enter")
    return _seconds_until(page, f"({QUESTION}.dataset.path !== {json.dumps(path)})", started)


def _true_class(path: str) -> str:
    return f"class {Path(path).parent}"


def _forget_corrections(collection: Collection) -> None:
    shutil.rmtree(collection.path / "corrections", ignore_errors=True)
    with collection.changing_state() as state:
        state.corrections = 0


def _seconds_until(page: Page, condition: str, started: float) -> float:
    page.evaluate(f"async () => {{ while (!{condition}) await new Promise(setTimeout); }}")
    page.evaluate(PAINTED)
    return time.perf_counter() - started


def report_share(encoder: Path) -> None:
    """In an empty home, so that every image is embedded. The encoder's download is left out."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ["COVEY_HOME"] = empty
        started = time.perf_counter()
        result = covey.run(set_file("cifar10-test"), 10, encoder=str(encoder))
        whole, report = time.perf_counter() - started, result.stages["report"]
    print(
        f"{len(result.assignments):,} images: the report took {report['seconds']} s of "
        f"{whole:.1f} s ({report['seconds'] / whole:.1%}), and has {report['megabytes']} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=("build", "page", "teach", "report"))
    part = parser.parse_args().part
    encoder = ready_encoder(Settings(source="none"))
    if part == "report":
        return report_share(encoder)
    os.environ["COVEY_HOME"] = str(home() / "review")  # Made-up vectors stay out of the real cache.
    if part == "teach":
        names, timed = {count: f"teach{count}" for count in TEACHING_SIZES}, time_teaching
        for count, name in names.items():
            build(name, count, CLASSES, encoder, with_words=True)
    else:
        names, timed = {count: f"n{count}" for count in SIZES}, time_page
        for count, name in names.items():
            build(name, count, CLUSTERS, encoder)
    if part != "build":
        print(f"Load average at the start: {os.getloadavg()[0]:.1f}")
        with chromium() as browser:
            table = pd.DataFrame({f"{n:,}": timed(browser, name) for n, name in names.items()})
        print(table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0]).round(2).to_string())


if __name__ == "__main__":
    main()
