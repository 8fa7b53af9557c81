"""How a home grows: 2,000 photos, then a new version on each of 29 days.

python -m benchmarks.growth
"""

import os
import shutil
import tempfile
from pathlib import Path

import covey
from benchmarks.sets import unpack
from covey.ops.store.home import home

DAYS, DAILY = 30, 5


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COVEY_HOME"] = str(Path(scratch, "home"))
        photos = unpack("imagenette", Path(scratch, "photos"))
        arrivals = sorted(
            unpack("imagewoof", Path(scratch, "new"), slice(DAYS * DAILY)).glob("*/*")
        )
        covey.run(photos, 10, preset="fast")
        first = megabytes(home())
        for day in range(1, DAYS):
            for path in arrivals[day * DAILY :][:DAILY]:
                shutil.copy(path, photos / f"day-{day}-{path.name}")
            result = covey.run(photos)
        last, in_mlflow = megabytes(home()), megabytes(home() / "artifacts")
        covey.Curator("photos").merge(*result.assignments["cluster"].value_counts().index[:2])
        print(f"Version 1: {first:.0f} MB. Version {result.version}: {last:.0f} MB.")
        print(f"A merge adds {megabytes(home() / 'artifacts') - in_mlflow:.3f} MB to MLflow.")


if __name__ == "__main__":
    main()
