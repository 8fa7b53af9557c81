"""Named data sets, converted once to Parquet so that they read like any other table."""

import contextlib
import inspect
import io
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from PIL import Image

from covey.ops.errors import InputError, first_line
from covey.ops.store.files import replacing
from covey.ops.store.home import home

DIGITS = "sklearn-digits"
SCHEMA = pa.schema(
    {"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.string()}
)


def dataset_file(name: str) -> Path | None:
    """The Parquet file for `NAME` or `NAME:SPLIT`, or None if there is no such data set."""
    folder = home() / "datasets"
    path = folder / f"{name.replace(':', '--')}.parquet"
    with FileLock(folder / "lock"):
        if not path.exists():
            pairs = _digits() if name == DIGITS else _torchvision(name, folder)
            if pairs is None:
                return None
            write_images(path, pairs)
    return path


def write_images(path: Path, pairs: Iterable[tuple[Image.Image, Any]]) -> None:
    rows = (
        {"image": {"bytes": _png(image), "path": f"{row}.png"}, "label": str(label)}
        for row, (image, label) in enumerate(pairs)
    )
    with replacing(path) as partial, pq.ParquetWriter(partial, SCHEMA) as writer:
        for batch in itertools.batched(rows, 1024, strict=False):
            writer.write_table(pa.Table.from_pylist(list(batch), SCHEMA))


def _png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _digits() -> Iterable[tuple[Image.Image, Any]]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = (digits.images * 255 / 16).round().astype("uint8")
    return zip(map(Image.fromarray, pixels), digits.target, strict=True)


def _torchvision(name: str, folder: Path) -> Iterable[tuple[Image.Image, Any]] | None:
    import torchvision.datasets

    wanted, _, split = name.partition(":")
    kinds = {
        key.lower(): getattr(torchvision.datasets, key) for key in torchvision.datasets.__all__
    }
    kind = kinds.get(wanted.replace("-", "").replace("_", ""))
    parameters = inspect.signature(kind).parameters if kind else {}
    if kind is None or "download" not in parameters:
        return None
    options: dict[str, Any] = {}
    if split and "split" in parameters:
        options["split"] = split
    elif split in ("train", "test") and "train" in parameters:
        options["train"] = split == "train"
    elif split:
        raise InputError(f"{kind.__name__} has no split {split!r}. Leave it out.")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            dataset = kind(str(folder), download=True, **options)
    except Exception as error:  # Each data set fails in its own way.
        raise InputError(
            f"Could not get the torchvision data set {kind.__name__} ({first_line(error)}). "
            f"Check the network, or put its files in {folder}."
        ) from error
    classes = dict(enumerate(getattr(dataset, "classes", [])))
    return (
        (image, classes.get(label, label) if isinstance(label, int) else label)
        for image, label in dataset
    )
