"""Random changes to whole batches of pixels, on whichever device holds them.

Pixels run from 0 to 1 and have shape (batch, 3, side, side). Each image gets its own draw.
"""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Augmentation:
    """The kinds of view, less the changes that would destroy what the user cares about."""

    keep_color: bool = False
    keep_orientation: bool = False

    def weak(self, pixels: Tensor) -> Tensor:
        return self._warp(pixels, area=0.8)

    def contrastive(self, pixels: Tensor) -> Tensor:
        """SimCLR's crop, flip, color jitter and gray. A tiny image cannot spare much of itself."""
        if pixels.shape[-1] <= 16:
            return self._recolor(self._warp(pixels, area=0.7, shift=0.1, degrees=12), 0.4)
        return self._recolor(self._warp(pixels, area=0.3), 0.4)

    def strong(self, pixels: Tensor) -> Tensor:
        """In the spirit of FixMatch's RandAugment and cutout, as one warp and one color map."""
        return _cut_out(self._recolor(self._warp(pixels, area=0.5, degrees=20), 0.5))

    def small(self, pixels: Tensor) -> Tensor:
        """One of SwAV's extra crops: a small part of the image, at half the side."""
        return self._recolor(self._warp(pixels, area=0.15, most=0.4, shrink=2), 0.4)

    def _warp(
        self,
        pixels: Tensor,
        area: float,
        shift: float = 0,
        degrees: float = 0,
        most: float = 1,
        shrink: int = 1,
    ) -> Tensor:
        """Crop to between `area` and `most` of the image, turn, flip, and resize."""
        side = _uniform(pixels, area, most).sqrt()
        stretch = _uniform(pixels, -0.144, 0.144).exp()  # Aspect ratios from 3:4 to 4:3.
        width, height = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
        x = _uniform(pixels, -1, 1) * (1 - width + shift)
        y = _uniform(pixels, -1, 1) * (1 - height + shift)
        if not self.keep_orientation:
            width = torch.where(_uniform(pixels, 0, 1) < 0.5, -width, width)
        angle = _uniform(pixels, -1, 1) * math.radians(degrees)
        cos, sin = angle.cos(), angle.sin()
        theta = torch.stack([width * cos, -height * sin, x, width * sin, height * cos, y], dim=1)
        shape = [*pixels.shape[:2], *(length // shrink for length in pixels.shape[2:])]
        grid = F.affine_grid(theta.view(-1, 2, 3), shape, align_corners=False)
        return F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)

    def _recolor(self, pixels: Tensor, strength: float) -> Tensor:
        """Brightness, contrast, saturation and hue are all linear, so one matrix applies them."""
        jittered = _uniform(pixels, 0, 1) < 0.8

        def factor(spread: float) -> Tensor:
            return (_uniform(pixels, -spread, spread) * jittered).view(-1, 1, 1)

        brightness, contrast = 1 + factor(strength), 1 + factor(strength)
        identity = torch.eye(3, device=pixels.device)
        gray = _to_gray(pixels.device)
        color = identity
        if not self.keep_color:
            saturation = (1 + factor(strength)) * (_uniform(pixels, 0, 1) > 0.2).view(-1, 1, 1)
            hue = 2 * math.pi * factor(strength / 4)
            quarter_turn = (identity.roll(1, 0) - identity.roll(1, 1)) / math.sqrt(3)
            turned = hue.cos() * identity + hue.sin() * quarter_turn
            color = gray + saturation * (identity - gray) @ turned
        flat = pixels.flatten(2)
        offset = brightness * (1 - contrast) * (gray @ flat.mean(dim=2, keepdim=True))
        return offset.baddbmm(brightness * contrast * color, flat).clamp_(0, 1).view_as(pixels)


@functools.cache
def _to_gray(device: torch.device) -> Tensor:
    """Kept, since a copy from the host would make a GPU finish its queue at every step."""
    return torch.tensor(LUMA, device=device).expand(3, 3)


def _uniform(pixels: Tensor, low: float, high: float) -> Tensor:
    return pixels.new_empty(len(pixels)).uniform_(low, high)


def _cut_out(pixels: Tensor) -> Tensor:
    """Paint a gray square of up to half the side."""
    position = torch.linspace(0, 1, pixels.shape[-1], device=pixels.device)
    reach = _uniform(pixels, 0, 0.25)[:, None]
    rows = (position - _uniform(pixels, 0, 1)[:, None]).abs() < reach
    columns = (position - _uniform(pixels, 0, 1)[:, None]).abs() < reach
    return pixels.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0.5)
