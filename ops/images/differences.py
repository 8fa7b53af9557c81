"""Whether two aligned pictures differ anywhere by more than saving and resizing explain."""

import io

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin

# Differences are in levels of 255, after a blur that removes grain and keeps a stroke of text.
GRAIN = 4.0  # Rounding, a sensor's noise, and the traces of a careful earlier save.
ROUNDING = 1  # Two decoders of one file differ by this much.
GRAIN_SHARE = 0.125  # But no more than this of the contrast: a mask may hold only 0 and 1.
TINT = 0.5  # Over a wide area errors cancel, and only this share of any allowance holds.
# Each kernel draws an edge its own way, so resizing errs by a share of the contrast nearby.
RESIZING = 0.12
COLOR_RESIZING = 0.15  # Most formats halve the color planes, whatever the picture's size.
# Quantizing errs by a share of its step: little on plain ground, and more beside detail.
PLAIN_STEP, DETAILED_STEP = 0.25, 0.8
UNKNOWN_STEP = 16.0  # WebP, AVIF and HEIC are taken to be like a JPEG of quality 50.
# The errors of both swing from pixel to pixel, and a stain does not. After a blur of this many
# pixels, only this share of their allowance holds.
STAIN_BLUR, STAIN = 2.5, 0.3
PEAK = 11  # The largest error of saving is within this many times the usual one.
# At 0 and 255 errors are cut off on one side, so they do not cancel, and those of color leak into
# brightness by this share.
UNCLIPPED, COLOR_LEAK = ((1, 1, 1), (254, 254, 254)), 0.45
# In a faint picture every difference is small, so their sum is held to a share of its variance.
UNEXPLAINED = 0.03


def is_jpeg(data: bytes) -> bool:
    return data.startswith(b"\xff\xd8")


def quantizer_steps(data: bytes) -> np.ndarray:
    """How coarsely a file holds broad shapes: in brightness, and in color."""
    if is_jpeg(data):
        tables = list(JpegImagePlugin.JpegImageFile(io.BytesIO(data)).quantization.values())
        return np.array([np.reshape(tables[at], (8, 8))[:3, :3].mean() for at in (0, -1)])
    is_lossy = data[4:8] == b"ftyp" or (data[8:12] == b"WEBP" and data[12:16] != b"VP8L")
    return np.full(2, UNKNOWN_STEP * is_lossy)


def saved_like(pixels: np.ndarray, jpeg: bytes) -> np.ndarray:
    """The pixels after they have been saved with that file's settings."""
    model = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg))
    settings = {"qtables": model.quantization, "subsampling": JpegImagePlugin.get_sampling(model)}
    Image.fromarray(pixels).convert(model.mode).save(file := io.BytesIO(), "JPEG", **settings)
    return np.asarray(Image.open(file).convert("RGB"))


def excess(
    first: np.ndarray,
    second: np.ndarray,
    steps: np.ndarray,
    *,
    resized: bool,
    in_place: bool = False,
) -> float:
    """The largest difference, as a share of its allowance. Above 1 is other content.

    `in_place` says that neither was turned or resized, so that no detail has errors of its own.
    """
    a, b = (
        cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2YCrCb) for pixels in (first, second)
    )
    light_a, light_b = (_blurred(cv2.extractChannel(planes, 0)) for planes in (a, b))
    change, light = cv2.absdiff(light_a, light_b), (light_a + light_b) / 2
    is_clipped = np.minimum(cv2.inRange(first, *UNCLIPPED), cv2.inRange(second, *UNCLIPPED)) == 0
    if steps.any():
        leak = cv2.transform(cv2.absdiff(a, b), np.array([[0, COLOR_LEAK, COLOR_LEAK]]))
        change = np.maximum(0, change - _blurred(leak * is_clipped))
    grain = min(GRAIN, GRAIN_SHARE * float(max(np.ptp(first), np.ptp(second), 1)))
    least = GRAIN if steps.any() else ROUNDING  # Saving the same way again changes a few blocks.
    contrast = _contrast(light, 9)
    faults = _quantizing(steps[0], contrast)
    if resized:
        faults += RESIZING * _contrast(light, 5)
    allowed = _in_use(grain + faults, change, contrast, least) if in_place else grain + faults
    if (local := float((change / allowed).max())) > 1:
        return local
    drift = _widely_blurred(np.copysign(change, light_a - light_b))
    stain = np.abs(drift) / (
        TINT * GRAIN + _widely_blurred(np.where(is_clipped, 1, STAIN) * faults)
    )
    overall = np.square(change).mean() / (UNEXPLAINED * light.var() + 0.1 + (steps[0] / 16) ** 2)

    a, b = _blurred(_shrunk(a, 2)), _blurred(_shrunk(b, 2))
    widely = _shrunk(_shrunk(grain + faults, 2), 16)
    change, contrast = np.abs(a - b)[..., 1:], _contrast((a + b) / 2, 7)[..., 1:]
    allowed = GRAIN + _quantizing(steps[1], contrast) + COLOR_RESIZING * contrast
    color = change / (_in_use(allowed, change, contrast, least) if in_place else allowed)
    tint = np.abs(_shrunk(a - b, 16)) / (TINT * np.dstack([widely, _shrunk(allowed, 16)]))
    return float(max(overall, color.max(), tint.max(), stain.max(), local))


def _in_use(
    allowed: np.ndarray, change: np.ndarray, contrast: np.ndarray, least: float
) -> np.ndarray:
    """Saving errs at every detail. If most agree better, so must the rest."""
    usual = np.vdot(contrast * change, change) / (np.vdot(contrast * allowed, allowed) + 1e-6)
    return np.minimum(allowed, least + PEAK * float(usual) ** 0.5 * allowed)


def _widely_blurred(plane: np.ndarray) -> np.ndarray:
    plane = plane.astype(np.float32)
    return cv2.GaussianBlur(plane, (0, 0), STAIN_BLUR, borderType=cv2.BORDER_REFLECT)


def _quantizing(step: float, contrast: np.ndarray) -> np.ndarray:
    return np.clip(contrast / 2, float(PLAIN_STEP * step), float(DETAILED_STEP * step))


def _blurred(planes: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(planes, (5, 5), 1, borderType=cv2.BORDER_REFLECT)


def _contrast(planes: np.ndarray, reach: int) -> np.ndarray:
    return cv2.morphologyEx(planes, cv2.MORPH_GRADIENT, np.ones((reach, reach), np.uint8))


def _shrunk(planes: np.ndarray, times: int) -> np.ndarray:
    size = [max(1, side // times) for side in planes.shape[1::-1]]
    return cv2.resize(planes, size, interpolation=cv2.INTER_AREA)
