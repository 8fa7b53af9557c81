"""SCAN (Van Gansbeke et al., 2020): an image and its neighbors should share a cluster."""

import torch
from torch import Tensor, nn

from covey.ops.training.loop import Method
from covey.ops.training.views import Views, sample_neighbor

ENTROPY_WEIGHT = 5.0
PRIOR_WEIGHT = 2.0
USAGE_FLOOR = 1e-8


def scan_terms(anchors: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
    """The consistency of each head, and the share of the batch that it gives each cluster.

    Both inputs are logits of shape (batch, heads, clusters), or (batch, clusters) for one head.
    Row i of `partners` comes from a neighbor of anchor i.
    """
    log_p, log_q = anchors.log_softmax(dim=-1), partners.log_softmax(dim=-1)
    # Stay in log space: the dot product of two confident, different guesses underflows to zero.
    consistency = -(log_p + log_q).logsumexp(dim=-1).mean(dim=0)
    return consistency, log_p.exp().mean(dim=0).clamp(min=USAGE_FLOOR)


def scan_loss(
    anchors: Tensor,
    partners: Tensor,
    weight: Tensor | float = ENTROPY_WEIGHT,
    log_prior: Tensor | float = 0.0,
) -> Tensor:
    """The paper's loss for each head. A `log_prior` turns its entropy term into a KL divergence."""
    consistency, usage = scan_terms(anchors, partners)
    return consistency + weight * (usage * (usage.log() - log_prior)).sum(dim=-1)


class Scan(Method):
    """Several heads at once. `priors` has their clusters' shares, or NaN for a textbook head."""

    weight: Tensor
    log_prior: Tensor
    partners: Tensor

    def __init__(self, backbone: nn.Module, heads: nn.Module, priors: Tensor, neighbors: Tensor):
        super().__init__(backbone)
        self.heads, self.least_batch = heads, priors.shape[1]
        textbook = priors[:, 0].isnan()
        buffers = {
            "weight": torch.where(textbook, ENTROPY_WEIGHT, PRIOR_WEIGHT),
            "log_prior": priors.clamp(min=USAGE_FLOOR).log().nan_to_num(0),
            "partners": neighbors,
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        both = torch.cat([rows, sample_neighbor(self.partners, rows)])
        # A cached vector needs no augmenting: its partner already differs from it.
        features = self.backbone(views.draw(both, "strong" if views.on_pixels else "plain"))
        anchors, partners = self.heads(features).float().chunk(2)
        return {"loss": scan_loss(anchors, partners, self.weight, self.log_prior).mean()}
