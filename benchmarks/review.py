"""How fast the review page is, and what the stored report costs.

python -m benchmarks.review          the next four, in Chromium
python -m benchmarks.review page     the first view and each edit
python -m benchmarks.review columns  filters and the audit
python -m benchmarks.review words    search, and a merge that changes suggested names
python -m benchmarks.review teach    from an answer to its effect and the next question
python -m benchmarks.review build    only make and cluster their collections, which are kept
python -m benchmarks.review report   the report's share of a first run on cifar10-test
"""

import argparse
import io
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import Browser, Page

import covey
from benchmarks.browser import PAINTED, chromium, review_server
from benchmarks.sets import set_file
from covey.ops.clustering.space import unit
from covey.ops.curation.answers import Answers
from covey.ops.curation.log_entry import Correction
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.vectors import Embedded
from covey.ops.images.decode import SKETCH_LENGTH
from covey.ops.images.entries import content_hash
from covey.ops.images.problems import ALWAYS_ENOUGH
from covey.ops.joined import LOOK, MEANING
from covey.ops.settings import Settings
from covey.ops.store.collection import Collection
from covey.ops.store.home import home
from covey.review.refresh import QUIET_SECONDS

SIZES = (1_000, 100_000)
CLUSTERS = 200
SIDE = 64
ROUNDS = 5
WRONG_LABELS, CAMERAS = 0.03, "ABCDE"
SCREEN = {"width": 1400, "height": 900}
TEACHING_SIZES, CLASSES = (10_000, 100_000), 20
TIMED_ANSWERS, LONG_LOG = 20, 2000
SEARCHES = ("a dog", "a red car", "snow", "people on a beach", "a receipt", "blue")
CARD = "document.querySelector('.card')"
QUESTION = "document.querySelector('.question')"


def build(name: str, count: int, k: int, *, with_words: bool) -> None:
    """JPEG files of colored noise. Their vectors are made up, to spare embedding them."""
    if Collection(name).published:
        return
    encoder = ready_encoder(Settings(source="none"))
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
    measures = np.tile(ALWAYS_ENOUGH.astype(np.float32), (count, 1))
    embedder.store.append(Embedded(pd.Index(ids), vectors, sketches, measures))
    result = covey.run(_listed(folder, classes), k, name=name, encoder=str(encoder), labels="label")
    report = result.stages["report"]
    print(f"{count:,} images: a report of {report['megabytes']} MB in {report['seconds']} s")


def _listed(folder: Path, classes: np.ndarray) -> Path:
    """With some wrong labels to audit, and a column to filter by."""
    random, count = np.random.default_rng(0), len(classes)
    labels = np.where(random.random(count) < WRONG_LABELS, random.permutation(classes), classes)
    table = {
        "path": [f"{label}/{row}.jpg" for row, label in enumerate(classes)],
        "label": [f"class {label}" for label in labels],
        "camera": random.choice(list(CAMERAS), count),
    }
    pd.DataFrame(table).to_csv(folder / "list.csv", index=False)
    return folder / "list.csv"


def time_page(browser: Browser, name: str) -> dict[str, float]:
    """Medians in seconds, but for the first view, which a new server has only once."""
    _forget_corrections(Collection(name))
    with _opened(browser, name) as (page, first_view):
        rounds = pd.DataFrame([_one_round(page, turn) for turn in range(ROUNDS)])
    return {
        "first view": first_view,
        "slowest edit": rounds.drop(columns="open a cluster").max(axis=None),
        **rounds.median().to_dict(),
    }


def _one_round(page: Page, turn: int) -> dict[str, float]:
    edit, seconds = partial(_edit, page), {}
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


def _edit(page: Page, key: str) -> float:
    page.evaluate("document.getElementById('toast').replaceChildren()")
    started = time.perf_counter()
    page.keyboard.press(key)
    return _seconds_until(page, "document.querySelector('#toast span:not(.error)')", started)


def _redrawn(page: Page, action: Callable[..., object], *arguments: str) -> float:
    """Seconds until `action` has put a new view in place of this one."""
    page.evaluate("() => { window.lastView = document.querySelector('main').lastElementChild; }")
    started = time.perf_counter()
    action(*arguments)
    seconds = _seconds_until(page, "(!lastView.isConnected)", started)
    assert page.locator("main img").count(), page.locator("main").inner_text()
    return seconds


def _go(page: Page, address: str) -> float:
    return _redrawn(page, page.evaluate, "(address) => { location.hash = address; }", address)


def time_columns(browser: Browser, name: str) -> dict[str, float]:
    _forget_corrections(Collection(name))
    with _opened(browser, name) as (page, _):
        first_filter = _go(page, "#/filter")
        choose = page.get_by_label("camera", exact=True).select_option
        chosen = [_redrawn(page, choose, camera) for camera in CAMERAS]
        first_case = _go(page, "#/audit")
        cases = [_redrawn(page, page.keyboard.press, "s") for _ in range(ROUNDS)]
    return {
        "open the filters": first_filter,
        "choose a value": median(chosen),
        "first case of the audit": first_case,
        "next case": median(cases),
    }


def time_words(browser: Browser, name: str) -> dict[str, float]:
    """Merges come first, before a search has loaded the vectors."""

    def merge() -> float:
        for card in range(2):
            page.locator(".card .pick").nth(card).click()
        return _edit(page, "m")

    def search(text: str) -> float:
        page.get_by_label("Search the images").fill(text)
        return _redrawn(page, page.keyboard.press, "Enter")

    def search_by_example() -> float:
        page.locator(".tile .face").last.focus()
        return _redrawn(page, page.keyboard.press, "l")

    _forget_corrections(Collection(name))
    with _opened(browser, name) as (page, _):
        merges = [merge() for _ in range(ROUNDS)]
    with _opened(browser, name) as (page, _):
        first, *later = map(search, SEARCHES)
        by_example = [search_by_example() for _ in range(ROUNDS)]
    return {
        "merge two cards": median(merges),
        "first search": first,
        "search by words": median(later),
        "search by example": median(by_example),
    }


def time_teaching(browser: Browser, name: str) -> dict[str, float]:
    """Seconds for each of some answers, at the start of the log and again far into it."""
    _forget_corrections(collection := Collection(name))
    with _opened(browser, name, "#/teach", QUESTION) as (page, first_question):
        early = [_answer(page) for _ in range(TIMED_ANSWERS)]
    lengthen_log(collection)
    with _opened(browser, name, "#/teach", QUESTION) as (page, _):
        late = [_answer(page) for _ in range(TIMED_ANSWERS)]
        time.sleep(QUIET_SECONDS + 1)
        busy = [_answer(page) for _ in range(ROUNDS)]
    return {
        "first question": first_question,
        f"answers 1 to {TIMED_ANSWERS}: median": median(early),
        "their slowest": max(early),
        f"after {LONG_LOG:,} corrections: median": median(late),
        "the slowest then": max(late),
        "while the report is refreshed: median": median(busy),
    }


@contextmanager
def _opened(
    browser: Browser, name: str, address: str = "", shown: str = CARD
) -> Iterator[tuple[Page, float]]:
    """And the seconds that it took to open. A new server has no refresh of the report under way."""
    with review_server() as server, browser.new_page(viewport=SCREEN) as page:
        started = time.perf_counter()
        page.goto(f"{server}/collections/{name}/{address}")
        yield page, _seconds_until(page, shown, started)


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


def report_share() -> None:
    """In an empty home, so that every image is embedded. The encoder's download is left out."""
    encoder = ready_encoder(Settings(source="none"))
    with tempfile.TemporaryDirectory() as empty:
        os.environ["COVEY_HOME"] = empty
        started = time.perf_counter()
        result = covey.run(set_file("cifar10-test"), 10, encoder=str(encoder))
        whole, report = time.perf_counter() - started, result.stages["report"]
    print(
        f"{len(result.assignments):,} images: the report took {report['seconds']} s of "
        f"{whole:.1f} s ({report['seconds'] / whole:.1%}), and has {report['megabytes']} MB"
    )


def collections(*, with_words: bool) -> dict[str, str]:
    """The names of a small one and a large one, by their sizes."""
    stem, sizes, k = ("teach", TEACHING_SIZES, CLASSES) if with_words else ("n", SIZES, CLUSTERS)
    for count in sizes:
        build(f"{stem}{count}", count, k, with_words=with_words)
    return {f"{count:,}": f"{stem}{count}" for count in sizes}


# How each is timed, and whether its collections know words.
PARTS = {
    "page": (time_page, False),
    "columns": (time_columns, False),
    "words": (time_words, True),
    "teach": (time_teaching, True),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=(*PARTS, "build", "report"))
    parts = parser.parse_args().parts or list(PARTS)
    os.environ["COVEY_HOME"] = str(home() / "review")  # Made-up vectors stay out of the real cache.
    for part in parts:
        if part == "report":
            report_share()
        elif part == "build":
            for with_words in (False, True):
                collections(with_words=with_words)
        else:
            timed, with_words = PARTS[part]
            names = collections(with_words=with_words)
            print(f"\n{part}, with a load average of {os.getloadavg()[0]:.1f} at the start")
            with chromium() as browser:
                table = pd.DataFrame({size: timed(browser, name) for size, name in names.items()})
            print(table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0]).round(2).to_string())


if __name__ == "__main__":
    main()
