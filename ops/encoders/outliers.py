"""Rewriting a transformer so that 8 bits harm it less. What it computes stays the same."""

from typing import Any

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

HUGE = 6  # Times the usual channel's peak. One scale serves all channels, so the rest lose bits.
CHANNELS_APART = 32


class WithChannelsApart(nn.Module):
    """A linear layer as two products, so that a few channels can stay in float32."""

    channels: Tensor
    weight: Tensor
    others: Tensor

    def __init__(self, layer: nn.Linear, channels: Tensor) -> None:
        super().__init__()
        self.layer = layer
        self.register_buffer("channels", channels)
        self.register_buffer("weight", layer.weight[:, channels].T.clone())
        self.register_buffer("others", torch.ones(layer.in_features).index_fill(0, channels, 0))
        layer.weight.mul_(self.others)

    def forward(self, values: Tensor) -> Tensor:
        apart = values.index_select(-1, self.channels) @ self.weight
        return self.layer(values * self.others) + apart


@torch.no_grad()
def tame_outliers(network: nn.Module, batch: Tensor) -> None:
    """Changes `network` in place, by how large its layers' inputs get on `batch`."""
    peaks = _input_peaks(network, batch)
    blocks: list[Any] = [module for module in network.modules() if type(module) is Block]
    for block in blocks:
        _share_range(block.norm1, block.attn.qkv, peaks[block.attn.qkv])
        _share_range(block.norm2, block.mlp.fc1, peaks[block.mlp.fc1])
        if (peak := peaks[block.mlp.fc2]).max() > HUGE * peak.median():
            block.mlp.fc2 = WithChannelsApart(block.mlp.fc2, peak.topk(CHANNELS_APART).indices)


def _share_range(norm: nn.Module, layer: nn.Linear, peak: Tensor) -> None:
    """SmoothQuant (Xiao et al., 2023): weights take over half of each channel's range."""
    if isinstance(norm, nn.LayerNorm) and norm.bias is not None:
        scale = (peak.clamp(min=1e-5) / layer.weight.abs().amax(dim=0).clamp(min=1e-5)).sqrt()
        scale /= scale.median()
        layer.weight.mul_(scale)
        norm.weight.div_(scale)
        norm.bias.div_(scale)


def _input_peaks(network: nn.Module, batch: Tensor) -> dict[nn.Module, Tensor]:
    peaks = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[layer] = inputs[0].abs().flatten(end_dim=-2).amax(dim=0)

    layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    network(batch)
    for hook in hooks:
        hook.remove()
    return peaks
