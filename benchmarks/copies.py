"""Near-copies among real photos, beside imagehash: what each finds, and what covey's takes."""

import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import imagehash
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from PIL import Image, ImageDraw, ImageFont, ImageOps

import covey
from benchmarks.sets import set_file
from benchmarks.tables import markdown
from covey.ops.clustering.near_copies import find_originals
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.images.comparisons import Comparisons
from covey.ops.images.sources import open_source
from covey.ops.settings import Settings
from covey.ops.store.home import home

PHOTOS, EACH = 2000, 30
random = np.random.default_rng(0)


def cropped(photo: Image.Image) -> Image.Image:
    """Up to a fifth off the width and the height, shared at random between the sides."""
    cut = random.uniform(0.02, 0.2, 2) * photo.size
    start = random.random(2) * cut
    return photo.crop(tuple(np.r_[start, start + photo.size - cut].round()))


def turned(photo: Image.Image) -> Image.Image:
    return photo.transpose(Image.Transpose(random.integers(2, 7)))


def stamped(photo: Image.Image, text: str) -> Image.Image:
    photo = photo.copy()
    ImageDraw.Draw(photo).text(
        (8, 8), text, "white", ImageFont.load_default(14), stroke_width=1, stroke_fill="black"
    )
    return photo


def specked(photo: Image.Image) -> Image.Image:
    """Five pixels square, anywhere."""
    pixels = np.array(photo)
    x, y = random.integers(np.subtract(photo.size, 5))
    patch = pixels[y : y + 5, x : x + 5]
    patch[:] = 255 * (patch.mean() < 128)
    return Image.fromarray(pixels)


def recolored(photo: Image.Image) -> Image.Image:
    """The middle ninth is made redder, at the same brightness."""
    pixels = np.array(photo.convert("YCbCr"), int)
    height, width = np.array(pixels.shape[:2]) // 3
    pixels[height : 2 * height, width : 2 * width, 2] += 20
    planes = pixels.clip(0, 255).astype(np.uint8).tobytes()
    return Image.frombytes("YCbCr", photo.size, planes).convert("RGB")


type Edit = Callable[[Image.Image], Image.Image]
COPIES: dict[str, tuple[Edit, str, int]] = {
    "JPEG of quality 40": (lambda photo: photo, "jpg", 40),
    "WebP": (lambda photo: photo, "webp", 70),
    "Half size": (lambda photo: ImageOps.scale(photo, 0.5), "jpg", 70),
    "Thumbnail": (lambda photo: ImageOps.contain(photo, (96, 96)), "jpg", 75),
    "Squashed": (lambda photo: photo.resize((224, 224)), "jpg", 75),
    "Mirrored": (ImageOps.mirror, "jpg", 75),
    "Turned": (turned, "jpg", 75),
    "Cropped": (cropped, "jpg", 75),
    "Cropped and shrunk": (lambda photo: ImageOps.scale(cropped(photo), 0.7), "jpg", 75),
    "Cropped and turned": (lambda photo: turned(cropped(photo)), "jpg", 75),
}
OTHERS: dict[str, tuple[Edit, Edit]] = {
    "One digit of a time stamp": (lambda p: stamped(p, "12:03"), lambda p: stamped(p, "12:08")),
    "A speck": (lambda photo: photo, specked),
    "Part recolored": (lambda photo: photo, recolored),
}


def write(folder: Path) -> pd.DataFrame:
    """For each file that was made from a photo: that photo's file, and how."""
    cells = pq.read_table(set_file("imagewoof"))["image"][:PHOTOS].to_pylist()
    kinds, made = np.repeat([*COPIES, *OTHERS], EACH), []
    for number, cell in enumerate(cells):
        (original := folder / f"{number}.jpg").write_bytes(cell["bytes"])
        if number < len(kinds):
            kind, photo = kinds[number], Image.open(io.BytesIO(cell["bytes"])).convert("RGB")
            if kind in COPIES:
                edit, suffix, quality = COPIES[kind]
            else:
                (first, edit), suffix, quality = OTHERS[kind], "jpg", 85
                first(photo).save(original, quality=quality)
            edit(photo).save(file := folder / f"{number}-made.{suffix}", quality=quality)
            made.append((file.name, original.name, kind))
    return pd.DataFrame(made, columns=["path", "original", "kind"])


def by_hash(folder: Path, most_bits: int) -> set[frozenset[str]]:
    files = sorted(folder.iterdir())
    bits = np.array([imagehash.phash(Image.open(file)).hash.ravel() for file in files], np.float32)
    is_near = bits @ (1 - bits).T + (1 - bits) @ bits.T <= most_bits
    return {frozenset((files[a].name, files[b].name)) for a, b in np.argwhere(np.triu(is_near, 1))}


def scores(found: set[frozenset[str]], made: pd.DataFrame) -> pd.Series:
    pairs = pd.Series(map(frozenset, zip(made["path"], made["original"], strict=True)))
    is_found, is_copy = pairs.isin(found), made["kind"].isin(COPIES)
    by_kind = 100 * is_found.groupby(made["kind"], sort=False).mean()
    right = is_found[is_copy].sum()
    totals = {"Recall": 100 * right / is_copy.sum(), "Precision": 100 * right / len(found)}
    return pd.concat([by_kind, pd.Series({**totals, "False pairs": len(found) - right})])


def seconds_to_find(folder: Path, encoder: Path) -> float:
    source = open_source(str(folder))
    images = source.scan()
    embedded = Encoder(encoder).embed_new(source, images).embedded
    started = time.process_time()
    find_originals(embedded.vectors, embedded.sketches, Comparisons(source, images, embedded.ids))
    return time.process_time() - started


def main() -> None:
    encoder = ready_encoder(Settings(source="", preset="fast"))
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "photos")).mkdir()
        made = write(folder)
        shutil.copytree(home() / "encoders", Path(name, "home", "encoders"))
        os.environ["COVEY_HOME"] = str(Path(name, "home"))
        started = time.process_time()
        covey.run(folder, 10, preset="fast")
        run = time.process_time() - started
        table = covey.Curator("photos").assignments.dropna(subset="near_duplicate_of")
        marked = list(zip(table["path"], table["near_duplicate_of"], strict=True))
        found = {"covey": set(map(frozenset, marked))}
        found |= {f"pHash, {bits} bits": by_hash(folder, bits) for bits in (0, 10)}
        finding = seconds_to_find(folder, encoder)
    print(markdown(pd.DataFrame({key: scores(pairs, made) for key, pairs in found.items()}), 1))
    print(f"\nOriginals marked in place of their copies: {sum('made' in to for _, to in marked)}")
    print("Pairs that were not made:", [pair for pair in marked if "made" not in "".join(pair)])
    print(f"CPU seconds: {finding:.1f} of a first run's {run:.1f}, or {finding / run:.1%}")


if __name__ == "__main__":
    main()
