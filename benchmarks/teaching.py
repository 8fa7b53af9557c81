"""Accuracy from words and answers, with true labels standing in for the person when asked.

python -m benchmarks.teaching CATALOG [--start 600]

CATALOG lists each set's `name`, its `phrase` with {} for a class, any `names`, and a `phrase2` if
its `label2` is a task too. Answered images count as right for covey and the scripts alike.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import covey
from benchmarks.sets import embedded, set_file
from benchmarks.tables import markdown
from covey.ops.clustering.space import unit
from covey.ops.curation import edits
from covey.ops.curation.accuracy import measure
from covey.ops.curation.answers import Answers
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.curation.questions import ask
from covey.ops.images.entries import distinct
from covey.ops.images.sources import open_source
from covey.ops.joined import LOOK, MEANING
from covey.ops.store.collection import Collection

IMAGES, SEEDS, WRONG, CHECKS, CHECKED = 600, 3, 0.1, 100, 100
APART = ("fashion_products", "fashion_products 2")  # Of the means.
WORDS_ONLY = ("grocery",)  # Ten answers for each of its many classes would be most of its images.


def accuracy(collection: Collection, truth: pd.Series) -> float:
    table = Answers(collection).table
    return 100 * (table["cluster_name"] == table["path"].map(truth)).mean()


def teach(collection: Collection, truth: pd.Series, rounds: int, wrong: float = 0) -> list[float]:
    """The accuracy after each round, which has a question for each class."""
    random, names, reached = np.random.default_rng(0), truth.unique(), []
    for _ in range(rounds):
        asked = ask(Answers(collection), len(names))
        said = [
            random.choice(names[names != name]) if random.random() < wrong else name
            for name in truth[asked["path"]]
        ]
        edits.answer(collection, dict(zip(asked["image_id"], said, strict=True)))
        reached.append(accuracy(collection, truth))
    return reached


@contextmanager
def taken_back(collection: Collection) -> Iterator[None]:
    before = len(CorrectionLog(collection).in_force())
    yield
    while len(CorrectionLog(collection).in_force()) > before:
        edits.undo(collection)


def intervals_that_hold(collection: Collection, truth: pd.Series) -> int:
    actual, held = accuracy(collection, truth) / 100, 0
    for _ in range(CHECKS):
        with taken_back(collection):
            asked = ask(Answers(collection), CHECKED, random=True)
            edits.answer(
                collection, dict(zip(asked["image_id"], truth[asked["path"]], strict=True))
            )
            overall = measure(Answers(collection)).iloc[0]
            held += overall["low"] <= round(actual, 4) <= overall["high"]
    return held


def script(vectors: np.ndarray, truth: np.ndarray, each: int) -> float:
    """Random images, then logistic regression."""
    centered, reached = unit(unit(vectors) - unit(vectors).mean(axis=0)), []
    for seed in range(SEEDS):
        rows = np.random.default_rng(seed).permutation(len(truth))[: each * len(set(truth))]
        model = LogisticRegression(alpha=0.01, max_iter=300).fit(centered[rows], truth[rows])
        guesses = model.predict(centered)
        guesses[rows] = truth[rows]
        reached.append(100 * (guesses == truth).mean())
    return float(np.mean(reached))


def task(
    name: str, vectors: np.ndarray, truth: pd.Series, phrases: dict[str, str], checks: bool
) -> dict[str, float]:
    row, collection = {}, Collection(name)
    has_answers = not name.endswith(WORDS_ONLY)
    for way, classes in {"no words": "", "words": phrases}.items():
        if way == "words" or has_answers:
            covey.run(name=name, classes=classes)
        if (read := Answers(collection).classes) is not None:
            guesses = np.array(list(read.names.values()))[
                (vectors[:, MEANING] @ read.vectors.T).argmax(axis=1)
            ]
            row["Zero-shot"] = 100 * (guesses == truth).mean()
            row["Words"] = accuracy(collection, truth)
        for wrong in (0, WRONG) if has_answers else ():
            with taken_back(collection):
                reached = teach(collection, truth, 10, wrong)
                row |= {f"10 noisy, {way}": reached[9]} if wrong else {}
                row |= {} if wrong else {f"{n}, {way}": reached[n - 1] for n in (5, 10)}
    if has_answers:
        for each in (5, 10, 20):
            row[f"SigLIP {each}"] = script(vectors[:, MEANING], truth.to_numpy(), each)
        row["DINOv2 10"] = script(vectors[:, LOOK], truth.to_numpy(), 10)
    if checks:
        with taken_back(collection):
            teach(collection, truth, 2)
            print(f"{name}: {intervals_that_hold(collection, truth)} of {CHECKS} intervals hold")
    return row


def tasks(entry: dict, start: int, checks: bool) -> Iterator[tuple[str, dict[str, float]]]:
    name, rows = f"taught-{start}-{entry['name']}", slice(start, start + IMAGES)
    vectors = embedded(entry["name"], start + IMAGES).vectors[rows]
    paths = list(map(str, range(len(vectors))))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "vectors.parquet")
        pd.DataFrame({"path": paths, "embedding": list(vectors)}).to_parquet(source)
        covey.run(source, name=name, classes="")
        for suffix in ("", "2"):
            if phrase := entry.get(f"phrase{suffix}"):
                scan = open_source(set_file(entry["name"])).scan(f"label{suffix}")
                labels = distinct(scan)["label"][rows].replace(entry.get("names", {}))
                phrases = {label: phrase.format(label) for label in labels.unique()}
                row = task(name, vectors, labels.set_axis(paths), phrases, checks)
                yield f"{entry['name']} {suffix}".strip(), row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("--start", type=int, default=0, help=f"the first of {IMAGES} images")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--intervals", nargs="+", default=(), help="sets on which to check them")
    options = parser.parse_args()
    rows = {}
    for entry in json.loads(options.catalog.read_text()):
        if not options.sets or entry["name"] in options.sets:
            for title, row in tasks(entry, options.start, entry["name"] in options.intervals):
                rows[title] = row
                print(
                    title, {way: round(float(value), 1) for way, value in row.items()}, flush=True
                )
    table = pd.DataFrame(rows).T.rename_axis("Task")
    table.loc["Mean"] = table.drop(list(APART), errors="ignore").mean()
    print(markdown(table, 1).replace("nan", ""))


if __name__ == "__main__":
    main()
