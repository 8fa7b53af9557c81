"""Whole processes, from a folder of files to clusters: covey against the hand-written script.

Both start with their weights downloaded. covey also has its encoder exported and its databases
created, which happens once in a home and is timed on a line of its own. No vector is cached.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image, ImageChops

from benchmarks.processes import timed_process
from benchmarks.sets import unpack
from benchmarks.tables import markdown
from covey.ops.clustering.metrics import accuracy
from covey.ops.parallel import in_threads

CASES = ("photos", "small", "large")


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.home = folder, folder / "home"
        os.environ["COVEY_HOME"] = str(self.home)
        os.environ["COVEY_CACHE"] = str(self.home.with_name("cache"))
        self.rows: dict[str, dict[str, float]] = {}

    def time(self, title: str, *arguments: object) -> None:
        seconds, _ = timed_process(*arguments, "--out", self.folder / "out.parquet")
        table = pd.read_parquet(self.folder / "out.parquet")
        classes = table["path"].str.split("/").str[0].to_numpy()
        self.rows[title] = {
            "seconds": seconds,
            "ACC": 100 * accuracy(classes, table["cluster"].to_numpy()),
        }

    def against_the_script(self, title: str, images: Path) -> None:
        self.time(f"{title}: the script", "benchmarks.script", images)
        script, name = self.rows[f"{title}: the script"]["seconds"], f"{title}: covey, fast"
        shutil.rmtree(self.home / "vectors", ignore_errors=True)
        options = "-k", 10, "--preset", "fast", "--name", f"{images.name}-fast"
        self.time(name, "covey", "run", images, *options)
        self.rows[name]["times as fast"] = script / self.rows[name]["seconds"]

    def run_again(self, title: str, first: str, name: str) -> None:
        self.time(title, "covey", "run", "--name", name)
        share = self.rows[title]["seconds"] / self.rows[first]["seconds"]
        self.rows[title]["% of the first run"] = 100 * share


def enlarge(folder: Path) -> Path:
    """To 12 megapixels, with the grain that makes a camera's files large and slow to decode."""
    grain = Image.effect_noise((4000, 3000), 5).convert("RGB")

    def rewrite(path: Path) -> None:
        smooth = Image.open(path).convert("RGB").resize(grain.size)
        ImageChops.add(smooth, grain, offset=-128).save(path, "JPEG", quality=90)

    list(in_threads(rewrite, list(folder.glob("*/*"))))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--large", type=int, default=500, help="12-megapixel photos, up to 2,000")
    options = parser.parse_args()
    cases = options.cases
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(folder := Path(name))
        few = unpack("imagewoof", folder / "few", slice(20))
        for title in ("20 photos, new home: covey", "20 photos, a second home: covey"):
            shutil.rmtree(bench.home, ignore_errors=True)
            bench.time(title, "covey", "run", few, "-k", 10, "--preset", "fast")
        bench.time("20 photos: the script", "benchmarks.script", few)
        if "photos" in cases:
            bench.against_the_script("2,000 photos", unpack("imagenette", folder / "photos"))
        if "small" in cases:
            small = unpack("cifar10-test", folder / "small")
            bench.against_the_script("10,000 images", small)
            first = "10,000 images: covey, fast", "small-fast"
            bench.run_again("10,000 images: unchanged", *first)
            unpack("cifar10-train", folder / "more", slice(100))
            for path in (folder / "more").glob("*/*"):
                path.rename(small / path.parent.name / f"new-{path.name}")
            bench.run_again("10,000 images: 1% new", *first)
        if "large" in cases:
            large = enlarge(unpack("imagenette", folder / "large", slice(options.large)))
            bench.against_the_script(f"{options.large:,} JPEGs of 12 megapixels", large)
    print(markdown(pd.DataFrame(bench.rows).T, 1).replace("nan", ""))


if __name__ == "__main__":
    main()
