"""Rewriting a transformer for export, so that ONNX Runtime does less for the same vectors."""

import copy
from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.encoders.networks import Backbone, Resized

OPSET = 23  # The first with an operator for attention.


def with_shortcuts(backbone: Backbone) -> Backbone:
    backbone = copy.deepcopy(backbone)
    modules: list[tuple[str, Any]] = list(backbone.named_modules())
    for name, module in modules:
        if isinstance(module, Resized):
            backbone.set_submodule(name, ResizedByProducts(module, backbone.spec.image_size))
        elif _is_plain(module):
            module.attn = FusedAttention(module.attn)
    for _, module in modules:
        if _reads_first_token(module):
            module.blocks[-1] = FirstTokenBlock(module.blocks[-1])
    return backbone


class ResizedByProducts(nn.Module):
    """ONNX Runtime's own bicubic resizing would take an eighth of the default encoder's time."""

    weights: Tensor

    def __init__(self, resized: Resized, side: int) -> None:
        super().__init__()
        rows = F.interpolate(torch.eye(side)[None, None], (resized.side, side), mode=resized.MODE)
        self.register_buffer("weights", rows[0, 0])

    def forward(self, pixels: Tensor) -> Tensor:
        # A product with its constant on the left is not cut to 8 bits.
        return (self.weights @ (self.weights @ pixels).mT).mT


class FusedAttention(nn.Module):
    """One operator, where timm's becomes a dozen that mostly move values about."""

    def __init__(self, attention: Attention) -> None:
        super().__init__()
        self.qkv, self.proj, self.heads = attention.qkv, attention.proj, attention.num_heads

    def forward(self, tokens: Tensor, first: int | None = None, **_: Any) -> Tensor:
        queries, keys, values = self.qkv(tokens).chunk(3, dim=-1)
        attended = torch.onnx.ops.attention(
            queries[:, :first], keys, values, q_num_heads=self.heads, kv_num_heads=self.heads
        )
        return self.proj(attended[0])


class FirstTokenBlock(nn.Module):
    """A last block that computes only the token that is read."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        token = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens), first=1))
        return token + block.ls2(block.mlp(block.norm2(token)))


def _is_plain(block: Any) -> bool:
    """Whether its attention has no parts but the two linear layers."""
    if type(block) is not Block or type(block.attn) is not Attention:
        return False
    parts = block.attn.named_children()
    idle = nn.Identity | nn.Dropout
    return {name for name, part in parts if not isinstance(part, idle)} == {"qkv", "proj"}


def _reads_first_token(network: Any) -> bool:
    return (
        type(network) is VisionTransformer
        and network.global_pool == "token"
        and isinstance(getattr(network.blocks[-1], "attn", None), FusedAttention)
    )
