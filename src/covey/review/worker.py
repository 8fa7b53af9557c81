"""Slow work for the page, in a process of its own so that it cannot stall the server."""

import json
import os
import signal
import subprocess
import sys
from typing import Any, Literal

from covey.ops.errors import Fault, InputError, first_line

type Task = Literal["recluster", "refresh"]


def start(task: Task, name: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", __name__, task, name]
    # Ctrl-C reaches a terminal's whole process group, and a refresh must outlast it.
    group = 0 if task == "refresh" else None
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, process_group=group
    )


def result_of(printed: bytes) -> dict[str, Any]:
    """What the task returned, or its `error`."""
    return json.loads(printed) if printed else {"error": "It was stopped."}


def _recluster(name: str) -> dict[str, Any]:
    from covey.api import run

    result = run(name=name)
    return {"summary": result.summary, "warnings": result.warnings}


def _refresh(name: str) -> dict[str, Any]:
    from covey.curator import Curator

    if hasattr(os, "nice"):
        os.nice(5)  # The person's next edit comes first.
    Curator(name).refresh()
    return {}


def _main(task: str, name: str) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # Whatever a library prints goes to the server's log.
        try:
            result = {"recluster": _recluster, "refresh": _refresh}[task](name)
        except (Fault, InputError) as error:
            result = {"error": str(error)}
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {first_line(error)}."}
        except KeyboardInterrupt:
            return
        json.dump(result, answer)


if __name__ == "__main__":
    _main(*sys.argv[1:])
