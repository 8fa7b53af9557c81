"""Wrong labels beside cleanlab, leaks between splits, and the audit's cost at 100,000 images."""

import argparse
import io
import resource
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from PIL import Image, ImageOps
from sklearn.metrics import average_precision_score, precision_score, recall_score

from benchmarks.sets import FIELDS, FOUR_SETS, MANY_CLASSES, embedded, set_file
from benchmarks.tables import markdown
from covey.ops.clustering.label_doubt import doubt_labels
from covey.ops.clustering.near_copies import find_originals
from covey.ops.clustering.space import unit
from covey.ops.curation.audit import leaks_from
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.images.comparisons import Comparisons
from covey.ops.images.entries import distinct
from covey.ops.images.sources import open_source
from covey.ops.joined import LOOK, MEANING
from covey.ops.settings import Settings

SETS = (*FIELDS, *FOUR_SETS, *MANY_CLASSES)
TUNED_ON = (
    *("aerial", "blood_cells", "documents", "grocery", "magnetic_tile", "plankton"),
    *("playing_cards", "imagewoof", "cifar100-test"),
)
IMAGES, SWAPPED, PLANTED = 600, 0.05, 20
# Each way to save a picture again: its scale, its format and its quality.
SAVINGS = ((1, "jpg", 90), (1, "jpg", 60), (1, "png", 0), (1, "webp", 80), (0.75, "jpg", 85))


def swap(points: np.ndarray, classes: np.ndarray, kind: str, seed: int) -> np.ndarray:
    """The nearest class is the one with the nearest mean."""
    random, count, labels = np.random.default_rng(seed), classes.max() + 1, classes.copy()
    rows = random.choice(len(classes), round(SWAPPED * len(classes)), replace=False)
    if kind == "random":
        labels[rows] = (classes[rows] + random.integers(1, count, len(rows))) % count
    else:
        means = unit(np.stack([points[classes == each].mean(axis=0) for each in range(count)]))
        labels[rows] = (means @ means.T - 3 * np.eye(count)).argmax(axis=1)[classes[rows]]
    return labels


def cleanlab_doubts(points: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """From five-fold logistic regression, with the C that has the least held-out log loss."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # Some classes have under five images.
        tries = [
            cross_val_predict(
                LogisticRegression(C=c), points, labels, cv=folds, method="predict_proba"
            )
            for c in (3, 10, 30, 100)
        ]
    best = max(tries, key=lambda each: np.log(each[np.arange(len(labels)), labels] + 1e-4).mean())
    methods = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")
    return {name: -get_label_quality_scores(labels, best, method=name) for name in methods}


def wrong_labels(seeds: int) -> None:
    rows = []
    for name in SETS:
        images = embedded(name, IMAGES)
        vectors = images.vectors
        # The peer gets the same centered views, turned onto their axes to save it time.
        views = [unit(vectors[:, part] - vectors[:, part].mean(axis=0)) for part in (LOOK, MEANING)]
        axes, lengths, _ = np.linalg.svd(unit(np.hstack(views)), full_matrices=False)
        points = axes * lengths
        for kind, seed in ((kind, seed) for kind in ("random", "nearest") for seed in range(seeds)):
            labels = swap(points, images.classes, kind, seed)
            is_wrong, labels = labels != images.classes, np.unique(labels, return_inverse=True)[1]
            found = doubt_labels(vectors, images.originals, labels)
            doubts = {"covey": found.doubt, **cleanlab_doubts(points, labels)}
            scores = {key: average_precision_score(is_wrong, each) for key, each in doubts.items()}
            scores["precision"] = precision_score(is_wrong, found.is_suspect, zero_division=0)
            scores["recall"] = recall_score(is_wrong, found.is_suspect)
            rows.append({"set": name, "kind": kind, **scores})
    for kind, scored in pd.DataFrame(rows).groupby("kind", sort=False):
        table = 100 * scored.groupby("set", sort=False).mean(numeric_only=True)
        means = {"Tuned on": table.loc[list(TUNED_ON)], "Others": table.drop(list(TUNED_ON))}
        summary = pd.DataFrame({key: part.mean() for key, part in (means | {"All": table}).items()})
        print(f"\n{kind}\n{markdown(pd.concat([table, summary.T]), 1)}", flush=True)


def plant(name: str, folder: Path) -> dict[str, str]:
    """Writes a set as train and test, and returns the paths of copies with their originals'."""
    cells, planted = pq.read_table(set_file(name))["image"][:IMAGES].to_pylist(), {}
    for split in ("train", "test"):
        (folder / split).mkdir()
    for number, cell in enumerate(cells):
        path = f"{'train' if number < 0.8 * IMAGES else 'test'}/{number}.jpg"
        (folder / path).write_bytes(cell["bytes"])
        if number < PLANTED:
            scale, suffix, quality = SAVINGS[number % len(SAVINGS)]
            picture = ImageOps.scale(Image.open(io.BytesIO(cell["bytes"])).convert("RGB"), scale)
            picture.save(folder / (copy := f"test/copy-{number}.{suffix}"), quality=quality)
            planted[copy] = path
    return planted


def leaks(names: list[str]) -> None:
    encoder, rows = Encoder(ready_encoder(Settings(source=""))), {}
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            planted, source = plant(name, Path(folder)), open_source(folder)
            images = source.scan()
            stored = encoder.embed_new(source, images).embedded
            files = Comparisons(source, distinct(images), stored.ids)
            originals = find_originals(stored.vectors, stored.sketches, files)
        places, kept = pd.factorize(originals[stored.ids.get_indexer(images["image_id"])])
        found = leaks_from(images, places, stored.sketches[kept]).set_axis(images["path"])
        is_found = found[list(planted)].notna().to_numpy()
        by_saving = is_found.reshape(-1, len(SAVINGS)).mean(axis=0)
        rows[name] = [*100 * by_saving, 100 * is_found.mean(), found.count() - is_found.sum()]
    columns = [f"{suffix} {quality} x{scale}" for scale, suffix, quality in SAVINGS]
    table = pd.DataFrame(rows, [*columns, "all", "not planted"]).T
    print(markdown(pd.concat([table, table.mean().to_frame("Mean").T]), 1))


def scale(count: int = 100_000, classes: int = 100) -> None:
    """Made-up vectors of the default encoder's length."""
    random, truth = np.random.default_rng(0), np.arange(count) % classes
    vectors = 5 * random.standard_normal((count, MEANING.stop), np.float32)
    vectors += random.standard_normal((classes, MEANING.stop), np.float32)[truth]
    labels, started = swap(vectors, truth, "random", 0), time.process_time()
    found = doubt_labels(vectors, np.arange(count), labels)
    seconds, peak = time.process_time() - started, resource.getrusage(0).ru_maxrss / 2**20
    precision = average_precision_score(labels != truth, found.doubt)
    print(f"{seconds:.0f} CPU seconds, {peak:.1f} GiB, average precision {precision:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["labels", "leaks", "scale"])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--sets", nargs="+", default=SETS, help="for leaks")
    asked = parser.parse_args()
    {
        "labels": lambda: wrong_labels(asked.seeds),
        "leaks": lambda: leaks(asked.sets),
        "scale": scale,
    }[asked.part]()


if __name__ == "__main__":
    main()
