"""Training an encoder on a collection, with a network and schedule that fit the device."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from covey.ops.encoders.machine import HERE, Machine
from covey.ops.encoders.networks import (
    OWN_PREFIX,
    RESNET,
    SMALL_CNN,
    SOBEL_SUFFIX,
    Backbone,
    pretrained,
    untrained,
)
from covey.ops.errors import InputError
from covey.ops.images.crop import WHOLE_PICTURE
from covey.ops.images.entries import Source, distinct
from covey.ops.methods.deepcluster import DeepCluster
from covey.ops.methods.sela import SeLa
from covey.ops.methods.simclr import SimCLR
from covey.ops.methods.swav import SwAV
from covey.ops.sampling import spread_sample
from covey.ops.settings import EncoderSettings
from covey.ops.training.budgets import PRESET_EFFORT, PUBLISHED_RATE, pixel_schedule, tuned
from covey.ops.training.checkpoints import Curves
from covey.ops.training.loop import REMEDY, Diverged, Method, Schedule, seeded
from covey.ops.training.views import PixelViews

BY_CLUSTERING = {"swav": SwAV, "sela": SeLa, "deepcluster": DeepCluster}
COLLAPSED_SPREAD = 1e-4  # Of the vectors' length.
STUCK_EPOCHS, STUCK_WITHIN = 3, 0.005


def train_encoder(
    source: Source,
    images: pd.DataFrame,
    settings: EncoderSettings,
    checkpoint: Path,
    machine: Machine = HERE,
) -> tuple[Backbone, Curves]:
    contents = distinct(images).sort_values("image_id")
    on_gpu = machine.on_gpu
    side = settings.image_size or _side(contents, on_gpu, bool(settings.start_from))
    with seeded(settings.seed):
        if settings.start_from:
            backbone = pretrained(settings.start_from, side)
        else:
            backbone = untrained(_architecture(settings, on_gpu), side)
        backbone = backbone.seeing(WHOLE_PICTURE)
        if settings.encoder == "scratch":
            return backbone, {}
        views, _ = PixelViews.decode(
            source, contents, side, settings, checkpoint.parent, backbone.spec.crop
        )
        method, schedule = _method(backbone, len(views), settings, on_gpu)
    curves = machine.train(method, views, schedule, settings.seed, checkpoint)
    _require_spread(method, views, settings.encoder)
    _require_learning(method, curves, min(schedule.batch_size, len(views)), settings.encoder)
    return backbone, curves


def _architecture(settings: EncoderSettings, on_gpu: bool) -> str:
    usual = RESNET if on_gpu else SMALL_CNN
    name = usual if settings.network == "auto" else OWN_PREFIX + settings.network
    return name + SOBEL_SUFFIX if settings.sobel else name


def _method(
    backbone: Backbone, count: int, settings: EncoderSettings, on_gpu: bool
) -> tuple[Method, Schedule]:
    name, dimensions = settings.encoder, backbone.spec.dimensions
    tuning = settings.tuned(name)
    tuning = tuning.model_copy(update={"epochs": settings.epochs or tuning.epochs})
    if name == "simclr":
        schedule = tuned(_simclr_schedule(count, settings, on_gpu), tuning, count)
        return SimCLR(backbone, dimensions, tuning.temperature), schedule
    if count < 2:
        raise InputError(f"{name} cannot train on one image. Use a pretrained encoder.")
    method = BY_CLUSTERING[name](backbone, dimensions, count, tuning)
    is_published = bool(settings.start_from)
    return method, pixel_schedule(
        name, method, count, tuning, settings.preset, is_published=is_published, on_gpu=on_gpu
    )


def _require_spread(method: Method, views: PixelViews, name: str) -> None:
    rows = torch.from_numpy(spread_sample(len(views), 256))
    vectors = method.outputs(method.backbone, views, rows=rows)
    images_differ = views.draw(rows, "plain").diff(dim=0).any()
    if images_differ and vectors.diff(dim=0).norm() <= COLLAPSED_SPREAD * vectors.norm():
        raise Diverged(f"{name} collapsed: it gives every image the same vector. {REMEDY}")


def _require_learning(method: Method, curves: Curves, batch_size: int, name: str) -> None:
    """A collapsed projection leaves the backbone's vectors apart, and the loss that of guessing."""
    if not isinstance(method, SimCLR | SwAV) or len(curves["loss"]) < STUCK_EPOCHS:
        return
    choices = 2 * batch_size - 1 if isinstance(method, SimCLR) else len(method.prototypes)
    guessing = math.log(choices)
    if all(
        abs(loss - guessing) < STUCK_WITHIN * guessing for loss in curves["loss"][-STUCK_EPOCHS:]
    ):
        other = "" if isinstance(method, SimCLR) else " Or lower its epsilon."
        raise Diverged(f"{name} collapsed: its loss is stuck at that of guessing. {REMEDY}{other}")


def _side(contents: pd.DataFrame, on_gpu: bool, is_pretrained: bool) -> int:
    """Near the images' own size, if the device can afford it. 112 suits patches of 14 and 16."""
    if is_pretrained:
        return 224 if on_gpu else 112
    usual = np.median(np.minimum(contents["width"], contents["height"]))
    return int(np.clip(8 * math.ceil(usual / 8), 16, 96 if on_gpu else 32))


def _simclr_schedule(count: int, settings: EncoderSettings, on_gpu: bool) -> Schedule:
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
        backbone_rate=PUBLISHED_RATE if settings.start_from else None,
        weight_decay=0.01,
    )
