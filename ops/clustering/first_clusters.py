"""From a neighborhood to a first partition, and the head that gives it."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from covey.ops.clustering.fitting import Fitted, fit_on_vectors
from covey.ops.clustering.gaps import with_missed_groups
from covey.ops.clustering.head import SHARPNESS, Head
from covey.ops.clustering.layers import LinearHeads
from covey.ops.clustering.levels import natural_partition, partition_into
from covey.ops.clustering.neighborhood import SAMPLE, Neighborhood, sample_with_each
from covey.ops.clustering.occupancy import with_every_cluster
from covey.ops.clustering.quick_means import quick_means
from covey.ops.clustering.scoring import SCORE_NOISE, partition_score
from covey.ops.clustering.structure import has_structure
from covey.ops.errors import InputError
from covey.ops.methods.kmeans import kmeans
from covey.ops.methods.scan import Scan, scan_loss
from covey.ops.parallel import threads_for
from covey.ops.settings import ClusterSettings
from covey.ops.training.budgets import require_batch, tuned
from covey.ops.training.checkpoints import Curves
from covey.ops.training.loop import Schedule, train
from covey.ops.training.views import VectorViews

TEXTBOOK_HEADS = 8


@dataclass(frozen=True)
class FirstClusters:
    head: Head
    labels: np.ndarray  # For each node. Every row of the head occurs.
    curves: Curves
    facts: dict[str, Any]
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # Of a method's own layers.


def find_clusters(neighborhood: Neighborhood, settings: ClusterSettings) -> FirstClusters:
    if settings.n_clusters != "auto" and settings.n_clusters > len(neighborhood):
        raise InputError(
            f"k is {settings.n_clusters}, but there are only n_samples={len(neighborhood)} "
            "distinct images once near-copies count as one. Give a smaller k, or auto."
        )
    # The other methods' networks are large enough to use every core.
    expected = 10 if settings.n_clusters == "auto" else settings.n_clusters
    with threads_for(len(neighborhood), expected) if settings.method == "scan" else nullcontext():
        return _find_clusters(neighborhood, settings)


def _find_clusters(neighborhood: Neighborhood, settings: ClusterSettings) -> FirstClusters:
    sample, nodes = neighborhood.sample()
    if settings.n_clusters == "auto":
        proposal = natural_partition(sample, settings.seed)
    elif settings.method == "scan" or settings.n_clusters in (1, len(sample)):
        proposal = partition_into(sample, settings.n_clusters, settings.seed)
    else:
        return _by_method(neighborhood, sample, nodes, settings.n_clusters, settings)
    n_clusters = int(proposal.max() + 1)
    heads: dict[str, Head] = {}
    curves: Curves = {}
    if 1 < n_clusters < len(sample):
        if settings.method != "scan":
            return _by_method(neighborhood, sample, nodes, n_clusters, settings)
        heads, curves = _scan_heads(sample, proposal, settings)
    chosen, head, sample_labels = _choose(sample, heads, proposal, settings)
    labels = head.predict(neighborhood.points)
    labels[nodes] = sample_labels
    if settings.n_clusters == "auto" and sample is not neighborhood:
        head, labels = _with_missed_groups(neighborhood, head, labels)
    facts = {
        "has_structure": _is_structured(sample, proposal, settings) or len(head) > n_clusters,
        "heads": len(heads),
        "chosen_head": chosen,
        "score": round(partition_score(sample, sample_labels), 4),
    }
    return FirstClusters(head, labels, curves, facts)


def _with_missed_groups(
    neighborhood: Neighborhood, head: Head, labels: np.ndarray
) -> tuple[Head, np.ndarray]:
    whole = with_missed_groups(neighborhood, labels, SAMPLE / len(neighborhood))
    if whole.max() <= labels.max():
        return head, labels
    taught = sample_with_each(whole)
    return Head.discriminant(neighborhood.points[taught], whole[taught]), whole


def _is_structured(
    neighborhood: Neighborhood, labels: np.ndarray, settings: ClusterSettings
) -> bool:
    """Under auto there are several clusters only if the collection has passed that test."""
    if settings.n_clusters == "auto":
        return bool(labels.any())
    return has_structure(neighborhood, labels, settings.seed) in (True, None)


def adopt_clusters(
    neighborhood: Neighborhood,
    nodes: np.ndarray,
    fitted: Fitted,
    n_clusters: int,
    settings: ClusterSettings,
    head: Head | None = None,
) -> FirstClusters:
    """A method's own labels for `nodes`. Unless it has a linear `head`, one is fitted to them."""
    points = neighborhood.points[nodes]
    own = with_every_cluster(points, fitted.labels, n_clusters)
    refilled = n_clusters - len(np.unique(fitted.labels))
    if head is None or refilled:
        head = Head.discriminant(points, own)
    labels = head.predict(neighborhood.points)
    agreement = np.mean(labels[nodes] == own)
    labels[nodes] = own
    facts = {
        "has_structure": _is_structured(neighborhood, labels, settings),
        "chosen_head": settings.method,
        "refilled": refilled,
        "head_agreement": round(float(agreement), 4),
        "score": round(partition_score(neighborhood, labels), 4),
    }
    return FirstClusters(head, labels, fitted.curves, facts, fitted.weights)


def _by_method(
    neighborhood: Neighborhood,
    sample: Neighborhood,
    nodes: np.ndarray,
    n_clusters: int,
    settings: ClusterSettings,
) -> FirstClusters:
    if settings.method == "kmeans":
        head = _kmeans_head(sample, n_clusters, settings.seed)
        fitted = Fitted(head.predict(sample.points))
        return adopt_clusters(neighborhood, nodes, fitted, n_clusters, settings, head)
    fitted = fit_on_vectors(sample, n_clusters, settings)
    return adopt_clusters(neighborhood, nodes, fitted, n_clusters, settings)


def _choose(
    neighborhood: Neighborhood,
    heads: dict[str, Head],
    proposal: np.ndarray,
    settings: ClusterSettings,
) -> tuple[str, Head, np.ndarray]:
    """The best head that uses every cluster, unless training only spoiled the proposal."""
    least = partition_score(neighborhood, proposal) - SCORE_NOISE
    names = list(heads)
    if len(names) > 1:
        names.sort(key=lambda name: _selection_loss(neighborhood, heads[name]))
    for name in names:
        labels = heads[name].predict(neighborhood.points)
        if _uses_all(heads[name], labels) and (
            settings.sizes == "equal" or partition_score(neighborhood, labels) >= least
        ):
            return name, heads[name], labels
    head = Head.discriminant(neighborhood.points, proposal)
    labels = head.predict(neighborhood.points)
    return "untrained proposal", head, labels if _uses_all(head, labels) else proposal


def _uses_all(head: Head, labels: np.ndarray) -> bool:
    return bool(np.bincount(labels, minlength=len(head)).all())


def selection_losses(logits: torch.Tensor, neighbors: torch.Tensor) -> torch.Tensor:
    """SCAN's own rule for choosing a head: its loss over every pair, with entropy weight 1.

    `logits` has shape (images, heads, clusters). An image counts as its own neighbor.
    """
    partners = [logits, *(logits[column] for column in neighbors.T)]
    return torch.stack([scan_loss(logits, partner, 1.0) for partner in partners]).mean(dim=0)


def _selection_loss(neighborhood: Neighborhood, head: Head) -> float:
    logits = torch.from_numpy(neighborhood.points @ head.weight.T + head.bias)[:, None]
    return selection_losses(logits, torch.from_numpy(neighborhood.close(len(head)))).item()


def _scan_heads(
    neighborhood: Neighborhood, proposal: np.ndarray, settings: ClusterSettings
) -> tuple[dict[str, Head], Curves]:
    """A head that starts from the proposal and expects its sizes, or several that expect equal."""
    n_clusters, points = proposal.max() + 1, neighborhood.points
    if settings.sizes == "any":
        starts = {"proposal": Head.discriminant(points, proposal)}
        priors = np.bincount(proposal)[None] / len(proposal)
    else:
        # From random weights, most heads end with two groups in one cluster and one in two.
        main, starts = neighborhood.main_coordinates(n_clusters), {}
        for number in range(TEXTBOOK_HEADS):
            start = quick_means(main, n_clusters, settings.seed + 10 + number)
            starts[f"textbook {number + 1}"] = Head.toward_centroids(points, start, n_clusters)
        priors = np.full((TEXTBOOK_HEADS, n_clusters), np.nan)
    layer, close = LinearHeads(list(starts.values())), neighborhood.close(n_clusters)
    method = Scan(nn.Identity(), layer, torch.tensor(priors).float(), torch.tensor(close))
    # A batch must hold enough images to estimate every cluster's share.
    batch_size = int(np.clip(5 * n_clusters, 512, 2048))
    schedule = Schedule(epochs=10, steps_per_epoch=15, batch_size=batch_size, learning_rate=0.02)
    require_batch("scan", settings.tuned("scan"), n_clusters)
    schedule = tuned(schedule, settings.tuned("scan"), len(neighborhood))
    curves = train(method, VectorViews(neighborhood.points, close), schedule, settings.seed)
    return dict(zip(starts, layer.heads(), strict=True)), curves


def _kmeans_head(neighborhood: Neighborhood, n_clusters: int, seed: int) -> Head:
    centers = kmeans(neighborhood.points, n_clusters, 10, seed).cluster_centers_
    return Head(SHARPNESS * centers, -SHARPNESS * np.square(centers).sum(axis=1) / 2)
