"""DeepCluster (Caron et al., 2018): learn what k-means finds in last epoch's features."""

import warnings

import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import normalized_mutual_info_score
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.parallel import serial_blas
from covey.ops.training.loop import Method, drawn_seed
from covey.ops.training.sharing import leaders
from covey.ops.training.views import Views
from covey.ops.tuning import DeepClusterTuning

VARIANCE_FLOOR = 1e-6  # Of the largest. Features of low rank would otherwise magnify rounding.


def whitened(features: Tensor, dimensions: int) -> Tensor:
    """Unit vectors along the leading principal directions, each scaled to the same variance."""
    centered = (features - features.mean(dim=0)).double()
    variances, directions = torch.linalg.eigh(centered.T @ centered / len(centered))
    variances = variances.clamp(min=VARIANCE_FLOOR * variances[-1].item() + 1e-30)
    return F.normalize(centered @ (directions / variances.sqrt())[:, -dimensions:])


def even_sample(labels: Tensor) -> Tensor:
    """As many rows as there are labels, shuffled, with about as many from each cluster in use."""
    members = [torch.where(labels == cluster)[0] for cluster in labels.unique()]
    each = len(labels) // len(members) + 1
    drawn = [
        rows[
            torch.randperm(len(rows))[:each]
            if len(rows) > each
            else torch.randint(len(rows), (each,))
        ]
        for rows in members
    ]
    return torch.cat(drawn)[torch.randperm(each * len(members))[: len(labels)]]


class DeepCluster(Method):
    targets: Tensor

    def __init__(self, backbone: nn.Module, dimensions: int, count: int, tuning: DeepClusterTuning):
        super().__init__(backbone)
        self.dimensions = tuning.whitened
        self.classifier = nn.Linear(dimensions, min(tuning.clusters, max(2, count // 4)))
        self.register_buffer("targets", torch.zeros(count, dtype=torch.long))

    def before_epoch(self, views: Views, epoch: int, epochs: int) -> None:
        points = whitened(self.outputs(self.backbone, views), self.dimensions).float().cpu().numpy()
        kmeans = KMeans(
            self.classifier.out_features,
            init="random",
            max_iter=20,
            n_init=1,
            random_state=drawn_seed(),
        )
        with serial_blas(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            labels = kmeans.fit_predict(points)
        # The targets change each epoch, so NMI shows progress where the loss cannot.
        self.stability = torch.tensor(normalized_mutual_info_score(self.targets.cpu(), labels))
        self.targets.copy_(leaders(torch.from_numpy(labels)))
        self.sample = even_sample(self.targets)
        nn.init.normal_(self.classifier.weight, std=0.01)
        nn.init.zeros_(self.classifier.bias)

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        rows = self.sample[rows]
        logits = self.classifier(self.backbone(views.draw(rows, "contrastive"))).float()
        loss = F.cross_entropy(logits, self.targets[rows])
        return {"loss": loss, "nmi_with_last_epoch": self.stability}
