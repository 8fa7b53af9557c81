"""SwAV (Caron et al., 2020): each crop predicts the prototypes that another crop was given."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.devices import mixed_precision
from covey.ops.training.loop import Method
from covey.ops.training.views import Views
from covey.ops.tuning import SwAVTuning

PROJECTED = 128
QUEUE_START = 0.15  # Of the epochs. Until then the network moves too fast for old vectors to help.


def sinkhorn_codes(scores: Tensor, epsilon: float, iterations: int = 3) -> Tensor:
    """Soft assignments of shape (rows, prototypes): rows sum to 1, and columns are nearly even."""
    log_codes = scores.detach() / epsilon  # In logarithms, since exp(1 / epsilon) can overflow.
    for _ in range(iterations):
        log_codes = log_codes.log_softmax(dim=0).log_softmax(dim=1)
    return log_codes.exp()


def swapped_loss(
    crops: Tensor, prototypes: Tensor, queue: Tensor | None, temperature: float, epsilon: float
) -> Tensor:
    """`crops` is (crops, batch, features), the two large ones first, and `queue` (2, length,
    features). These and `prototypes` hold unit vectors. The queue counts only once it is full."""
    scores = crops @ prototypes.T
    log_p = (scores / temperature).log_softmax(dim=-1)
    terms = []
    for large in range(2):
        pool = scores[large]
        if queue is not None and queue[large, -1:].any():
            pool = torch.cat([queue[large] @ prototypes.T, pool])
        codes = sinkhorn_codes(pool, epsilon)[-crops.shape[1] :]
        others = log_p.sum(dim=0) - log_p[large]
        terms.append(-(codes * others).sum(dim=1).mean() / (len(crops) - 1))
    return torch.stack(terms).mean()


def enqueued(queue: Tensor, crops: Tensor) -> Tensor:
    return torch.cat([crops[:2].detach(), queue], dim=1)[:, : queue.shape[1]]


class SwAV(Method):
    queue: Tensor

    def __init__(self, backbone: nn.Module, dimensions: int, count: int, tuning: SwAVTuning):
        super().__init__(backbone)
        self.tuning, self.is_first_epoch, self.uses_queue = tuning, True, False
        hidden = 2 * dimensions
        self.projection = nn.Sequential(
            nn.Linear(dimensions, hidden),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, PROJECTED),
        )
        prototypes = min(tuning.prototypes, max(2, count // 4))
        self.prototypes = nn.Parameter(torch.randn(prototypes, PROJECTED))
        # A queue longer than the collection would only repeat its images.
        self.register_buffer("queue", torch.zeros(2, min(tuning.queue, count // 2), PROJECTED))
        self.least_batch = max(2, prototypes - self.queue.shape[1])

    def before_epoch(self, views: Views, epoch: int, epochs: int) -> None:
        self.is_first_epoch = epoch == 0
        self.uses_queue = epoch >= math.ceil(QUEUE_START * epochs)

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        tuning = self.tuning
        features = [self.backbone(views.draw(rows.repeat(2), "contrastive"))]
        if tuning.small_crops:
            features.append(self.backbone(views.draw(rows.repeat(tuning.small_crops), "small")))
        projected = self.projection(torch.cat(features)).float()
        crops = F.normalize(projected).unflatten(0, (-1, len(rows)))
        with torch.no_grad():
            self.prototypes.copy_(F.normalize(self.prototypes))
        prototypes = self.prototypes.detach() if self.is_first_epoch else self.prototypes
        with mixed_precision(False):
            loss = swapped_loss(crops, prototypes, self.queue, tuning.temperature, tuning.epsilon)
        if self.uses_queue:
            self.queue = enqueued(self.queue, crops)
        return {"loss": loss}
