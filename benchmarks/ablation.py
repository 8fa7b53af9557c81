"""What each constant and rule of the clustering is worth: python -m benchmarks.ablation

A row changes one of them, and gives the change in mean ACC with k and in mean ARI without, before
training. The last row leaves each set out in turn, and gives it the row that is best on the others.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score

from benchmarks.sets import FIELDS, FOUR_SETS, MANY_CLASSES, Labelled, embedded, long_tail
from benchmarks.tables import markdown
from covey.ops.clustering.levels import natural_partition, partition_into
from covey.ops.clustering.metrics import accuracy
from covey.ops.clustering.neighborhood import Neighborhood

PHOTOS = (*FOUR_SETS, *MANY_CLASSES)
CHANGES: dict[str, dict[str, object]] = {
    "As it is": {},
    "No words": {"WORD_POWER": 0},
    "Words alone weigh the meaning": {"WORD_POWER": 0.5},
    "No look": {"LOOK_WEIGHT": 0.01},
    "Look and meaning alike": {"LOOK_WEIGHT": 1},
    "No stretching": {"LEAST_TO_STRETCH": sys.maxsize},
    "No levelling": {"LEVELLING": 0, "CORRELATION_POWER": 1},
    "No lifting": {"HEIGHT": 1e-6},
    "Ridge of 0.1": {"RIDGE": 0.1},
    "With k, no price": {"PRICE_WITH_K": 0},
    "With k, twice the price": {"PRICE_WITH_K": 0.16},
    "With k, no merging": {"MERGE_PRICES": ()},
    "One trial": {"TRIALS": 1},
    "Without k, a price of 0.18": {"PRICE_WITHOUT_K": 0.18},
    "Without k, a price of 0.3": {"PRICE_WITHOUT_K": 0.3},
    "One price for any spread": {"FULL_PRICE_DIMENSIONS": sys.maxsize},
    "Without k, no linkage": {"_is_better": lambda *_: False},
    "No gaps": {"cut_at_gaps": lambda _, labels: labels},
}


@contextmanager
def changed(values: dict[str, object]) -> Iterator[None]:
    modules = [m for name, m in sys.modules.items() if name.startswith("covey.ops.clustering.")]
    with ExitStack() as patches:
        for name, value in values.items():
            holders = [module for module in modules if hasattr(module, name)]
            assert holders, name
            for module in holders:
                patches.enter_context(patch.object(module, name, value))
        yield


def measure(name: str, data: Labelled, change: str) -> dict[str, object]:
    with changed(CHANGES[change]):
        neighborhood = Neighborhood.of(data.vectors, data.originals)
        given = partition_into(neighborhood, data.n_classes, seed=0)[neighborhood.node_of]
        found = natural_partition(neighborhood, seed=0)[neighborhood.node_of]
    scores = {"ACC": accuracy(data.classes, given), "ARI": adjusted_rand_score(data.classes, found)}
    return {"set": name, "change": change} | {key: 100 * value for key, value in scores.items()}


def cases() -> Iterator[tuple[str, Labelled]]:
    """Each set as it is, and with a long tail if it has few classes."""
    for name, first in (dict.fromkeys(FIELDS, 600) | dict.fromkeys(PHOTOS, 1000)).items():
        data = embedded(name, first)
        yield name, data
        if data.n_classes <= 20:
            yield name, data.take(long_tail(data.classes, seed=0))


def main() -> None:
    runs = Parallel(-1)(delayed(measure)(*case, change) for case in cases() for change in CHANGES)
    by_set, table = pd.DataFrame(runs).groupby(["set", "change"], sort=False).mean(), {}
    for score in ("ACC", "ARI"):
        scores = by_set[score].unstack(sort=False)
        gains = scores.sub(scores["As it is"], axis=0)
        tuned = [gains.loc[name, gains.drop(name).mean().idxmax()] for name in gains.index]
        table[score] = gains.assign(**{"Tuned on the other sets": tuned}).mean()
    print(markdown(pd.DataFrame(table).drop("As it is").rename_axis("Change"), 1))


if __name__ == "__main__":
    main()
