"""Problem images beside cleanvision: on clean sets, among damaged photos, and their cost."""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from PIL import Image, ImageFilter, ImageOps

from benchmarks.sets import FIELDS, FOUR_SETS, MANY_CLASSES, set_file
from benchmarks.tables import markdown
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.images.decode import measure
from covey.ops.images.problems import find_problems, measure_picture, problem_limits
from covey.ops.settings import Settings

TUNED_ON = (
    *("imagenette", "caltech101", "cifar10-test", "documents", "plankton", "magnetic_tile"),
    *("pacs", "weather", "playing_cards", "fashion_products", "steel-defects", "cifar100-test"),
    "butterflies",
)
DAMAGED_SETS = ("imagewoof", "butterflies", "grocery", "aerial")  # None's damage was tuned on.
SOUND, EACH = 500, 15
CLEANVISION = {
    "low_information": "blank",
    "odd_size": "tiny",
    "dark": "dark",
    "light": "overexposed",
    "blurry": "blurry",
}
random = np.random.default_rng(0)


def exposed(photo: Image.Image, gain: float) -> Image.Image:
    return photo.point(lambda level: min(255, round(gain * level)))


def shaken(photo: Image.Image) -> Image.Image:
    reach, angle = round(random.uniform(0.015, 0.04) * min(photo.size)), random.uniform(0, np.pi)
    end = (reach * np.array([np.cos(angle), np.sin(angle)])).round().astype(int)
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    cv2.line(kernel, (reach - end).tolist(), (reach + end).tolist(), 1)
    return Image.fromarray(cv2.filter2D(np.asarray(photo), -1, kernel / kernel.sum()))


def covered(photo: Image.Image) -> Image.Image:
    """Black, white or any color, with a sensor's noise."""
    color = [0, 255, random.integers(256, size=3)][random.integers(3)]
    pixels = color + random.normal(0, 2, (photo.height, photo.width, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


DAMAGE: dict[str, tuple[str, Callable[[Image.Image], Image.Image]]] = {
    "Out of focus": (
        "blurry",
        lambda p: p.filter(ImageFilter.GaussianBlur(random.uniform(0.006, 0.025) * min(p.size))),
    ),
    "Shaken": ("blurry", shaken),
    "Dark": ("dark", lambda p: exposed(p, random.uniform(0.08, 0.3))),
    "Burnt out": ("overexposed", lambda p: exposed(p, random.uniform(2.2, 4))),
    "Washed out": (
        "overexposed",
        lambda p: Image.blend(p, Image.new("RGB", p.size, "white"), random.uniform(0.65, 0.88)),
    ),
    "Blank": ("blank", covered),
    "Tiny": ("tiny", lambda p: ImageOps.contain(p, (int(random.integers(16, 65)),) * 2)),
}


def files_of(name: str, rows: slice) -> list[bytes]:
    return [cell["bytes"] for cell in pq.read_table(set_file(name))["image"][rows].to_pylist()]


def by_covey(files: list[bytes]) -> pd.DataFrame:
    """Whether each file has each problem, as the default encoder's pixels show."""
    encoder = Encoder(ready_encoder(Settings(source="")))
    measures = np.stack([encoder.look_at(data)[2] for data in files])
    found = find_problems(pd.RangeIndex(len(files)), measures, problem_limits(measures))
    return pd.DataFrame({problem: found == problem for problem in CLEANVISION.values()})


def by_cleanvision(files: list[bytes]) -> pd.DataFrame:
    from cleanvision import Imagelab

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        paths = [Path(folder, f"{number:05}.jpg") for number in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        lab = Imagelab(folder, verbose=False)
        lab.find_issues({kind: {} for kind in CLEANVISION}, n_jobs=1, verbose=False)
    issues = lab.issues.sort_index().reset_index(drop=True)
    return pd.DataFrame({ours: issues[f"is_{kind}_issue"] for kind, ours in CLEANVISION.items()})


FINDERS = {"covey": by_covey, "cleanvision": by_cleanvision}


def clean() -> None:
    """The last images of each set, as the limits were chosen on the first."""
    names, rows = (*FIELDS, *FOUR_SETS, *MANY_CLASSES), {}
    for name in sorted(names, key=lambda name: name in TUNED_ON):
        files = files_of(name, slice(-SOUND, None))
        marked = {key: 100 * find(files).any(axis=1).mean() for key, find in FINDERS.items()}
        rows[name + " (tuned on)" * (name in TUNED_ON)] = marked
    print(markdown(pd.DataFrame(rows).T, 1))


def damaged() -> None:
    kinds = [None] * SOUND + [kind for kind in DAMAGE for _ in range(EACH)]
    found: dict[str, list[pd.DataFrame]] = {key: [] for key in FINDERS}
    for name in DAMAGED_SETS:
        files = files_of(name, slice(len(kinds)))
        for row in range(SOUND, len(kinds)):
            photo = Image.open(io.BytesIO(files[row])).convert("RGB")
            DAMAGE[kinds[row]][1](photo).save(file := io.BytesIO(), "JPEG", quality=85)
            files[row] = file.getvalue()
        for key, find in FINDERS.items():
            found[key].append(find(files))
    made, columns = pd.Series(kinds * len(DAMAGED_SETS)), {}
    for key, parts in found.items():
        has = pd.concat(parts, ignore_index=True)
        is_marked = has.any(axis=1)
        is_named = pd.Series(False, made.index)
        for kind, (problem, _) in DAMAGE.items():
            is_named |= (made == kind) & has[problem]
        for title, hits in {key: is_marked, f"{key}, named rightly": is_named}.items():
            totals = {
                "Recall": hits[made.notna()].mean(),
                "Precision": hits[made.notna()].sum() / is_marked.sum(),
            }
            columns[title] = pd.concat([hits.groupby(made, sort=False).mean(), pd.Series(totals)])
    print(markdown(100 * pd.DataFrame(columns), 1))


def cost(count: int = 200) -> None:
    encoder = Encoder(ready_encoder(Settings(source="", preset="fast")))
    files = files_of("imagewoof", slice(count))
    readers = [(str(number), lambda data=data: data) for number, data in enumerate(files)]
    list(encoder.embed(readers[:4], {}))
    started = time.process_time()
    list(encoder.embed(readers, {}))
    embedding, seen = time.process_time() - started, [encoder.look_at(data) for data in files]
    started = time.process_time()
    for data, (image, pixels, _) in zip(files, seen, strict=True):
        measure_picture(image, pixels, measure(io.BytesIO(data)))
    measuring = time.process_time() - started
    print(
        f"{1000 * measuring / count:.2f} CPU ms an image, {measuring / embedding:.1%} of embedding"
    )


def main() -> None:
    parts = {"clean": clean, "damaged": damaged, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
