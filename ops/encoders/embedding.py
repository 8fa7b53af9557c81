"""Running an encoder over images, a few at a time."""

import io
import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from covey.ops.encoders.machine import HERE, Machine
from covey.ops.encoders.onnx_network import OnnxNetwork
from covey.ops.encoders.spec import ONNX_FILE, EncoderSpec
from covey.ops.encoders.vectors import Embedded, VectorStore, unmeasured
from covey.ops.errors import Fault
from covey.ops.images.decode import (
    SKETCH_LENGTH,
    Unreadable,
    decode,
    measure,
    sketch,
    without_excess,
)
from covey.ops.images.entries import Reader, Source, distinct
from covey.ops.images.outline import LEAST_SIDE
from covey.ops.images.pictures import read_each
from covey.ops.images.previews import Preview, keep_preview, preview_of
from covey.ops.images.problems import measure_picture
from covey.ops.progress import progress_bar

BATCH_SIZE = 64
SHARD_ROWS = 32_768
MEASURED_ROWS = 2048
RESAMPLING_GAP = 3  # Resampling from so many times the wanted size is nearly as from the whole.
SHARD_SECONDS = 15  # The most work that a killed run loses.


class Encoder:
    """The encoder in a folder. Its network is loaded only when an image needs it."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = folder = Path(folder)
        self.spec = EncoderSpec.load(folder)

    @cached_property
    def store(self) -> VectorStore:
        return VectorStore(self.spec.fingerprint, self.spec.dimensions)

    def stored(self, ids: pd.Index) -> Embedded:
        return self.store.require(ids)

    def embed(
        self, readers: Iterable[tuple[str, Reader]], failures: dict[str, str]
    ) -> Iterator[Embedded]:
        """Batches of vectors. An image that cannot be read adds its reason to `failures`."""
        network = self._network
        prepared = read_each(
            readers,
            lambda data: self._prepare(data, network),
            failures,
            threaded=self.spec.runtime != "given",  # Handing one over costs more than reading it.
        )
        for batch in itertools.batched(prepared, BATCH_SIZE, strict=False):
            for image_id, each in batch:
                keep_preview(image_id, each.preview)
            values = np.stack([each.values for _, each in batch])
            yield Embedded(
                pd.Index([image_id for image_id, _ in batch], dtype="str"),
                _run_torch(network, values) if self.spec.runtime == "torch" else values,
                np.stack([each.sketch for _, each in batch]),
                np.stack([each.measures for _, each in batch]),
            )

    def embed_new(self, source: Source, images: pd.DataFrame, machine: Machine = HERE) -> Embedding:
        """Vectors for a scan, in order of id, embedding only what the store does not have."""
        wanted = distinct(images)
        ids = pd.Index(wanted["image_id"]).sort_values()
        stored = self.store.load(ids)
        missing = wanted[stored.ids.get_indexer(wanted["image_id"]) < 0]
        failures: dict[str, str] = {}
        if len(missing):
            del stored
            with progress_bar("Embedding", len(missing), "image") as bar:
                done = self._store_all(machine.embed_elsewhere(self.folder, source, missing), bar)
                # Only this machine may call an image unreadable. A worker may just lack it.
                left = missing[done.get_indexer(missing["image_id"]) < 0]
                if len(left):
                    self._store_all(self.embed(source.readers(left), failures), bar)
            stored = self.store.load(ids)
            for image_id in ids.difference(stored.ids):
                failures.setdefault(image_id, "the source changed during the run")
        if self.spec.runtime != "given" and (lacking := np.isnan(stored.measures[:, 0])).any():
            self._measure(source, wanted[wanted["image_id"].isin(stored.ids[lacking])])
            stored = replace(stored, measures=self.store.measures(stored.ids))
        return Embedding(stored, failures, len(missing) - len(failures))

    def _measure(self, source: Source, images: pd.DataFrame) -> None:
        """For vectors that an earlier covey stored. Decoding costs far less than embedding."""
        measured = read_each(source.readers(images), lambda data: self.look_at(data)[2], {})
        with progress_bar("Measuring", len(images), "image") as bar:
            for batch in itertools.batched(measured, MEASURED_ROWS, strict=False):
                ids, measures = zip(*batch, strict=True)
                self.store.append_measures(list(ids), np.stack(measures))
                bar.update(len(batch))

    def _store_all(self, batches: Iterator[Embedded], bar: Any) -> pd.Index:
        """Returns the ids that it stored."""
        waiting: list[Embedded] = []
        ids, rows, written = [], 0, time.monotonic()
        for batch in batches:
            waiting.append(batch)
            ids.append(batch.ids)
            rows += len(batch.ids)
            bar.update(len(batch.ids))
            if rows >= SHARD_ROWS or time.monotonic() > written + SHARD_SECONDS:
                self.store.append(joined(waiting))
                waiting, rows, written = [], 0, time.monotonic()
        if waiting:
            self.store.append(joined(waiting))
        return pd.Index([], dtype="str").append(ids)

    @cached_property
    def _network(self) -> Any:
        if self.spec.runtime == "onnx-int8":
            return OnnxNetwork(self.folder / ONNX_FILE)
        if self.spec.runtime == "torch":
            import torch

            from covey.ops.devices import device
            from covey.ops.encoders.networks import Backbone

            backbone = Backbone.load(self.folder).eval()
            return backbone.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        return None

    def _prepare(self, data: bytes, network: Any) -> Prepared:
        """The work on one image: all of it, unless PyTorch is to finish it in a batch."""
        if self.spec.runtime == "given":
            vector = np.frombuffer(data, np.float32)
            if len(vector) != self.spec.dimensions:
                raise Unreadable(f"the vector has {len(vector)} values, not {self.spec.dimensions}")
            return Prepared(vector, np.zeros(SKETCH_LENGTH, np.uint8), unmeasured(1)[0])
        image, pixels, measures = self.look_at(data)
        values = pixels if self.spec.runtime == "torch" else network(pixels)
        return Prepared(values, sketch(pixels), measures, preview_of(data, image))

    def look_at(self, data: bytes) -> tuple[Image.Image, np.ndarray, np.ndarray]:
        """The picture, the pixels that the network sees of it, and its measures."""
        side = self.spec.crop.least_side(self.spec.image_size)
        image = without_excess(decode(data, side), RESAMPLING_GAP * max(side, LEAST_SIDE))
        pixels = self.spec.crop.pixels(image, self.spec.image_size)
        return image, pixels, measure_picture(image, pixels, measure(io.BytesIO(data)))


class Prepared(NamedTuple):
    values: np.ndarray  # The vector, or the pixels that PyTorch is to make it from.
    sketch: np.ndarray
    measures: np.ndarray
    preview: Preview | None = None


class Embedding(NamedTuple):
    embedded: Embedded
    failures: dict[str, str]
    newly_embedded: int


def joined(batches: list[Embedded]) -> Embedded:
    return Embedded(
        batches[0].ids.append([batch.ids for batch in batches[1:]]),
        np.concatenate([batch.vectors for batch in batches]),
        np.concatenate([batch.sketches for batch in batches]),
        np.concatenate([batch.measures for batch in batches]),
    )


def _run_torch(network: Any, pixels: np.ndarray) -> np.ndarray:
    import torch

    from covey.ops.devices import device, mixed_precision

    try:
        with torch.inference_mode(), mixed_precision(device().type == "cuda"):
            batch = torch.from_numpy(pixels).to(device()).permute(0, 3, 1, 2) / 255
            return network(batch).float().cpu().numpy()
    except torch.OutOfMemoryError as error:
        if len(pixels) == 1:
            raise Fault("One image does not fit the GPU's memory. Lower image_size.") from error
    return np.concatenate([_run_torch(network, half) for half in np.array_split(pixels, 2)])
