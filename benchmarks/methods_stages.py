"""The pipeline's stages without Dagster or MLflow, for the benchmarks that train on pixels."""

import importlib
import time
from collections.abc import Iterator

from covey.ops.settings import Settings
from covey.ops.stages.run import STAGES, Run
from covey.ops.stages.start import sole_use
from covey.ops.store.collection import Collection
from covey.ops.store.outputs import Output


def build_stages(name: str, settings: Settings) -> Iterator[tuple[Output, float]]:
    """Each output up to the classifier, with its CPU seconds. Finished work is reused."""
    collection = Collection(name)
    with sole_use(collection, print):
        collection.store_settings(settings)
        run = Run(collection, settings)
        for stage in STAGES[: STAGES.index("classifier") + 1]:
            started = time.process_time()
            output = importlib.import_module(f"covey.ops.stages.{stage}").build(run)
            yield output, time.process_time() - started
