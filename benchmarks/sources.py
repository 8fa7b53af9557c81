"""What reading from a bucket, shards and archives costs. `rate` needs SeaweedFS's `weed`.

python -m benchmarks.sources rate [PRESET [PHOTOS]]
python -m benchmarks.sources scaling
python -m benchmarks.sources memory
python -m benchmarks.sources shards
"""

import io
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import covey
from benchmarks.processes import timed_process
from covey.ops.images.sources import open_source
from tests.layouts import image_table, write_shards, write_tar, write_zip

DELAY, ROUNDS = 0.03, 3
FORMS = {
    "Parquet shards": lambda at, files: write_shards(at, files, len(files) // 20),
    "tar shards": lambda at, files: write_shards(at, files, len(files) // 20, ".tar"),
    "tar": lambda at, files: write_tar(at.with_suffix(".tar"), files),
    "tar.gz": lambda at, files: write_tar(at.with_suffix(".tgz"), files, "w:gz"),
    "zip": lambda at, files: write_zip(at.with_suffix(".zip"), files),
    "Parquet": lambda at, files: _one_table(at.with_suffix(".parquet"), files),
}


def rate(scratch: Path, preset: str = "fast", count: str = "300") -> None:
    """First runs, in turns. The server and the gate that delays it share the machine's cores."""
    from benchmarks.sets import unpack
    from tests.bucket import local_bucket

    photos = unpack("imagenette", scratch / "photos", slice(int(count)))
    os.environ["COVEY_HOME"] = str(scratch / "home")
    covey.run(sorted(photos.glob("*/*"))[:20], 2, preset=preset)  # Loads all that a run needs.
    (scratch / "s3").mkdir()
    with local_bucket(scratch / "s3") as gate:
        sources = {"local": photos, "bucket": gate.put(photos, "photos")}
        gate.delay, seconds = DELAY, {name: [] for name in sources}
        for turn in range(ROUNDS):
            for name, source in sources.items():
                shutil.rmtree(scratch / "home/vectors")
                wall, cpu = time.perf_counter(), time.process_time()
                result = covey.run(source, 10, name=f"{name}-{turn}", preset=preset)
                wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
                reading = sum(result.stages[stage]["seconds"] for stage in ("images", "embeddings"))
                seconds[name].append((wall, reading, cpu))
                print(f"{name}: {wall:.1f} s, {reading:.1f} to list and embed, {cpu:.1f} of CPU")
        for part, title in enumerate(("Whole run", "Listing and embedding", "By CPU time")):
            pairs = zip(*seconds.values(), strict=True)
            share = statistics.median(local[part] / bucket[part] for local, bucket in pairs)
            print(f"{title}: the bucket has {share:.0%} of the local rate.")
        print(f"A first run fetched {len(gate.fetched) / ROUNDS / int(count):.2f} times a photo.")
        gate.reset()
        covey.run(name="bucket-0")
        print(f"An unchanged run: {len(gate.requests)} requests, {len(gate.fetched)} fetched.")


def scaling(scratch: Path) -> None:
    """CPU seconds to list a source, to read all of it, and to list it again unchanged."""
    files = _noise(10_000, 16)
    for form, write in FORMS.items():
        seconds = []
        for count in (1000, 10_000):
            (folder := scratch / f"{form} {count}").mkdir()
            source = write(folder / "source", dict(list(files.items())[:count]))
            seconds.append(min(read(source) for _ in range(2)))
        print(f"{form}: {seconds[0]:.2f} s, then {seconds[1]:.2f}: {seconds[1] / seconds[0]:.1f}x")


def memory(scratch: Path) -> None:
    """Peak memory of the same, for 1,000 images of 0.1 MB and then of 1 MB."""
    for form in ("tar", "zip", "Parquet shards"):
        peaks = []
        for side in (183, 577):
            timed_process("benchmarks.sources", "write", form, side, scratch / "source")
            (source,) = scratch.glob("source*")
            peaks.append(timed_process("benchmarks.sources", "read", source)[1])
            shutil.rmtree(source) if source.is_dir() else source.unlink()
        print(f"{form}: {peaks[0]:.2f} GB, then {peaks[1]:.2f} GB", flush=True)


def shards(scratch: Path) -> None:
    """Peak memory for 10 and for 100 Parquet shards, each of 20 images of 1 MB."""
    first = write_shards(scratch / "first", _noise(20, 577), 1) / "00000.parquet"
    for count in (10, 100):
        (folder := scratch / str(count)).mkdir()
        for number in range(count):
            (folder / f"{number}.parquet").hardlink_to(first)
        print(f"{count}: {timed_process('benchmarks.sources', 'read', folder)[1]:.2f} GB")


def read(location: Path) -> float:
    with tempfile.TemporaryDirectory() as caches:
        started, source = time.process_time(), open_source(location)
        for _, reader in source.readers(source.scan_again(None, Path(caches))):
            reader()
        open_source(location).scan_again(None, Path(caches))
        return time.process_time() - started


def _noise(count: int, side: int) -> dict[str, bytes]:
    rng, files = np.random.default_rng(0), {}
    for number in range(count):
        pixels = np.frombuffer(rng.bytes(3 * side**2), np.uint8).reshape(side, side, 3)
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "BMP")
        files[f"{number}.bmp"] = buffer.getvalue()
    return files


def _one_table(path: Path, files: dict[str, bytes]) -> Path:
    image_table(files).to_parquet(path, row_group_size=100)  # As Hugging Face writes images.
    return path


def main(task: str, *arguments: str) -> None:
    if task == "write":  # In a process of its own, whose memory no other inherits.
        FORMS[arguments[0]](Path(arguments[2]), _noise(1000, int(arguments[1])))
    elif task == "read":
        read(Path(arguments[0]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            tasks = {"rate": rate, "scaling": scaling, "memory": memory, "shards": shards}
            tasks[task](Path(scratch), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
