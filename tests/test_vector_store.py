import numpy as np
import pandas as pd

from covey.ops.encoders.vectors import READ_ROWS, Embedded, VectorStore
from covey.ops.images.decode import SKETCH_LENGTH
from covey.ops.images.problems import PROBLEMS


def test_any_rows_of_a_long_shard_are_read_unless_it_is_damaged(home):
    rng, count = np.random.default_rng(0), 3 * READ_ROWS + 5
    stored = Embedded(
        pd.Index(map(str, range(count)), dtype="str"),
        rng.random((count, 400), np.float32),
        rng.integers(0, 256, (count, SKETCH_LENGTH), np.uint8),
        rng.random((count, len(PROBLEMS)), np.float32),
    )
    (store := VectorStore("any", 400)).append(stored)
    wanted = stored.take(rng.permutation(count)[: count // 2])
    assert store.load(wanted.ids.insert(3, "absent")).table() == wanted.table()

    (shard,) = store.path.iterdir()
    data = bytearray(shard.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    shard.write_bytes(data)
    assert store.load(wanted.ids).ids.empty
