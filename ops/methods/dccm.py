"""DCCM (Wu et al., 2019): a pseudo graph, pseudo labels and mutual information between layers.

Its fourth term, local robustness, is that plain views set the targets and changed views meet them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.devices import mixed_precision
from covey.ops.training.features import shallow_and_deep
from covey.ops.training.loop import Clustering
from covey.ops.training.views import Views
from covey.ops.tuning import DCCMTuning

LABEL_WEIGHT = 5.0
INFORMATION_WEIGHT = 0.05


def pseudo_graph(probabilities: Tensor, threshold: float) -> Tensor:
    return _cosines(probabilities.detach()) >= threshold


def graph_loss(probabilities: Tensor, graph: Tensor) -> Tensor:
    """Binary cross-entropy between the cosines of every pair and their links."""
    cosines = _cosines(probabilities)
    return -torch.where(graph, cosines, 1 - cosines).clamp(min=1e-12).log().mean()


def pseudo_labels(probabilities: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """Each row's cluster, and whether it is sure enough to count."""
    confidence, labels = probabilities.detach().max(dim=1)
    return labels, confidence >= threshold


def label_loss(probabilities: Tensor, labels: Tensor, kept: Tensor) -> Tensor:
    """Binary cross-entropy for each cluster, divided by the whole batch."""
    is_label = F.one_hot(labels, probabilities.shape[1]).bool()
    right = torch.where(is_label, probabilities, 1 - probabilities)
    return -(kept[:, None] * (right + 1e-12).log()).mean()


def draw_pairs(graph: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each row a linked partner (else itself), two unlinked ones, and whether it has any."""
    others = graph & ~torch.eye(len(graph), dtype=torch.bool, device=graph.device)
    partners = (others + 1e-9 * graph.float()).multinomial(1)[:, 0]
    strangers = (~graph + 1e-9 * graph.float()).multinomial(2, replacement=True)
    return partners, strangers, ~graph.all(dim=1)


def information_loss(
    critic: nn.Module, maps: Tensor, deep: Tensor, partners: Tensor, strangers: Tensor, kept: Tensor
) -> Tensor:
    """The critic tells which shallow maps go with a deep vector: its own and its partner's do.

    `maps` is (batch, channels, height, width), `deep` (batch, features), `strangers` (batch, 2).
    """
    own = torch.arange(len(deep), device=deep.device)
    positions = maps.flatten(2).transpose(1, 2)[torch.column_stack([own, partners, strangers])]
    repeated = deep[:, None, None].expand(-1, *positions.shape[1:3], -1)
    positive, negative = critic(torch.cat([positions, repeated], dim=3)).to(deep.dtype).chunk(2, 1)
    by_row = (F.softplus(-positive) + F.softplus(negative)).flatten(1).mean(dim=1)
    return (kept * by_row).sum() / kept.sum().clamp(min=1)


def new_critic(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width, bias=False),
        nn.ReLU(),
        nn.Linear(width, width, bias=False),
        nn.ReLU(),
        nn.Linear(width, 1, bias=False),
    )


def _cosines(probabilities: Tensor) -> Tensor:
    with mixed_precision(False):
        return F.normalize(probabilities) @ F.normalize(probabilities).T


class DCCM(Clustering):
    reads_inner_layers = True

    def __init__(
        self,
        backbone: nn.Module,
        dimensions: int,
        channels: int,
        n_clusters: int,
        tuning: DCCMTuning,
    ) -> None:
        super().__init__(backbone, n_clusters)
        self.tuning, self.least_batch = tuning, n_clusters
        hidden = max(64, 2 * n_clusters)
        self.deep = nn.Sequential(
            nn.Linear(dimensions, hidden),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, n_clusters),
        )
        self.balance = nn.BatchNorm1d(n_clusters)  # No term of the loss keeps clusters in use.
        self.critic = new_critic(channels + n_clusters, tuning.critic_width)

    def logits(self, batch: Tensor) -> Tensor:
        return self.balance(self.deep(self.backbone(batch)).float())

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        maps, features = shallow_and_deep(self.backbone, views.draw(rows, "contrastive"))
        deep = self.deep(features).float()
        changed = self.balance(deep).softmax(dim=1)
        with torch.no_grad():
            plain = self.logits(views.draw(rows, "plain")).softmax(dim=1)
        links = pseudo_graph(plain, self.tuning.graph_threshold)
        links.fill_diagonal_(True)  # Even where the outputs are not finite, so that pairs exist.
        labels, kept = pseudo_labels(plain, self.tuning.label_threshold)
        graph, label = graph_loss(changed, links), label_loss(changed, labels, kept)
        information = information_loss(self.critic, maps, deep, *draw_pairs(links))
        return {
            "loss": graph + LABEL_WEIGHT * label + INFORMATION_WEIGHT * information,
            "graph": graph,
            "label": label,
            "information": information,
            "kept_share": kept.float().mean(),
        }
