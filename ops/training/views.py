"""The two things a method can train on: cached vectors, or augmented pixels."""

import tempfile
import weakref
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from covey.ops.devices import device
from covey.ops.errors import InputError
from covey.ops.images.crop import CENTRAL_SQUARE, Crop
from covey.ops.images.decode import decode
from covey.ops.images.entries import Source
from covey.ops.images.pictures import read_each
from covey.ops.progress import progress_bar
from covey.ops.settings import NetworkSettings
from covey.ops.store.files import PARTIAL
from covey.ops.training.augment import Augmentation

View = Literal["plain", "weak", "strong", "contrastive", "small"]
GPU_SHARE = 0.25  # Of its free memory, for pixels.


class Views(Protocol):
    @property
    def on_pixels(self) -> bool: ...

    def __len__(self) -> int: ...

    def draw(self, rows: Tensor, view: View) -> Tensor:
        """A fresh view of each of `rows`, on the training device."""


class VectorViews:
    """A weak view is the vector. A strong one mixes in a neighbor and drops features."""

    on_pixels = False

    def __init__(self, vectors: np.ndarray, neighbors: np.ndarray) -> None:
        self.vectors = torch.from_numpy(vectors).to(device())
        self.neighbors = torch.from_numpy(neighbors).to(device())

    def __len__(self) -> int:
        return len(self.vectors)

    def draw(self, rows: Tensor, view: View) -> Tensor:
        vectors = self.vectors[rows]
        if view in ("plain", "weak"):
            return vectors
        share = vectors.new_empty(len(rows), 1).uniform_(0, 0.5)
        mixed = vectors.lerp(self.vectors[sample_neighbor(self.neighbors, rows)], share)
        return mixed * (torch.rand_like(mixed) > 0.1) / 0.9


@dataclass(frozen=True)
class PixelViews:
    """Images are decoded once into a temporary file, so memory does not grow with their number."""

    pixels: np.ndarray
    augmentation: Augmentation
    order: np.ndarray
    on_pixels = True

    @classmethod
    def decode(
        cls,
        source: Source,
        images: pd.DataFrame,
        side: int,
        settings: NetworkSettings,
        scratch: Path,
        crop: Crop = CENTRAL_SQUARE,
    ) -> tuple[PixelViews, pd.Index]:
        """Views of those distinct rows of a scan that can be read, in order, and their ids."""
        ids, stored = pd.Index(images["image_id"]), []
        scratch.mkdir(parents=True, exist_ok=True)
        file = tempfile.NamedTemporaryFile(prefix=PARTIAL, dir=scratch)  # noqa: SIM115
        pictures = read_each(
            source.readers(images),
            lambda data: crop.pixels(decode(data, crop.least_side(side)), side),
            {},
        )
        with progress_bar("Decoding", len(ids), "image") as bar:
            for image_id, pixels in pictures:
                file.write(pixels.tobytes())
                stored.append(image_id)
                bar.update()
        if not stored:
            raise InputError("None of the images can be decoded. Check the source's files.")
        file.flush()
        pixels = np.memmap(file, np.uint8, "r", shape=(len(stored), side, side, 3))
        weakref.finalize(pixels, file.close)
        order = pd.Index(stored).get_indexer(ids)
        augmentation = Augmentation(settings.keep_color, settings.keep_orientation)
        return cls(pixels, augmentation, order[order >= 0]), ids[order >= 0]

    def __reduce__(self) -> tuple[Any, ...]:
        """Ray's workers are sent the name of the file, not its contents."""
        assert isinstance(self.pixels, np.memmap)
        return _reopened, (self.pixels.filename, self.pixels.shape, self.augmentation, self.order)

    @cached_property
    def resident(self) -> Tensor | None:
        """All the pixels, on a GPU with room. Fetching each batch would make it wait."""
        if device().type != "cuda" or self.pixels.nbytes > GPU_SHARE * torch.cuda.mem_get_info()[0]:
            return None
        return torch.from_numpy(self.pixels[self.order]).to(device())

    def __len__(self) -> int:
        return len(self.order)

    def draw(self, rows: Tensor, view: View) -> Tensor:
        if self.resident is None:
            batch = torch.from_numpy(self.pixels[self.order[rows.cpu().numpy()]]).to(device())
        else:
            batch = self.resident[rows]
        pixels = batch.permute(0, 3, 1, 2).contiguous() / 255
        if view != "plain":
            with torch.autocast(device().type, enabled=False):  # bfloat16 would blur coordinates.
                pixels = getattr(self.augmentation, view)(pixels)
        return pixels.contiguous(memory_format=torch.channels_last)


def _reopened(file: str, shape: tuple[int, ...], *others: Any) -> PixelViews:
    return PixelViews(np.memmap(file, np.uint8, "r", shape=shape), *others)


def sample_neighbor(neighbors: Tensor, rows: Tensor) -> Tensor:
    return neighbors[rows, torch.randint_like(rows, neighbors.shape[1])]
