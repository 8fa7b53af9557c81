"""`python -m benchmarks.follows`: what PACS's clusters follow, and how often chance gets named."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import covey
from benchmarks.sets import set_file
from covey.ops.report.follows import shares_explained
from covey.ops.store.home import home

IMAGES, DRAWS = 600, 200


def random_columns(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    columns = {f"one of {n}": rng.integers(n, size=rows).astype(str) for n in (2, 20, rows)}
    times = pd.to_datetime(rng.integers(10**9, size=rows), unit="s")
    return pd.DataFrame({**columns, "number": rng.lognormal(size=rows), "time": times})


def main() -> None:
    source = pq.read_table(set_file("pacs"))[:IMAGES]
    for name, values in random_columns(IMAGES, DRAWS).items():
        source = source.append_column(name, pa.array(values))
    pq.write_table(source, path := home() / "pacs-with-columns.parquet")
    for preset in ("default", "fast"):
        result = covey.run(path, 7, name=f"follows-{preset}", labels="label", preset=preset)
        table = result.assignments
        print(preset, shares_explained(table, table.loc[:, "label2":]), result.warnings)
    for rows in (30, 100, IMAGES):
        drawn = (random_columns(rows, seed) for seed in range(DRAWS))
        named = sum(len(shares_explained(table[:rows], columns)) for columns in drawn)
        print(f"{rows} images: {named} of {5 * DRAWS} random columns are named.")


if __name__ == "__main__":
    main()
