"""Embedding with Ray Data. Workers read and embed; only the launching process stores."""

import functools
import logging
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covey.ops.distributed.connection import connected, require_shared
from covey.ops.encoders.embedding import Encoder, joined
from covey.ops.encoders.spec import EncoderSpec
from covey.ops.encoders.vectors import Embedded
from covey.ops.errors import InputError
from covey.ops.images.columns import PREFIX
from covey.ops.images.entries import Source, as_text
from covey.ops.images.sources import open_source
from covey.ops.settings import OperatingSettings, SourceSettings
from covey.ops.store.remote import Unreachable

TASK_IMAGES = (16, 2048)
TASKS_EACH = 8  # So that a slow or lost worker holds up little.
CPUS_FOR_A_GPU = 12  # To decode as fast as it embeds.


def embed_on_cluster(
    folder: Path, source: Source, images: pd.DataFrame, settings: OperatingSettings
) -> Iterator[Embedded]:
    """Vectors for rows of a scan, in any order. Those that cannot be read are left out."""
    with connected(settings) as nodes:
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        gpus = settings.ray_gpus if EncoderSpec.load(folder).runtime == "torch" else 0
        size = int(np.clip(len(images) // (TASKS_EACH * (gpus or sum(nodes))), *TASK_IMAGES))
        needed = [name for name in images if not name.startswith(PREFIX)]
        table = pa.Table.from_pandas(images[needed], preserve_index=False)
        # `take` copies, where a slice would carry the whole table to each task.
        tasks = np.split(np.arange(len(table)), range(size, len(table), size))
        dataset = ray.data.from_arrow([table.take(rows) for rows in tasks])
        cpus = int(np.clip(sum(nodes) // gpus, 1, min(CPUS_FOR_A_GPU, max(nodes)))) if gpus else 1
        # A task runs again wherever there is room. An actor, which a GPU needs, waits for its own.
        placement = (
            {"compute": ray.data.ActorPoolStrategy(min_size=1, max_size=gpus)} if gpus else {}
        )
        embedded = dataset.map_batches(
            _GpuWorker if gpus else _embed,  # type: ignore[arg-type]
            fn_args=(folder.resolve(), source.path, _for_workers(source), cpus),
            batch_size=size if gpus else None,  # Ray refuses a GPU without one.
            batch_format="pyarrow",
            num_cpus=cpus,
            num_gpus=min(gpus, 1),
            **placement,  # type: ignore[arg-type]
        )
        batch: pa.Table
        for batch in embedded.iter_batches(batch_size=None, batch_format="pyarrow"):
            if "refusal" in batch.column_names:
                raise InputError(batch["refusal"][0].as_py())
            if "outage" in batch.column_names:
                raise Unreachable(batch["outage"][0].as_py())
            yield Embedded.from_table(batch)


def _for_workers(source: Source) -> SourceSettings:
    """A data set's name, or a kept table's, would lead a worker to a home of its own."""
    if source.path and source.path.is_file():
        return source.settings.model_copy(update={"source": as_text(str(source.path))})
    return source.settings


def _embed(
    rows: pa.Table, folder: Path, location: Path | None, reading: SourceSettings, cpus: int
) -> Iterator[pa.Table]:
    try:
        encoder, source = _opened(folder, location, reading, cpus)
    except InputError as error:  # Raised, it would reach the user as pages of Ray's tracebacks.
        yield pa.table({"refusal": [str(error)]})
        return
    try:
        batches = list(encoder.embed(source.readers(rows.to_pandas(ignore_metadata=True)), {}))
    except Unreachable as error:
        yield pa.table({"outage": [f"On the Ray node {socket.gethostname()}: {error}"]})
        return
    if batches:
        yield joined(batches).table()


class _GpuWorker:
    __call__ = staticmethod(_embed)


@functools.lru_cache(maxsize=1)
def _opened(
    folder: Path, location: Path | None, reading: SourceSettings, cpus: int
) -> tuple[Encoder, Source]:
    require_shared(folder, location or folder)
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cpus)  # `in_threads` would use all of the node's.
    return Encoder(folder), open_source(reading)
