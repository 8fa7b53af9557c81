"""The autoencoder that DEC and DCN start from, and its optional layer-wise pretraining."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.training.loop import Method
from covey.ops.training.views import Views

TARGET_SIDE = 16
DROPOUT = 0.2


def reconstruction_target(views: Views, rows: Tensor) -> Tensor:
    """The plain view as one row each. A dense decoder can draw only a small image."""
    plain = views.draw(rows, "plain")
    if not views.on_pixels:
        return plain
    small = F.adaptive_avg_pool2d(plain, TARGET_SIDE).flatten(1)
    # Else most of the squared error is brightness, and so are the clusters.
    return F.rms_norm(small, small.shape[1:], eps=1e-4)


def training_view(views: Views, rows: Tensor) -> Tensor:
    """The papers change nothing, but a convolutional network then learns only to copy."""
    return views.draw(rows, "contrastive" if views.on_pixels else "plain")


def squared_distance(first: Tensor, second: Tensor) -> Tensor:
    """Summed over the values of a row, and averaged over rows."""
    return (first - second).square().sum(dim=1).mean()


class Autoencoder(Method):
    """`widths` end with the code's. ReLU follows each layer but the code and the reconstruction."""

    def __init__(self, backbone: nn.Module, dimensions: int, outputs: int, widths: list[int]):
        super().__init__(backbone)
        self.encoder = nn.Sequential(
            *(
                _layer(before, after, is_linear=depth == len(widths) - 1)
                for depth, (before, after) in enumerate(itertools.pairwise([dimensions, *widths]))
            )
        )
        self.decoder = nn.Sequential(
            *(
                _layer(before, after, is_linear=depth == len(widths) - 1)
                for depth, (before, after) in enumerate(
                    itertools.pairwise([*reversed(widths), outputs])
                )
            )
        )

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        drawn = self.decoder(self.encoder(self.backbone(training_view(views, rows))))
        return {"loss": F.mse_loss(drawn.float(), reconstruction_target(views, rows))}


class LayerPair(Method):
    """One layer and its mirror, learning to restore their input through dropout."""

    def __init__(self, whole: Autoencoder, depth: int) -> None:
        super().__init__(whole.backbone)
        self.before, self.is_first = whole.encoder[:depth], depth == 0
        self.encoder, self.decoder = whole.encoder[depth], whole.decoder[-1 - depth]

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        with torch.set_grad_enabled(self.is_first):
            inputs = self.before(self.backbone(training_view(views, rows)))
        target = reconstruction_target(views, rows) if self.is_first else inputs.float()
        hidden = self.encoder(inputs if self.is_first else F.dropout(inputs, DROPOUT))
        return {"loss": F.mse_loss(self.decoder(F.dropout(hidden, DROPOUT)).float(), target)}


def _layer(before: int, after: int, *, is_linear: bool) -> nn.Module:
    linear = nn.Linear(before, after)
    return linear if is_linear else nn.Sequential(linear, nn.ReLU())
