"""Timing a whole process."""

import os
import subprocess
import sys
import tempfile
import time


def timed_process(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of `python -m ARGUMENTS`."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        if status:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
    return seconds, usage.ru_maxrss * 1024 / 1e9
