"""Heads and spaces as PyTorch layers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.clustering.head import SHARPNESS, Head
from covey.ops.clustering.space import Space
from covey.ops.joined import LOOK, MEANING


class LinearHeads(nn.Module):
    """Several heads of one size as one product. Logits have shape (batch, heads, clusters)."""

    def __init__(self, heads: list[Head]) -> None:
        super().__init__()
        self.shape = (len(heads), len(heads[0]))
        # Held near unit length, so that one learning rate suits every space.
        weight = np.concatenate([head.weight for head in heads]) / SHARPNESS
        bias = np.concatenate([head.bias for head in heads]) / SHARPNESS
        self.weight, self.bias = (nn.Parameter(torch.tensor(x).float()) for x in (weight, bias))

    def forward(self, points: Tensor) -> Tensor:
        with torch.autocast(points.device.type, enabled=False):
            logits = F.linear(points.float(), self.weight, self.bias)
        return SHARPNESS * logits.unflatten(1, self.shape)

    def heads(self) -> list[Head]:
        weights, biases = (
            (SHARPNESS * value.detach()).unflatten(0, self.shape).cpu().numpy()
            for value in (self.weight, self.bias)
        )
        return [Head(weight, bias) for weight, bias in zip(weights, biases, strict=True)]


class FixedSpace(nn.Module):
    """`Space.points`, for gradients to pass through to a network."""

    mean: Tensor
    projection: Tensor
    height: Tensor

    def __init__(self, space: Space, length: float = 1.0) -> None:
        super().__init__()
        self.length, projection = length, space.projection
        if space.weighing is not None:
            projection = np.r_[projection[LOOK], space.weighing @ projection[MEANING]]
        height = np.empty(0, np.float32) if space.height is None else space.height
        for name, value in {"mean": space.mean, "projection": projection, "height": height}.items():
            self.register_buffer(name, torch.tensor(value), persistent=False)

    def forward(self, vectors: Tensor) -> Tensor:
        with torch.autocast(vectors.device.type, enabled=False):
            stretched = (F.normalize(vectors.float()) - self.mean) @ self.projection
            lifted = torch.cat([stretched, self.height.expand(len(vectors), -1)], dim=1)
            return self.length * F.normalize(lifted)
