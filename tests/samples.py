"""Small inputs whose right answer is known."""

import numpy as np
import pandas as pd
from PIL import Image

COLORS = {
    "red": (200, 40, 40),
    "green": (40, 190, 60),
    "blue": (40, 60, 210),
    "yellow": (220, 210, 40),
    "violet": (190, 50, 200),
}


def groups(sizes, seed=0, dimensions=64, spread=0.4):
    """Vectors around a center for each group, and their groups. A seed changes only the noise."""
    centers = np.random.default_rng(12345).standard_normal((len(sizes), dimensions))
    classes = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).standard_normal((len(classes), dimensions))
    return (centers[classes] + spread * noise).astype(np.float32), classes


def vector_table(sizes, seed=0, **options):
    vectors, classes = groups(sizes, seed, **options)
    paths = [f"{label}/{seed}-{row}.jpg" for row, label in enumerate(classes)]
    return pd.DataFrame({"path": paths, "embedding": list(vectors), "label": classes})


def flood():
    """Four groups of one family, and three much larger ones beside which those four are one."""
    ours = vector_table([30, 30, 30, 30, 0, 0, 0])
    family = np.float32(2 * np.random.default_rng(0).standard_normal(64))
    strangers = vector_table([0, 0, 0, 0, 120, 120, 120], 1)
    return ours.assign(embedding=list(np.stack(ours["embedding"]) + family)), strangers


def write_vectors(path, *tables):
    pd.concat(tables).to_parquet(path, index=False)
    return path


def photo(color, seed, side=48):
    """Soft random blotches of one color."""
    blotches = np.random.default_rng(seed).normal(0, 22, (6, 6, 3)) + COLORS[color]
    small = Image.fromarray(blotches.clip(0, 255).astype(np.uint8))
    return small.resize((side, side), Image.Resampling.BICUBIC)


def write_photos(folder, each=20, colors=("red", "green", "blue"), start=0):
    """`folder/COLOR/N.png`, for N from `start`."""
    for color in colors:
        (folder / color).mkdir(parents=True, exist_ok=True)
        for number in range(start, start + each):
            seed = [list(COLORS).index(color), number]
            photo(color, seed).save(folder / color / f"{number}.png")
    return folder


def write_encoder(folder):
    from covey.ops.encoders.networks import SMALL_CNN, untrained
    from covey.ops.training.loop import seeded

    with seeded(0):
        untrained(SMALL_CNN, 32).save(folder)
    return folder
