"""Whether two files hold the same picture: align them, then look for any difference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import cv2
import numpy as np
from PIL import Image

from covey.ops.images.alignment import (
    LEAST_AREA,
    OUTLINE_SIDE,
    WHOLE,
    gray,
    refined,
    rough_window,
    turned,
)
from covey.ops.images.differences import ROUNDING, excess, is_jpeg, quantizer_steps, saved_like
from covey.ops.images.outline import LEAST_SIDE, Outline

MOST_PIXELS = 4_000_000  # A larger picture is compared at this size, to bound time and memory.
LEAST_TO_ALIGN = 32  # In fewer pixels a side, a little zoom turns one digit into another.
# In a tiny picture a few pixels are the content, and shrinking or coarse saving can wipe them out.
TINY_PIXELS, LEAST_RESIZED_PIXELS = 48**2, 32**2
FINE_STEP = 4  # A JPEG of quality 85.
ALIGNING_PIXELS = 400**2  # A fiftieth of a pixel at this size is exact enough at any.
# Most pairs differ at a glance, which spares decoding them whole. It allows twice the difference.
GLANCE_PIXELS, GLANCE_EXCESS = 128**2, 2
SLACK = 1.0  # Pixels by which a copy's edges may stray, since sizes are rounded.
# The share of their variance in which outlines may differ, before and after they are aligned.
# These only save work: copies stay far below them.
ROUGHLY_ALIKE, ALIKE = 0.15, 0.04
LEAST_VARIANCE = 25  # Added to that variance, since a plain picture has none.
MOST_OUTLINE_ERROR = 16  # In levels of 255, at any one place.
# On a plain ground, a large disc is also a crop of a small one, and an oval a squashed one. To
# count as either, a picture must have detail in this share of its parts. Nearly all photos do.
LEAST_DETAIL = 0.35
MOST_SQUASH = 2  # Data sets make squares of wide frames.
# These skip pixels, so no smooth kernel comes near them. The first is OpenCV's default.
CRUDE_KERNELS = (cv2.INTER_LINEAR, cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT)


class Verdict(IntEnum):
    DIFFERENT = 0
    COPY = 1  # The second picture is the first, or a slight crop of it.
    BETTER = 2  # The first is a slight crop of the second, or a coarser file of its size.


@dataclass(frozen=True)
class Picture:
    """`pixels(n)` gives the upright picture, with a short side of `n` or more if it has that."""

    size: np.ndarray  # Upright width and height.
    outline: np.ndarray
    steps: np.ndarray
    jpeg: bytes | None  # The file, if it is a tiny JPEG.
    is_jpeg: bool
    pixels: Callable[[int], np.ndarray]
    turn: int = 0

    @classmethod
    def of(
        cls,
        data: bytes,
        size: tuple[int, int],
        pixels: Callable[[int], np.ndarray],
        known: Outline | None,
    ) -> Picture:
        """`size` is as stored, which may be on its side."""
        outline, is_wide = known or Outline.of(pixels(LEAST_SIDE))
        upright = sorted(size, reverse=is_wide)
        jpeg = data if is_jpeg(data) and size[0] * size[1] < TINY_PIXELS else None
        return cls(np.array(upright), outline, quantizer_steps(data), jpeg, is_jpeg(data), pixels)

    def all_pixels(self) -> np.ndarray:
        return self.pixels(self.size.min())

    def turned(self, turn: int) -> Picture:
        size = self.size[::-1] if turn & 4 else self.size
        outline = turned(self.outline, turn)
        return replace(
            self,
            size=size,
            outline=outline,
            turn=turn,
            pixels=lambda n: turned(self.pixels(n), turn),
        )


def compare(first: Picture, second: Picture) -> Verdict:
    verdict = _overlaid(first, second)
    return verdict if verdict and _hides_nothing(first, second) else Verdict.DIFFERENT


def _overlaid(first: Picture, second: Picture) -> Verdict:
    changes = first.outline - np.stack([turned(second.outline, turn) for turn in range(8)])
    turn = int(np.square(changes).sum(axis=(1, 2)).argmin())
    is_alike = _is_alike(first, second, cv2.GaussianBlur(changes[turn], (0, 0), 1.5))
    whole = _Overlay(first, second.turned(turn), WHOLE)
    if is_alike and whole.matches_at_a_glance() and whole.matches():
        return Verdict.BETTER if _is_finer(whole.inner, first) else Verdict.COPY
    if max(first.size.min(), second.size.min()) < LEAST_TO_ALIGN:
        return Verdict.DIFFERENT
    for outer, inner, verdict in (first, second, Verdict.COPY), (second, first, Verdict.BETTER):
        if (overlay := _aligned(outer, inner)) and overlay.matches():
            return Verdict.COPY if overlay.is_whole() else verdict
        if overlay and overlay.is_whole():
            break
    return Verdict.DIFFERENT


def _hides_nothing(first: Picture, second: Picture) -> bool:
    """Whether the worse of two files that look the same has the detail to show a difference."""
    small, large = sorted((first, second), key=lambda each: (each.size.prod(), -each.steps[0]))
    if small.size.prod() >= TINY_PIXELS:
        return True
    if small.size.prod() < min(large.size.prod(), LEAST_RESIZED_PIXELS):
        return False
    if small.steps[0] <= FINE_STEP:
        return True
    # A coarse one must be just what the other is, or becomes when it is saved that way.
    wanted = small.all_pixels()
    tries = [turned(large.all_pixels(), turn) for turn in range(8)]
    tries = [each for each in tries if each.shape == wanted.shape]
    tries += [saved_like(each, small.jpeg) for each in tries if small.jpeg]
    return any(cv2.absdiff(each, wanted).max() <= ROUNDING for each in tries)


def _is_finer(picture: Picture, other: Picture) -> bool:
    """Of two whole pictures, turned alike. Bytes mislead, as a screenshot's JPEG is the larger."""
    if picture.size.prod() < other.size.prod():
        return False
    if picture.is_jpeg and other.is_jpeg:  # Only JPEGs say how coarse they are.
        return bool(picture.steps[0] < other.steps[0])
    if (picture.size != other.size).any() or picture.steps.any() == other.steps.any():
        return False
    # The lossless one is the source, unless it is merely the lossy one decoded.
    levels = (cv2.cvtColor(each.all_pixels(), cv2.COLOR_RGB2GRAY) for each in (picture, other))
    is_decoded = cv2.absdiff(next(levels), next(levels)).max() <= ROUNDING
    return bool(picture.steps.any() == is_decoded)


def _aligned(outer: Picture, inner: Picture) -> _Overlay | None:
    """`inner` in its place on `outer`, if it may be all or most of that."""
    shapes = [np.divide(*size / outer.size) for size in (inner.size, inner.size[::-1])]
    error, turn, window = rough_window(outer.outline, inner.outline, shapes)
    if error > ROUGHLY_ALIKE * _variance(outer, inner):
        return None
    inner = inner.turned(turn)
    for side in (OUTLINE_SIDE // 2, OUTLINE_SIDE):
        outlines = (cv2.resize(each.outline, (side, side)) for each in (outer, inner))
        window, errors = refined(next(outlines), next(outlines), window)
        if not _is_slight_crop(window, slack=1 / side):
            return None
    is_unmoved = np.abs(window - WHOLE).max() < 0.25 / OUTLINE_SIDE
    was_compared = is_unmoved and not turn and (outer.size == inner.size).all()
    if was_compared or not _is_alike(outer, inner, errors):
        return None
    overlay = _Overlay(outer, inner, window)
    if overlay.is_large():
        overlay = replace(overlay, window=overlay.at_a_glance().made_exact().window)
        if not overlay.matches_at_a_glance():
            return None
    overlay = overlay.made_exact()
    is_crop = _is_slight_crop(overlay.window, SLACK / overlay.size.min())
    is_placed = overlay.is_whole() or (is_crop and _detail(inner.outline) >= LEAST_DETAIL)
    return overlay if is_placed else None


@dataclass(frozen=True)
class _Overlay:
    """`inner`, already turned, lies in `window` of `outer`."""

    outer: Picture
    inner: Picture
    window: np.ndarray
    most_pixels: int = MOST_PIXELS

    @property
    def spans(self) -> np.ndarray:
        return (self.window[2:] - self.window[:2]).clip(LEAST_AREA / 2)

    @property
    def size(self) -> np.ndarray:
        """The most pixels that both have for the window."""
        shown = self.outer.size * self.spans
        size = np.where(shown < self.inner.size - SLACK, shown, self.inner.size)
        return (
            np.maximum(1, size * min(1, (self.most_pixels / size.prod()) ** 0.5))
            .round()
            .astype(int)
        )

    def is_whole(self) -> bool:
        return bool(np.abs(self.window - WHOLE).max() <= SLACK / self.size.min())

    def made_exact(self) -> _Overlay:
        # On the very pixels to be compared: a JPEG's last row and column shift with its scale.
        outer, inner = self._pixels()
        size = np.maximum(8, self.size * min(1, (ALIGNING_PIXELS / self.size.prod()) ** 0.5))
        levels = gray(outer, size / self.spans), gray(inner, size)
        return replace(self, window=refined(*levels, self.window)[0])

    def is_large(self) -> bool:
        return bool(self.size.prod() > 16 * GLANCE_PIXELS)

    def at_a_glance(self) -> _Overlay:
        return replace(self, most_pixels=GLANCE_PIXELS)

    def matches_at_a_glance(self) -> bool:
        return not self.is_large() or self.at_a_glance()._excess(resized=True) <= GLANCE_EXCESS

    def matches(self) -> bool:
        if not self._is_in_shape():
            return False
        resized = self.window is not WHOLE or bool((self.outer.size != self.inner.size).any())
        if self._excess(resized=resized) <= 1:
            return True
        return resized and self.window is WHOLE and self._matches_crudely_resized()

    def _is_in_shape(self) -> bool:
        scales = self.outer.size * self.spans / self.inner.size
        squash = scales.max() / scales.min()
        is_rounding = squash <= 1 + 2 * SLACK / self.size.min()
        return is_rounding or (
            squash <= MOST_SQUASH and _detail(self.inner.outline) >= LEAST_DETAIL
        )

    def _excess(self, *, resized: bool) -> float:
        outer, inner = self._pixels()
        shown = np.ceil(self.spans * outer.shape[1::-1] + SLACK * (self.window is not WHOLE))
        size = np.min([self.size, inner.shape[1::-1], shown], axis=0).astype(int)
        pair = _resized(outer, size, self.window), _resized(inner, size, WHOLE)
        in_place = not (resized or self.inner.turn)
        return excess(*pair, self._steps(), resized=resized, in_place=in_place)

    def _steps(self) -> np.ndarray:
        # A file that is shrunk by more than half loses its faults with its pixels.
        faults = [
            each.steps * min(1, 2 * (self.size.prod() / each.size.prod()) ** 0.5)
            for each in (self.outer, self.inner)
        ]
        return np.max(faults, axis=0)

    def _matches_crudely_resized(self) -> bool:
        small, large = sorted((self.outer, self.inner), key=lambda each: each.size.prod())
        if large.size.prod() > MOST_PIXELS:
            return False
        wanted, pixels = small.all_pixels(), large.all_pixels()
        tries = (cv2.resize(pixels, wanted.shape[1::-1], interpolation=k) for k in CRUDE_KERNELS)
        return any(excess(wanted, each, self._steps(), resized=False) <= 1 for each in tries)

    def _pixels(self) -> list[np.ndarray]:
        """No more than the comparison can use."""
        # A JPEG that is decoded small is averaged crudely, so leave room to resample if cheap.
        side = self.size.min() * (2 if 4 * self.size.prod() < MOST_PIXELS else 0.75)
        return [each.pixels(int(side)) for each in (self.outer, self.inner)]


def _variance(first: Picture, second: Picture) -> float:
    return float(first.outline.var() + second.outline.var()) / 2 + LEAST_VARIANCE


def _is_alike(first: Picture, second: Picture, errors: np.ndarray) -> bool:
    """Whether their outlines, which differ by `errors`, are worth a closer look."""
    # The faults of a small file are not averaged away in its outline.
    roughness = max(1, 2 * OUTLINE_SIDE / min(*first.size, *second.size))
    is_close = np.abs(errors).max() <= MOST_OUTLINE_ERROR * roughness
    return bool(is_close and np.square(errors).mean() <= ALIKE * _variance(first, second))


def _is_slight_crop(window: np.ndarray, slack: float) -> bool:
    spans = window[2:] - window[:2]
    is_inside = window.min() >= -slack and window.max() <= 1 + slack
    return bool(is_inside and spans.min() > 0 and spans.prod() >= LEAST_AREA - slack)


def _detail(outline: np.ndarray) -> float:
    """The share of its parts that are not plain, a gradient, or a level or upright edge."""
    bends = np.abs(cv2.Sobel(outline, -1, 1, 1)).reshape(OUTLINE_SIDE // 4, 4, -1, 4)
    return float((bends.max(axis=(1, 3)) > 4).mean())


def _resized(pixels: np.ndarray, size: np.ndarray, window: np.ndarray) -> np.ndarray:
    if window is WHOLE and (size == pixels.shape[1::-1]).all():
        return pixels
    box = window * np.tile(pixels.shape[1::-1], 2)
    if margin := int(np.ceil(max(0, -box.min(), *(box[2:] - pixels.shape[1::-1])))):
        pixels = np.pad(pixels, [(margin, margin), (margin, margin), (0, 0)], mode="edge")
    image = Image.fromarray(pixels)
    return np.asarray(image.resize(tuple(size), Image.Resampling.BICUBIC, tuple(box + margin)))
