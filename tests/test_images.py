"""Images as people really have them are read as a person sees them."""

import io
import os
import resource
import struct
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import covey
from covey.ops.clustering.space import unit
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.images.decode import decode
from covey.ops.images.given import GivenImages
from covey.ops.images.sources import open_source
from covey.ops.report.thumbnails import thumbnails
from covey.ops.settings import Settings
from tests.samples import photo, write_photos


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def png(width, height, rows=bytes(99), depth=8, channels=3):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, {3: 2, 4: 6}[channels], 0, 0, 0)
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*parts) for parts in chunks)


def deep_png(picture, bits):
    """16-bit color, which Pillow cannot write, holding values of so many bits."""
    values = (np.asarray(picture) / 255 * (2**bits - 1)).round().astype(">u2")
    values[..., 3:] = 65535
    return png(
        *picture.size, b"".join(b"\0" + row.tobytes() for row in values), 16, values.shape[2]
    )


def twins(picture):
    """Each unusual way to store `picture`, with the plain image that it should look like."""
    gray = picture.convert("L")
    levels, other = np.asarray(gray, np.float32) / 255, picture.rotate(180)
    sideways = Image.Exif()
    sideways[0x0112] = 6
    tags = struct.pack("<HHII HHI4s", 0x112, 3, 1, 6, 0x11A, 2, 3, b"72")  # A resolution, as text.
    mistyped = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    logo = Image.new("RGBA", picture.size)
    ImageDraw.Draw(logo).regular_polygon(
        (*np.divide(picture.size, 2), min(picture.size) / 3), 3, fill="black"
    )
    on_white = Image.alpha_composite(Image.new("RGBA", logo.size, "white"), logo).convert("RGB")
    frames = {"save_all": True, "append_images": [other]}
    return {
        "webp": (saved(picture, "WEBP", quality=95), picture),
        "avif": (saved(picture, "AVIF", quality=95), picture),
        "bmp": (saved(picture, "BMP"), picture),
        "cmyk": (saved(picture.convert("CMYK"), "JPEG", quality=95), picture),
        "lab": (saved(picture.convert("LAB"), "TIFF"), picture),
        "palette": (saved(picture.quantize(), "PNG"), picture),
        "gray": (saved(gray, "JPEG", quality=95), gray),
        "rotated": (
            saved(picture.rotate(90, expand=True), "JPEG", quality=95, exif=sideways),
            picture,
        ),
        "16-bit": (saved(Image.fromarray((levels * 65535).astype(np.uint16)), "PNG"), gray),
        "12-in-16": (saved(Image.fromarray((levels * 4095).astype(np.uint16)), "TIFF"), gray),
        "float": (saved(Image.fromarray(levels), "TIFF"), gray),
        "float, overshooting": (saved(Image.fromarray(levels * 1.03), "TIFF"), gray),
        "float, to 4": (
            saved(Image.fromarray(4 * levels), "TIFF"),
            gray.point(lambda v: v / levels.max()),
        ),
        "8-in-16 color": (deep_png(picture, 8), picture),
        "12-in-16 color and alpha": (deep_png(picture.convert("RGBA"), 12), picture),
        "mistyped exif": (
            saved(picture.rotate(90, expand=True), "JPEG", quality=95, exif=mistyped),
            picture,
        ),
        "animated": (saved(picture.quantize(), "GIF", **frames), picture),
        "pages": (saved(picture, "TIFF", **frames), picture),
        "logo": (saved(logo, "PNG"), on_white),
    }


@pytest.mark.parametrize("name", twins(photo("red", 0)))
def test_a_variant_decodes_like_its_plain_twin(name):
    data, plain = twins(
        Image.merge("RGB", [photo(c, 1).split()[0] for c in ("red", "green", "violet")])
    )[name]

    difference = np.asarray(decode(data, 48), float) - np.asarray(plain.convert("RGB"))

    assert np.abs(difference).mean() < 4


@pytest.mark.slow
def test_a_variant_embeds_close_to_its_plain_twin(data, kept_encoders):
    encoder = Encoder(ready_encoder(Settings(source="")))
    pairs = twins(Image.open(data / "formats/pillow-samples/flower.jpg").convert("RGB"))
    files = {name: [variant, saved(plain, "PNG")] for name, (variant, plain) in pairs.items()}
    samples = [
        *(
            (f"exif-orientation/Landscape_{n}.jpg", "exif-orientation/Landscape_1.jpg")
            for n in range(9)
        ),
        ("avif/fox.profile0.10bpc.yuv420.avif", "avif/fox.jpg"),
        ("avif/kimono.rotate90.avif", "avif/kimono.jpg"),
        ("avif/kimono.mirror-horizontal.avif", "avif/kimono.jpg"),
        ("heic/RGB_12__128x128.heif", "heic/RGB_8__128x128.heif"),
        ("pillow-samples/pil_sample_cmyk.jpg", "pillow-samples/pil_sample_rgb.jpg"),
        ("pillow-samples/16bit.MM.deflate.tif", "pillow-samples/16bit.cropped.tif"),
    ]
    files |= {pair[0]: [data / "formats" / name for name in pair] for pair in samples}

    cosines = {}
    for name, pair in files.items():
        source = GivenImages(pair)
        first, second = unit(next(encoder.embed(source.readers(source.scan()), {})).vectors)
        cosines[name] = first @ second

    assert {name: cosine for name, cosine in cosines.items() if cosine < 0.9} == {}


def test_every_sample_format_is_read(home, data, encoder):
    table = covey.run(data / "formats", encoder=encoder).assignments

    pictures = [
        p for p in (data / "formats").rglob("*.*") if p.suffix not in (".txt", ".md", ".README")
    ]
    assert len(table) == len(pictures) > 100
    assert table["reason"].dropna().tolist() == []


def test_a_messy_folder_gives_a_row_for_each_image_and_no_other(cli, encoder, tmp_path):
    folder = tmp_path / "messy [1], 'x'"
    names = [
        'a,b "c".png',
        "[x] (y) %20 #1.PNG",
        "café/猫 مرحبا.jpg",
        "no extension",
        "two\nlines.txt",
    ]
    names += [os.fsdecode(b"latin-\xe9/\xff.png"), "wide.png", "tall.png", "dot.png"]
    clutter = [
        ".DS_Store",
        "._a.jpg",
        "Thumbs.db",
        "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg",
        ".@__thumb/a.jpg",
    ]
    shapes = {"wide.png": (9000, 3), "tall.png": (2, 7000), "dot.png": (1, 1)}
    for number, name in enumerate([*names, *clutter]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture = saved(photo("red", number).resize(shapes.get(name, (48, 48))), "PNG")
        (folder / name).write_bytes(b"\xd0\xcf\x11\xe0" if name == "Thumbs.db" else picture)
    (folder / "café/loop").symlink_to(folder)
    os.mkfifo(folder / "pipe")
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]}

    printed = cli(
        "run", folder, "--name", "messy", "--encoder", encoder, "--out", tmp_path / "out.csv"
    )

    table = pd.read_csv(tmp_path / "out.csv")
    assert set(table["path"]) == {*names[:5], r"latin-\xe9/\xff.png", *shapes}
    assert set(table["status"]) == {"clustered"} and "passed over 6" in printed.out
    assert before == {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]}
    assert r"latin-\xe9/\xff.png: cluster" in cli("explain", "messy", folder / names[5]).out


def test_a_source_whose_own_path_is_not_utf8(cli, encoder, tmp_path):
    folder = write_photos(tmp_path / os.fsdecode(b"caf\xe9"), each=2)

    cli("run", folder, "--name", "old", "--encoder", encoder)

    assert "unchanged" in cli("run", "--name", "old").out
    assert "caf" in cli("list").out


def test_one_corrupt_file_shifts_no_other_vector(cli, encoder, tmp_path, monkeypatch):
    photos = write_photos(tmp_path / "photos", colors=("red",))
    cli("embed", photos, "--encoder", encoder, "--out", tmp_path / "whole.parquet")
    (photos / "red/1.png").write_bytes((photos / "red/1.png").read_bytes()[:300])
    monkeypatch.setenv("COVEY_HOME", str(tmp_path / "nothing-cached"))

    printed = cli("embed", photos, "--encoder", encoder, "--out", tmp_path / "rest.parquet")

    whole, rest = (
        pd.read_parquet(tmp_path / f"{n}.parquet").set_index("path") for n in ("whole", "rest")
    )
    assert len(rest) == 19 and "red/1.png" in printed.err and printed.err.count("\n") == 1
    np.testing.assert_allclose(
        np.stack(rest["embedding"]), np.stack(whole["embedding"][rest.index]), atol=1e-6
    )


def test_a_file_that_changes_or_vanishes_is_not_stored_under_its_old_hash(encoder, tmp_path):
    source = open_source(write_photos(tmp_path / "photos", each=3, colors=("red",)))
    images = source.scan()
    photo("blue", 0).save(tmp_path / "photos/red/0.png")
    (tmp_path / "photos/red/1.png").unlink()

    embedded, failures, _ = Encoder(encoder).embed_new(source, images)

    changed, vanished, kept = images["image_id"]
    assert list(embedded.ids) == [kept]
    assert failures == {changed: "the file changed during the run", vanished: "no such file"}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's resource limits")
def test_limits_refuse_without_using_memory_and_admit_a_200_megapixel_photo(tmp_path):
    Image.new("L", (16320, 12240), 128).save(tmp_path / "phone.jpg")
    (tmp_path / "bomb.png").write_bytes(png(100_000, 100_000))
    (tmp_path / "just-over.png").write_bytes(png(20_000, 15_001))
    with (tmp_path / "huge.tif").open("wb") as file:
        file.truncate(50 * 2**30)
    code = (
        "from covey.ops.images import decode, sources\n"
        "images = sources.open_source('.').scan().set_index('path')\n"
        "phone = decode.decode(open('phone.jpg', 'rb').read(), 168)\n"
        "print(images['reason'].dropna().to_json(), phone.size)"
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True
    )

    assert done.stdout.count("limit of 300 megapixels") == 2 and "limit of 1 GiB" in done.stdout
    assert done.stdout.endswith("(2040, 1530)\n") and done.stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 7, 65])
def test_few_images_give_a_result(home, encoder, tmp_path, count):
    photos = write_photos(tmp_path / "photos", each=count, colors=("red",))

    for k in ("auto", min(count, 7)):
        table = covey.run(photos, k, encoder=encoder).assignments
        assert table["status"].tolist() == ["clustered"] * count
    assert table["cluster"].nunique() == k


@pytest.mark.parametrize("count", [1, 2])
def test_an_encoder_can_be_trained_on_almost_nothing(home, tmp_path, count):
    photos = write_photos(tmp_path / "photos", each=count, colors=("red",))

    assert len(covey.run(photos, encoder="simclr", epochs=2, preset="best").assignments) == count


def test_identical_images_are_one_cluster_and_cannot_make_two(cli, encoder, tmp_path):
    (folder := tmp_path / "same").mkdir()
    for number in range(64):
        photo("red", 0).save(folder / f"{number:02}.png")

    table = covey.run(folder, encoder=encoder).assignments

    assert set(table["cluster"]) == {0} and table["duplicate_of"].tolist()[1:] == ["00.png"] * 63
    assert "only 1 distinct" in cli("run", folder, "-k", 2, status=2).err


def test_a_large_photo_is_decoded_once_for_its_vector_and_its_thumbnail(encoder, tmp_path):
    (tmp_path / "photos").mkdir()
    photo("red", 1, side=600).save(tmp_path / "photos/large.bmp")
    source = open_source(tmp_path / "photos")
    images = source.scan()
    (image_id,) = ids = images["image_id"].tolist()
    decoded = thumbnails(source, images, ids, 96)[image_id]

    Encoder(encoder).embed_new(source, images)
    (tmp_path / "photos/large.bmp").unlink()

    np.testing.assert_array_equal(thumbnails(source, images, ids, 96)[image_id], decoded)
    assert thumbnails(source, images, ids, 192) == {}
