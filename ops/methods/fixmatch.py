"""FixMatch (Sohn et al., 2020), which is SPICE's semi-supervised stage (Niu et al., 2022)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.training.loop import Method
from covey.ops.training.views import Views

THRESHOLD = 0.95


def fixmatch_loss(
    labelled: Tensor, labels: Tensor, weak: Tensor, strong: Tensor, threshold: float = THRESHOLD
) -> dict[str, Tensor]:
    """Learn the labels, and make strong views follow the weak views that are confident.

    All but `labels` are logits of shape (batch, clusters). Row i of `weak` and of `strong` shows
    the same image.
    """
    confidence, guesses = weak.detach().softmax(dim=1).max(dim=1)
    kept = (confidence >= threshold).to(strong.dtype)
    supervised = F.cross_entropy(labelled, labels)
    unsupervised = (kept * F.cross_entropy(strong, guesses, reduction="none")).mean()
    return {
        "loss": supervised + unsupervised,
        "supervised": supervised,
        "unsupervised": unsupervised,
        "kept_share": kept.mean(),
    }


class Retraining(Method):
    """A trained head, learning from its own guesses where they pass `threshold`."""

    def __init__(self, backbone: nn.Module, head: nn.Module, threshold: float) -> None:
        super().__init__(backbone)
        self.head, self.threshold = head, threshold

    def train(self, mode: bool = True) -> Retraining:
        super().train(mode)
        self.backbone.eval()  # Strong views would skew batch statistics that the head relies on.
        return self

    def logits(self, batch: Tensor) -> Tensor:
        return self.head(self.backbone(batch)).float().flatten(1)


class FixMatch(Retraining):
    """`examples` are rows with `labels`. Each step draws some in proportion to `weights`."""

    examples: Tensor
    labels: Tensor
    cumulative: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        head: nn.Module,
        examples: Tensor,
        labels: Tensor,
        weights: Tensor,
        threshold: float = THRESHOLD,
    ) -> None:
        super().__init__(backbone, head, threshold)
        cumulative = (weights.double().cumsum(0) / weights.double().sum())[:-1]
        for name, value in {
            "examples": examples,
            "labels": labels,
            "cumulative": cumulative,
        }.items():
            self.register_buffer(name, value, persistent=False)

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        drawn = torch.searchsorted(self.cumulative, torch.rand_like(rows, dtype=torch.float64))
        with torch.no_grad():
            weak = self.logits(views.draw(rows, "weak"))
        both = torch.cat([views.draw(self.examples[drawn], "weak"), views.draw(rows, "strong")])
        labelled, strong = self.logits(both).chunk(2)
        return fixmatch_loss(labelled, self.labels[drawn], weak, strong, self.threshold)
