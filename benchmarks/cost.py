"""Whole processes, from vectors on disk to clusters, beside what users would run in their place.

The vectors are drawn around real ones: see `benchmarks.generated`.
The row for a million is in `benchmarks.scale`.

auto    10,000 vectors with no k, against UMAP + HDBSCAN once its kernels are compiled
wide    10,000 vectors of 4,096 values, against those of 384
many    50,000 vectors with k = 1,000, against scikit-learn's k-means. Each of its starts takes
        about a minute, so it makes only 3 unless you give `--starts 10`
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.generated import Drawn, lookalikes, many_classes, seed_vectors, widened
from benchmarks.tables import markdown
from covey.ops.clustering.metrics import accuracy

ROWS = ("auto", "wide", "many")
AUTO = "import covey; labels = covey.Clusterer().fit_predict(x)"
WITH_K = "import covey; labels = covey.Clusterer(1000).fit_predict(x)"
UMAP = "from benchmarks import peers; labels = peers.umap_hdbscan(x, None)"
KMEANS = "from benchmarks import peers; labels = peers.kmeans(x, 1000, 0, {})"


def measure(program: str, data: Drawn) -> tuple[float, float]:
    """The seconds and the ACC of a process that turns `x` into `labels`."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "x.npy"), Path(folder, "labels.npy")
        np.save(given, data[0])
        code = f"import numpy, sys; x = numpy.load(sys.argv[1]); {program}; "
        command = [sys.executable, "-c", f"{code}numpy.save(sys.argv[2], labels)", given, found]
        started = time.perf_counter()
        subprocess.run(command, check=True)
        return time.perf_counter() - started, 100 * accuracy(data[1], np.load(found))


def beside(own: tuple[float, float], peer: tuple[float, float]) -> dict[str, float]:
    names = "seconds", "peer's seconds", "ratio", "ACC", "peer's ACC"
    return dict(zip(names, (own[0], peer[0], own[0] / peer[0], own[1], peer[1]), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", choices=ROWS)
    parser.add_argument("--starts", type=int, default=3)
    options = parser.parse_args()
    chosen, real, rows = options.rows or ROWS, seed_vectors(), {}
    os.environ["NUMBA_CACHE_DIR"] = str(Path(os.environ["COVEY_HOME"], "numba"))
    vectors, classes = usual = next(lookalikes(real, 10_000))
    if {"auto", "wide"} & set(chosen):
        measure(AUTO, (vectors[:200], classes[:200]))  # Reads the libraries from disk.
        own = measure(AUTO, usual)
    if "auto" in chosen:
        # UMAP compiles its kernels and caches them. It uses them all from 4,096 vectors on.
        measure(UMAP, (vectors[:4200], classes[:4200]))
        rows["10,000 with no k, against UMAP + HDBSCAN"] = beside(own, measure(UMAP, usual))
    if "wide" in chosen:
        wide = measure(AUTO, (widened(vectors, 4096), classes))
        rows["10,000 of 4,096 values, against 384"] = beside(wide, own)
    if "many" in chosen:
        many = many_classes(real, 50_000, 1000)
        rows[f"50,000 with k = 1,000, against {options.starts} starts of k-means"] = beside(
            measure(WITH_K, many), measure(KMEANS.format(options.starts), many)
        )
    print(markdown(pd.DataFrame(rows).T, 2))


if __name__ == "__main__":
    main()
