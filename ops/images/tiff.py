"""Scientific TIFFs: deep, signed or float values, many bands, and rare compressions."""

import logging
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import Image, TiffImagePlugin

from covey.ops.images.limits import Unreadable
from covey.ops.images.samples import Samples

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, YCBCR = 0, 1, 2, 3, 6
PREMULTIPLIED, ALPHA = 1, 2
ORIENTATION, NO_DATA = 274, 42113
LEAST_SOLID = 0.1  # Of what an alpha band shows at all. A measured band seldom is at its peak.
MOST_BANDS = 16  # In an array that was saved a row a page. Anything wider is a stack of frames.

# They log odd tags in files that are read well. The rest get a reason in their row.
for library in ("tifffile", "imagecodecs", "PIL.TiffImagePlugin"):
    logging.getLogger(library).setLevel(logging.CRITICAL)


def suits_pillow(image: Image.Image) -> bool:
    """Whether Pillow, which has opened the file, would also show it rightly."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return True
    tags = image.tag_v2
    colors = {WHITE_IS_ZERO: 1, BLACK_IS_ZERO: 1, RGB: 3}.get(
        tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION, BLACK_IS_ZERO)
    )
    if colors is None:
        return True
    has_alpha = tags.get(TiffImagePlugin.EXTRASAMPLES) == (PREMULTIPLIED,)
    description = str(tags.get(TiffImagePlugin.IMAGEDESCRIPTION))
    return (
        max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) <= 8
        and max(tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))) == 1
        and tags.get(TiffImagePlugin.SAMPLESPERPIXEL, colors) == colors + has_alpha
        and image.info["compression"] != "webp"
        and not (image.width <= MOST_BANDS and description.startswith('{"shape"'))
    )


def _has_solid_part(band: np.ndarray) -> bool:
    """GDAL and tifffile call a fourth band alpha by default, though it is often infrared."""
    shown = np.count_nonzero(band)
    return bool(np.count_nonzero(band == np.nanmax(band)) >= LEAST_SOLID * shown)


class Tiff:
    """The first page. Opening it reads only its header."""

    def __init__(self, file: IO[bytes]) -> None:
        import tifffile

        file.seek(0)
        self._file = tiff = tifffile.TiffFile(file)
        self._page: Any = tiff.pages.first
        page = self._page
        self.size, self.sample_bytes = (page.imagewidth, page.imagelength), page.nbytes
        self.orientation = page.tags.valueof(ORIENTATION, 1)
        # Unless told otherwise, tifffile saves height x width x bands as a page for each row.
        self._is_by_row = (
            tiff.is_shaped
            and page.ndim == 2
            and page.imagewidth <= MOST_BANDS < page.imagelength
            and tiff.series[0].ndim == 3
        )
        if self._is_by_row:
            height, width, _ = tiff.series[0].shape
            self.size, self.sample_bytes = (width, height), tiff.series[0].nbytes
        is_jpeg = page.photometric == YCBCR and page.compression == tifffile.COMPRESSION.JPEG
        if page.photometric > PALETTE and not is_jpeg:
            kind = getattr(page.photometric, "name", page.photometric)
            raise Unreadable(f"a TIFF with colors of an unsupported kind ({kind})")

    def samples(self) -> Samples:
        """The first three bands. Another is alpha only if the file says so, and it looks so."""
        page, bands = self._page, self._bands()
        if page.photometric == PALETTE:
            return Samples((page.colormap.T >> 8).astype(np.uint8)[bands[..., 0]])
        extras = dict(enumerate(page.extrasamples, bands.shape[2] - len(page.extrasamples)))
        alpha = next((band for band in extras if extras[band] in (PREMULTIPLIED, ALPHA)), None)
        if alpha and extras[alpha] == ALPHA and not _has_solid_part(bands[..., alpha]):
            alpha = None
        no_data = None
        with suppress(ValueError):
            no_data = float(str(page.tags.valueof(NO_DATA)).replace(",", "."))
        return Samples(
            bands[..., : min(3, alpha or 3)],
            bands[..., alpha] if alpha else None,
            is_premultiplied=bool(alpha and extras[alpha] == PREMULTIPLIED),
            white_is_zero=page.tags.valueof("PhotometricInterpretation") == WHITE_IS_ZERO,
            no_data=no_data,
            has_other_bands=bands.shape[2] > min(3, alpha or 3) + bool(alpha),
        )

    def _bands(self) -> np.ndarray:
        page = self._page
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max(ends) > self._file.filehandle.size:
            raise Unreadable("damaged image: image file is truncated")
        if self._is_by_row:
            return self._file.asarray(maxworkers=1)
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        bands = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
        return np.abs(bands) if np.iscomplexobj(bands) else bands
