"""SeLa (Asano, Rupprecht and Vedaldi, 2020): learn labels that optimal transport keeps even."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.training.loop import Method
from covey.ops.training.views import Views
from covey.ops.tuning import SeLaTuning

MOST_ITERATIONS = 1000
LARGEST_SCALE = 1e100


def transport_plan(logits: Tensor, sharpness: float, tolerance: float) -> tuple[Tensor, int]:
    """Shares of shape (images, clusters) with even rows and columns, and the iterations taken."""
    count, clusters = logits.shape
    log_kernel = sharpness * logits.double().log_softmax(dim=1)
    # Moving scale out of the kernel changes no iterate, and leaves a 1 in every row and column.
    log_kernel = log_kernel - log_kernel.amax(dim=0)
    largest = log_kernel.amax(dim=1)
    log_kernel = log_kernel - largest[:, None]
    kernel, by_image = log_kernel.exp(), largest.exp() / count
    by_cluster = kernel.new_ones(clusters)
    for iteration in range(MOST_ITERATIONS):
        # For a confident, uneven head the scales grow until they overflow, unless moved back in.
        if iteration % 10 == 0 and by_cluster.max() > LARGEST_SCALE * by_cluster.min():
            log_kernel = log_kernel + by_image.log()[:, None] + by_cluster.log()
            kernel, by_image = log_kernel.exp(), torch.ones_like(by_image)
        by_cluster = 1 / (clusters * (by_image @ kernel))
        before, by_image = by_image, 1 / (count * (kernel @ by_cluster))
        if iteration % 10 == 0 and (before / by_image - 1).abs().sum() <= tolerance:
            break
    return by_image[:, None] * kernel * by_cluster, iteration + 1


class SeLa(Method):
    targets: Tensor

    def __init__(self, backbone: nn.Module, dimensions: int, count: int, tuning: SeLaTuning):
        super().__init__(backbone)
        self.tuning = tuning
        clusters = min(tuning.clusters, max(2, count // 4))
        self.heads = nn.ModuleList(nn.Linear(dimensions, clusters) for _ in range(tuning.heads))
        self.register_buffer("targets", torch.zeros(tuning.heads, count, dtype=torch.long))

    def before_epoch(self, views: Views, epoch: int, epochs: int) -> None:
        tuning = self.tuning
        moments = torch.linspace(0, 1, tuning.relabellings) ** tuning.spacing
        if epoch not in (moments * (epochs + 1)).long():
            return
        features = self.outputs(self.backbone, views)
        if epoch == 0:  # New features are nearly all offset, which would leave nothing to label by.
            features = (features - features.mean(dim=0)) / (features.std() + 1e-12)
        for head, targets in zip(self.heads, self.targets, strict=True):
            plan = transport_plan(head(features), tuning.sharpness, tuning.tolerance)[0]
            targets.copy_(plan.argmax(dim=1))

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        features = self.backbone(views.draw(rows, "contrastive"))
        logits = torch.stack([head(features) for head in self.heads], dim=2).float()
        return {"loss": F.cross_entropy(logits, self.targets[:, rows].T)}
