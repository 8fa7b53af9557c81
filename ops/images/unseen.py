"""What a file holds that its 8-bit picture does not show. Copies must agree in that too."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from covey.ops.images.decode import FORMATS, of_samples
from covey.ops.images.differences import is_jpeg
from covey.ops.images.samples import SENSOR_BITS, Samples

USUAL_RANGES = {(0, 1), *((0, 2**bits - 1) for bits in SENSOR_BITS)}
SAME_RANGE = 0.01  # Of its span. A crop or a resize moves the ends a little.


@dataclass(frozen=True)
class Values:
    """A deep file's own. Each file is scaled by itself, so other values can look the same."""

    shown_range: tuple[float, float]
    pixel_count: int
    checksums: frozenset[int]  # Alike in any turn.
    has_other_bands: bool

    @classmethod
    def of(cls, samples: Samples) -> Values:
        bits = samples.colors.view(f"u{samples.colors.itemsize}")
        sums = (bits.sum(axis, np.uint64) for axis in (0, 1))
        checksums = frozenset(hash(way.tobytes()) for each in sums for way in (each, each[::-1]))
        return cls(samples.shown_range(), bits[..., 0].size, checksums, samples.has_other_bands)


@dataclass(frozen=True)
class Unseen:
    has_more: bool  # Frames, pages or bands besides those that are decoded.
    has_alpha: bool = False
    values: Values | None = None

    @classmethod
    def of(cls, data: bytes) -> Unseen:
        try:
            image = Image.open(io.BytesIO(data), formats=FORMATS)
            if not is_jpeg(data) and getattr(image, "is_animated", False):
                return cls(has_more=True)
        except Exception:  # Pillow refuses TIFFs of many bands, and raises nearly every type.
            return cls(has_more=True)
        values = of_samples(data, Values.of)
        return cls(bool(values and values.has_other_bands), image.has_transparency_data, values)

    def agrees_with(self, other: Unseen) -> bool:
        if self.has_more or other.has_more:
            return False
        own, others = self.values, other.values
        if not own or not others:
            return all(each.shown_range in USUAL_RANGES for each in (own, others) if each)
        if own.pixel_count == others.pixel_count:
            return own.checksums == others.checksums
        gaps = np.abs(np.subtract(own.shown_range, others.shown_range))
        return bool(gaps.max() <= SAME_RANGE * np.ptp(own.shown_range))
