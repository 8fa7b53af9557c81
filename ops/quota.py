"""A container's CPU quota. The numeric libraries start a thread for each of the host's cores,
and a quota then stalls them all. This is imported with covey, so it loads none of them."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def respect_quota() -> None:
    """Give no pool more threads than the quota has cores, unless the user has said otherwise."""
    cores = min(_quotas(), default=None)
    if cores is None or cores >= len(os.sched_getaffinity(0)):
        return
    if not any(name.endswith("_NUM_THREADS") for name in os.environ):
        _limit_loaded_libraries(cores)
    # PyTorch, FAISS, scikit-learn, pyarrow and each BLAS follow it, if they lack their own.
    os.environ.setdefault("OMP_NUM_THREADS", str(cores))
    os.environ.setdefault("LOKY_MAX_CPU_COUNT", str(cores))  # For joblib, and so `in_threads`.


def _quotas() -> Iterator[int]:
    """In cores, of this process's control group and of each one above it."""
    try:
        lines = Path("/proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers:  # Version 2.
            root, names = "/sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, names = "/sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # No such group here, or a quota of "max".
                text = " ".join(Path(f"{root}{folder}", name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _limit_loaded_libraries(cores: int) -> None:
    """Those that were imported before covey have read their variables already."""
    if (torch := sys.modules.get("torch")) and torch.get_num_threads() > cores:
        torch.set_num_threads(cores)
    if (arrow := sys.modules.get("pyarrow")) and arrow.cpu_count() > cores:
        arrow.set_cpu_count(cores)
    if "numpy" in sys.modules:
        from threadpoolctl import ThreadpoolController

        for library in ThreadpoolController().lib_controllers:
            if library.num_threads > cores:
                library.set_num_threads(cores)
