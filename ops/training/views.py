"""The two things a method can train on: cached vectors, or augmented pixels."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from covey.ops.devices import device
from covey.ops.errors import InputError
from covey.ops.images.decode import decode, square
from covey.ops.images.entries import Reader
from covey.ops.images.pictures import read_each
from covey.ops.progress import progress_bar
from covey.ops.training.augment import Augmentation

View = Literal["plain", "weak", "strong", "contrastive", "small"]
MOST_BYTES_ON_GPU = 2**31


class Views(Protocol):
    on_pixels: bool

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


class PixelViews:
    """Images are decoded once into a temporary file, so memory does not grow with their number."""

    on_pixels = True

    def __init__(self, pixels: np.ndarray, augmentation: Augmentation, order: np.ndarray) -> None:
        self.pixels, self.augmentation, self.order = pixels, augmentation, order
        # Fetching each batch from the host would make a GPU wait at every step.
        fits = device().type == "cuda" and pixels.nbytes <= MOST_BYTES_ON_GPU
        self.resident = torch.from_numpy(pixels[order]).to(device()) if fits else None

    @classmethod
    def decode(
        cls,
        readers: Iterable[tuple[str, Reader]],
        ids: pd.Index,
        side: int,
        augmentation: Augmentation,
        scratch: Path,
    ) -> tuple["PixelViews", pd.Index]:
        """Views of those of `ids` that can be read, in that order, and which those are."""
        stored = []
        scratch.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryFile(dir=scratch) as file,
            progress_bar("Decoding", len(ids), "image") as bar,
        ):
            for image_id, pixels in read_each(readers, lambda d: square(decode(d, side), side), {}):
                file.write(pixels.tobytes())
                stored.append(image_id)
                bar.update()
            if not stored:
                raise InputError("None of the images can be decoded. Check the source's files.")
            file.flush()
            pixels = np.memmap(file, np.uint8, "r", shape=(len(stored), side, side, 3))
        order = pd.Index(stored).get_indexer(ids)
        return cls(pixels, augmentation, order[order >= 0]), ids[order >= 0]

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


def sample_neighbor(neighbors: Tensor, rows: Tensor) -> Tensor:
    return neighbors[rows, torch.randint_like(rows, neighbors.shape[1])]
