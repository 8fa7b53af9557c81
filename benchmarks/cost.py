"""Whole processes, from 10,000 embeddings on disk to clusters, with no k given."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.replay import write_vectors
from benchmarks.sets import embedded
from benchmarks.tables import markdown

LOAD = "import numpy as np, pandas as pd; x = np.stack(pd.read_parquet('v.parquet')['embedding']); "
PEER = ["-c", f"{LOAD}from benchmarks import peers; peers.umap_hdbscan(x, None)"]
PROGRAMS = {
    "UMAP + HDBSCAN, first run": PEER,  # It compiles its kernels, and caches them.
    "UMAP + HDBSCAN": PEER,
    "`covey.Clusterer`": ["-c", f"{LOAD}import covey; covey.Clusterer().fit(x)"],
    "`covey run`, new home": ["-m", "covey", "run", "v.parquet", "--out", "out.parquet"],
}


def main() -> None:
    data, seconds = embedded("cifar10-test").look, {}
    with tempfile.TemporaryDirectory() as folder:
        write_vectors(Path(folder, "v.parquet"), data, np.arange(len(data.classes)))
        environment = {**os.environ, "COVEY_HOME": f"{folder}/home", "PYTHONPATH": os.getcwd()}
        environment["NUMBA_CACHE_DIR"] = f"{folder}/numba"
        for name, arguments in PROGRAMS.items():
            started = time.perf_counter()
            command = [sys.executable, *arguments]
            subprocess.run(
                command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL
            )
            seconds[name] = time.perf_counter() - started
    table = pd.DataFrame({"seconds": seconds})
    table["share of the peer's"] = table["seconds"] / seconds["UMAP + HDBSCAN"]
    print(markdown(table, 2))


if __name__ == "__main__":
    main()
