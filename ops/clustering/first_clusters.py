"""From a neighborhood to a first partition, and the head that gives it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from covey.ops.clustering.head import SHARPNESS, Head
from covey.ops.clustering.levels import natural_partition
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.proposals import is_complete, kmeans, polished, ranked_proposals
from covey.ops.clustering.scoring import partition_score
from covey.ops.clustering.space import unit
from covey.ops.clustering.structure import has_structure
from covey.ops.methods.scan import Scan, scan_loss
from covey.ops.settings import Settings
from covey.ops.training.checkpoints import Curves
from covey.ops.training.layers import LinearHeads
from covey.ops.training.loop import Schedule, train
from covey.ops.training.views import VectorViews

MODE = 0
PROPOSED_HEADS = 3
TEXTBOOK_HEADS = {"any": 3, "equal": 8}


@dataclass(frozen=True)
class FirstClusters:
    head: Head
    labels: np.ndarray  # For each node. Every row of the head occurs.
    curves: Curves
    facts: dict[str, Any]


def find_clusters(hood: Neighborhood, settings: Settings) -> FirstClusters:
    sample, nodes = hood.sample()
    seed = settings.seed
    if settings.n_clusters == "auto":
        natural = natural_partition(sample, seed)
        proposals = [polished(sample, natural)]
        if MODE:
            proposals = ranked_proposals(sample, natural.max() + 1, seed, natural)
    else:
        proposals = ranked_proposals(sample, settings.n_clusters, seed)
    structured = has_structure(sample, proposals[0], seed)
    if settings.n_clusters == "auto" and not structured:
        proposals = [np.zeros(len(sample), int)]
    n_clusters = proposals[0].max() + 1
    heads: dict[str, Head] = {}
    curves: Curves = {}
    if settings.method == "kmeans":
        heads = {"k-means": _kmeans_head(sample, n_clusters, seed)}
    elif 1 < n_clusters < len(sample):
        heads, curves = _scan_heads(sample, proposals, settings)
    answers = {name: head.predict(sample.points) for name, head in heads.items()}
    answers = {name: labels for name, labels in answers.items() if is_complete(labels, n_clusters)}
    if not answers:  # Every head lost a cluster, or there was nothing to train.
        heads["proposal"] = Head.discriminant(sample.points, proposals[0])
        answers["proposal"] = proposals[0]
    if settings.sizes == "equal" and "proposal" not in answers:
        merit = {name: -_selection_loss(sample, heads[name]) for name in answers}
    else:
        merit = {name: partition_score(sample, labels) for name, labels in answers.items()}
    chosen = max(merit, key=merit.__getitem__)
    labels = heads[chosen].predict(hood.points)
    labels[nodes] = answers[chosen]
    facts = {
        "has_structure": structured,
        "proposals": len(proposals),
        "heads": len(heads),
        "chosen_head": chosen,
        "score": round(partition_score(sample, answers[chosen]), 4),
    }
    return FirstClusters(heads[chosen], labels, curves, facts)


def selection_losses(logits: torch.Tensor, neighbors: torch.Tensor) -> torch.Tensor:
    """SCAN's own rule for choosing a head: its loss over every pair, with entropy weight 1.

    `logits` has shape (images, heads, clusters). An image counts as its own neighbor.
    """
    partners = [logits, *(logits[column] for column in neighbors.T)]
    return torch.stack([scan_loss(logits, partner, 1.0) for partner in partners]).mean(dim=0)


def _selection_loss(hood: Neighborhood, head: Head) -> float:
    logits = torch.from_numpy(hood.points @ head.weight.T + head.bias)[:, None]
    return selection_losses(logits, torch.from_numpy(hood.close(len(head)))).item()


def _scan_heads(
    hood: Neighborhood, proposals: list[np.ndarray], settings: Settings
) -> tuple[dict[str, Head], Curves]:
    """Heads that start from proposals and expect their sizes, and heads that expect equal ones."""
    n_clusters = proposals[0].max() + 1
    starts, priors = {}, []
    for rank, labels in enumerate(proposals[:PROPOSED_HEADS] if settings.sizes == "any" else [], 1):
        starts[f"proposal {rank}"] = Head.discriminant(hood.points, labels)
        priors.append(np.bincount(labels) / len(labels))
    random = np.random.default_rng(settings.seed)
    # Under auto the hierarchy has chosen the clusters, not merely their number.
    is_chosen = settings.n_clusters == "auto" and settings.sizes == "any"
    for number in range(0 if is_chosen else TEXTBOOK_HEADS[settings.sizes]):
        weight = 0.1 * SHARPNESS * unit(random.standard_normal((n_clusters, hood.points.shape[1])))
        starts[f"textbook {number + 1}"] = Head(weight, np.zeros(n_clusters, np.float32))
        priors.append(np.full(n_clusters, np.nan))
    layer, close = LinearHeads(list(starts.values())), hood.close(n_clusters)
    method = Scan(nn.Identity(), layer, torch.tensor(np.array(priors)).float(), torch.tensor(close))
    # A batch must hold enough images to estimate every cluster's share.
    batch_size = int(np.clip(5 * n_clusters, 512, 2048))
    schedule = Schedule(epochs=10, steps_per_epoch=15, batch_size=batch_size, learning_rate=0.02)
    curves = train(method, VectorViews(hood.points, close), schedule, settings.seed)
    return dict(zip(starts, layer.heads(), strict=True)), curves


def _kmeans_head(hood: Neighborhood, n_clusters: int, seed: int) -> Head:
    centers = kmeans(hood.points, n_clusters, 10, seed).cluster_centers_
    return Head(SHARPNESS * centers, -SHARPNESS * np.square(centers).sum(axis=1) / 2)
