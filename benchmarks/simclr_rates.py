"""Images a second of SimCLR on `cifar10-test`, in covey's loop and in one around a data loader.

Both start from decoded pixels, and neither's first epoch counts. An image is two views.
"""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from benchmarks.sets import set_file
from covey.ops.devices import device, mixed_precision
from covey.ops.encoders.networks import Backbone, untrained
from covey.ops.images.decode import decode
from covey.ops.methods.simclr import SimCLR
from covey.ops.training.augment import Augmentation
from covey.ops.training.loop import Schedule, train
from covey.ops.training.views import PixelViews, Views

SIDE, TEMPERATURE, LEARNING_RATE = 32, 0.5, 3e-3


class Clocked(SimCLR):
    def before_epoch(self, views: Views, epoch: int, epochs: int) -> None:
        if epoch == 1:
            self.started = time.perf_counter()


@dataclass
class TwoViews(Dataset):
    pixels: np.ndarray
    transform: Callable[[Image.Image], list[Tensor]]

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, row: int) -> list[Tensor]:
        return self.transform(Image.fromarray(self.pixels[row]))


def cifar_pixels() -> np.ndarray:
    cells = pd.read_parquet(set_file("cifar10-test"))["image"]
    return np.stack([np.asarray(decode(cell["bytes"], SIDE)) for cell in cells])


def covey_rate(pixels: np.ndarray, architecture: str, batch_size: int, epochs: int) -> float:
    backbone, steps = untrained(architecture, SIDE), max(1, len(pixels) // batch_size)
    method = Clocked(backbone, backbone.spec.dimensions, TEMPERATURE)
    views = PixelViews(pixels, Augmentation(), np.arange(len(pixels)))
    train(method, views, Schedule(1 + epochs, steps, batch_size, LEARNING_RATE), seed=0)
    return epochs * steps * batch_size / (time.perf_counter() - method.started)


def loader_rate(
    dataset: TwoViews,
    backbone: Backbone,
    projection: nn.Module,
    loss: Callable[[Tensor, Tensor], Tensor],
    batch_size: int,
    epochs: int,
    *,
    workers: int,
    tuned: bool,
) -> float:
    """If `tuned`, it has covey's precision and memory layout too."""
    layout = torch.channels_last if tuned else torch.contiguous_format
    model = nn.Sequential(backbone, projection).to(device(), memory_format=layout).train()
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE)
    loader = DataLoader(
        dataset,
        batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=device().type == "cuda",
    )
    ends = []
    for passes in (1, epochs):
        for views in itertools.chain.from_iterable([loader] * passes):
            with mixed_precision(tuned):
                moved = (
                    view.to(device(), memory_format=layout, non_blocking=True) for view in views
                )
                value = loss(*map(model, moved))
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
        value.item()  # Waits for a GPU.
        ends.append(time.perf_counter())
    return epochs * len(loader) * batch_size / (ends[1] - ends[0])
