"""Training an encoder on a collection, with a network and schedule that fit the device."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from covey.ops.devices import device
from covey.ops.encoders.networks import RESNET, SMALL_CNN, Backbone, pretrained, untrained
from covey.ops.images.entries import Source, distinct
from covey.ops.methods.simclr import SimCLR
from covey.ops.settings import Settings
from covey.ops.training.augment import Augmentation
from covey.ops.training.checkpoints import Curves
from covey.ops.training.loop import Schedule, seeded, train
from covey.ops.training.views import PixelViews

PRESET_EFFORT = {"fast": 0.25, "default": 1.0, "best": 1.0}


def train_encoder(
    source: Source, images: pd.DataFrame, settings: Settings, checkpoint: Path
) -> tuple[Backbone, Curves]:
    contents = distinct(images)
    on_gpu = device().type == "cuda"
    side = settings.image_size or _side(contents, on_gpu, bool(settings.start_from))
    with seeded(settings.seed):
        if settings.start_from:
            backbone = pretrained(settings.start_from, side)
        else:
            backbone = untrained(RESNET if on_gpu else SMALL_CNN, side)
        method = SimCLR(backbone, backbone.spec.dimensions, temperature=0.3)
    views, _ = PixelViews.decode(
        source.readers(contents),
        pd.Index(contents["image_id"]).sort_values(),
        side,
        Augmentation(settings.keep_color, settings.keep_orientation),
        checkpoint.parent,
    )
    schedule = _schedule(len(views), settings, on_gpu)
    return backbone, train(method, views, schedule, settings.seed, checkpoint)


def _side(contents: pd.DataFrame, on_gpu: bool, is_pretrained: bool) -> int:
    """Near the images' own size, if the device can afford it. 112 suits patches of 14 and 16."""
    if is_pretrained:
        return 224 if on_gpu else 112
    usual = np.median(np.minimum(contents["width"], contents["height"]))
    return int(np.clip(8 * math.ceil(usual / 8), 16, 96 if on_gpu else 32))


def _schedule(count: int, settings: Settings, on_gpu: bool) -> Schedule:
    """Budgets count images, not seconds, so that a busy machine gives the same result."""
    if settings.start_from:
        batch_size, most_epochs, most_images = (256, 20, 1e6) if on_gpu else (32, 5, 6e3)
    else:
        batch_size, most_epochs, most_images = (512, 500, 25e6) if on_gpu else (128, 100, 1e6)
    steps_per_epoch = max(1, count // batch_size)
    epochs = settings.epochs
    if epochs is None:
        effort = PRESET_EFFORT[settings.preset]
        epochs = max(1, round(effort * min(most_epochs, most_images / count)))
        steps_per_epoch = min(steps_per_epoch, math.ceil(effort * most_images / batch_size))
    return Schedule(
        epochs,
        steps_per_epoch,
        batch_size,
        learning_rate=3e-3,
        backbone_rate=2e-5 if settings.start_from else None,
        weight_decay=0.01,
    )
