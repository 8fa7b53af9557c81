"""SPICE's retraining on the pseudo labels, and the gate that may reject it."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.pseudo_labels import PseudoLabels
from covey.ops.clustering.scoring import SCORE_NOISE, partition_score
from covey.ops.methods.fixmatch import FixMatch
from covey.ops.training.checkpoints import Curves
from covey.ops.training.layers import LinearHeads
from covey.ops.training.loop import Schedule, train
from covey.ops.training.views import VectorViews, Views

HEAD_SCHEDULE = Schedule(epochs=10, steps_per_epoch=25, batch_size=256, learning_rate=0.02)
MOVED_WEIGHT = 5.0


def retrain(
    head: Head,
    pseudo: PseudoLabels,
    views: Views,
    seed: int,
    backbone: nn.Module | None = None,
    schedule: Schedule = HEAD_SCHEDULE,
    checkpoint: Path | None = None,
) -> tuple[Head, Curves]:
    """Train a copy of `head`, and `backbone` in place."""
    sizes = np.bincount(pseudo.labels)
    # Halfway to even sampling: small clusters stay alive, and do not swell.
    weights = sizes[pseudo.labels] ** -0.5 * np.where(pseudo.grounds == "moved", MOVED_WEIGHT, 1)
    layer = LinearHeads([head])
    examples = (torch.tensor(values) for values in (pseudo.nodes, pseudo.labels, weights))
    method = FixMatch(nn.Identity() if backbone is None else backbone, layer, *examples)
    curves = train(method, views, schedule, seed, checkpoint)
    return layer.heads()[0], curves


def retrain_head(
    hood: Neighborhood, head: Head, pseudo: PseudoLabels, seed: int
) -> tuple[Head, Curves]:
    return retrain(head, pseudo, VectorViews(hood.points, hood.close(len(head))), seed)


def rejection(
    hood: Neighborhood, before: np.ndarray, after: np.ndarray, *, scored: bool = True
) -> str:
    """Why retraining should not be published, or nothing if it should."""
    sizes = np.bincount(before)
    if lost := int((np.bincount(after, minlength=len(sizes)) < sizes / 4).sum()):
        return f"lost {lost} of {len(sizes)} clusters"
    if (
        scored
        and partition_score(hood, after, before) < partition_score(hood, before) - SCORE_NOISE
    ):
        return "made the label-free score worse"
    return ""
