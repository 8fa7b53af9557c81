"""`covey run` on 100,000 and then 1,000,000 vectors of 384 values: time, memory and recall.

The vectors are drawn around real ones: see `benchmarks.generated`. Other sizes may be given.
"""

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.generated import lookalikes, seed_vectors
from benchmarks.processes import timed_process
from benchmarks.tables import markdown
from covey.ops.clustering.metrics import accuracy
from covey.ops.encoders.vectors import list_column
from covey.ops.store.collection import Collection


def write_lookalikes(path: Path, count: int) -> Path:
    schema = pa.schema({"path": pa.string(), "embedding": pa.list_(pa.float32(), 384)})
    with pq.ParquetWriter(path, schema, compression=None, use_dictionary=False) as writer:
        start = 0
        for vectors, labels in lookalikes(seed_vectors(), count):
            paths = [f"{label}/{row}.jpg" for row, label in enumerate(labels, start)]
            writer.write_table(pa.table([paths, list_column(vectors)], schema=schema))
            start += len(labels)
    return path


def measure(source: Path) -> dict[str, float]:
    out = source.with_name("out.parquet")
    seconds, gigabytes = timed_process("covey", "run", source, "-k", 10, "--out", out)
    collection, table = Collection(source.stem), pd.read_parquet(out)
    neighbors = collection.output(collection.require_published(), "neighbors")
    classes = table["path"].str.split("/").str[0].to_numpy()
    return {
        "seconds": seconds,
        "peak GB": gigabytes,
        "recall": 100 * neighbors.facts["recall"],
        "ACC": 100 * accuracy(classes, table["cluster"].to_numpy()),
        "report MB": collection.report_path.stat().st_size / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    sizes = parser.parse_args().sizes
    with tempfile.TemporaryDirectory() as name:
        warm_up, *sources = (write_lookalikes(Path(name, f"{n}.parquet"), n) for n in (99, *sizes))
        os.environ["COVEY_HOME"] = str(Path(name, "home"))
        measure(warm_up)  # Creating the databases would pad the smaller time.
        rows = {f"{size:,}": measure(source) for size, source in zip(sizes, sources, strict=True)}
    table = pd.DataFrame(rows).T
    print(markdown(table.assign(**{"times the first": table.seconds / table.seconds.iloc[0]}), 1))


if __name__ == "__main__":
    main()
