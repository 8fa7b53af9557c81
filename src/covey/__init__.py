"""Sort unlabelled images into meaningful groups, and keep them sorted."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from covey.ops.quota import respect_quota

if TYPE_CHECKING:
    from covey.api import Result, run
    from covey.clusterer import Clusterer
    from covey.curator import Curator
    from covey.ops.errors import InputError

__all__ = ["Clusterer", "Curator", "InputError", "Result", "run"]

# These libraries read their switches on import, and every covey module is imported after this one.
for _name, _value in {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Threads that spin while they wait make a run many times slower when the cores are shared.
    "GOMP_SPINCOUNT": "2000",
    "OPENBLAS_THREAD_TIMEOUT": "16",
}.items():
    os.environ.setdefault(_name, _value)
# Some systems set this to decades, to mean no limit, and Hugging Face's client then overflows.
if _timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT", "").strip():
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(_timeout), 24 * 60 * 60))
respect_quota()

_MODULES = {
    "Clusterer": "clusterer",
    "Curator": "curator",
    "InputError": "ops.errors",
    "Result": "api",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    # Late, so that `covey --help` and `covey.ops` pay for neither Dagster nor PyTorch.
    if name not in _MODULES:
        raise AttributeError(f"module 'covey' has no attribute {name!r}")
    return getattr(importlib.import_module(f"covey.{_MODULES[name]}"), name)
