import io

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFont, ImageOps
from sklearn.datasets import load_digits

from covey.ops.clustering.near_copies import find_originals
from covey.ops.encoders.embedding import Encoder
from covey.ops.images.comparisons import Comparisons
from covey.ops.images.decode import decode, sketch, square
from covey.ops.images.same_picture import Verdict
from covey.ops.images.sources import open_source


def scene(seed, size=(240, 180)):
    """Blotches of every scale, as in a photo."""
    random, total = np.random.default_rng(seed), np.full((*size[::-1], 3), 128, np.float32)
    for cells, colors, strength in (4, 3, 35), (12, 1, 20), (40, 1, 10), (120, 1, 5):
        noise = random.normal(0, strength, (cells, cells, colors)).astype(np.float32)
        total += np.atleast_3d(cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC))
    return Image.fromarray(total.clip(0, 255).astype(np.uint8))


def saved(image, kind="JPEG", quality=90, **options):
    image.save(file := io.BytesIO(), kind, **options, **({"quality": quality} if quality else {}))
    return file.getvalue()


def marked(image, box, color):
    image = image.copy()
    ImageDraw.Draw(image).rectangle(box, color)
    return image


def receipt(total):
    page = Image.new("RGB", (600, 800), "white")
    lines = [f"Article {line * 37} . . . {line * 113 % 97}.50" for line in range(24)]
    ImageDraw.Draw(page).text((50, 40), "\n\n".join(lines), "black", ImageFont.load_default(12))
    ImageDraw.Draw(page).text((420, 770), f"Total {total}", "black", ImageFont.load_default(12))
    return page


def prepared(path):
    """The vectors are the pictures' histograms, which a crop or a turn hardly changes."""
    source = open_source(str(path))
    images = source.scan()
    pixels = {key: square(decode(read(), 64), 64) for key, read in source.readers(images)}
    counts = [
        np.bincount((each // 64 @ (16, 4, 1)).ravel(), minlength=64) for each in pixels.values()
    ]
    sketches = np.stack([sketch(each) for each in pixels.values()])
    return np.sqrt(counts, dtype=np.float32), sketches, (source, images, pd.Index(list(pixels)))


def copies_in(path, memory=None):
    """Each copy's original, and how many pairs were compared."""
    vectors, sketches, files = prepared(path)
    pictures = Comparisons(*files, memory)
    originals, paths = find_originals(vectors, sketches, pictures), pictures.images["path"].tolist()
    return {paths[row]: paths[to] for row, to in enumerate(originals) if row != to}, pictures.made


@pytest.fixture
def folder(tmp_path):
    def write(files):
        (tmp_path / "files").mkdir(exist_ok=True)
        for name, data in files.items():
            (tmp_path / "files" / name).write_bytes(data)
        return tmp_path / "files"

    return write


def test_every_kind_of_copy_points_to_the_best_file(folder):
    photo, exif = scene(0), Image.Exif()
    exif[0x112] = 6
    copies = {
        f"{turn.name}.jpg": saved(photo.transpose(turn), quality=80) for turn in Image.Transpose
    }
    copies |= {
        "coarse.jpg": saved(photo, quality=35),
        "coarse with metadata.jpg": saved(photo, quality=60, comment=bytes(60_000)),
        "web.webp": saved(photo, "WEBP", 70),
        "small.png": saved(photo.resize((100, 75)), "PNG"),
        "squashed.jpg": saved(photo.resize((160, 128))),
        "crude.png": saved(photo.resize((90, 68), Image.Resampling.NEAREST), "PNG"),
        "tagged.jpg": saved(photo.rotate(90, expand=True), quality=80, exif=exif),
        "corner.jpg": saved(photo.crop((0, 21, 207, 180))),
        "enlarged crop.png": saved(photo.crop((20, 4, 236, 166)).resize((320, 240)), "PNG"),
    }
    others = {f"other {seed}.jpg": saved(scene(seed)) for seed in range(1, 20)}

    found = copies_in(folder({**copies, **others, "z.jpg": saved(photo, quality=96)}))[0]

    assert found == dict.fromkeys(copies, "z.jpg")


def test_a_large_photo_is_told_from_one_with_a_speck_and_keeps_its_copies(folder):
    photo = scene(1, (4001, 3003))
    files = {
        "photo.jpg": saved(photo),
        "turned.jpg": saved(photo.rotate(90, expand=True), quality=70),
        "small.jpg": saved(photo.resize((400, 300), reducing_gap=2)),
    }
    speck = saved(marked(photo, (90, 2000, 95, 2005), "black"), quality=80)

    assert copies_in(folder(files))[0] == {"turned.jpg": "photo.jpg", "small.jpg": "photo.jpg"}
    found = copies_in(folder({"speck.jpg": speck}))[0]
    assert "speck.jpg" not in {*found, *found.values()}


@pytest.mark.parametrize("kind, quality", [("PNG", 100), ("JPEG", 60)])
def test_pages_that_differ_in_one_sign_are_no_copies(folder, kind, quality):
    totals = ("138.50", "188.50", "168.50", "138,50")
    files = {f"{total}.{kind}": saved(receipt(total), kind, quality) for total in totals}
    files["again.jpg"] = saved(receipt("168.50").rotate(180), quality=55)

    found = copies_in(folder(files))[0]

    assert [{*pair} for pair in found.items()] == [{"again.jpg", f"168.50.{kind}"}]


def test_a_thumbnail_that_fits_two_pages_is_a_copy_of_neither(folder):
    files = {f"{total}.png": saved(receipt(total), "PNG") for total in ("138.50", "188.50")}
    files["small.jpg"] = saved(receipt("188.50").resize((90, 120)), quality=75)

    assert copies_in(folder(files))[0] == {}


def disc(radius, color="navy"):
    image = Image.new("RGB", (160, 160), "white")
    ImageDraw.Draw(image).circle((80, 80), radius, color)
    return image


WIDE, TINY = scene(2, (400, 120)), scene(3).resize((32, 32))
DIFFERENT = {
    "something new at the side": (WIDE, marked(WIDE, (4, 50, 7, 53), "white")),
    "a faint stain": [marked(disc(70, (150,) * 3), (60, 60, 70, 70), (n,) * 3) for n in (150, 138)],
    "a lamp's color": [marked(WIDE, (200, 50, 205, 55), c) for c in ((200, 60, 60), (40, 140, 60))],
    "a product's color": (disc(50, (20, 25, 60)), disc(50, (25, 25, 40))),
    "a product's size": (disc(50), disc(55)),
    "a product's shape": (disc(50), disc(50).resize((160, 120))),
    "plain colors": [Image.new("RGB", (90, 60), (level,) * 3) for level in (200, 206)],
    "dark frames": [scene(seed).point(lambda level: level // 32) for seed in (4, 5)],
    "four pixels of 32 by 32": (TINY, marked(TINY, (9, 9, 10, 10), "white")),
    "a pan": (WIDE.crop((0, 0, 380, 120)), WIDE.crop((20, 0, 400, 120))),
    "half of it": (WIDE, WIDE.crop((100, 0, 300, 120))),
    "gray": (WIDE, ImageOps.grayscale(WIDE)),
}


@pytest.mark.parametrize("what", DIFFERENT)
def test_other_content_is_no_copy(folder, what):
    files = {f"{number}.jpg": saved(image) for number, image in enumerate(DIFFERENT[what])}
    _, _, found = prepared(folder(files))

    with Comparisons(*found).among(np.arange(2)) as judge:
        assert not any(judge([(0, 1), (1, 0)]))


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def logo(word, side=160):
    image = Image.new("RGBA", (160, 160))
    ImageDraw.Draw(image).circle((80, 60), 50, "navy")
    ImageDraw.Draw(image).text((50, 125), word, "white", ImageFont.load_default(20))
    return saved(image.resize((side, side)), "PNG")


def with_band(seed):
    bands = np.dstack([scene(11), scene(seed).convert("L")])
    return tiff(bands, photometric="rgb", extrasamples=["unspecified"])


def label(text, ink, paper, *how):
    image = Image.new("RGB", (200, 120), paper)
    lines = "\n".join([*(f"Shelf {n}, box {n * 917}" for n in range(6)), text])
    ImageDraw.Draw(image).text((10, 5), lines, ink, ImageFont.load_default(11))
    return saved(image, *how)


def mask(left):
    return saved(marked(Image.new("L", (200, 200)), (left, 50, left + 20, 70), 1), "PNG")


PHOTO, ICON = scene(11), scene(12).resize((32, 32))
TILE = np.asarray(PHOTO.convert("L"), np.uint16)
STAINED = Image.fromarray(
    np.asarray(PHOTO) - np.pad(np.full((24, 24, 3), 9, "u1"), [(78,), (108,), (0,)])
)
DOTTED = marked(ICON, (12, 12, 14, 14), tuple(np.add(ICON.getpixel((13, 13)), (40, -20, 0))))
BRIGHT = saved(PHOTO.point(lambda level: level * 2 - 100), quality=75)
HIDDEN = {
    "a dot on a coarse icon": (saved(ICON, "PNG"), saved(DOTTED, quality=50)),
    "a dot on a shrunk icon": (saved(ICON, "PNG"), saved(DOTTED.resize((19, 19)), "PNG")),
    "a stain on a shrunk photo": (saved(PHOTO), saved(STAINED.resize((120, 90)), quality=70)),
    "a sign in pale ink": [label(text, "#999", "white", "JPEG", 50) for text in ("2.75", "2,75")],
    "a sign in red on green": [label(text, "red", "#00a000", "PNG") for text in ("2.75", "2,75")],
    "a tile's level": (tiff(TILE + 3000), tiff(TILE + 9000)),
    "a tile's gain": (tiff(TILE * 4), tiff(TILE * 16)),
    "a shrunk tile's level": (tiff(TILE + 3000), tiff(cv2.resize(TILE, (200, 150)) + 9000)),
    "a fourth band": (with_band(1), with_band(2)),
    "white words on nothing": (logo("North"), logo("South")),
    "a mask of 0 and 1": (mask(30), mask(60)),
}
SAME = {
    "a coarse icon": (saved(ICON, "PNG"), saved(ICON.rotate(90), quality=50)),
    "a tile": (tiff(TILE + 3000), saved(Image.fromarray(np.rot90(TILE + 3000)), "PNG")),
    "a red product": (saved(disc(50, "red"), "PNG"), saved(disc(50, "red"), quality=75)),
    "saved the same way again": (BRIGHT, saved(decode(BRIGHT, 999), quality=75)),
    "a deep photo": (tiff(np.asarray(PHOTO, np.uint16) * 257), saved(PHOTO)),
    "a logo": (logo("North"), logo("North", 100)),
}


@pytest.mark.parametrize("what", HIDDEN | SAME)
def test_what_a_file_hides_is_not_taken_to_be_the_same(folder, what):
    _, _, found = prepared(
        folder(dict(zip(("a.png", "b.png"), (HIDDEN | SAME)[what], strict=True)))
    )

    with Comparisons(*found).among(np.arange(2)) as judge:
        assert [*map(bool, judge([(0, 1), (1, 0)]))] == [what in SAME] * 2


def test_a_lossless_file_is_the_original_unless_it_was_made_from_the_lossy_one(folder):
    page, photo = receipt("1.00").convert("L"), saved(PHOTO)
    files = {"page.png": saved(page, "PNG"), "page.jpg": saved(page), "photo.jpg": photo}
    files["photo.png"] = saved(decode(photo, 999).rotate(180), "PNG")

    assert copies_in(folder(files))[0] == {"page.jpg": "page.png", "photo.png": "photo.jpg"}


def test_documents_with_the_same_first_page_are_no_copies(folder):
    files = {
        f"{seed}.tif": saved(scene(0), "TIFF", None, save_all=True, append_images=[scene(seed)])
        for seed in (1, 2)
    }

    assert copies_in(folder(files)) == ({}, 1)


def test_handwritten_ones_are_no_copies(folder):
    digits = load_digits()
    ones = (digits.images[digits.target == 1] * 15).astype(np.uint8)
    files = {f"{row}.png": saved(Image.fromarray(one), "PNG") for row, one in enumerate(ones)}

    found, compared = copies_in(folder(files))

    assert compared > 100 and not found


def test_a_burst_counts_once_for_one_comparison_a_frame(folder):
    noise, view = np.random.default_rng(0), np.asarray(scene(6, (64, 48)))
    frames = ((view + noise.normal(0, 1.5, view.shape)).clip(0, 255) for _ in range(300))
    images = (Image.fromarray(frame.astype(np.uint8)) for frame in frames)

    found, compared = copies_in(folder({f"{n}.jpg": saved(x) for n, x in enumerate(images)}))

    assert len(found) == 299 and len(set(found.values())) == 1
    assert compared < 2 * 300


def test_frames_that_all_differ_take_a_few_comparisons_each_and_none_the_next_time(
    folder, tmp_path
):
    view, memory = scene(7, (96, 64)), tmp_path / "comparisons.parquet"
    boxes = [(x, y, x + 1, y + 1) for x in range(4, 92, 12) for y in range(4, 60, 12)]
    path = folder({f"{box}.png": saved(marked(view, box, "white"), "PNG") for box in boxes})

    found, compared = copies_in(path, memory)

    assert not found and len(boxes) <= compared <= 5 * len(boxes)
    assert copies_in(path, memory) == ({}, 0)
    memory.write_bytes(b"damaged")
    assert copies_in(path, memory) == ({}, compared)


def test_a_slow_fade_does_not_chain(folder):
    view = scene(8, (64, 48)).point(lambda level: level // 2)
    files = {f"{n}.png": saved(view.point(lambda level, n=n: level + n), "PNG") for n in range(30)}

    found = copies_in(folder(files))[0]

    assert found and all(abs(int(a[:-4]) - int(b[:-4])) <= 2 for a, b in found.items())


def test_copies_are_found_inside_a_table(tmp_path):
    files = {"a": saved(scene(9), quality=50), "b": saved(scene(10)), "c": saved(scene(9))}
    cells = [{"bytes": data, "path": name} for name, data in files.items()]
    pd.DataFrame({"image": cells}).to_parquet(tmp_path / "images.parquet")

    assert copies_in(tmp_path / "images.parquet")[0] == {"a": "c"}


def test_a_file_that_is_gone_is_no_copy_until_it_is_back(folder, tmp_path):
    files = {"a.jpg": saved(scene(9), quality=50), "b.jpg": saved(scene(9))}
    vectors, sketches, found = prepared(path := folder(files))
    (path / "a.jpg").unlink()

    originals = find_originals(vectors, sketches, Comparisons(*found, tmp_path / "memory"))

    assert originals.tolist() == [0, 1]
    assert copies_in(folder(files), tmp_path / "memory")[0] == {"a.jpg": "b.jpg"}


def test_large_photos_that_were_just_embedded_are_told_apart_without_decoding(
    folder, encoder, monkeypatch
):
    first = scene(1, (2400, 1600))
    turned = first.transpose(Image.Transpose.ROTATE_90)
    pictures = {"first": first, "turned": turned, "other": scene(2, first.size)}
    source = open_source(
        folder({name: saved(each, "BMP", None) for name, each in pictures.items()})
    )
    images = source.scan().set_index("path", drop=False).loc[list(pictures)]
    Encoder(encoder).embed_new(source, images)

    with Comparisons(source, images, pd.Index(images["image_id"])).among(np.arange(3)) as judge:
        assert judge([(0, 1)]) == [Verdict.COPY]
        monkeypatch.setattr("covey.ops.images.comparisons.decode", None)
        assert judge([(0, 2)]) == [Verdict.DIFFERENT]
