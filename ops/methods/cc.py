"""Contrastive Clustering (Li et al., 2021): contrast the rows of a batch, and its columns too."""

import math

import torch
from torch import Tensor, nn

from covey.ops.methods.scan import USAGE_FLOOR
from covey.ops.methods.simclr import nt_xent
from covey.ops.training.loop import Clustering
from covey.ops.training.views import Views
from covey.ops.tuning import CCTuning


def imbalance(probabilities: Tensor) -> Tensor:
    """How far the entropy of a batch's cluster sizes falls short of the most that it could be."""
    usage = probabilities.mean(dim=0).clamp(min=USAGE_FLOOR)
    return math.log(len(usage)) + torch.xlogy(usage, usage).sum()


def cluster_loss(first: Tensor, second: Tensor, temperature: float) -> dict[str, Tensor]:
    """Each cluster should hold the same images in both views. Logits are (batch, clusters)."""
    first, second = first.softmax(dim=1), second.softmax(dim=1)
    contrast = nt_xent(first.T, second.T, temperature)
    balance = imbalance(first) + imbalance(second)
    return {"loss": contrast + balance, "contrast": contrast, "balance": balance}


class ContrastiveClustering(Clustering):
    def __init__(self, backbone: nn.Module, dimensions: int, n_clusters: int, tuning: CCTuning):
        super().__init__(backbone, n_clusters)
        self.tuning, self.least_batch = tuning, n_clusters
        hidden = max(dimensions, 128)
        self.projection, self.head = (
            nn.Sequential(nn.Linear(dimensions, hidden), nn.ReLU(), nn.Linear(hidden, size))
            for size in (128, n_clusters)
        )

    def logits(self, batch: Tensor) -> Tensor:
        return self.head(self.backbone(batch))

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        features = self.backbone(views.draw(rows.repeat(2), "contrastive"))
        first, second = self.projection(features).chunk(2)
        instance = nt_xent(first, second, self.tuning.instance_temperature)
        first, second = self.head(features).float().chunk(2)
        terms = cluster_loss(first, second, self.tuning.cluster_temperature)
        return {**terms, "loss": terms["loss"] + instance, "instance": instance}
