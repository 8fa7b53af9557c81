"""Finding where one picture lies in another that may be turned, mirrored, resized or cropped.

A window is (left, top, right, bottom), as shares of the outer picture's width and height.
"""

import functools
from collections.abc import Iterable

import cv2
import numpy as np

WHOLE = np.array([0.0, 0.0, 1.0, 1.0])
OUTLINE_SIDE = 64
LEAST_AREA = 0.6  # A fifth off both width and height is still a slight crop. More is a new framing.
STEP = 0.05  # Between the edges that are tried. `refined` reaches half of this with ease.
CELLS = 8
BLUR = 1.2  # In pixels. It widens the reach of each step.
MOST_STEPS = 10
SETTLED = 0.02  # In pixels.


def turned(pixels: np.ndarray, turn: int) -> np.ndarray:
    """One of the eight turns and mirrors. Those from 4 on swap width and height."""
    pixels = pixels.swapaxes(0, 1) if turn & 4 else pixels
    return np.ascontiguousarray(pixels[:: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1])


def gray(pixels: np.ndarray, size: Iterable[float]) -> np.ndarray:
    width, height = (round(side) for side in size)
    levels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    kernel = cv2.INTER_AREA if width * height < levels.size else cv2.INTER_CUBIC
    return cv2.resize(levels, (width, height), interpolation=kernel)


def rough_window(
    outer: np.ndarray, inner: np.ndarray, shapes: list[float]
) -> tuple[float, int, np.ndarray]:
    """The least squared error, with its turn of `inner` and its window, between two outlines.

    `shapes` are a window's width over its height for `inner` as it is, and on its side.
    """
    ends, weights = _spans()
    spans = ends[:, 1] - ends[:, 0]
    cells = (weights @ outer @ weights.T).reshape(len(ends), CELLS, len(ends), CELLS)
    wanted = cv2.resize(inner, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    is_slight = np.outer(spans, spans) >= LEAST_AREA - STEP
    best = np.inf, 0, WHOLE
    for first_turn, shape in zip((0, 4), shapes, strict=True):
        down, across = np.nonzero(is_slight & (np.abs(spans - shape * spans[:, None]) <= STEP))
        if len(down):
            turns = np.stack([turned(wanted, first_turn + turn) for turn in range(4)])
            errors = np.square(cells[down, :, across][:, None] - turns).mean(axis=(2, 3))
            at, turn = np.unravel_index(errors.argmin(), errors.shape)
            if errors[at, turn] < best[0]:
                window = np.stack([ends[across[at]], ends[down[at]]], axis=1).ravel()
                best = float(errors[at, turn]), first_turn + int(turn), window
    return best


def refined(
    outer: np.ndarray, inner: np.ndarray, window: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A window within a pixel or two, made exact by Gauss-Newton steps, and the errors left.

    Both pictures are gray, and have about the same scale.
    """
    scale = (window[2:] - window[:2]) * outer.shape[::-1] / inner.shape[::-1]
    outer = cv2.GaussianBlur(outer, (0, 0), sigmaX=BLUR * scale[0], sigmaY=BLUR * scale[1])
    inner = cv2.GaussianBlur(inner, (0, 0), BLUR)
    height, width = inner.shape
    x, y = (((np.arange(n) + 0.5) / n).astype(np.float32) for n in (width, height))
    down, across = np.gradient(inner)
    inside = np.s_[2:-2, 2:-2]  # Blurring makes up what lies past the edge.
    by_edge = across * (1 - x), down * (1 - y[:, None]), across * x, down * y[:, None]
    slopes = np.stack([slope[inside].ravel() for slope in by_edge])
    # The ridge holds still an edge that nothing in the picture places.
    inverse = np.linalg.inv(slopes @ slopes.T + 1e-3 * slopes.shape[1] * np.eye(4))
    for _ in range(MOST_STEPS):
        error = (inner - _seen_through(outer, window, (width, height)))[inside].ravel()
        step = (inverse @ (slopes @ error)).clip(-2, 2)
        window = window + step * np.tile((window[2:] - window[:2]) / (width, height), 2)
        if np.abs(step).max() < SETTLED:
            break
    return window, error


def _seen_through(levels: np.ndarray, window: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    start, end = window.reshape(2, 2) * levels.shape[::-1]
    scale = (end - start) / size
    matrix = np.c_[np.diag(scale), start + scale / 2 - 0.5]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(levels, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


@functools.cache
def _spans() -> tuple[np.ndarray, np.ndarray]:
    """The ends of each span of a side that is tried, and the weights that average its cells."""
    most = round((1 - LEAST_AREA) / STEP)
    cuts = [(start, end) for start in range(most + 1) for end in range(most + 1 - start)]
    ends = (0, 1) + np.array(cuts) * (STEP, -STEP)
    borders = OUTLINE_SIDE * np.linspace(ends[:, 0], ends[:, 1], CELLS + 1, axis=1)
    covered = np.diff((borders[..., None] - np.arange(OUTLINE_SIDE)).clip(0, 1), axis=1)
    weights = covered / covered.sum(axis=2, keepdims=True)
    return ends, weights.reshape(-1, OUTLINE_SIDE).astype(np.float32)
