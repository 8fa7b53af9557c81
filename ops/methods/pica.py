"""PICA (Huang, Gong and Zhu, 2020): choose the partition that perturbation leaves surest."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.devices import mixed_precision
from covey.ops.methods.cc import imbalance
from covey.ops.training.loop import Clustering
from covey.ops.training.views import Views
from covey.ops.tuning import PicaTuning

BALANCE_WEIGHT = 2.0
AUXILIARY_FACTOR = 7


def uncertainty_index(light: Tensor, perturbed: Tensor) -> Tensor:
    """The cosine of each cluster's column in one view with each in the other."""
    with mixed_precision(False):
        return F.normalize(light, dim=0).T @ F.normalize(perturbed, dim=0)


def pica_loss(light: Tensor, perturbed: Tensor) -> dict[str, Tensor]:
    """Both inputs are logits of shape (batch, clusters), and row i of each shows the same image."""
    light = light.softmax(dim=1)
    index = uncertainty_index(light, perturbed.softmax(dim=1))
    uncertainty = F.cross_entropy(index, torch.arange(len(index), device=index.device))
    balance = imbalance(light)
    loss = uncertainty + BALANCE_WEIGHT * balance
    return {"loss": loss, "uncertainty": uncertainty, "balance": balance}


class Pica(Clustering):
    """The auxiliary head has too many clusters on purpose. It only shapes the shared features."""

    def __init__(self, backbone: nn.Module, dimensions: int, n_clusters: int, tuning: PicaTuning):
        super().__init__(backbone, n_clusters)
        # Wider than a batch, its columns would be noise.
        auxiliary = tuning.auxiliary_clusters or max(
            min(AUXILIARY_FACTOR * n_clusters, 100), 2 * n_clusters
        )
        self.repeats, self.least_batch = tuning.repeats, max(n_clusters, auxiliary)
        hidden = max(dimensions, 128)
        # Cached vectors have no network behind them, so without this the heads would share nothing.
        self.shared = nn.Sequential(
            nn.Linear(dimensions, hidden), nn.BatchNorm1d(hidden), nn.ReLU()
        )
        self.head, self.auxiliary = nn.Linear(hidden, n_clusters), nn.Linear(hidden, auxiliary)

    def logits(self, batch: Tensor) -> Tensor:
        return self.head(self.shared(self.backbone(batch)))

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        both = [views.draw(rows, "weak"), views.draw(rows.repeat(self.repeats), "contrastive")]
        features = self.shared(self.backbone(torch.cat(both)))
        terms, auxiliary = (
            pica_loss(logits[: len(rows)].repeat(self.repeats, 1), logits[len(rows) :])
            for logits in (self.head(features).float(), self.auxiliary(features).float())
        )
        return {**terms, "loss": terms["loss"] + auxiliary["loss"], "auxiliary": auxiliary["loss"]}
