"""The labelled image sets that the benchmarks use, and their cached embeddings."""

import gzip
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from PIL import Image

from covey.ops.clustering.near_copies import find_originals
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.images.comparisons import Comparisons
from covey.ops.images.datasets import write_images
from covey.ops.images.entries import distinct
from covey.ops.images.sources import open_source
from covey.ops.joined import LOOK
from covey.ops.settings import Settings
from covey.ops.store.files import replacing
from covey.ops.store.home import home

FOUR_SETS = ("cifar10-test", "imagenette", "imagewoof", "steel-defects")
MANY_CLASSES = ("caltech101", "cifar100-test")
HELD_OUT = ("fashion-mnist",)
FIELDS = (
    *("aerial", "blood_cells", "butterflies", "documents", "grocery", "magnetic_tile", "monkeys"),
    *("pacs", "plankton", "playing_cards", "weather", "fashion_products"),
)
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.


@dataclass(frozen=True)
class Labelled:
    vectors: np.ndarray
    originals: np.ndarray
    classes: np.ndarray

    def take(self, rows: np.ndarray) -> Labelled:
        copied = pd.Index(rows).get_indexer(self.originals[rows])
        originals = np.where(copied < 0, np.arange(len(rows)), copied)
        return Labelled(self.vectors[rows], originals, self.classes[rows])

    @property
    def look(self) -> Labelled:
        """With DINOv2's part of the default encoder's vectors."""
        return Labelled(self.vectors[:, LOOK].copy(), self.originals, self.classes)

    @property
    def n_classes(self) -> int:
        return len(set(self.classes))


def set_file(name: str) -> Path:
    variable = "COVEY_FIELDS" if name in FIELDS else "COVEY_TEST_DATA"
    if variable not in os.environ:
        raise SystemExit(f"Set {variable} to the folder that holds {name}.parquet.")
    if name not in (*HELD_OUT, "cifar10-train-tail"):
        return Path(os.environ[variable]) / f"{name}.parquet"
    path = home() / "sets" / f"{name}.parquet"
    if not path.exists() and name == "fashion-mnist":
        pixels = _idx("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        classes = _idx("t10k-labels-idx1-ubyte.gz", 8)
        write_images(path, zip(map(Image.fromarray, pixels), classes, strict=True))
    elif not path.exists():
        with replacing(path) as partial:
            pq.write_table(pq.read_table(set_file("cifar10-train"))[-5000:], partial)
    return path


def embedded(name: str, first: int | None = None, **settings: object) -> Labelled:
    """The set's distinct images, in file order, as covey's encoder sees them."""
    source = open_source(set_file(name))
    images = distinct(source.scan("label"))[:first]
    encoder = Encoder(ready_encoder(Settings.model_validate({"source": name, **settings})))
    stored = encoder.embed_new(source, images).embedded
    ordered = stored.take(stored.ids.get_indexer(images["image_id"]))
    pictures = Comparisons(source, images, ordered.ids)
    originals = find_originals(ordered.vectors, ordered.sketches, pictures)
    return Labelled(ordered.vectors, originals, images["label"].factorize()[0])


def long_tail(classes: np.ndarray, seed: int) -> np.ndarray:
    """The rows to keep so that the largest class has ten times the images of the smallest."""
    order = np.random.default_rng(seed).permutation(np.unique(classes))
    kept = []
    for rank, label in enumerate(order):
        rows = np.flatnonzero(classes == label)
        kept.append(rows[: round(len(rows) * 10 ** (-rank / (len(order) - 1)))])
    return np.sort(np.concatenate(kept))


def unpack(name: str, folder: Path, rows: slice = slice(None)) -> Path:
    """Write a set as files, with a subfolder for each class."""
    for row in pq.read_table(set_file(name))[rows].to_pylist():
        path = folder / str(row["label"]) / row["image"]["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(row["image"]["bytes"])
    return folder


def _idx(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FASHION_MNIST / name).read_bytes()), np.uint8)[header:]
