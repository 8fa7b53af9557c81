"""Retraining by FixMatch or self-labelling, and the gate that may reject it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from covey.ops.clustering.confidence import node_confidence
from covey.ops.clustering.head import Head
from covey.ops.clustering.layers import LinearHeads
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.pseudo_labels import PseudoLabels
from covey.ops.clustering.scoring import SCORE_NOISE, partition_score
from covey.ops.encoders.machine import HERE, Machine
from covey.ops.methods import fixmatch, self_labelling
from covey.ops.methods.fixmatch import FixMatch
from covey.ops.methods.self_labelling import SelfLabelling
from covey.ops.parallel import threads_for
from covey.ops.settings import RetrainingSettings
from covey.ops.training.budgets import tuned
from covey.ops.training.checkpoints import Curves
from covey.ops.training.loop import Method, Schedule
from covey.ops.training.views import VectorViews, Views

HEAD_SCHEDULE = Schedule(epochs=10, steps_per_epoch=25, batch_size=256, learning_rate=0.02)
MOVED_WEIGHT = 5.0


def retrain(
    head: Head,
    pseudo: PseudoLabels,
    views: Views,
    settings: RetrainingSettings,
    backbone: nn.Module | None = None,
    schedule: Schedule = HEAD_SCHEDULE,
    checkpoint: Path | None = None,
    machine: Machine = HERE,
) -> tuple[Head, Curves]:
    """Train a copy of `head`, and `backbone` in place."""
    layer, tuning = LinearHeads([head]), settings.tuned(settings.retraining)
    backbone = nn.Identity() if backbone is None else backbone
    method: Method
    if settings.retraining == "self-labelling":
        method = SelfLabelling(backbone, layer, tuning.threshold or self_labelling.THRESHOLD)
    else:
        sizes = np.bincount(pseudo.labels)
        moved = np.where(pseudo.grounds == "moved", MOVED_WEIGHT, 1)
        # Halfway to even sampling: small clusters stay alive, and do not swell.
        weights = torch.tensor(sizes[pseudo.labels] ** -0.5 * moved)
        examples, labels = torch.tensor(pseudo.nodes), torch.tensor(pseudo.labels)
        threshold = tuning.threshold or fixmatch.THRESHOLD
        method = FixMatch(backbone, layer, examples, labels, weights, threshold)
    schedule = tuned(schedule, tuning, len(views))
    curves = machine.train(method, views, schedule, settings.seed, checkpoint)
    return layer.heads()[0], curves


def retrain_head(
    neighborhood: Neighborhood, head: Head, pseudo: PseudoLabels, settings: RetrainingSettings
) -> tuple[Neighborhood, Head, Curves]:
    """The neighborhood as the new head sees it, which here is unchanged, and that head."""
    views = VectorViews(neighborhood.points, neighborhood.close(len(head)))
    with threads_for(HEAD_SCHEDULE.batch_size, len(head)):
        return neighborhood, *retrain(head, pseudo, views, settings)


@dataclass(frozen=True)
class FinalClusters:
    head: Head
    labels: np.ndarray
    confidence: np.ndarray
    retrained: np.ndarray  # The labels that retraining gave, even if it was rejected.
    rejected: str
    curves: Curves  # Empty if nothing was trained.


def final_clusters(
    neighborhood: Neighborhood,
    head: Head,
    labels: np.ndarray,
    pseudo: PseudoLabels,
    settings: RetrainingSettings,
    train: Callable[..., tuple[Neighborhood, Head, Curves]] = retrain_head,
    relabel: Callable[[Neighborhood, Head], np.ndarray] = lambda neighborhood, head: head.predict(
        neighborhood.points
    ),
) -> FinalClusters:
    """Retrain, and keep the result unless it is worse than the first `labels`."""
    retrained, rejected, curves = labels, "", Curves()
    if settings.retraining != "none" and len(head) > 1:
        seen, new_head, curves = train(neighborhood, head, pseudo, settings)
        retrained = relabel(seen, new_head)
        # A person's moves outrank the score, but not the loss of clusters.
        scored = "moved" not in pseudo.grounds
        rejected = idleness(curves) or rejection(seen, labels, retrained, scored=scored)
        if not rejected:
            neighborhood, head, labels = seen, new_head, retrained
    confidence = node_confidence(neighborhood, labels, head)
    return FinalClusters(head, labels, confidence, retrained, rejected, curves)


def idleness(curves: Curves) -> str:
    """Why retraining learned nothing, if it did not. FixMatch always has its pseudo labels."""
    return "" if any(curves.get("clusters_taught", [1])) else "found no confident image"


def rejection(
    neighborhood: Neighborhood, before: np.ndarray, after: np.ndarray, *, scored: bool = True
) -> str:
    """Why retraining should not be published, or nothing if it should."""
    sizes = np.bincount(before)
    if lost := int((np.bincount(after, minlength=len(sizes)) < sizes / 4).sum()):
        return f"lost {lost} of {len(sizes)} clusters"
    if (
        scored
        and partition_score(neighborhood, after)
        < partition_score(neighborhood, before) - SCORE_NOISE
    ):
        return "made the label-free score worse"
    return ""
