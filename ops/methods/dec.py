"""DEC (Xie, Girshick and Farhadi, 2016): sharpen the k-means clusters of an autoencoder's codes."""

import torch
from torch import Tensor, nn

from covey.ops.methods.autoencoder import Autoencoder, training_view
from covey.ops.methods.kmeans import kmeans
from covey.ops.training.loop import Clustering, drawn_seed
from covey.ops.training.sharing import leaders
from covey.ops.training.views import Views
from covey.ops.tuning import DECTuning

KMEANS_STARTS = 20


def log_soft_assignment(codes: Tensor, centers: Tensor, alpha: float = 1.0) -> Tensor:
    """Student's t kernel between each code and each center, of shape (batch, clusters)."""
    distances = (codes[:, None] - centers).square().sum(dim=2)
    return (-(alpha + 1) / 2 * (distances / alpha).log1p()).log_softmax(dim=1)


def target_distribution(log_assignment: Tensor) -> Tensor:
    """Squared, and divided by each cluster's size. Give it every image, never only a batch."""
    log_assignment = log_assignment.detach()
    return (2 * log_assignment - log_assignment.logsumexp(dim=0)).softmax(dim=1)


def dec_loss(log_assignment: Tensor, target: Tensor) -> Tensor:
    return nn.functional.kl_div(log_assignment, target, reduction="batchmean")


class DEC(Clustering):
    """The target is renewed each epoch, and training ends once hardly any label has changed."""

    last_labels: Tensor

    def __init__(
        self, start: Autoencoder, code_size: int, count: int, n_clusters: int, tuning: DECTuning
    ) -> None:
        super().__init__(start.backbone, n_clusters)
        self.encoder, self.tolerance = start.encoder, tuning.tolerance
        self.centers = nn.Parameter(torch.zeros(n_clusters, code_size))
        self.register_buffer("last_labels", torch.full((count,), -1))

    def codes(self, batch: Tensor) -> Tensor:
        return self.encoder(self.backbone(batch)).float()

    def logits(self, batch: Tensor) -> Tensor:
        return log_soft_assignment(self.codes(batch), self.centers)

    def before_epoch(self, views: Views, epoch: int, epochs: int) -> None:
        if epoch == 0:
            codes = self.outputs(self.codes, views).cpu().numpy()
            found = kmeans(codes, self.n_clusters, KMEANS_STARTS, drawn_seed())
            self.centers.copy_(leaders(torch.from_numpy(found.cluster_centers_)))
            self.last_labels.fill_(-1)  # Training starts again if its batch did not fit.
        log_assignment = self.outputs(self.logits, views)
        self.target, labels = target_distribution(log_assignment), log_assignment.argmax(dim=1)
        self.changed_share = (labels != self.last_labels).float().mean()
        self.has_converged = bool(self.changed_share < self.tolerance)
        self.last_labels.copy_(labels)

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        loss = dec_loss(self.logits(training_view(views, rows)), self.target[rows])
        return {"loss": loss, "changed_share": self.changed_share}
