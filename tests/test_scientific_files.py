"""Files from instruments, maps and cameras are read as a viewer shows them."""

import io
import json
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from covey.ops.export.loadable import loadable
from covey.ops.images.decode import Unreadable, decode, measure
from tests.test_images import saved

HEIGHT, WIDTH = 64, 80


def scene(bands=3):
    """Smooth values from 0 to 1."""
    coarse = np.random.default_rng(4).random((bands, 5, 6), np.float32)
    planes = [Image.fromarray(plane).resize((WIDTH, HEIGHT)) for plane in coarse]
    values = np.dstack(planes).astype(float)
    return ((values - values[..., :3].min()) / np.ptp(values[..., :3])).clip(0, 1).squeeze()


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def shown(data):
    return np.asarray(decode(data, WIDTH)) / 255


def assert_shows(pixels, levels, within=0.02):
    assert np.abs(pixels - np.atleast_3d(levels)).mean() < within


@pytest.mark.parametrize(
    "kind, base, fill, tagged",
    [
        ("float32", 0, -9999, True),
        ("float32", 0, -3.4028234663852886e38, True),
        ("int16", -900, -1000, True),
        ("float32", 0, np.nan, False),
        ("float32", -300, -np.inf, False),
        ("float32", 0, -9999, False),
        ("float32", 0, 9.96921e36, False),
        ("float64", 0, -1.7976931348623157e308, False),
        ("int16", -200, -32768, False),
        ("uint16", 0, 65535, False),
        ("uint16", 3000, 0, False),
    ],
)
@pytest.mark.parametrize("gap", [3, 48])
def test_no_data_does_not_flatten_the_rest(kind, base, fill, tagged, gap):
    levels = scene(1)[:, gap:]
    levels = (levels - levels.min()) / np.ptp(levels)
    values = np.pad((base + 450 * levels).astype(kind), ((0, 0), (gap, 0)), constant_values=fill)

    pixels = shown(tiff(values, extratags=[(42113, "s", 0, str(fill), True)] * tagged))

    assert_shows(pixels[:, gap:], levels)
    assert np.ptp(pixels[:, :gap]) == 0


@pytest.mark.parametrize(
    "kind, low, high",
    [
        ("uint16", 0, 60),
        ("uint16", 0, 1100),
        ("uint16", 29_000, 29_700),
        ("int8", -100, 100),
        ("int16", -1000, 2500),
        ("int32", -90_000, -20_000),
        ("uint32", 4e9, 4e9 + 500),
        ("float16", 0, 1),
        ("float32", 291.5, 296),
        ("float64", -1e-9, 3e-9),
    ],
)
def test_values_that_use_little_of_their_range_are_stretched(kind, low, high):
    assert_shows(shown(tiff((low + (high - low) * scene(1)).astype(kind))), scene(1))


@pytest.mark.parametrize("write", [tiff, imagecodecs.png_encode, imagecodecs.jpeg2k_encode])
@pytest.mark.parametrize("bands", [1, 3])
def test_hot_and_dead_pixels_do_not_set_the_range(write, bands):
    values, rng = (2000 + 300 * scene(bands)).astype(np.uint16), np.random.default_rng(0)
    values.flat[rng.choice(values.size, 30)] = rng.integers(0, 65536, 30)

    assert_shows(shown(bytes(write(values))), scene(bands))


def test_a_fill_is_found_among_hot_pixels_and_in_a_map_of_classes():
    frame = (20_000 + 300 * scene(1)).astype(np.uint16)
    frame[:4], frame[8::16, 8::16] = 0, np.linspace(30_000, 60_000, 20).reshape(4, 5)
    classes = np.repeat(np.int16([-9999, 1, 2, 3, 4]), 10) * np.ones((30, 1), np.int16)

    assert_shows(shown(tiff(frame))[4:], scene(1)[4:])
    assert_shows(shown(tiff(classes))[:1, 10::10], np.linspace(0, 1, 4))


def test_a_small_subject_and_a_mask_are_not_taken_for_faults():
    cells = np.random.default_rng(0).integers(500, 520, (HEIGHT, WIDTH), np.uint16)
    cells[10:14, 10:14], cells[30:34, 30:34] = 800, 1100
    cells[10:14, 10:14] += np.arange(4, dtype=np.uint16)
    cells[30:34, 30:34] += np.arange(4, dtype=np.uint16)
    mask = np.repeat(np.uint16([0, 1000, 1020]), 10) * np.ones((30, 1), np.uint16)

    pixels = shown(tiff(cells))[..., 0]

    assert [pixels[0, 0], pixels[11, 11], pixels[31, 31]] == pytest.approx([0, 0.5, 1], abs=0.2)
    assert len(np.unique(shown(tiff(mask)))) == 3


@pytest.mark.parametrize("value", [0, 7.5, -3, np.nan])
def test_a_flat_or_empty_tile_is_read(value):
    assert np.ptp(shown(tiff(np.full((1, 40), value, np.float32)))) == 0


@pytest.mark.parametrize("kind, top", [("uint8", 255), ("uint16", 4095), ("float32", 1)])
@pytest.mark.parametrize("photometric", ["minisblack", "rgb"])
@pytest.mark.parametrize("count", [3, 4, 11])
@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_of_many_bands_the_first_three_are_shown(kind, top, photometric, count, layout):
    bands = (top * scene(count)).astype(kind)
    data = tiff(
        bands if layout == "contig" else np.moveaxis(bands, 2, 0),
        photometric=photometric,
        planarconfig=layout,
        extrasamples=[0] * (count - (3 if photometric == "rgb" else 1)),
    )

    assert measure(io.BytesIO(data)) == (WIDTH, HEIGHT)
    assert_shows(shown(data), scene(count)[..., :3])


@pytest.mark.parametrize("kind, top", [("uint8", 255), ("uint16", 65535)])
def test_bands_that_were_saved_a_row_a_page(kind, top):
    assert_shows(shown(tiff((top * scene(6)).astype(kind))), scene(6)[..., :3])


@pytest.mark.parametrize("kind, top", [("uint8", 255), ("uint16", 65535)])
def test_a_fourth_band_is_alpha_only_if_the_file_says_so(kind, top):
    bands = (top * np.dstack([scene(), np.zeros((HEIGHT, WIDTH))])).astype(kind)
    bands[:, 8:, 3] = top
    tagged = tiff(bands, photometric="rgb", extrasamples=["unassalpha"], byteorder="<")
    untagged = tagged.replace(struct.pack("<HH", 338, 3), struct.pack("<HH", 65000, 3), 1)

    assert_shows(shown(tagged)[:, :8], 1)
    assert_shows(shown(untagged), scene())


@pytest.mark.parametrize("kind, top", [("uint8", 255), ("uint16", 65535)])
def test_infrared_that_is_marked_as_alpha_hides_nothing(kind, top):
    bands = (top * scene(4) * (1, 1, 1, 0.7)).astype(kind)

    assert_shows(shown(tiff(bands, photometric="rgb", extrasamples=["unassalpha"])), scene())


def test_a_deep_color_ppm_that_uses_little_of_its_range():
    values = (2000 + 700 * scene()).astype(">u2")

    assert_shows(shown(b"P6 %d %d 65535\n" % (WIDTH, HEIGHT) + values.tobytes()), scene())


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": name} for name in ("lzw", "packbits", "zstd", "lzma", "lerc", "png")),
        *({"compression": name} for name in ("jpeg2000", "jpegxl")),
        {"compression": "zlib", "predictor": True, "tile": (32, 32)},
        {"bigtiff": True},
        {"bigtiff": True, "byteorder": ">"},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind, top", [("uint8", 255), ("uint16", 65535)])
def test_compressions_and_bigtiff(options, kind, top, capfd):
    data = tiff((top * scene()).astype(kind), **options)

    assert_shows(shown(data), scene())
    assert capfd.readouterr().err == ""
    with pytest.raises(Unreadable):
        shown(data[:-200])


@pytest.mark.parametrize("compression", ["jpeg", "webp"])
def test_lossy_compressions(compression):
    assert_shows(shown(tiff((255 * scene()).astype("uint8"), compression=compression)), scene())


@pytest.mark.parametrize("kind, top", [("uint8", 255), ("uint16", 4095), ("float32", 80)])
def test_white_is_zero(kind, top):
    data = tiff((top * (1 - scene(1))).astype(kind), photometric="miniswhite")

    assert_shows(shown(data), scene(1))


def test_deep_images_are_turned_upright():
    sideways, exif = np.rot90(65535 * scene(1)).astype(np.uint16), Image.Exif()
    exif[274] = 6

    assert_shows(shown(tiff(sideways, extratags=[(274, "H", 1, 6, True)])), scene(1))
    assert_shows(shown(saved(Image.fromarray(sideways), "PNG", exif=exif)), scene(1))


def photo():
    grain = np.random.default_rng(1).normal(0, 6, (HEIGHT, WIDTH, 3))
    return Image.fromarray((255 * scene() + grain).clip(0, 255).astype(np.uint8))


def with_text(image, megabytes):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", "e" * (megabytes << 20), zip=True)
    return saved(image, "PNG", pnginfo=notes)


def test_large_metadata_is_read_up_to_the_limit():
    deep = Image.fromarray((65535 * scene(1)).astype(np.uint16))

    assert_shows(shown(with_text(photo(), 9)), np.asarray(photo()) / 255, 1e-9)
    assert_shows(shown(with_text(deep, 9)), scene(1))
    with pytest.raises(Unreadable, match="more metadata than the limit of 64 MiB"):
        shown(with_text(photo(), 65))


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}], ids=str
)
def test_a_jpeg_may_lack_its_end_marker_but_no_pixel(options):
    data = saved(photo(), "JPEG", quality=90, **options)
    markers = [at for at in range(len(data) - 8) if data[at] == 0xFF and data[at + 1]]

    for missing in (1, 2):
        np.testing.assert_array_equal(shown(data[:-missing]), shown(data))
    for end in [*markers, *range(700, len(data) - 8, 37)]:
        with pytest.raises(Unreadable):
            decode(data[:end], 8)


def test_a_deep_png_may_lack_its_end_marker_but_no_pixel():
    data = bytes(imagecodecs.png_encode((65535 * scene()).astype(np.uint16)))

    assert_shows(shown(data[:-12]), scene())
    with pytest.raises(Unreadable):
        shown(data[:-200])


def test_exported_files_load_in_pillow_as_it_comes(monkeypatch):
    bands = (4095 * scene(5)).astype(np.uint16)
    converted = [
        tiff(bands, photometric="minisblack", planarconfig="contig"),
        tiff(np.moveaxis(bands, 2, 0)[:3], photometric="rgb", planarconfig="separate"),
        tiff(bands),
        tiff(scene(1)),
        with_text(photo(), 2),
        saved(photo(), "PNG", icc_profile=bytes(2**21)),
        saved(photo(), "JPEG", progressive=True)[:-2],
    ]
    kept = [tiff(bands[..., 0]), saved(photo(), "JPEG") + b"trailer", with_text(photo(), 0)]

    assert [loadable(data)[0] for data in kept] == kept
    pairs = [(loadable(data)[0], shown(data)) for data in converted]
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 2**20)
    for data, pixels in pairs:
        assert_shows(np.asarray(Image.open(io.BytesIO(data)).convert("RGB")) / 255, pixels, 1e-9)


def black_png(side, bands):
    """Of 16 bits. One packed row is repeated, since packing them all would take long."""
    packer = zlib.compressobj(wbits=-15)
    row = packer.compress(bytes(1 + 2 * side * bands)) + packer.flush(zlib.Z_FULL_FLUSH)
    checksum = struct.pack(">HH", side * (1 + 2 * side * bands) % 65521, 1)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", side, side, 16, {1: 0, 3: 2}[bands], 0, 0, 0),
        b"IDAT\x78\x9c" + row * side + packer.flush() + checksum,
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's resource limits")
@pytest.mark.parametrize(
    "megabytes, reason", [(300, "too large for the free memory"), (1100, None)]
)
def test_250_deep_megapixels_are_at_worst_unreadable(tmp_path, megabytes, reason):
    photo().save(tmp_path / "photo.jpg")
    (tmp_path / "color.png").write_bytes(black_png(15_812, 3))
    for side in (15_812, 15_813):  # Two at once would not fit.
        (tmp_path / f"gray-{side}.png").write_bytes(black_png(side, 1))
    code = f"""
import re, resource
from covey.ops.images import decode, entries, pictures, sources
source, failures = sources.open_source('.'), dict()
images = source.scan()
used = int(re.search(r'VmData:\\s*(\\d+)', open('/proc/self/status').read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + ({megabytes} << 20),) * 2)
readers = source.readers(entries.distinct(images))
list(pictures.read_each(readers, lambda data: decode.decode(data, 168).size, failures))
print(images['reason'].fillna(images['image_id'].map(failures)).to_json(orient='values'))
"""

    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)

    too_deep = "its pixels take more than the limit of 1 GiB"
    assert json.loads(printed) == [too_deep, reason, reason, None]
