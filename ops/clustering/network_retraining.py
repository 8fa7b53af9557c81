"""Retraining on pixels: the network itself, together with the head."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from covey.ops.clustering.head import Head
from covey.ops.clustering.layers import FixedSpace
from covey.ops.clustering.pseudo_labels import PseudoLabels
from covey.ops.clustering.retraining import retrain
from covey.ops.clustering.space import Space
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.machine import Machine
from covey.ops.encoders.networks import Backbone, is_own
from covey.ops.encoders.pretrained import cached_encoder
from covey.ops.errors import Fault
from covey.ops.images.entries import Source
from covey.ops.settings import RetrainingSettings
from covey.ops.training.budgets import PUBLISHED_RATE
from covey.ops.training.checkpoints import Curves
from covey.ops.training.loop import Schedule
from covey.ops.training.views import PixelViews


def trainable(encoder: Encoder) -> Backbone:
    spec, folder = encoder.spec, encoder.folder
    if spec.runtime != "torch":  # Eight-bit weights cannot be trained.
        folder = cached_encoder(spec.architecture, spec.image_size, quantize=False).path
    return Backbone.load(folder).seeing(spec.crop)


def retrain_network(
    encoder: Encoder,
    space: Space,
    head: Head,
    pseudo: PseudoLabels,
    source: Source,
    images: pd.DataFrame,
    settings: RetrainingSettings,
    checkpoint: Path,
    machine: Machine,
) -> tuple[Backbone, Head, Curves]:
    """`images` has a row for each node, in order."""
    spec, backbone = encoder.spec, trainable(encoder)
    views, found = PixelViews.decode(
        source, images, spec.image_size, settings, checkpoint.parent, spec.crop
    )
    if len(found) < len(images):
        raise Fault("Images changed while the network was being retrained. Run again.")
    network = nn.Sequential(backbone, FixedSpace(space))
    schedule = _schedule(len(views), is_own(spec.architecture), machine.on_gpu)
    return backbone, *retrain(head, pseudo, views, settings, network, schedule, checkpoint, machine)


def _schedule(count: int, is_small: bool, on_gpu: bool) -> Schedule:
    """A published network is slow to train and quick to spoil."""
    if is_small:
        batch_size, passes, most_images = (256, 100, 4e6) if on_gpu else (64, 20, 2e5)
    else:
        batch_size, passes, most_images = (64, 10, 2e5) if on_gpu else (8, 1, 800)
    steps = min(passes * count, most_images) / batch_size
    epochs = int(np.clip(steps // 5, 1, 50))
    rate = 3e-4 if is_small else PUBLISHED_RATE
    return Schedule(epochs, math.ceil(steps / epochs), batch_size, 2e-3, backbone_rate=rate)
