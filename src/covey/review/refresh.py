"""After edits, bringing the stored report and MLflow's champion up to date in the background."""

import threading

from covey.review import worker

QUIET_SECONDS = 3


class Refresher:
    """One refresh for each burst of edits."""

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
                printed = worker.start("refresh", self.name).communicate()[0]
                self.failure = worker.result_of(printed).get("error")
