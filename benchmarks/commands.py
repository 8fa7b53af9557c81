"""Seconds for every command and Python call, on a small collection and on a large one.

Commands are whole processes. Calls are made in this one, with the libraries already imported.
The images' vectors are stored beforehand: `benchmarks.speed` times embedding.
"""

import argparse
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


def filled_in(questions: pd.DataFrame) -> pd.DataFrame:
    """The true classes stand in for a person's answers."""
    return questions.assign(answer="class " + questions["path"].str.split("/").str[0])


def commands(source: Path, new: Path, out: Path) -> dict[str, float]:
    name = source.stem
    times = {"run": timed_process("covey", "run", source, "-k", 10, "--labels", "folders")[0]}
    path = covey.Curator(name).assignments["path"].iloc[0]
    lines = {
        "run, unchanged": ("run", source),
        "assign, 100 new": ("assign", name, new, "--out", out / "placed.csv"),
        "export, a table": ("export", name, "--out", out / "table.parquet"),
        "list": ("list",),
        "history": ("history", name),
        "explain": ("explain", name, path),
        "search, by example": ("search", name, "--like", path),
        "audit": ("audit", name, "--out", out / "audit.csv"),
        "schedule": ("schedule", name, "off"),
        "rename": ("rename", name, 0, "first"),
        "move": ("move", name, path, "--to", 1),
        "split": ("split", name, 2),
        "merge": ("merge", name, 3, 4),
        "undo": ("undo", name),
        "exclude": ("exclude", name, path),
        "run, corrected": ("run", source),
        "rollback": ("rollback", name, 1),
        "prune": ("prune", name),
        "compare, 2 methods": ("compare", name, "--methods", "scan", "kmeans"),
    }
    if source.is_dir():
        lines["search, by words"] = ("search", name, "a church")
        lines["export, folders"] = ("export", name, "--out", out / "folders")
        lines["embed, all stored"] = ("embed", source, "--out", out / "vectors.parquet")
    lines["ask"] = ("ask", name, "--out", out / "questions.csv")
    times |= {title: timed_process("covey", *line)[0] for title, line in lines.items()}
    filled_in(covey.Curator(name).ask(random=True)).to_csv(out / "answers.csv", index=False)
    lines = {
        "answer": ("answer", name, out / "answers.csv"),
        "accuracy": ("accuracy", name),
        "delete": ("delete", name),
    }
    return times | {title: timed_process("covey", *line)[0] for title, line in lines.items()}


def calls(source: Path, new: Path, out: Path) -> dict[str, float]:
    name = f"{source.stem}-python"
    times = {"run": seconds_of(lambda: covey.run(source, 10, name=name, labels="folders"))}
    curator = covey.Curator(name)
    path = curator.assignments["path"].iloc[0]
    work = {
        "run, unchanged": lambda: covey.run(name=name),
        "assign, 100 new": lambda: curator.assign(new),
        "export, a table": lambda: curator.export(out / "called.parquet"),
        "search, by example": lambda: curator.search(like=path),
        "audit": curator.audit,
        "rename": lambda: curator.rename(0, "first"),
        "move": lambda: curator.move([path], to=1),
        "split": lambda: curator.split(2),
        "merge": lambda: curator.merge(3, 4),
        "undo": curator.undo,
        "exclude": lambda: curator.exclude(path),
        "run, corrected": lambda: covey.run(name=name),
        "rollback": lambda: curator.rollback(1),
        "prune": curator.prune,
        "compare, 2 methods": lambda: compare(name, ["scan", "kmeans"]),
        "ask": curator.ask,
    }
    if source.is_dir():
        work["search, by words"] = lambda: curator.search("a church")
    times |= {title: seconds_of(call) for title, call in work.items()}
    answers = filled_in(curator.ask(random=True))
    work = {"answer": lambda: curator.answer(answers), "accuracy": curator.accuracy}
    return times | {title: seconds_of(call) for title, call in work.items()}


def best_start(*arguments: str) -> float:
    command = [sys.executable, *arguments]
    return min(seconds_of(lambda: subprocess.check_output(command)) for _ in range(20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("photos", "vectors"), default="")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as name:
        folder, columns = Path(name), {}
        photos = unpack("imagewoof", folder / "new", slice(100))
        cases = {
            "2,000 photos": (unpack("imagenette", folder / "photos"), photos),
            "100,000 vectors": [
                write_lookalikes(folder / f"{n}.parquet", n) for n in (100_000, 100)
            ],
        }
        embedded("imagenette")
        embedded("imagewoof", 100)
        prepared = home()
        for part in ("encoders", "vectors"):
            shutil.copytree(prepared / part, folder / "home" / part)
        os.environ["COVEY_HOME"] = str(folder / "home")
        covey.run(photos, 2, name="warm-up")
        for title, (source, new) in cases.items():
            if title.endswith(only):
                (out := folder / title).mkdir()
                columns[title] = commands(source, new, out)
                # `covey delete` has taken the photos' vectors with it.
                shutil.copytree(prepared / "vectors", home() / "vectors", dirs_exist_ok=True)
                columns[f"{title}, Python"] = calls(source, new, out)
    print(markdown(pd.DataFrame(columns), 1).replace("nan", ""))
    bare = best_start("-c", "pass")
    help_ = best_start(str(Path(sys.executable).with_name("covey")), "--help")
    print(f"\n--help: {1000 * help_:.0f} ms, {help_ / bare:.1f} times a bare Python's start")


if __name__ == "__main__":
    main()
