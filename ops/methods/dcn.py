"""DCN (Yang et al., 2017): an autoencoder whose codes are drawn toward their k-means centers."""

import torch
from torch import Tensor

from covey.ops.devices import mixed_precision
from covey.ops.methods.autoencoder import (
    Autoencoder,
    reconstruction_target,
    squared_distance,
    training_view,
)
from covey.ops.methods.kmeans import kmeans
from covey.ops.training.loop import Clustering, drawn_seed
from covey.ops.training.sharing import leaders
from covey.ops.training.views import Views
from covey.ops.tuning import DCNTuning

KMEANS_STARTS = 10
KMEANS_EVERY = 10  # Epochs. Running means freeze in time, and never refill an empty cluster.
FIRST_COUNT = 100


def dcn_loss(
    inputs: Tensor, drawn: Tensor, codes: Tensor, own_centers: Tensor, weight: float
) -> dict[str, Tensor]:
    reconstruction = squared_distance(inputs, drawn)
    spread = squared_distance(codes, own_centers.detach())
    loss = reconstruction + weight * spread
    return {"loss": loss, "reconstruction": reconstruction, "spread": spread}


def updated_centers(codes: Tensor, centers: Tensor, counts: Tensor) -> tuple[Tensor, ...]:
    """The batch's labels, and the centers and counts with it. This is the paper's image-by-image
    update in closed form: each center is a running mean."""
    labels = (codes[:, None] - centers).square().sum(dim=2).argmin(dim=1)
    counts = counts + labels.bincount(minlength=len(centers))
    pull = torch.zeros_like(centers).index_add_(0, labels, codes - centers[labels])
    return labels, centers + pull / counts.clamp(min=1)[:, None], counts


class DCN(Clustering):
    centers: Tensor
    counts: Tensor
    assigned: Tensor

    def __init__(
        self, start: Autoencoder, code_size: int, count: int, n_clusters: int, tuning: DCNTuning
    ) -> None:
        super().__init__(start.backbone, n_clusters)
        self.encoder, self.decoder = start.encoder, start.decoder
        self.weight = tuning.clustering_weight
        self.register_buffer("centers", torch.zeros(n_clusters, code_size))
        self.register_buffer("counts", torch.full((n_clusters,), FIRST_COUNT))
        self.register_buffer("assigned", torch.zeros(count, dtype=torch.long))

    def codes(self, batch: Tensor) -> Tensor:
        return self.encoder(self.backbone(batch)).float()

    def before_epoch(self, views: Views, epoch: int, epochs: int) -> None:
        if epoch % KMEANS_EVERY == 0:
            self.labels(views)

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        codes = self.codes(training_view(views, rows))
        inputs, drawn = reconstruction_target(views, rows), self.decoder(codes).float()
        # Both terms are sums. At the paper's weight of 1, a wide input drowns out the clusters.
        weight = self.weight or inputs.shape[1] / codes.shape[1]
        return dcn_loss(inputs, drawn, codes, self.centers[self.assigned[rows]], weight)

    def after_step(self, views: Views, rows: Tensor) -> None:
        with mixed_precision(views.on_pixels):
            codes = self.codes(views.draw(rows, "plain"))
        self.assigned[rows], self.centers, self.counts = updated_centers(
            codes, self.centers, self.counts
        )

    def labels(self, views: Views) -> Tensor:
        """A full k-means on the codes, which also replaces the centers."""
        codes = self.outputs(self.codes, views).cpu().numpy()
        found = kmeans(codes, self.n_clusters, KMEANS_STARTS, drawn_seed())
        self.centers.copy_(leaders(torch.from_numpy(found.cluster_centers_)))
        return self.assigned.copy_(leaders(torch.from_numpy(found.labels_)))
