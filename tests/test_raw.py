import io

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from covey.ops.export.loadable import loadable
from covey.ops.images.decode import Unreadable, decode, measure
from tests.samples import photo

CFA, LINEAR = 32803, 34892


def jpeg(color, size, **options):
    photo(color, 1).resize(size).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def tiff_raw(*jpegs, first_page=(160, 120), orientation=1):
    """As a NEF or a DNG is laid out: a blue thumbnail first, and the sensor's values under it."""
    file, tags = io.BytesIO(), [(271, "s", 0, "Maker"), (274, "H", 1, orientation)]
    sensor = np.random.default_rng(0).integers(0, 4096, (60, 80), np.uint16)
    with tifffile.TiffWriter(file) as tiff:
        thumbnail = np.asarray(photo("blue", 0).resize(first_page))
        tiff.write(thumbnail, subifds=1, subfiletype=1, extratags=tags, metadata=None)
        tiff.write(sensor, photometric=CFA, metadata=None)
    return file.getvalue() + b"".join(jpegs)


def strongest_color(picture):
    return ("red", "green", "blue")[np.asarray(picture).mean((0, 1)).argmax()]


PREVIEWS = jpeg("green", (640, 480)), jpeg("red", (900, 600), progressive=True)


@pytest.mark.parametrize(
    "header",
    [tiff_raw(), b"FUJIFILMCCD-RAW 0201", b"\0\0\0\x18ftypcrx \0\0\0\1", b"IIRO\x08\0\0\0\0\0"],
    ids=["nef", "raf", "cr3", "orf"],
)
def test_a_raw_file_is_read_as_its_largest_preview(header):
    data = header + jpeg("blue", (160, 120)) + b"".join(PREVIEWS) + bytes(100)
    assert measure(io.BytesIO(data)) == (900, 600)
    assert strongest_color(decode(data, 64)) == "red"


def test_the_preview_is_turned_as_the_raw_file_says_also_when_exported():
    data = tiff_raw(*PREVIEWS, orientation=6)
    assert decode(data, 900).size == (600, 900)
    exported, suffix, _ = loadable(data)
    assert (suffix, Image.open(io.BytesIO(exported)).format) == (".jpg", "JPEG")
    assert decode(exported, 900).size == (600, 900)


def test_a_large_first_page_is_read_as_any_tiff_is():
    assert decode(tiff_raw(first_page=(800, 600)), 600).size == (800, 600)


def test_sensor_data_held_as_jpeg_tiles_is_no_preview():
    file, tile = io.BytesIO(), jpeg("red", (512, 512))
    layout = {"shape": (512, 512, 3), "dtype": "uint8", "tile": (512, 512), "compression": "jpeg"}
    tifffile.imwrite(file, iter([tile]), **layout)
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(LINEAR)
    with pytest.raises(Unreadable, match="RAW file with no JPEG preview"):
        decode(file.getvalue(), 64)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (tiff_raw(), "no JPEG preview"),
        (tiff_raw(jpeg("red", (160, 120))), "only a thumbnail of 160 pixels"),
        (tiff_raw(*PREVIEWS)[:-500], "cut short"),
    ],
    ids=["none", "thumbnail", "cut"],
)
def test_a_raw_file_without_a_whole_preview_gets_a_reason_that_names_raw(data, reason):
    with pytest.raises(Unreadable, match=f"camera RAW file.*{reason}"):
        measure(io.BytesIO(data))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 400), st.binary(min_size=1, max_size=8), st.integers(0, 30_000))
def test_a_damaged_raw_file_gives_a_picture_or_a_reason(place, noise, lost):
    data = tiff_raw(*PREVIEWS)
    data = (data[:place] + noise + data[place + len(noise) :])[: len(data) - lost]
    try:
        assert decode(data, 16).mode == "RGB"
    except Unreadable as error:
        assert str(error)
