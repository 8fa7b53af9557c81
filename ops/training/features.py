"""Reading a network's inner layers."""

from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.training.sharing import gathered

SHALLOW_SIDE = 4


def shallow_and_deep(backbone: nn.Module, batch: Tensor) -> tuple[Tensor, Tensor]:
    """An early feature map, pooled small, and the vector. Where there is no such map, as in a
    transformer or on cached vectors, the vector stands in for a map of one position."""
    norms = [
        layer
        for layer in backbone.modules()
        if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm)
    ]
    if len(norms) < 2:
        vectors = backbone(batch)
        return vectors[:, :, None, None].float(), vectors
    maps: list[Tensor] = []
    with norms[1].register_forward_hook(lambda layer, inputs, output: maps.append(output.relu())):
        vectors = backbone(batch)
    return gathered(F.adaptive_avg_pool2d(maps[0], SHALLOW_SIDE).float(), len(batch)), vectors
