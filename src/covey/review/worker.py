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
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)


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
    # Ctrl-C in a terminal reaches this too. The server says when a run is to stop.
    signal.signal(
        signal.SIGINT, signal.default_int_handler if task == "recluster" else signal.SIG_IGN
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
