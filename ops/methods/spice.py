"""SPICE-Self (Niu, Shan and Wang, 2022): the images nearest a cluster's prototype teach it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.training.loop import Clustering
from covey.ops.training.views import Views
from covey.ops.tuning import SpiceTuning


def prototype_labels(
    features: Tensor, probabilities: Tensor, *, overlap: bool = True
) -> tuple[Tensor, Tensor]:
    """Each cluster's prototype, and the rows that it labels, of shape (clusters, rows each).

    `features` are unit vectors. With `overlap`, several clusters may label one image.
    """
    each = len(features) // probabilities.shape[1]
    prototypes = features[_best_rows(probabilities.T, max(1, each // 2), overlap)].mean(dim=1)
    return prototypes, _best_rows(prototypes @ features.T, each, overlap)


def _best_rows(merits: Tensor, count: int, overlap: bool) -> Tensor:
    if overlap:
        return merits.topk(count).indices
    merits, chosen = merits.detach().clone(), []
    for cluster in range(len(merits)):
        chosen.append(merits[cluster].topk(count).indices)
        merits[:, chosen[-1]] = -torch.inf
    return torch.stack(chosen)


def double_softmax_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy that takes probabilities for logits, so that a wrong label pulls gently."""
    return F.cross_entropy(logits.softmax(dim=1), labels)


class Spice(Clustering):
    """An epoch is one round: label a fresh sample, then make a few passes over it.

    The backbone is frozen, as in the paper. Retraining is the stage that moves it.
    """

    def __init__(self, backbone: nn.Module, dimensions: int, n_clusters: int, tuning: SpiceTuning):
        super().__init__(backbone.requires_grad_(False), n_clusters)
        self.tuning = tuning
        self.round_size = max(tuning.round_size, 10 * n_clusters)
        self.epoch_images = tuning.passes * self.round_size
        hidden = min(max(dimensions, 128), 512)
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(dimensions, hidden), nn.ReLU(), nn.Linear(hidden, n_clusters))
            for _ in range(tuning.heads)
        )

    def before_epoch(self, views: Views, epoch: int, epochs: int) -> None:
        rows = torch.randperm(len(views))[: self.round_size]
        plain, weak, self.strong = (
            self.outputs(self.backbone, views, view, rows) for view in ("plain", "weak", "strong")
        )
        self.labelled = [self._labelled(plain, head(weak)) for head in self.heads]

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        clusters = torch.randint_like(rows, self.n_clusters)
        places = torch.randint_like(rows, self.labelled[0].shape[1])
        terms = [
            double_softmax_loss(head(self.strong[labelled[clusters, places]]).float(), clusters)
            for head, labelled in zip(self.heads, self.labelled, strict=True)
        ]
        return {"loss": torch.stack(terms).mean()}

    @torch.no_grad()
    def labels(self, views: Views) -> Tensor:
        """The answer of the head whose loss on the whole collection is lowest."""
        features = self.outputs(self.backbone, views)

        def loss(head: nn.Module) -> float:
            logits = head(features)
            rows = self._labelled(features, logits)
            clusters = torch.arange(len(rows), device=rows.device).repeat_interleave(rows.shape[1])
            return double_softmax_loss(logits[rows.flatten()], clusters).item()

        return min(self.heads, key=loss)(features).argmax(dim=1)

    def _labelled(self, features: Tensor, logits: Tensor) -> Tensor:
        # Trained heads saturate. In float32 their surest images would all tie at 1.
        probabilities = logits.double().softmax(dim=1)
        return prototype_labels(F.normalize(features), probabilities, overlap=self.tuning.overlap)[
            1
        ]
