"""A collection's week, through the whole pipeline: arrivals, a new class, strangers and moves."""

import tempfile
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import covey
from benchmarks.sets import FIELDS, Labelled, embedded, long_tail
from benchmarks.tables import markdown
from covey.ops.clustering.metrics import accuracy, matches

DAYS, DAILY_SHARE = 7, 0.05
SEEDS = (0, 1, 2)
PHOTOS = ("imagenette", "imagewoof")


class Replay:
    """A collection whose source is the cached embeddings of some rows of a set."""

    def __init__(self, data: Labelled, folder: Path) -> None:
        self.data, self.name = data, f"replay-{uuid.uuid4().hex[:8]}"
        self.source = folder / f"{self.name}.parquet"

    def run(self, rows: np.ndarray, **settings: object) -> pd.Series:
        """Clusters by row."""
        write_vectors(self.source, self.data, rows)
        return pd.Series(covey.run(self.source, **settings).assignments["cluster"].to_numpy(), rows)

    def accuracy(self, clusters: pd.Series) -> float:
        return 100 * accuracy(self.data.classes[clusters.index], clusters.to_numpy())


def write_vectors(path: Path, data: Labelled, rows: np.ndarray) -> Path:
    pd.DataFrame({"path": rows.astype(str), "embedding": list(data.vectors[rows])}).to_parquet(path)
    return path


def week(
    data: Labelled, folder: Path, k: int | str, withheld: int | None = None
) -> dict[str, float]:
    """A withheld class first appears on day 4, with all its images that were due by then."""
    replay, days = Replay(data, folder), []
    for day in range(DAYS + 1):
        rows = np.arange(round(len(data.classes) * (1 - (DAYS - day) * DAILY_SHARE)))
        if day < 4:
            rows = rows[data.classes[rows] != withheld]
        days.append(replay.run(rows, n_clusters=k))
    kept = [
        (after[before.index] == before).mean()
        for before, after in zip(days, days[1:], strict=False)
    ]
    result = {
        "least kept in a day": 100 * min(kept),
        "final ACC": replay.accuracy(days[-1]),
        "fresh ACC": replay.accuracy(Replay(data, folder).run(rows, n_clusters=k)),
    }
    if withheld is not None:
        is_new, born = data.classes[days[4].index] == withheld, ~days[4].isin(days[3])
        result["new class in new clusters"] = 100 * born[is_new].mean()
    return result


def strangers(folder: Path) -> pd.DataFrame:
    """A model of three quarters of imagenette, without its spaniels, meets other images."""
    data, dogs = embedded("imagenette"), embedded("imagewoof")
    # The spaniel class is the one that most resembles the dog breeds.
    likeness = pd.Series(data.vectors @ dogs.vectors.mean(axis=0)).groupby(data.classes).mean()
    rows = np.flatnonzero(data.classes != likeness.idxmax())
    replay = Replay(data, folder)
    replay.run(rows[rows < 1500], n_clusters=9)
    others = {"steel-defects": embedded("steel-defects"), "imagewoof": dogs}
    shares = {}
    for name, met in {**others, "new imagenette": data.take(rows[rows >= 1500])}.items():
        source = write_vectors(folder / "met.parquet", met, np.arange(len(met.classes)))
        shares[name] = (
            100 * (covey.Curator(replay.name).assign(source)["status"] == "unknown").mean()
        )
    return pd.DataFrame({"unknown": shares})


def moves(data: Labelled, folder: Path, seed: int) -> dict[str, float]:
    """True labels stand in for a person, who moves five misplaced images out of each cluster."""
    data = data.take(long_tail(data.classes, seed))
    replay, rows = Replay(data, folder), np.arange(len(data.classes))
    before = replay.run(rows, n_clusters=data.n_classes, seed=seed)
    right = matches(data.classes, before.to_numpy())
    home_of = dict(zip(data.classes[right], before[right], strict=True))
    target = pd.Series(data.classes).map(home_of)
    misplaced = before[~right & target.notna()].sample(frac=1, random_state=seed)
    moved = misplaced.groupby(misplaced).head(5).index
    for cluster, paths in target[moved].groupby(target):
        covey.Curator(replay.name).move(map(str, paths.index), to=int(cluster))
    after = replay.run(rows)
    errors = [100 * (clusters != target).drop(moved).mean() for clusters in (before, after)]
    return {"moved": len(moved), "error of the rest, before": errors[0], "after": errors[1]}


def corrected_then_grown(data: Labelled, folder: Path) -> float:
    """The ids kept under `auto` after one rename, one move and a fifth more images."""
    replay, rows = Replay(data, folder), np.arange(len(data.classes))
    before = replay.run(rows[: len(rows) * 5 // 6])
    curator, sizes = covey.Curator(replay.name), before.value_counts()
    largest, smallest = sizes.index[[0, -1]]
    curator.rename(largest, "named")
    before[moved := (before == largest).idxmax()] = smallest
    if smallest != largest:
        curator.move([str(moved)], to=smallest)
    return 100 * (replay.run(rows)[before.index] == before).mean()


def weeks(name: str, first: int | None) -> dict[str, float]:
    data = embedded(name, first)
    with tempfile.TemporaryDirectory() as folder:
        given, auto = (week(data, Path(folder), k) for k in (data.n_classes, "auto"))
        return {
            **{f"k given: {title}": value for title, value in given.items()},
            **{f"auto: {title}": value for title, value in auto.items()},
            "kept after corrections": corrected_then_grown(data, Path(folder)),
        }


def main() -> None:
    firsts = dict.fromkeys(FIELDS, 600) | dict.fromkeys(PHOTOS)
    table = Parallel(-1)(delayed(weeks)(*case) for case in firsts.items())
    print(markdown(pd.DataFrame(table, list(firsts)), 1), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder, sets = Path(name), {name: embedded(name) for name in PHOTOS}
        late = {f"{name}, one class late": week(sets[name], folder, "auto", 0) for name in sets}
        print(markdown(pd.DataFrame(late).T, 1), end="\n\n", flush=True)
        print(markdown(strangers(folder), 1), end="\n\n", flush=True)
        moved = {
            f"long-tailed imagewoof, seed {n}": moves(sets["imagewoof"], folder, n) for n in SEEDS
        }
        print(markdown(pd.DataFrame(moved).T, 1))


if __name__ == "__main__":
    main()
