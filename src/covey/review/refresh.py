"""After edits, bringing the stored report and MLflow's champion up to date in the background."""

import os
import subprocess
import sys
import threading

from covey.curator import Curator
from covey.ops.errors import Fault, InputError

QUIET_SECONDS = 3


class Refresher:
    """One refresh for each burst of edits. It has its own process, so it cannot stall the page."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.failure: str | None = None
        self._timer: threading.Timer | None = None
        self._is_due = False
        self._asking, self._working = threading.Lock(), threading.Lock()

    def ask(self) -> None:
        with self._asking:
            self._is_due = True
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(QUIET_SECONDS, self.finish)
            self._timer.daemon = True
            self._timer.start()

    def finish(self) -> None:
        """Returns once every edit so far has had its refresh."""
        with self._working:
            with self._asking:
                is_due, self._is_due = self._is_due, False
            if is_due:
                command = [sys.executable, "-m", "covey.review.refresh", self.name]
                done = subprocess.run(command, capture_output=True, text=True, errors="replace")
                self.failure = last_line(done.stderr) if done.returncode else None


def last_line(errors: str) -> str:
    """Where a command that failed says why."""
    return (errors.strip().splitlines() or ["It was stopped."])[-1].removeprefix("covey: ")


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(5)  # The person's next edit comes first.
    try:
        Curator(sys.argv[1]).refresh()
    except (Fault, InputError, OSError) as error:
        sys.exit(str(error))
