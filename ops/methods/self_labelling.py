"""SCAN's self-labelling (Van Gansbeke et al., 2020): strong views learn the confident answers."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.methods.fixmatch import Retraining
from covey.ops.training.views import Views

THRESHOLD = 0.99


def confident_loss(
    weak: Tensor, strong: Tensor, threshold: float = THRESHOLD, *, balanced: bool = True
) -> dict[str, Tensor]:
    """Cross-entropy on the images whose weak view is confident, and zero if there are none.

    Both inputs are logits of shape (batch, clusters). If `balanced`, each cluster counts alike.
    """
    confidence, labels = weak.detach().softmax(dim=1).max(dim=1)
    kept = (confidence > threshold).to(strong.dtype)
    sizes = kept.new_zeros(weak.shape[1]).index_add_(0, labels, kept)
    weights = kept / sizes[labels].clamp(min=1) if balanced else kept
    total = (weights * F.cross_entropy(strong, labels, reduction="none")).sum()
    return {
        "loss": total / weights.sum().clamp(min=1e-6),
        "kept_share": kept.mean(),
        "clusters_taught": sizes.count_nonzero(),
    }


class SelfLabelling(Retraining):
    def __init__(self, backbone: nn.Module, head: nn.Module, threshold: float = THRESHOLD) -> None:
        super().__init__(backbone, head, threshold)

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        strong = self.logits(views.draw(rows, "strong"))
        with torch.no_grad():
            plain = self.logits(views.draw(rows, "plain"))
        return confident_loss(plain, strong, self.threshold)
