"""From measured values of any depth to 8 bits that show what is in them."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

SENSOR_BITS = (8, 10, 12, 14, 16)
OVERSHOOT = 0.1  # Resampling leaves floats this far outside 0 to 1.
# A picture keeps its brightness if it spans this much of its usual range, and reaches this high.
LEAST_SPAN, LEAST_REACH = 0.25, 0.5
SPECK_SHARE = 2e-4  # Of the area: a cosmic ray or a grain of dust, but no subject.
# A picture of fewer values is a mask. They are far apart anyway, so a fill must be much farther.
MASK_LEVELS, MASK_GAP = 16, 16
MOST_BLOCKS = 2**16  # That are looked at to find the range.
VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Samples:
    """An image's values as its file holds them."""

    colors: np.ndarray  # Height, width, and one to three bands.
    alpha: np.ndarray | None = None
    is_premultiplied: bool = False
    white_is_zero: bool = False
    no_data: float | None = None
    has_other_bands: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> Samples:
        """From gray or RGB, with or without alpha."""
        values = np.atleast_3d(values)
        return cls(values[..., :-1], values[..., -1]) if values.shape[2] in (2, 4) else cls(values)

    def shown_range(self) -> tuple[float, float]:
        return (0.0, 255.0) if self.colors.dtype == np.uint8 else _shown_range(self._blocks())

    def picture(self) -> Image.Image:
        """The bands share one scale, which keeps their colors."""
        colors, alpha = self.colors, self.alpha
        black, white = self.shown_range()
        if self.white_is_zero:
            black, white = white, black
        bands = [self._scaled(band, black, white) for band in np.moveaxis(colors, 2, 0)]
        if len(bands) == 1 and alpha is None:
            return bands[0]
        bands += bands[-1:] * (3 - len(bands))
        if alpha is None:
            return Image.merge("RGB", bands)
        opaque = _usual_top(np.nanmax(alpha, keepdims=True).astype(float))
        bands.append(Samples(alpha)._scaled(alpha, 0, opaque))
        return Image.merge("RGBa" if self.is_premultiplied else "RGBA", bands).convert("RGBA")

    def _measured(self, values: np.ndarray) -> np.ndarray:
        """As floats, with NaN for no data."""
        with np.errstate(over="ignore", invalid="ignore"):
            is_missing = ~np.isfinite(values)
            if self.no_data is not None:
                is_missing |= values == self.no_data
            return np.where(is_missing, np.nan, values.astype(float))

    def _blocks(self) -> np.ndarray:
        """Blocks of 2 x 2 pixels from all over the picture, with a row for each corner."""
        height, width = self.colors.shape[:2]
        step = max(2, math.isqrt(height * width // MOST_BLOCKS))
        rows, columns = np.arange(0, height, step)[:, None], np.arange(0, width, step)
        corners = [((rows + y) % height, (columns + x) % width) for y in (0, 1) for x in (0, 1)]
        blocks = self._measured(np.stack([self.colors[corner] for corner in corners]))
        if self.alpha is not None:
            blocks[np.stack([self.alpha[corner] for corner in corners]) == 0] = np.nan
        return blocks.reshape(4, -1)

    def _scaled(self, band: np.ndarray, black: float, white: float) -> Image.Image:
        levels = np.empty(band.shape, np.uint8)
        step = max(1, VALUES_AT_ONCE // band.shape[1])
        for top in range(0, len(band), step):
            values = self._measured(band[top : top + step]).clip(
                min(black, white), max(black, white)
            )
            values -= black
            values *= 255 / (white - black)
            levels[top : top + step] = np.fmax(values, 0).round()  # No data is black.
        return Image.fromarray(levels)


def _shown_range(blocks: np.ndarray) -> tuple[float, float]:
    """The values to show as black and as white."""
    blocks = _without_fill(blocks)
    values = blocks[~np.isnan(blocks)]
    if not values.size:
        return 0, 1
    low, high = _without_specks(blocks)
    top = _usual_top(values[(low <= values) & (values <= high)])
    is_inside = low >= (-OVERSHOOT if top == 1 else 0)
    is_used = high - low >= LEAST_SPAN * top and high >= LEAST_REACH * top
    return (0, top) if low == high or (is_inside and is_used) else (low, high)


def _usual_top(values: np.ndarray) -> float:
    """The end of the smallest usual range that holds the values: sensors put 12 bits in 16."""
    high = float(values.max())
    if high <= 1 + OVERSHOOT:
        return 1
    if high < 2**16 and (values == values.round()).all():
        return next(2**bits - 1 for bits in SENSOR_BITS if high < 2**bits)
    return high


def _without_fill(blocks: np.ndarray) -> np.ndarray:
    """A first or last value such as -9999, farther from the rest than they span, is no measure."""
    levels = np.unique(blocks[~np.isnan(blocks)]).tolist()
    if len(levels) < 4:  # The rest would span nothing.
        return blocks
    first, last = levels[0], levels[-1]
    low, high = _without_specks(np.where((first < blocks) & (blocks < last), blocks, np.nan))
    gap = (high - low) * (MASK_GAP if len(levels) < MASK_LEVELS else 1)
    fills = [end for end in (first, last) if not low - gap <= end <= high + gap]
    return np.where(np.isin(blocks, fills), np.nan, blocks)


def _without_specks(blocks: np.ndarray) -> tuple[float, float]:
    """The least and greatest values, but for hot and dead pixels. Those fill no block."""
    values = blocks[~np.isnan(blocks)]
    whole = blocks[:, ~np.isnan(blocks).any(axis=0)]
    if whole.size:
        low = float(np.quantile(whole.max(axis=0), SPECK_SHARE, method="higher"))
        high = float(np.quantile(whole.min(axis=0), 1 - SPECK_SHARE, method="lower"))
        if low < high:  # Fine detail fills no block either, but stays near the rest.
            reach = (high - low) / 2
            values = values[(low - reach <= values) & (values <= high + reach)]
    return float(values.min()), float(values.max())
