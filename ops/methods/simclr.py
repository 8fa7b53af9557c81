"""SimCLR (Chen, Kornblith, Norouzi and Hinton, 2020): two views of an image should match."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.training.loop import Method
from covey.ops.training.views import Views


def nt_xent(first: Tensor, second: Tensor, temperature: float, *, symmetric: bool = True) -> Tensor:
    """Each view must pick out its partner among all the other views.

    Both inputs have shape (batch, features), and row i of each shows the same image.
    Unless `symmetric`, only the first views do the picking, as in SCAN's code.
    """
    with torch.autocast(first.device.type, enabled=False):
        views = torch.cat([first, second])
        views = F.normalize(views.to(torch.promote_types(views.dtype, torch.float32)))
        logits = (views @ views.T / temperature).fill_diagonal_(-torch.inf)
        partners = torch.arange(len(views), device=views.device).roll(len(first))
        counted = len(views) if symmetric else len(first)
        return F.cross_entropy(logits[:counted], partners[:counted])


class SimCLR(Method):
    def __init__(self, backbone: nn.Module, dimensions: int, temperature: float) -> None:
        super().__init__(backbone)
        self.temperature = temperature
        self.projection = nn.Sequential(
            nn.Linear(dimensions, dimensions), nn.ReLU(), nn.Linear(dimensions, 128)
        )

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        first, second = self.projection(
            self.backbone(views.draw(rows.repeat(2), "contrastive"))
        ).chunk(2)
        return {"loss": nt_xent(first, second, self.temperature)}
