"""Whole processes, from a folder of files to ten clusters: covey against the scripts.

All start with their weights downloaded, and covey in a new home with its encoder prepared.
The limit is covey's networks alone, on up to 200 decoded pictures, scaled to all of them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from joblib import cpu_count
from PIL import Image, ImageChops

from benchmarks.peers import DINOV2_SMALL, SIGLIP_2
from benchmarks.processes import timed_process
from benchmarks.sets import unpack
from benchmarks.tables import markdown
from covey.ops.clustering.metrics import accuracy
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.onnx_network import OnnxNetwork
from covey.ops.encoders.spec import ONNX_FILE
from covey.ops.parallel import in_threads
from covey.ops.settings import Settings

MODELS = {"default": SIGLIP_2, "fast": DINOV2_SMALL}
SCRIPTS = {"plain": [], "tuned": ["--tuned"]}
LIMIT_PICTURES = 200
type Row = dict[str, float]


@contextmanager
def new_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, COVEY_HOME=home):
        yield


def timed_with_accuracy(who: str, out: Path, *arguments: object) -> Row:
    seconds, _ = timed_process(*arguments, "--out", out)
    table = pd.read_parquet(out)
    out.unlink()
    classes = table["path"].str.split("/").str[0].to_numpy()
    return {f"{who}, s": seconds, f"{who}, ACC": 100 * accuracy(classes, table["cluster"].values)}


def race(images: Path, preset: str, scripts: list[str], *, with_limit: bool = False) -> Row:
    folder = ready_encoder(Settings.model_validate({"source": "", "preset": preset}))
    out = images.with_name("out.parquet")
    with new_home():
        row = timed_with_accuracy("covey", out, "covey", "run", images, "-k10", "--preset", preset)
    if with_limit:
        row["% of the limit"] = 100 * limit_seconds(folder, images) / row["covey, s"]
    for script in scripts:
        command = "benchmarks.script", images, "--model", MODELS[preset], *SCRIPTS[script]
        row |= timed_with_accuracy(script, out, *command)
        row[f"times the {script}"] = row[f"{script}, s"] / row["covey, s"]
    return row


def limit_seconds(folder: Path, images: Path) -> float:
    paths, network = sorted(images.glob("*/*")), OnnxNetwork(folder / ONNX_FILE)
    encoder = Encoder(folder)
    pictures = [encoder.look_at(path.read_bytes())[1] for path in paths[:LIMIT_PICTURES]]
    network(pictures[0])
    started = time.perf_counter()
    list(in_threads(network, pictures))
    return (time.perf_counter() - started) * len(paths) / len(pictures)


def enlarged(folder: Path, suffix: str) -> Path:
    """To 12 megapixels, with the grain that makes a camera's files large and slow to decode."""
    grain = Image.effect_noise((4000, 3000), 5).convert("RGB")

    def rewrite(path: Path) -> None:
        smooth = Image.open(path).convert("RGB").resize(grain.size)
        path.unlink()
        large = ImageChops.add(smooth, grain, offset=-128)
        if suffix == "png":
            large.save(path.with_suffix(".png"), compress_level=1)
            return
        large.save(jpeg := path.with_suffix(".jpg"), quality=90)
        if suffix == "heic":  # Debian's libheif-examples has the program.
            command = ["heif-enc", "-q", "40", "-p", "preset=ultrafast", str(jpeg)]
            subprocess.run(command, check=True, capture_output=True)
            jpeg.unlink()

    list(in_threads(rewrite, list(folder.glob("*/*"))))
    return folder


def demo_seconds(busy_programs: int) -> float:
    spin = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(spin) for _ in range(busy_programs)]
    try:
        with new_home():
            return timed_process("covey", "demo")[0]
    finally:
        for other in others:
            other.kill()


def cases(options: argparse.Namespace) -> dict[str, tuple[str, Callable[[Path], Path]]]:
    """By name: a title, and what writes its files into a folder."""

    def large(suffix: str, count: int, folder: Path) -> Path:
        return enlarged(unpack("imagenette", folder, slice(count)), suffix)

    slow = options.large // 5
    return {
        "few": ("20 photos", partial(unpack, "imagewoof", rows=slice(20))),
        "photos": ("2,000 photos", partial(unpack, "imagenette")),
        "small": ("10,000 images", partial(unpack, "cifar10-test")),
        "jpeg": (f"{options.large} large JPEGs", partial(large, "jpg", options.large)),
        "heic": (f"{slow} large HEICs", partial(large, "heic", slow)),
        "png": (f"{slow} large PNGs", partial(large, "png", slow)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["few", "photos", "small", "jpeg", "heic", "png", "demo"]
    parser.add_argument("cases", nargs="*", choices=names)
    parser.add_argument("--presets", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--scripts", nargs="+", choices=SCRIPTS, default=list(SCRIPTS))
    parser.add_argument("--large", type=int, default=500, help="JPEGs; a fifth as many of others")
    options, rows = parser.parse_args(), {}
    chosen = options.cases or names
    for name, (title, write) in cases(options).items():
        if name in chosen:
            with tempfile.TemporaryDirectory() as scratch:
                images = write(Path(scratch, name))
                for preset in options.presets:
                    row = race(images, preset, options.scripts, with_limit=name != "few")
                    rows[f"{title}, {preset}"] = row
                    print(title, preset, row, file=sys.stderr)
    if rows:
        print(markdown(pd.DataFrame(rows).T, 1).replace("nan", ""))
    if "demo" in chosen:
        idle, busy = demo_seconds(0), demo_seconds(cpu_count())
        print(f"The demo: {idle:.0f} s idle, {busy:.0f} s busy, {busy / idle:.2f} times as long")


if __name__ == "__main__":
    main()
