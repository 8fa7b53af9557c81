"""Exact search with FAISS on a GPU, in a bounded part of its memory."""

import functools
import subprocess
import sys
from typing import Any

import faiss
import numpy as np

from covey.ops.driver import has_gpu_driver, report_unusable_gpu

MOST_NEIGHBORS = 2048  # FAISS's own limit.
SHARE_BYTES = 256 << 20  # Each for points, for queries and for scratch. Training needs the rest.
TRIAL = """
import faiss, numpy
points = numpy.eye(8, dtype="float32")
if faiss.get_num_gpus():
    faiss.knn_gpu(faiss.StandardGpuResources(), points, points, 1)
    print("works")
"""


@functools.cache
def uses_gpu() -> bool:
    if not hasattr(faiss, "StandardGpuResources") or not has_gpu_driver():
        return False
    from covey.ops.devices import device

    return device().type == "cuda" and _passes_trial()


def search_on_gpu(
    points: np.ndarray, queries: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Inner products and rows, as `faiss.knn` gives them."""
    import torch

    torch.cuda.empty_cache()  # PyTorch holds on to all that it has ever used.
    return faiss.knn_gpu(
        _resources(),
        queries,
        points,
        count,
        metric=faiss.METRIC_INNER_PRODUCT,
        vectorsMemoryLimit=SHARE_BYTES,
        queriesMemoryLimit=SHARE_BYTES,
    )


def _passes_trial() -> bool:
    """In a process of its own, since FAISS aborts on a driver or a GPU that does not suit it."""
    trial = subprocess.run(
        [sys.executable, "-P", "-c", TRIAL], capture_output=True, text=True, errors="replace"
    )
    if trial.returncode:
        report_unusable_gpu("FAISS", trial.stderr.strip().rpartition("\n")[2] or "it crashed")
    return trial.returncode == 0 and "works" in trial.stdout


@functools.cache
def _resources() -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(SHARE_BYTES)
    return resources
