"""Seconds for every command and Python call, on a small collection and on large ones.

Commands are whole processes. Calls are made in this one, with the libraries already imported.
The images' vectors are stored beforehand: `benchmarks.speed` times embedding.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import covey
from benchmarks.processes import timed_process
from benchmarks.scale import write_lookalikes
from benchmarks.sets import embedded, unpack
from benchmarks.tables import markdown
from covey.comparison import compare
from covey.ops.store.home import home


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def commands(source: Path, new: Path, out: Path) -> dict[str, float]:
    name = source.stem
    times = {"run": timed_process("covey", "run", source, "-k", 10)[0]}
    path = covey.Curator(name).assignments["path"].iloc[0]
    lines = {
        "run, unchanged": ("run", source),
        "assign, 100 new": ("assign", name, new, "--out", out / "placed.csv"),
        "export, a table": ("export", name, "--out", out / "table.parquet"),
        "list": ("list",),
        "history": ("history", name),
        "explain": ("explain", name, path),
        "schedule": ("schedule", name, "off"),
        "rename": ("rename", name, 0, "first"),
        "move": ("move", name, path, "--to", 1),
        "split": ("split", name, 2),
        "merge": ("merge", name, 3, 4),
        "undo": ("undo", name),
        "run, corrected": ("run", source),
        "rollback": ("rollback", name, 1),
        "prune": ("prune", name),
        "compare, 2 methods": ("compare", name, "--methods", "scan", "kmeans"),
    }
    if source.is_dir():
        lines["export, folders"] = ("export", name, "--out", out / "folders")
        lines["embed, all stored"] = ("embed", source, "--out", out / "vectors.parquet")
    return times | {title: timed_process("covey", *line)[0] for title, line in lines.items()}


def calls(source: Path, new: Path, out: Path) -> dict[str, float]:
    name = f"{source.stem}-python"
    times = {"run": seconds_of(lambda: covey.run(source, 10, name=name))}
    curator = covey.Curator(name)
    path = curator.assignments["path"].iloc[0]
    work = {
        "run, unchanged": lambda: covey.run(name=name),
        "assign, 100 new": lambda: curator.assign(new),
        "export, a table": lambda: curator.export(out / "called.parquet"),
        "rename": lambda: curator.rename(0, "first"),
        "move": lambda: curator.move([path], to=1),
        "split": lambda: curator.split(2),
        "merge": lambda: curator.merge(3, 4),
        "undo": curator.undo,
        "run, corrected": lambda: covey.run(name=name),
        "rollback": lambda: curator.rollback(1),
        "prune": curator.prune,
        "compare, 2 methods": lambda: compare(name, ["scan", "kmeans"]),
    }
    return times | {title: seconds_of(call) for title, call in work.items()}


def best_start(*arguments: str) -> float:
    command = [sys.executable, *arguments]
    return min(seconds_of(lambda: subprocess.check_output(command)) for _ in range(20))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, columns = Path(name), {}
        photos = unpack("imagewoof", folder / "new", slice(100))
        cases = {
            "200 photos": (unpack("imagenette", folder / "small", slice(200)), photos),
            "10,000 images": (unpack("cifar10-test", folder / "large"), photos),
            "100,000 vectors": [
                write_lookalikes(folder / f"{n}.parquet", n) for n in (100_000, 100)
            ],
        }
        embedded("imagenette")
        for part in ("encoders", "vectors"):
            shutil.copytree(home() / part, folder / "home" / part)
        os.environ["COVEY_HOME"] = str(folder / "home")
        covey.run(photos, 2, name="warm-up")
        for title, (source, new) in cases.items():
            (out := folder / title).mkdir()
            columns[title] = commands(source, new, out)
            columns[f"{title}, Python"] = calls(source, new, out)
    print(markdown(pd.DataFrame(columns), 1).replace("nan", ""))
    bare = best_start("-c", "pass")
    help_ = best_start(str(Path(sys.executable).with_name("covey")), "--help")
    print(f"\n--help: {1000 * help_:.0f} ms, {help_ / bare:.1f} times a bare Python's start")


if __name__ == "__main__":
    main()
