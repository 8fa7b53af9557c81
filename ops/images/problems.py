"""Which pictures are blank, tiny, dark, overexposed or blurry, beside the rest of a collection."""

import math

import numpy as np
import pandas as pd
from PIL import Image

from covey.ops.images.decode import without_excess

# A picture has a measure for each, which is lower the worse it is. The first that applies names it.
PROBLEMS = ("blank", "tiny", "dark", "overexposed", "blurry")
OVEREXPOSED = PROBLEMS.index("overexposed")
# Whatever its collection is like, a picture that measures more does not have the problem.
ALWAYS_ENOUGH = np.array([12, 140, 100, 80, 0.4])
# It must also measure under this share of the collection's lower quartile. For `blank` it is of the
# upper one, since half of all pages may be blank backs.
MUCH_WORSE = np.array([0.25, 0.5, 0.5, 0.4, 0.5])
FENCE = 1.5  # Tukey's, on logarithms: a collection that varies widely allows more.
PATCHES = 20  # A side. Contrast is measured between them, which averages noise away.
DARKEST, BRIGHTEST = 0.002, 0.99  # Quantiles, so that a few stray pixels do not count.
WHITE, CLIPPED = 240, 250  # Short of 255, as JPEG leaves ripples.
PALE = 150  # A darker color with a full channel is vivid, like red ink, and not burnt out.
PHOTO_HEADROOM = 165  # The lower quartile of everyday photos.
EDGE_WIDTH = 4
ICON_SIDE = 24  # A smaller picture has too few pixels to skip any, and too few edges to judge.
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
NO_LIMITS = np.full(len(PROBLEMS), np.nan, np.float32)


def measure_picture(image: Image.Image, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`pixels` is what an encoder sees of `image`, and `size` is its file's width and height."""
    if min(image.size) >= len(pixels):
        image = Image.fromarray(pixels)
    else:  # Enlarged, it would look blurry.
        image = image.resize((min(image.width, len(pixels)), min(image.height, len(pixels))))
    patches = without_excess(image, PATCHES)
    contrast = max(np.ptp(band) for band in np.asarray(patches).transpose(2, 0, 1))
    gray = image.convert("L")
    shares = np.cumsum(gray.histogram()) / math.prod(gray.size)
    levels = np.asarray(gray, np.float32)
    step = 1 if (is_icon := min(image.size) < ICON_SIDE) else 3
    red, green, blue = np.asarray(image)[::step, ::step].transpose(2, 0, 1)
    peaks = np.maximum(np.maximum(red, green), blue).ravel()
    measures = [
        contrast,
        math.sqrt(math.prod(size)),
        np.sort(peaks, kind="stable")[int(BRIGHTEST * len(peaks))],
        _headroom(levels[::step, ::step].ravel(), peaks, shares),
        1 if is_icon else _sharpness(levels),
    ]
    return np.array(measures, np.float32)


def problem_limits(measures: np.ndarray) -> np.ndarray:
    """For each problem, the measure under which a picture of this collection has it."""
    measures = measures[~np.isnan(measures[:, 0])]
    if not len(measures):
        return NO_LIMITS
    least_contrast = min(ALWAYS_ENOUGH[0], MUCH_WORSE[0] * np.quantile(measures[:, 0], 0.75))
    low, high = np.quantile(measures[measures[:, 0] >= least_contrast, 1:], [0.25, 0.75], axis=0)
    shares = np.minimum(MUCH_WORSE[1:], (low / np.maximum(high, 1e-6)) ** FENCE)
    limits = np.r_[least_contrast, low * shares]
    # Where white grounds are usual, a pale thing on one is no fault.
    limits[OVEREXPOSED] *= min(1, low[OVEREXPOSED - 1] / PHOTO_HEADROOM) ** 2
    return np.minimum(limits, ALWAYS_ENOUGH).astype(np.float32)


def find_problems(ids: pd.Index, measures: np.ndarray, limits: np.ndarray) -> pd.Series:
    """By image id. It is null for a sound picture, and for one that was not measured."""
    has = measures < limits
    return pd.Series(np.take(PROBLEMS, has.argmax(axis=1)), ids, "str").where(has.any(axis=1))


def _headroom(levels: np.ndarray, peaks: np.ndarray, shares: np.ndarray) -> float:
    """The room below white, on average and at the darkest, and less if colors are burnt out.

    A thing on a white ground keeps its dark parts and its colors, and a sunset has no white.
    `peaks` are each pixel's strongest channel, and `shares` are of those up to each gray level.
    """
    room = math.sqrt(shares.sum() * (256 - np.searchsorted(shares, DARKEST)))
    is_clipped, is_white = (peaks >= CLIPPED) & (levels >= PALE), levels >= WHITE
    burnt = (is_clipped & ~is_white).sum() / max(1, int((~is_white).sum()))
    return room * (1 - math.sqrt(burnt * is_white.mean())) ** 2


def _sharpness(levels: np.ndarray) -> float:
    """How abruptly the strongest edges begin, for their height, in the softest direction.

    So it depends little on contrast or on a soft background, and shows a shaken camera too.
    """
    height, width = np.subtract(levels.shape, EDGE_WIDTH)
    ratios = []
    for down, right in DIRECTIONS:
        left = EDGE_WIDTH * (right < 0)
        first, second, third, last = (
            levels[step * down :, left + step * right :][:height:2, :width]
            for step in (0, 1, 2, EDGE_WIDTH)
        )
        ratios.append(_strength(first + third - 2 * second) / _strength(last - first))
    return min(ratios)


def _strength(changes: np.ndarray) -> float:
    """Fourth powers let the strongest edges decide. The 1 makes a plain direction a sharp one."""
    squares = np.square(changes, out=changes).ravel()
    return float(np.einsum("i,i", squares, squares) / len(squares) + 1) ** 0.25
